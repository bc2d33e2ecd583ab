"""How an engine runs a model: the facts that bear on time and memory, and not on what it loads."""

from dataclasses import dataclass
from typing import Literal

from moosearch.hardware.device import Device
from moosearch.models.language import LanguageModel


@dataclass(frozen=True)
class BackEnd:
    """How an engine's kernels for one vendor's devices differ from those for the others."""

    vendor: str = ""
    #: The bytes of each entry of the attention mask as it is handed over, or 0 if there is no mask in memory.
    mask_bytes: int = 0
    #: Whether attention first copies a block's quantised keys and values to 16 bits, in every pass.
    widens_cache: bool = False
    #: A request that decodes in a cache of its own is spared that copy in these KV formats. Each query head
    #: then unpacks every value for itself, which takes as long as reading so many bytes.
    head_unpack_bytes: tuple[tuple[str, float], ...] = ()
    #: The widest head for which there is such a kernel.
    widest_unpacked_head: int = 256
    #: Whether a pass in a unified cache attends only to the cells of the requests that are in that pass.
    gathers_cells: bool = False
    #: From this many tokens in a pass, a build with BLAS converts each weight to a float and then multiplies.
    least_blas_tokens: int | None = None


@dataclass(frozen=True)
class Traits:
    """How an engine runs a model, for time and memory."""

    #: The most prompt tokens in one pass through the model, on the smallest devices.
    pass_tokens: int
    #: What the engine holds on each device beside the model: kernels, workspaces and captured graphs.
    runtime_mib: float
    #: The share of a device's visible memory that it lets itself use.
    memory_share: float = 1.0
    activation_bytes: int = 2
    embedding_on_host: bool = False
    #: Whether its 16-bit products also add up in 16 bits, which doubles their peak on a GeForce card.
    accumulates_in_fp16: bool = False
    #: Whether graphs are compiled for one size: each pass is padded, and attends to the whole context.
    fixed_shapes: bool = False
    #: From this many tokens in a pass, it copies host weights to its first GPU and multiplies there.
    least_streamed_tokens: int | None = None
    #: Whether the last blocks go to the GPUs, in order, and it works on one batch at a time.
    blocks_in_order: bool = False
    #: Larger passes for larger devices, as the least GiB and the tokens, and the architectures that get none.
    pass_tokens_from_gib: tuple[tuple[float, int], ...] = ()
    small_pass_architectures: tuple[str, ...] = ()
    #: Whether the devices of an expert split share that default among them.
    shares_default_pass: bool = False
    #: The bytes of each logit while it is sampled, with the sampler's copies.
    logit_bytes: int = 4
    #: Whether routed experts work in two buffers of their own, which nothing else reuses.
    keeps_expert_buffers: bool = False
    #: What all-reduces take on each device, by the kind of link. ``other`` stands for the kinds not named.
    collective_mib: tuple[tuple[str, float], ...] = ()
    #: Each request's cache is a multiple of this many tokens.
    cache_step_tokens: int = 1
    #: A window holds a pass as well as its own tokens: in ``each`` request's cache, or ``once`` in a pool.
    window_holds_pass: Literal["each", "once", "never"] = "never"
    #: The architectures whose windows it trims the cache to, if not all.
    window_architectures: tuple[str, ...] | None = None
    #: The bits of each of an indexer's values, if they do not follow the KV format.
    index_bits: float | None = None
    #: Whether recurrent states lie in the pool of KV pages, which then grow to the size of one.
    pages_match_state: bool = False
    #: Whether it sets room aside for the logits of every token of a pass, and not only of the sampled ones.
    reserves_pass_logits: bool = False
    #: Whether its slots share one cache under traffic. See `Deployment.unified_cache`.
    unifies_slots: bool = False
    back_ends: tuple[BackEnd, ...] = ()
    #: The splits that its makers call experimental. A search takes one only if it is named.
    experimental_splits: tuple[str, ...] = ()
    #: The architectures for which it has no tensor split.
    unsplit_architectures: tuple[str, ...] = ()

    def back_end(self, device: Device) -> BackEnd:
        """The kernels for ``device``. Those of a vendor that is not listed have no peculiarities."""
        return next((listed for listed in self.back_ends if listed.vendor == device.vendor), BackEnd())

    def trims_windows(self, model: LanguageModel) -> bool:
        """Whether a block with a sliding window caches only that, and not the whole context."""
        known = self.window_architectures
        return not self.fixed_shapes and (known is None or model.architecture in known)
