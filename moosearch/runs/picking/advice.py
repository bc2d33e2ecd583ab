"""What goes with a pick: the best plain format, the runners-up, and what looser limits would give."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from moosearch.runs.describing import describe_design, design_table
from moosearch.runs.design import Design
from moosearch.runs.picking.pick import with_risks
from moosearch.search.batch import Batch
from moosearch.search.evaluator import Evaluator
from moosearch.search.focus import Focus
from moosearch.search.need import Need

_LEAST_SAVING = 0.02
_RUNNERS_UP = 3
#: A limit is loosened by this share, or by a point where it is a percentage. Less gain than this is none.
_LOOSENED_BY, _LEAST_GAIN = 0.1, 0.005


class Relaxation(NamedTuple):
    """A limit that binds, what it is loosened to, and the need's metric then."""

    limit: str
    loosened: str
    value: float
    gain: float


class Advice:
    """Each part is worked out when it is first asked for. ``keep`` names a design and saves it in the run."""

    def __init__(
        self, focus: Focus, need: Need, picked: Batch, keep: Callable[[Batch, Design], Design]
    ) -> None:
        self.need, self._on_loss, self._picked, self._keep = need, focus.on_loss(need), picked, keep
        self._focus = Focus(
            focus.problem,
            Batch.concatenate([focus.known, Evaluator(focus.problem).judge(picked.genes, picked.values)]),
        )
        self._evaluator = self._focus.evaluator(self._on_loss)

    @cached_property
    def plain(self) -> Design | None:
        return self._plain and self._plain[1]

    def recommended(self, pick: Design) -> Design:
        """What to deploy: ``pick``, or where the plain design will do, that with risks of its own."""
        if self._plain is None or not self.plain_will_do or self._plain[1].name == pick.name:
            return pick
        found, plain = self._plain
        return with_risks(
            self._focus, self.need, found, replace(plain, details=plain.details | {"need": pick["need"]})
        )

    @cached_property
    def _plain(self) -> tuple[Batch, Design] | None:
        return self._best_plain()

    def _best_plain(self) -> tuple[Batch, Design] | None:
        baselines = [
            (label, batch[batch.violation <= 0]) for label, batch in self._focus.baselines(self._on_loss)
        ]
        if not any(len(batch) for _, batch in baselines):
            return None
        best = self._focus.best_of_equals(Batch.concatenate([batch for _, batch in baselines]))
        if not self._focus.holds_in_full(best, self._on_loss):
            return self._best_plain()
        label = next(label for label, batch in baselines if (batch.genes == best.genes).all(axis=1).any())
        design = describe_design(self._focus.problem, best.genes[0], best.values[0])
        return best, self._keep(best, replace(design, details=design.details | {"baseline": label}))

    @property
    def saving(self) -> float | None:
        """The share of the plain design's number that the pick saves, or for one that is maximised, adds."""
        return (
            None
            if self.plain is None
            else _gain(self._on_loss, self.plain.values[self._on_loss.metric.name], self._value(self._picked))
        )

    @property
    def plain_will_do(self) -> bool:
        """Whether the mix saves too little to be worth building."""
        return self.saving is not None and self.saving < _LEAST_SAVING

    @cached_property
    def alternatives(self) -> pd.DataFrame:
        return design_table(self._focus.problem, self._best_of_each(None))

    @cached_property
    def runners_up(self) -> pd.DataFrame:
        """The next few after the pick's own model, engine and hardware."""
        return design_table(self._focus.problem, self._leaders).iloc[1:]

    @cached_property
    def runner_up_designs(self) -> list[Design]:
        """Those, saved in the run so that they can be exported by name."""
        each = (self._leaders[row : row + 1] for row in range(1, len(self._leaders)))
        return [
            self._keep(own, describe_design(self._focus.problem, own.genes[0], own.values[0])) for own in each
        ]

    @cached_property
    def _leaders(self) -> Batch:
        return self._best_of_each(1 + _RUNNERS_UP)

    @cached_property
    def relaxations(self) -> list[Relaxation]:
        found = []
        for limit, loosened, need in self._looser_needs():
            better = self._focus.answer(need, roughly=True).design
            if (gain := _gain(self._on_loss, self._value(self._picked), self._value(better))) >= _LEAST_GAIN:
                found.append(
                    Relaxation(limit, loosened, float(self._focus.value(better, self.need.metric)[0]), gain)
                )
        return found

    def to_dict(self) -> dict[str, Any]:
        plain = self.plain and self.plain.labels | self.plain.values | {"baseline": self.plain["baseline"]}
        return {
            "plain": plain,
            "saving": self.saving,
            "runners_up": self.runners_up.to_dict("records"),
            "binding_limits": [own._asdict() for own in self.relaxations],
        }

    def _looser_needs(self) -> Iterator[tuple[str, str, Need]]:
        need = self.need
        for limit in need.limits:
            step = 1.0 if limit.metric.unit == "%" else _LOOSENED_BY * abs(limit.value)
            # Whole batches and blocks leave a limit that binds some slack, but not this much.
            if abs(self._focus.value(self._picked, limit.metric)[0] - limit.value) <= 2 * step:
                looser = replace(
                    limit, value=float(f"{limit.value + (step if limit.is_upper else -step):.4g}")
                )
                limits = tuple(looser if own is limit else own for own in need.limits)
                yield str(limit), str(looser), replace(need, limits=limits)
        for condition in need.conditions:
            others = tuple(own for own in need.conditions if own is not condition)
            yield str(condition), f"any {condition.label}", replace(need, conditions=others)

    def _best_of_each(self, most: int | None) -> Batch:
        """The pick, and then the best of each other group, from the best down."""
        problem, need = self._focus.problem, self._on_loss
        found = [self._evaluator(problem.runners_up(need, most)), self._evaluator.judge(self._focus.known)]
        pool = Batch.concatenate([*found, *(batch for _, batch in self._focus.baselines(need))])
        pool = pool[(pool.violation <= 0) & ~np.isnan(self._focus.value(pool, need.metric))]
        own_scores = Evaluator(problem).judge(pool.genes, pool.values).scores
        pool = pool[np.lexsort([*own_scores.T[::-1], pool.scores[:, 0]])]
        pool = Batch.concatenate([self._evaluator.judge(self._picked), pool])
        first = np.flatnonzero(~pd.DataFrame(problem.runner_up_groups(pool.genes)).duplicated())
        return pool[first[:most]]

    def _value(self, design: Batch) -> float:
        return float(self._focus.value(design, self._on_loss.metric)[0])


def _gain(need: Need, before: float, after: float) -> float:
    return (after - before if need.maximize else before - after) / (abs(before) or 1.0)
