"""Which one measurement would save the most.

A margin for error costs something, and measuring shrinks the error. For each thing that can be measured, the
need is solved again with the errors that would be left, and with the predictions as they are. A measurement
holds only for what was measured, so the model, the engine, the hardware and the number of pools stay those of
the answer.
"""

from dataclasses import replace

from moosearch.runs.picking.one_pool_or_two import same_pools
from moosearch.search.alternatives import Measurement, Search, gain
from moosearch.search.configurable import ConfigurableProblem
from moosearch.search.need import Condition
from moosearch.search.problem import Problem
from moosearch.search.recommendation import Recommendation

#: A smaller gain is within the gap of the two answers, and not worth a measurement.
_LEAST_GAIN = 0.01


def best_measurement(problem: Problem, answer: Recommendation, search: Search) -> Measurement | None:
    """None if there is no margin, or no measurement would narrow it by much.

    For the likeliest design, it is the measurement that would bring the wanted chance within reach.
    """
    if answer.need.chance is None or not isinstance(problem, ConfigurableProblem):
        return None
    is_margin_free = answer.on_paper is None or answer.on_paper.value == answer.value(answer.need.metric)
    if is_margin_free and answer.wanted_chance is None:
        return None
    labels = problem.formulation.space.rival_labels(answer.design.genes)
    same_setup = [Condition(label, "==", str(cells[0])) for label, cells in labels.items()]
    same_setup += same_pools(problem, answer)
    need = replace(
        answer.need,
        conditions=(*answer.need.conditions, *same_setup),
        chance=answer.wanted_chance or answer.need.chance,
    )
    found = []
    for subject, as_if_measured in problem.as_if_measured():
        better = search(as_if_measured, need)
        if better is None:
            continue
        share = gain(problem, need, answer, better)
        if share >= _LEAST_GAIN or answer.wanted_chance is not None:
            value, changes = better.value(need.metric), _changes(problem, answer, better)
            found.append(Measurement(subject, value, share, changes, answer.wanted_chance))
    return max(found, key=lambda measurement: measurement.gain, default=None)


def _changes(problem: Problem, before: Recommendation, after: Recommendation) -> dict[str, tuple[int, int]]:
    """The batch and the replicas before and after, as far as the problem has them and they differ."""

    def counts(answer: Recommendation) -> dict[str, int]:
        batches = problem.labels(answer.design.genes).get("batch")
        found = {} if batches is None else {"batch": int(batches[0])}
        for name in ("replicas", "prefill_replicas"):
            if name in problem.metrics:
                found[name] = int(answer.value(problem.metrics[name]))
        if found.get("prefill_replicas"):
            found["decode_replicas"] = found.pop("replicas")
        return found

    old, new = counts(before), counts(after)
    return {name: (old[name], new[name]) for name in old if new[name] != old[name]}
