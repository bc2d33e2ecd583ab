"""Inference engines as data: what each can store, fuse, prune and split, and where it runs.

Each ``*_refusal`` gives a sentence that says why the engine would not load something, or None if it would.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Literal

import numpy as np
from pydantic import ConfigDict

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.formats import Format, family_formats
from moosearch.design.kernels import (
    Kernel,
    NarrowCache,
    Origin,
    has_arithmetic,
    is_weight_only,
    origin_of,
    sparse_attention_refusal,
    weights_refusal,
)
from moosearch.design.memory_pools import MemoryPools, StaticShare
from moosearch.design.plan import Plan
from moosearch.design.pruning import DROP, NONE, kept_small_parameters, pruned_shape
from moosearch.design.scheduling import Scheduler
from moosearch.design.traits import Traits
from moosearch.hardware.device import GIB, Device
from moosearch.inputs.documents import read_package_data
from moosearch.inputs.names import lookup
from moosearch.inputs.schema import from_plain
from moosearch.models.language import LanguageModel
from moosearch.models.narrowing import main_width, routed_experts
from moosearch.models.tensors import Tensor, TensorShape


@dataclass(frozen=True, eq=False)
class Engine:
    """An entry of ``data/engines.yaml``."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    name: str
    summary: str
    #: The release that its rules were read from.
    source: str
    #: The family of its formats, and the format of a layer that is left alone.
    family: str
    uncompressed: str
    pruning: Sequence[str]
    #: The bits of one cached value, with scales, in each KV format. ``F16`` is the default.
    kv_bits: Mapping[str, float]
    #: How it spreads a model over devices, the default first: ``layer``, ``tensor``, ``pipeline``
    #: or ``expert``.
    splits: Sequence[str]
    vendors: Sequence[str]
    traits: Traits
    scheduler: Scheduler = field(default_factory=Scheduler)
    pools: MemoryPools = field(default_factory=MemoryPools)
    #: Its rule for the share of a device that holds the weights and the pools, if it goes by one.
    static_share: StaticShare | None = None
    #: The share of a device that it is given where the design leaves enough to spare.
    usual_memory_share: float = 1.0
    #: The architectures whose vision tower its server can be told not to load.
    skips_tower_of: Literal["all"] | Sequence[str] = ()
    #: For each rule, such as ``fused`` or ``traits.pass_tokens``, the file of that release which states it,
    #: or else that it is measured or assumed.
    read_from: Mapping[str, str] = field(default_factory=dict)
    #: The most requests that it runs at once.
    largest_batch: int = 1024
    other_names: Sequence[str] = ()
    #: Whether it can spread one model over unlike devices.
    places_layers: bool = False
    #: Whether it can compute prompts in a pool of their own, and hand each cache to a pool that decodes.
    disaggregates: bool = False
    #: What that adds to a first token whatever the cache's size: the router, and the two pools' handshake.
    handover_ms: float = 0.0
    #: Formats that a search uses only when asked, since another is as good, or nearly the same.
    unsearched_formats: Sequence[str] = ()
    other_spellings: Mapping[str, str] = field(default_factory=dict)
    #: The bytes of each norm, bias and router weight, and whether a model's `buffer_values` are stored too.
    unquantized_bytes: int = 2
    stores_buffers: bool = False
    #: The roles that recipes leave at 16 bits. Only a plan can quantise them.
    kept_roles: Sequence[str] = ()
    #: By architecture, the roles that it cannot find in a recipe, and so loads only at 16 bits.
    unmatched_roles: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: The roles that become one matrix within a block, and so share a format.
    fused: Sequence[Sequence[str]] = ()
    #: Whether each device's part of a row must hold whole quantisation groups.
    whole_groups: bool = False
    #: Whether dropping a block shifts the later ones into its place in per-block patterns.
    drop_renumbers_blocks: bool = False
    #: The counts of blocks by which it tells a variant of an architecture, which a dropped block would hide.
    variant_block_counts: Mapping[str, Sequence[int]] = field(default_factory=dict)
    #: The same for counts of routed experts, which removing some would hide.
    variant_expert_counts: Mapping[str, Sequence[int]] = field(default_factory=dict)
    kv_group: int = 1
    refused_architectures: Sequence[str] = ()
    least_compute_capability: float = 0.0
    #: By name, its kernels for quantised weights, with the preferred ones first. With none listed, it loads
    #: all of its family on every device.
    kernels: Mapping[str, Kernel] = field(default_factory=dict)
    #: The whole parts of the compute capabilities on which it runs sparse latent attention, if not all.
    sparse_attention_generations: Sequence[int] | None = None
    #: The architectures that it will not run in FP16.
    bf16_architectures: Sequence[str] = ()
    narrow_kv: NarrowCache = field(default_factory=NarrowCache)
    #: Whether an expert split must give each device as many experts.
    divides_experts_evenly: bool = False
    #: The files that it loads, as `Published.container` names them.
    container: str | None = None
    #: The formats that its converter takes unchanged from a maker's release, while it quantises the rest.
    converted_as_they_are: Sequence[str] = ()
    #: The formats whose kernels pad routed experts: the multiples of the hidden size, and of their own width.
    expert_padding: Mapping[str, tuple[int, int]] = field(default_factory=dict)

    @property
    def formats(self) -> dict[str, Format]:
        return family_formats(self.family)

    @cached_property
    def loadable_formats(self) -> list[str]:
        """The names of the formats that it loads on some device."""
        listed = {name for kernel in self.kernels.values() for name in kernel.formats}
        return [name for name, fmt in self.formats.items() if fmt.is_lossless or not listed or name in listed]

    @property
    def default_formats(self) -> list[Format]:
        """What a search uses without an importance matrix."""
        return self.searched_formats(imatrix=False)

    def searched_formats(self, *, imatrix: bool) -> list[Format]:
        searched = set(self.loadable_formats) - set(self.unsearched_formats)
        return [fmt for fmt in self.built_formats(imatrix=imatrix) if fmt.name in searched]

    def built_formats(self, *, imatrix: bool) -> list[Format]:
        """Those that can be made from a 16-bit checkpoint."""
        built = (fmt for fmt in self.formats.values() if not fmt.published_only)
        return [fmt for fmt in built if imatrix or not fmt.needs_imatrix]

    @property
    def format_spellings(self) -> dict[str, Format]:
        return self.formats | {typed: self.formats[name] for typed, name in self.other_spellings.items()}

    @property
    def kv_spellings(self) -> dict[str, str]:
        return {name: name for name in self.kv_bits} | dict.fromkeys(("FP16", "BF16"), "F16")

    def format(self, name: str) -> Format:
        """The format that ``name`` spells, in any case."""
        return lookup(name, self.format_spellings, f"{self.name} format")

    def arithmetic(self, fmt: Format, device: Device) -> str:
        """What matrix products in ``fmt`` run in on ``device``. Without that type, it is weight-only."""
        if has_arithmetic(device, fmt) and not is_weight_only(self.kernels.values(), fmt, device):
            return fmt.arithmetic
        return "fp16"

    def pass_tokens(self, deployment: Deployment) -> int:
        """The most tokens in one pass: as the deployment says, or else the engine's default on its device."""
        traits, die = self.traits, deployment.device.die
        steps = () if die.architecture in traits.small_pass_architectures else traits.pass_tokens_from_gib
        reached = [tokens for least_gib, tokens in steps if die.visible_bytes >= least_gib * GIB]
        usual_tokens = max(reached, default=traits.pass_tokens)
        if traits.shares_default_pass:
            usual_tokens = max(usual_tokens // deployment.data_parallel, 1)
        return deployment.pass_tokens or usual_tokens

    def usable_bytes(self, deployment: Deployment) -> float:
        """How much of each device's memory it can fill."""
        die = deployment.device.die
        return min(die.usable_bytes, self.traits.memory_share * die.visible_bytes)

    def loads_tower(self, model: LanguageModel) -> bool:
        """Whether its server loads a vision tower of ``model``, which a design does not count."""
        is_skipped = self.skips_tower_of == "all" or model.architecture in self.skips_tower_of
        return model.has_towers and not is_skipped

    def held_back_bytes(
        self, model: LanguageModel, deployment: Deployment, workload: Workload, batches: Floats
    ) -> Floats:
        """What it keeps free of weights and pools on each device by a rule of its own, or 0 without one.

        ``batches`` are counts of the requests that one attention group runs.
        """
        if self.static_share is None:
            return np.zeros(len(batches))
        share = self.static_share.share(model, deployment, workload, self.pass_tokens(deployment), batches)
        if self.loads_tower(model):
            share = share * self.static_share.tower_factor
        return (1 - share) * self.usable_bytes(deployment)

    def keeps(self, model: LanguageModel, shape: TensorShape) -> bool:
        """Whether a recipe leaves such a tensor at 16 bits."""
        return shape.role in self.kept_roles or self.cannot_match(model, shape)

    def cannot_match(self, model: LanguageModel, shape: TensorShape) -> bool:
        return shape.role in self.unmatched_roles.get(model.architecture, ())

    def units(self, model: LanguageModel) -> list[list[Tensor]]:
        """The tensors of ``model``, in groups that must share a format."""
        leader = {role: roles[0] for roles in self.fused for role in roles}
        units: dict[tuple[int | None, str], list[Tensor]] = {}
        for tensor in model.tensors:
            role = tensor.shape.role
            units.setdefault((tensor.block, leader.get(role, role)), []).append(tensor)
        return list(units.values())

    def fixed_bytes(self, model: LanguageModel) -> int:
        """What is stored outside the blocks and the tensors."""
        return self.unquantized_bytes * (
            model.unquantized_parameters + self.stores_buffers * model.buffer_values
        )

    def stored_bytes(self, plan: Plan) -> int:
        shapes = ((pruned_shape(tensor.shape, plan.level(tensor)), fmt) for tensor, fmt in plan.stored())
        small = self.unquantized_bytes * sum(map(kept_small_parameters, plan.model.blocks, plan.levels))
        return self.fixed_bytes(plan.model) + small + sum(fmt.stored_bytes(s) for s, fmt in shapes if s)

    def loaded_bytes(self, shape: TensorShape, fmt: Format, tensor_parallel: int = 1) -> int:
        """What a tensor takes on all the devices of a tensor group, once it is padded for its kernel.

        >>> experts = TensorShape("ffn_up_exps", 2880, 2880, experts=2)
        >>> vllm = load_engine("vllm")
        >>> vllm.loaded_bytes(experts, vllm.format("MXFP4")) == 2 * 2944 * 3072 * 4.25 / 8
        True
        """
        if not self._is_padded(shape, fmt):
            return fmt.stored_bytes(shape)
        of_hidden, of_width = self.expert_padding[fmt.name]
        multiples = (of_hidden, of_width * tensor_parallel)
        of_rows, of_columns = multiples if shape.is_split_by_input else multiples[::-1]
        rows, columns = shape.rows + -shape.rows % of_rows, shape.columns + -shape.columns % of_columns
        return fmt.stored_bytes(replace(shape, rows=rows, columns=columns))

    def _is_padded(self, shape: TensorShape, fmt: Format) -> bool:
        return _is_routed(shape) and fmt.name in self.expert_padding

    def deployment_refusals(self, model: LanguageModel, deployment: Deployment) -> list[str]:
        """Why it would run no plan of ``model`` on ``deployment``."""
        device, ranks = deployment.device, deployment.ranks
        reasons = [self.model_refusal(model), self.device_refusal(device), *deployment.refusals()]
        if model.architecture in self.bf16_architectures and not device.bf16:
            reasons.append(f"{self.name} runs {model.architecture} only in BF16, which {device.name} lacks.")
        if deployment.batch > self.largest_batch:
            reasons.append(
                f"{self.name} runs at most {self.largest_batch:,} requests at once, not {deployment.batch:,}."
            )
        if deployment.split in ("expert", "layer"):
            reasons.append(self.split_refusal(model, ranks, deployment.split))
        else:
            reasons.append(self.split_refusal(model, deployment.tensor_parallel, "tensor"))
            reasons.append(self.split_refusal(model, deployment.stages, "pipeline"))
        reasons.append(self.attention_refusal(model, device))
        reasons.append(self.kv_refusal(model, deployment.kv_cache, device))
        return [reason for reason in dict.fromkeys(reasons) if reason]

    def model_refusal(self, model: LanguageModel) -> str | None:
        if model.architecture in self.refused_architectures:
            return f"{self.name} cannot load the {model.architecture} architecture."
        counts = {routed_experts(model), routed_experts(model.unpruned)}
        for count in self.variant_expert_counts.get(model.architecture, ()):
            if len(counts) > 1 and count in counts:
                return (
                    f"{self.name} recognises a variant of {model.architecture} by its {count} experts, so "
                    "with experts removed it would compute wrongly."
                )
        return None

    def device_refusal(self, device: Device) -> str | None:
        if device.vendor not in self.vendors:
            others = ", ".join(name for name, engine in engines().items() if device.vendor in engine.vendors)
            return f"{self.name} does not run on {device.name}; these do: {others}."
        capability = device.compute_capability
        if capability is not None and capability < self.least_compute_capability:
            return (
                f"{self.name} needs compute capability {self.least_compute_capability}, "
                f"and {device.name} has {capability}."
            )
        return None

    def attention_refusal(self, model: LanguageModel, device: Device) -> str | None:
        if self.sparse_attention_generations is None:
            return None
        return self._sentence(sparse_attention_refusal(self.sparse_attention_generations, model, device))

    def format_refusal(
        self, fmt: Format, device: Device, *, experts: bool = False, origin: Origin = "built"
    ) -> str | None:
        """About a dense layer in ``fmt`` on ``device``, or about routed ``experts``."""
        if fmt.is_lossless or not self.kernels:
            return None
        if fmt.name not in self.loadable_formats:
            able = [name for name in self.loadable_formats if not self.formats[name].published_only]
            return f"{self.name} cannot load {fmt.name}; it loads: {', '.join(able)}."
        kernels = self.kernels.values()
        return self._sentence(weights_refusal(kernels, fmt, device, experts=experts, origin=origin))

    def load_refusal(
        self, model: LanguageModel, deployment: Deployment, shape: TensorShape, fmt: Format
    ) -> str | None:
        """About one tensor of ``model`` in ``fmt`` on ``deployment``."""
        experts, origin = _is_routed(shape), origin_of(model, fmt)
        refusal = self.format_refusal(fmt, deployment.device, experts=experts, origin=origin)
        return refusal or self.tensor_refusal(shape, fmt, deployment.tensor_parallel)

    def _sentence(self, ending: str | None) -> str | None:
        return None if ending is None else f"{self.name} {ending}"

    def split_refusal(self, model: LanguageModel, ranks: int, split: str) -> str | None:
        """About spreading ``model`` over ``ranks`` devices, as software counts them."""
        if ranks == 1:
            return None
        if not self.splits:
            return f"{self.name} runs on one device only."
        if split not in self.splits:
            return f"{self.name} has no {split} split; it has: {', '.join(self.splits)}."
        if split == "expert":
            return self._expert_refusal(model, ranks)
        if split != "tensor":
            too_few = len(model.blocks) < ranks
            return f"{len(model.blocks)} blocks cannot be spread over {ranks} devices." if too_few else None
        if model.architecture in self.traits.unsplit_architectures:
            return f"{self.name} has no tensor split for the {model.architecture} architecture."
        causes = [cause for block in model.distinct_blocks if (cause := block.mixer.undivided_by(ranks))]
        if self.whole_groups and model.narrowing.mlp_kept < 1 and main_width(model) % ranks:
            causes.append(f"the {main_width(model):,} channels of an MLP")
        return next(
            (f"A tensor split over {ranks} devices does not divide {cause}." for cause in causes), None
        )

    def _expert_refusal(self, model: LanguageModel, ranks: int) -> str | None:
        counts = sorted({shape.experts for shape in model.tensor_shapes if shape.experts > 1})
        if not counts:
            return f"{model.name} has no routed experts to split."
        if counts[0] < ranks:
            return f"{counts[0]} experts cannot be spread over {ranks} devices."
        if self.divides_experts_evenly and any(count % ranks for count in counts):
            return f"{self.name} cannot divide {counts[0]} experts evenly among {ranks} devices."
        return None

    def tensor_refusal(self, shape: TensorShape, fmt: Format, tensor_parallel: int = 1) -> str | None:
        parts = tensor_parallel if shape.is_split_by_input else 1
        if not self.whole_groups or not fmt.group or shape.columns % (fmt.group * parts) == 0:
            return None
        # A matrix that is not cut may end in a short block, unless that is where gate and up are joined.
        may_end_short = fmt.group_rows > 1 and parts == 1 and not (shape.is_mlp and shape.is_split_by_input)
        if may_end_short or self._is_padded(shape, fmt):
            return None
        cut = f"split over {parts} devices " if parts > 1 else ""
        return (
            f"{self.name} cannot load {shape.role} in {fmt.name}: its {shape.columns} inputs {cut}do not "
            f"make whole quantisation groups of {fmt.group}."
        )

    def kv_refusal(self, model: LanguageModel, kv_cache: str, device: Device | None = None) -> str | None:
        if kv_cache not in self.kv_bits:
            return f"{self.name} has no {kv_cache} KV cache; it has: {', '.join(self.kv_bits)}."
        widths = {width for own in model.attentions for width in (own.key_dim, own.value_dim)}
        if self.kv_bits[kv_cache] < 16 and any(width % self.kv_group for width in widths):
            return f"A {kv_cache} KV cache needs heads whose width is a multiple of {self.kv_group}."
        if device is None or self.kv_bits[kv_cache] >= 16:
            return None
        return self._sentence(self.narrow_kv.refusal(model, kv_cache, device))

    def pruning_refusal(self, model: LanguageModel, block: int, level: str) -> str | None:
        if level not in self.pruning:
            return f"{self.name} cannot load the pruning level {level}; it has: {', '.join(self.pruning)}."
        if level not in (NONE, DROP) and model.is_narrowed:
            return f"The pruning level {level} does not go with mlp_kept or experts_kept; none and drop do."
        if level == DROP and model.has_linked_blocks:
            return f"{self.name} cannot drop a block of this model, as they share a cache or one table."
        if level != DROP or not self.drop_renumbers_blocks:
            return None
        if len(model.blocks) in self.variant_block_counts.get(model.architecture, ()):
            return (
                f"{self.name} recognises this variant of {model.architecture} by its {len(model.blocks)} "
                "blocks, so with one dropped it would not load, or would compute wrongly."
            )
        # Every later block moves down one place, and takes on the window and the kind of MLP of that place.
        if len(model.distinct_blocks) > 1 and len(set(model.blocks[block:])) > 1:
            return (
                f"{self.name} renumbers the blocks after a dropped one, which would upset this model's "
                "pattern of sliding-window or dense blocks."
            )
        return None


def _is_routed(shape: TensorShape) -> bool:
    return shape.experts > 1 and shape.is_mlp


@cache
def engines() -> dict[str, Engine]:
    entries = read_package_data(__package__, "engines.yaml")
    return {name: from_plain(Engine, {"name": name} | entry) for name, entry in entries.items()}


def load_engine(name: str) -> Engine:
    """The engine that ``name`` spells, in any case."""
    spellings = engines() | {other: engine for engine in engines().values() for other in engine.other_names}
    return lookup(name, spellings, "engine")
