"""How an engine's server treats the requests that arrive."""

from dataclasses import dataclass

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
    #: The time that a request spends outside the engine's steps: in HTTP, and in the tokeniser.
    request_ms: float = 0.0
    prompt_token_us: float = 0.0

    def admission_ms(self, prompt_tokens: Floats) -> Floats:
        return self.request_ms + 1e-3 * self.prompt_token_us * prompt_tokens
