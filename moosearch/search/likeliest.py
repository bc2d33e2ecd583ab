"""The design that is likeliest to meet a need, where none has the chance that was asked for.

A design that has some chance has every lower one, so the highest chance within reach can be bisected, in
whole percent. The answer is the best design at one point less than that. The last point can cost any amount,
as it does where ever more replicas remove ever less of the risk, and no chance is known that finely.
"""

import math
from dataclasses import replace

from moosearch.search.budget import Budget
from moosearch.search.judge import Known
from moosearch.search.need import Need
from moosearch.search.problem import Problem
from moosearch.search.recommendation import Recommendation
from moosearch.search.solve import solve


def likeliest(
    problem: Problem, need: Need, on_paper: Recommendation, known: Known, budget: Budget | None = None
) -> Recommendation:
    """The best design at the highest chance that any has. ``on_paper`` is the answer without a chance."""
    assert need.chance is not None
    best, out_of_reach = on_paper, math.ceil(100 * need.chance)
    while out_of_reach - _percent(best) > 1:
        tried = (_percent(best) + out_of_reach) // 2
        found = solve(problem, replace(need, chance=tried / 100), known, roughly=True)
        if found.is_met:
            best = found
        else:
            out_of_reach = tried
    percent = max(_percent(best) - 1, _percent(on_paper))
    answer = on_paper
    if percent > 0:
        reached = replace(need, chance=min(percent / 100, need.chance))
        found = solve(problem, reached, known.including(problem, best.design), budget=budget)
        # A design that was found on a sample of a trace may have missed on all of it.
        answer = found if found.is_met else on_paper
    if answer.chance >= need.chance:
        # The search for a lower chance has come upon what the first search missed.
        return replace(answer, need=need)
    return replace(answer, wanted_chance=need.chance)


def _percent(answer: Recommendation) -> int:
    """Its chance in whole percent, rounded down, but not by the tolerance within which a chance is met."""
    return math.floor(100 * answer.chance + 1e-7)
