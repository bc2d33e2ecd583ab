"""How far the calibration's measurements vouch for each serving design.

A design's confidence depends on its deployment and on the set of formats that it uses, but not on which layer
has which. A front has few distinct deployments and sets, so the designs are graded in groups.
"""

from collections import defaultdict

import numpy as np

from moosearch.simulators.confidence import Confidence, confidences

from .candidate import Candidate, Designs
from .tables import simulated_batch_below


def design_confidences(candidate: Candidate, designs: Designs) -> list[Confidence]:
    """The confidence of each design, taken at the largest simulated batch that is not above its batch."""
    format_sets = _format_sets(candidate, designs)
    numbers = designs.deployment.tolist()
    loads = simulated_batch_below(designs.load).tolist()
    # How much is offloaded makes no difference, so one layout stands for all but the first.
    layouts = np.where(designs.layout > 0, designs.layout.max(initial=0), 0).tolist()
    rows_of_group: defaultdict[tuple[int, int, int], list[int]] = defaultdict(list)
    for row, group in enumerate(zip(numbers, layouts, loads, strict=True)):
        rows_of_group[group].append(row)

    confidence_of_row: dict[int, Confidence] = {}
    for (number, layout, load), rows in rows_of_group.items():
        deployment = candidate.deployment(number, layout, load)
        formats = [format_sets[row] for row in rows]
        graded = confidences(
            candidate.calibration, candidate.engine.name, candidate.model, deployment, formats
        )
        confidence_of_row.update(zip(rows, graded, strict=True))
    return [confidence_of_row[row] for row in range(len(numbers))]


def _format_sets(candidate: Candidate, designs: Designs) -> list[frozenset[str]]:
    """The names of the formats that each design uses. Each distinct set is built once."""
    names = np.array([fmt.name for fmt in candidate.choices.formats])
    is_used = candidate.choices.used_formats(designs.options, designs.levels)
    bit_masks = is_used @ 2 ** np.arange(len(names))
    _, first_rows, set_of_design = np.unique(bit_masks, return_index=True, return_inverse=True)
    distinct_sets = [frozenset(names[is_used[row]].tolist()) for row in first_rows]
    return [distinct_sets[index] for index in set_of_design.tolist()]
