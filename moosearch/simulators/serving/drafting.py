"""The work of drafting tokens, which comes on top of the model's own passes.

With a draft of ``k`` tokens, a step of speculative decoding is:

1. one pass of the model over ``k + 1`` tokens of each request, which `passes` plans. The weights and the
   cache are read once for all of them, but the arithmetic grows, and so does the share of experts read;
2. one pass of the draft over the same tokens, which brings its cache up to date and gives its first token;
3. ``k - 1`` further passes of the draft, over one token of each request;
4. the engine's own `Overheads`.

The draft also computes every prompt. No choice for a layer changes its costs, so they count towards the fixed
cell. Only an MTP head uses one of the model's tensors, the output head, and that cell is charged for it.
"""

from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.speculation import Speculation
from moosearch.inputs.documents import read_package_data
from moosearch.simulators.serving.drafters import Drafters, DraftKind, without_draft
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.passes import plan_passes, steps_per_token
from moosearch.simulators.serving.roofline import Operations
from moosearch.simulators.serving.timing import TIMED, Timer
from moosearch.simulators.serving.work import ServingWork

#: How many runs are kept for the next deployment. That is more than `queueing.steps` makes of one.
SHARED_RUNS = 32


class Overheads(NamedTuple):
    """An entry of ``data/drafting.yaml``, which explains the fields."""

    step_us: float
    pass_us: float


@cache
def fitted_overheads(engine: str) -> Overheads:
    entries = read_package_data(__package__, "drafting.yaml")
    return Overheads(**entries.get(engine, entries["other"]))


class _OnceForEachToken(NamedTuple):
    """Parts of a step, as [total, batch, cell], if each ran once for every token of a reply."""

    #: The engine's own work on a step, during which the devices wait.
    judging: Floats
    draft_pass: Floats
    #: The draft's pass through the model's output head, where it shares that.
    head_pass: Floats


class Drafting:
    """The time and energy of drafting for one model on one engine. ``overheads`` replace the fitted ones."""

    def __init__(
        self, work: ServingWork, drafters: Drafters, calibration: Calibration, overheads: Overheads | None
    ) -> None:
        self._work, self._drafters, self._calibration = work, drafters, calibration
        self._overheads = overheads or fitted_overheads(work.engine.name)
        self._timer = Timer(work, calibration, step_us=self._overheads.step_us)
        self._draft_timers: dict[DraftKind, Timer] = {}
        # Deployments that differ only in the length of their draft are costed in turn, and share these.
        self._shared_parts = lru_cache(maxsize=SHARED_RUNS)(self._parts_of_a_step)

    def added(
        self, deployment: Deployment, speculation: Speculation, batches: Floats, workload: Workload
    ) -> Floats:
        """[total, batch, cell]: what comes on top of the model's own passes, for each of `TIMED`."""
        kind, length = DraftKind.of(speculation), speculation.draft_tokens
        parts = self._shared_parts(kind, without_draft(deployment), tuple(batches.tolist()), workload)
        steps = steps_per_token(speculation, workload.output_tokens)
        # A step that is run again has no new draft.
        drafts = steps / (1 + speculation.replayed_share)
        added = steps * speculation.drafting_share * parts.judging
        added += drafts * ((length - 1) * parts.draft_pass + length * parts.head_pass)
        added[TIMED.index("ttft_ms")] = 0.0
        # The draft's prompts and its first pass in each step hold the same tokens as the model's own.
        added[..., self._work.fixed] += self._draft_run(
            kind, replace(deployment, offload=None), batches, workload
        )
        return added

    def _parts_of_a_step(
        self, kind: DraftKind, plain: Deployment, sizes: tuple[float, ...], workload: Workload
    ) -> _OnceForEachToken:
        work, batches = self._work, np.array(sizes)
        # With the prompts already cached, every step only decodes.
        context_tokens = workload.cached_tokens + workload.prompt_tokens
        replies = replace(workload, prompt_tokens=0, cached_tokens=context_tokens)
        passes = plan_passes(plain, batches, replies, work.engine)

        def timed(groups: list[Operations], working_w: float) -> Floats:
            paced = [work.paced(group, plain, replies, passes, working_w) for group in groups]
            return self._timer.timed(paced, plain.device, len(batches))

        every_pass = np.ones_like(passes.tokens)
        step = Operations(np.array([work.fixed]), passes.in_ttft, passes.in_tpot, passes=every_pass)
        judging = timed([step], working_w=0.0)
        draft_pass = np.zeros_like(judging)
        draft_pass[..., work.fixed] = self._draft_run(kind, plain, batches, replies)
        shared = [matrices for matrices in work.matrices if matrices.kind == "head" and kind.method == "mtp"]
        stage_w = plain.ranks / plain.stages * plain.device.die.tdp_w
        head_pass = timed([matrices.operations(plain, passes) for matrices in shared], stage_w)
        return _OnceForEachToken(judging, draft_pass, head_pass)

    def _draft_run(
        self, kind: DraftKind, deployment: Deployment, batches: Floats, workload: Workload
    ) -> Floats:
        """[total, batch]: the draft as if it served the requests itself, but for the scheduler's work."""
        drafter = self._drafters.of(kind)
        if drafter is None:
            return np.zeros((len(TIMED), len(batches)))
        if kind not in self._draft_timers:
            pass_us = self._overheads.pass_us
            self._draft_timers[kind] = Timer(
                drafter.work, self._calibration, step_us=pass_us, sequence_us=0.0
            )
        groups = drafter.work.operations(deployment, batches, workload)
        by_cell = self._draft_timers[kind].timed(groups, deployment.device, len(batches))
        return np.asarray(by_cell @ drafter.uses.flat())
