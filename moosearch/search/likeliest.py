"""The design that is likeliest to meet a need, where none has the chance that was asked for.

A design that has some chance has every lower one, so the highest chance within reach can be bisected. The
answer is then the best design at that chance. It is taken in whole percent, since a little more of a chance
can cost any amount and is not known that finely.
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
    reached = replace(need, chance=min(_percent(best) / 100, need.chance))
    answer = solve(problem, reached, known.including(problem, best.design), budget=budget)
    if not answer.is_met:
        # A verifier has since played all of its data, and the design that was found on a sample has missed.
        answer = replace(on_paper, need=replace(need, chance=_percent(on_paper) / 100))
    if answer.chance >= need.chance:
        return replace(answer, need=need)
    return replace(answer, wanted_chance=need.chance)


def _percent(answer: Recommendation) -> int:
    """Its chance in whole percent, rounded down, but not by the tolerance within which a chance is met."""
    return math.floor(100 * answer.chance + 1e-7)
