"""The KL of narrowing, from a profile's few measurements or from the law of other models."""

import math

import pytest

from moosearch.accuracy.narrowing_cost import NarrowingLaw, measured_keys, narrowing_cost
from moosearch.accuracy.sensitivity import MeasuredNarrowing
from moosearch.models.language import Narrowing

LAW = NarrowingLaw(kl_at_three_quarters=0.1, exponent=2.0, spread=1.0, unlike_factor=5.0)
LAWS = {"mlp_kept": LAW, "experts_kept": LAW}
# At these shares the depth of the cut is 0.1 and 0.4.
LIGHT, DEEP = math.exp(-0.1), math.exp(-0.4)
MEASURED = [MeasuredNarrowing(Narrowing(DEEP), 0.16, 0.64), MeasuredNarrowing(Narrowing(LIGHT), 0.04, 0.16)]


def test_a_measured_share_costs_what_was_measured_and_its_interval_reaches_unlike_text():
    cost, ratio = narrowing_cost(Narrowing(DEEP), MEASURED, LAWS)
    assert (cost.kl, cost.unlike_kl, cost.is_measured) == (pytest.approx(0.16), pytest.approx(0.64), True)
    assert 0.7 < ratio.low < 1
    assert 4 < ratio.high < 4.2


def test_other_shares_follow_the_measurements_between_them_and_the_law_beyond():
    between, sure = narrowing_cost(Narrowing(math.exp(-0.2)), MEASURED, LAWS)
    beyond, unsure = narrowing_cost(Narrowing(math.exp(-0.8)), MEASURED, LAWS)
    assert (between.kl, beyond.kl) == pytest.approx((0.08, 0.64))
    assert unsure.low < sure.low < sure.high < unsure.high


def test_a_kind_that_is_not_measured_has_the_law_and_its_wide_interval():
    assert measured_keys(MEASURED) == {"mlp_kept"}
    cost, ratio = narrowing_cost(Narrowing(experts_kept=0.75), MEASURED, LAWS)
    assert (cost.kl, cost.unlike_kl, cost.is_measured) == (pytest.approx(0.1), pytest.approx(0.5), False)
    assert (ratio.low, ratio.high) == pytest.approx((0.278, 7.83), rel=0.01)


def test_two_cuts_add_unless_they_were_measured_together():
    of_experts = MeasuredNarrowing(Narrowing(experts_kept=0.5), 0.24)
    assert narrowing_cost(Narrowing(DEEP, 0.5), [*MEASURED, of_experts], LAWS)[0].kl == pytest.approx(0.4)
    measured = [*MEASURED, of_experts, MeasuredNarrowing(Narrowing(DEEP, 0.5), 0.3)]
    assert narrowing_cost(Narrowing(DEEP, 0.5), measured, LAWS)[0].kl == pytest.approx(0.3)
    assert narrowing_cost(Narrowing(LIGHT, 0.5), measured, LAWS)[0].kl == pytest.approx(0.75 * 0.28)
