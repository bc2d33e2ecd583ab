"""How far the calibration's measurements vouch for each serving design.

A design's confidence depends on its deployment, its batch and the set of formats that it uses, but not on
which layer has which. A front has few distinct deployments and sets, so the designs are graded in groups.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Indices
from moosearch.design.deployment import Workload
from moosearch.simulators.confidence import ERRING, Confidence, ErrorsByBatch
from moosearch.simulators.distances import FormatStanding, Situation, format_standing

from .candidate import Candidate, Designs
from .tables import SIMULATED_BATCHES


class _Place(NamedTuple):
    """A deployment's number, and whether part of the model is on the host. How much makes no difference."""

    deployment: int
    is_offloaded: bool


class Grader:
    """Grades the designs of one candidate, each at the largest of the `batch_steps` not above its batch."""

    def __init__(self, candidate: Candidate, workload: Workload, *, as_if_calibrated: bool = False) -> None:
        self._candidate, self._workload, self._as_if_calibrated = candidate, workload, as_if_calibrated
        self._base_batches = np.array([deployment.batch for deployment in candidate.deployments])
        largest_batch = self._base_batches.max() * candidate.tables.knots[-1]
        self.batch_steps: Indices = SIMULATED_BATCHES[largest_batch >= SIMULATED_BATCHES]
        self._situations: dict[_Place, Situation] = {}
        self._errors: dict[tuple[_Place, FormatStanding], ErrorsByBatch] = {}
        self._standings: dict[tuple[str, bool, frozenset[str]], FormatStanding] = {}

    def confidences(self, designs: Designs) -> list[Confidence]:
        steps, by_row = self._steps_of(designs).tolist(), {}
        for errors, rows in self._groups(designs):
            by_row.update({row: errors.confidence(steps[row]) for row in rows})
        return [by_row[row] for row in range(len(steps))]

    def ratios(self, designs: Designs) -> Floats:
        """[design, metric, percentile], as `Confidence.ratios`."""
        steps = self._steps_of(designs)
        ratios = np.empty((len(steps), len(ERRING), 3))
        for errors, rows in self._groups(designs):
            ratios[rows] = errors.ratios[steps[rows]]
        return ratios

    def possible_ratios(self, number: int) -> Floats:
        """[case, batch step, metric, percentile]: all that designs on one deployment can have."""
        candidate, cases = self._candidate, []
        layouts = np.arange(max(len(candidate.offloads), 1))
        for is_offloaded in set(self._is_offloaded(layouts).tolist()):
            place = _Place(number, is_offloaded)
            # Several formats stand as the worst of them does, so single ones give every standing.
            standings = {self._standing(place, frozenset([fmt.name])) for fmt in candidate.choices.formats}
            cases += [self._errors_at(place, standing).ratios for standing in sorted(standings)]
        return np.array(cases)

    def _steps_of(self, designs: Designs) -> Indices:
        batches = designs.load * self._base_batches[designs.deployment]
        return np.asarray(np.searchsorted(self.batch_steps, batches, "right") - 1)

    def _groups(self, designs: Designs) -> Iterator[tuple[ErrorsByBatch, list[int]]]:
        """The errors that some of the designs share, and the rows of those."""
        rows_of_group: defaultdict[tuple[int, bool, frozenset[str]], list[int]] = defaultdict(list)
        groups = zip(
            designs.deployment.tolist(),
            self._is_offloaded(designs.layout).tolist(),
            self._format_sets(designs),
            strict=True,
        )
        for row, group in enumerate(groups):
            rows_of_group[group].append(row)

        rows_of_errors: defaultdict[ErrorsByBatch, list[int]] = defaultdict(list)
        for (number, is_offloaded, formats), rows in rows_of_group.items():
            place = _Place(number, is_offloaded)
            rows_of_errors[self._errors_at(place, self._standing(place, formats))] += rows
        yield from rows_of_errors.items()

    def _is_offloaded(self, layouts: Indices) -> Indices:
        by_layout = [offload.cpu_blocks + offload.cpu_expert_blocks for offload in self._candidate.offloads]
        return np.asarray(np.array(by_layout or [0])[layouts] > 0)

    def _situation(self, place: _Place) -> Situation:
        if place not in self._situations:
            candidate = self._candidate
            # The layouts run from the least on the host to the most.
            deployment = candidate.deployment(place.deployment, -1 if place.is_offloaded else 0, 1)
            self._situations[place] = Situation.of(
                candidate.calibration, candidate.engine.name, candidate.model, deployment, self._workload
            )
        return self._situations[place]

    def _standing(self, place: _Place, formats: frozenset[str]) -> FormatStanding:
        key = (self._candidate.deployments[place.deployment].device.id, place.is_offloaded, formats)
        if key not in self._standings:
            self._standings[key] = format_standing(self._situation(place), formats)
        return self._standings[key]

    def _errors_at(self, place: _Place, standing: FormatStanding) -> ErrorsByBatch:
        if (place, standing) not in self._errors:
            self._errors[place, standing] = ErrorsByBatch(
                self._situation(place), standing, self.batch_steps.tolist(), self._as_if_calibrated
            )
        return self._errors[place, standing]

    def _format_sets(self, designs: Designs) -> list[frozenset[str]]:
        """The names of the formats that each design uses. Each distinct set is built once."""
        choices = self._candidate.choices
        names = np.array([fmt.name for fmt in choices.formats])
        is_used = choices.used_formats(designs.options, designs.levels)
        bit_masks = is_used @ 2 ** np.arange(len(names))
        _, first_rows, set_of_design = np.unique(bit_masks, return_index=True, return_inverse=True)
        distinct_sets = [frozenset(names[is_used[row]].tolist()) for row in first_rows]
        return [distinct_sets[index] for index in set_of_design.tolist()]
