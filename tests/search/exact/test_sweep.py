"""The sweep over a multiplier, against every plan of small random problems and against a linear program."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

from moosearch.search.exact.choices import Choices
from moosearch.search.exact.knapsack import Knapsack, Region, Row
from moosearch.search.exact.sweep import Sweep, least_costs


def every_sum(choices, parts):
    """The sum of ``parts`` for every allowed plan."""
    layer_count, level_count, option_count = choices.allowed.shape
    layers, sums = np.arange(layer_count), []
    for levels in itertools.product(range(level_count), repeat=choices.group_count):
        for options in itertools.product(range(option_count), repeat=layer_count):
            taken = layers, np.array(levels)[choices.group], np.array(options)
            if choices.allowed[taken].all():
                sums.append(parts[taken].sum())
    return np.array(sums)


@pytest.mark.parametrize("seed", range(5))
def test_each_plan_has_the_least_weighted_sum_of_all(seed):
    random = np.random.default_rng(seed)
    allowed = random.random((4, 2, 3)) < 0.7
    allowed[:, 0, 0] = True
    choices = Choices(allowed, np.array([0, 1, 0, 1]), 2)
    costs, uses = random.normal(size=(2, 4, 2, 3))
    exponents = np.linspace(-2, 2, 9)
    plans = Sweep(choices, costs, uses).at(exponents)
    least = (every_sum(choices, costs) + 10 ** exponents[:, None] * every_sum(choices, uses)).min(axis=1)
    assert plans.cost == pytest.approx(least)
    assert choices.sums(costs, plans) + 10**exponents * choices.sums(uses, plans) == pytest.approx(least)


def test_a_bisection_brackets_the_price_at_which_each_trade_turns():
    choices = Choices(np.ones((1, 1, 2), dtype=bool), np.zeros(1, dtype=int), 1)
    prices = np.array([0.02, 7.0, 1e9])
    costs = prices[:, None, None, None] * np.array([0.0, 1.0])
    uses = np.array([[[1.0, 0.0]]])
    found = Sweep(choices, costs, uses).bisect(lambda plans: choices.sums(uses, plans) <= 0, (-4, 4), 10)
    assert (found.too_low[:2] < np.log10(prices[:2])).all()
    assert (found.enough[:2] > np.log10(prices[:2])).all()
    assert found.enough - found.too_low == pytest.approx(8 / 2**10)
    # The last price is out of range.
    assert found.enough[2] == 4


@pytest.mark.parametrize("seed", range(8))
def test_a_dual_bound_is_below_the_optimum_and_close_to_the_linear_relaxation(toy, seed):
    additive = toy(seed=seed, deployments=1).additive
    unlimited = Knapsack(additive, Region(0), [])
    row = Row("bytes", 1.0, 1 + np.quantile(every_sum(unlimited, unlimited.parts("bytes")), 0.3))
    knapsack = Knapsack(additive, Region(0), [row])
    losses, sizes = (every_sum(knapsack, knapsack.parts(total)) for total in ("loss", "bytes"))
    room = knapsack.room(row)
    # The best mixture of whole plans is the most that any multiplier can prove.
    relaxed = linprog(losses, A_ub=[sizes], b_ub=[room], A_eq=[np.ones(len(sizes))], b_eq=[1]).fun
    (bound,) = least_costs(knapsack, knapsack.parts("loss")[None], [row])
    assert relaxed <= losses[sizes <= room].min() + 1e-9
    assert losses.min() + 0.8 * (relaxed - losses.min()) <= bound <= relaxed + 1e-9
