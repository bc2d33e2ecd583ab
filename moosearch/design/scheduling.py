"""How an engine's server treats the requests that arrive."""

from dataclasses import dataclass
from typing import Literal

from moosearch.arrays import Floats


@dataclass(frozen=True)
class Scheduler:
    """The ``scheduler`` of an entry in ``data/engines.yaml``. All engines batch continuously, in chunks."""

    #: Whether requests share a cache of pages. Otherwise each has a slot as long as the whole context.
    paged_cache: bool = False
    #: Whether it fixes a step while the one before still runs, so that a newcomer waits a step longer.
    works_ahead: bool = False
    #: The requests that run at once unless it is told otherwise.
    usual_cap: int = 4
    #: A step may hold so many tokens even if they take several passes through the model.
    least_step_tokens: int = 1
    #: Under an expert split, the most steps for which a prompt waits until the other devices have one too.
    gathering_steps: int = 0
    #: Whether a long prompt waits so before each of its passes, and not only before the first.
    gathers_each_pass: bool = False
    #: The time that a request spends outside the engine's steps: in HTTP, and in the tokeniser.
    request_ms: float = 0.0
    prompt_token_us: float = 0.0
    #: A shared prefix is reused in whole pages of this many tokens.
    prefix_page_tokens: int = 1
    #: Under an expert split each device has a prefix cache of its own. This is where a router can name one.
    routes_to_devices: Literal["never", "on_one_machine", "in_a_prefill_pool"] = "never"
    #: Where it saves a recurrent state for later prompts to go on from: nowhere, at the ends of pages that
    #: have grown to a state's size, or at the last end of a chunk before prompts part.
    saves_states: Literal["never", "at_pages", "at_chunks"] = "at_chunks"
    state_chunk_tokens: int = 1
    #: Whether a sliding window's cache is a ring, in which later tokens overwrite those of a prefix.
    windows_are_rings: bool = False
    #: The checkpoints of a slot's states and windows that it keeps in the host's memory, if they are on.
    checkpoints: int = 0
    #: It makes one this many tokens before a prompt's end, and another a pass before that.
    checkpoint_tokens_from_end: int = 0
    #: Whether a prefix cache in the host's memory holds copies of all that the devices cache, or only what
    #: they evict.
    host_cache: Literal["none", "copies", "evicted"] = "none"
    #: The size of that cache unless it is told otherwise.
    usual_host_cache_gib: float = 0.0
    #: How fast it saves to the host, if the steps wait for that. None if it saves in the background.
    host_save_gb_s: float | None = None

    def admission_ms(self, prompt_tokens: Floats) -> Floats:
        return self.request_ms + 1e-3 * self.prompt_token_us * prompt_tokens
