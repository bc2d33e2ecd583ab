"""The weights that draft, as cells of their own. `drafting` has their time, and `memory` their bytes."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment
from moosearch.design.draft_plan import draft_plan
from moosearch.design.speculation import Method, Speculation
from moosearch.simulators.serving.cells import Cells, Parts
from moosearch.simulators.serving.work import ServingWork


@dataclass(frozen=True)
class DraftKind:
    """What speculations have in common that differ only in their length and their acceptance."""

    method: Method
    source: str | None
    format: str | None
    #: Any one of them.
    example: Speculation = field(compare=False)

    @classmethod
    def of(cls, speculation: Speculation) -> "DraftKind":
        return cls(speculation.method, speculation.draft_source, speculation.draft_format, speculation)


class Drafter(NamedTuple):
    """The weights that draft."""

    work: ServingWork
    #: How often they use each of that work's cells.
    uses: Parts

    def total(self, parts: Parts) -> Floats:
        """[batch]: a figure of all its weights, from that of each cell at each batch."""
        tensors = np.tensordot(parts.tensors, self.uses.tensors, self.uses.tensors.ndim)
        return np.asarray(tensors + np.tensordot(parts.blocks, self.uses.blocks) + parts.fixed)


class Drafters:
    """The drafters of one model on one engine."""

    def __init__(self, target: Cells) -> None:
        self._target = target
        self._known: dict[DraftKind, Drafter | None] = {}

    def of(self, kind: DraftKind) -> Drafter | None:
        """None if it needs no weights."""
        if kind not in self._known:
            self._known[kind] = self._built(kind.example)
        return self._known[kind]

    def _built(self, speculation: Speculation) -> Drafter | None:
        engine = self._target.engine
        plan = draft_plan(self._target.model, engine, speculation)
        if plan is None:
            return None
        work = ServingWork(plan.model, engine, list(dict.fromkeys(plan.formats)), plan.levels[:1])
        return Drafter(work, work.uses(plan))


def without_draft(deployment: Deployment) -> Deployment:
    """Where the draft runs as a model of its own: on the same devices, and never on the host."""
    return replace(deployment, speculation=None, offload=None)
