from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance
from pymoo.problems import get_problem
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from moosearch.search.batch import Batch
from moosearch.search.evolution.generations import Generations
from moosearch.search.evolution.operators import breed, mutate, random_genes, spread, swap, uniform_crossover
from moosearch.search.evolution.survival import emptiest_niches, least_crowded, ranks, survivors
from moosearch.search.quality.indicators import hypervolume, igd_plus
from moosearch.search.scale import Scale, knee

spaces = st.tuples(st.lists(st.integers(1, 9), min_size=1, max_size=12), st.integers(0, 10**6))


def drawn(space, count=40):
    options, random = np.array(space[0]), np.random.default_rng(space[1])
    return options, random, random_genes(options, count, random).astype(np.int16)


@given(spaces)
def test_children_stay_within_their_options(space):
    options, random, genes = drawn(space)
    parents = Batch(genes, random.random((40, 2)), random.random((40, 2)), np.zeros(40))
    children = breed(parents[:10], parents[10:], options, 77, random)
    assert children.shape == (77, len(options))
    assert ((children >= 0) & (children < options)).all()


@given(spaces)
def test_a_mutation_changes_exactly_one_gene(space):
    options, random, genes = drawn(space)
    mutated = genes.copy()
    mutate(mutated, np.arange(40), options, random)
    assert ((mutated != genes).sum(axis=1) == (options.max() > 1)).all()


@given(spaces)
def test_a_swap_keeps_the_same_options_in_use(space):
    options, random, genes = drawn(space)
    swapped = genes.copy()
    swap(swapped, np.arange(40), options, random)
    assert (np.sort(swapped + 10 * options) == np.sort(genes + 10 * options)).all()


@given(spaces)
def test_spreading_brings_in_no_new_option(space):
    options, random, genes = drawn(space)
    after = genes.copy()
    spread(after, np.arange(40), options, random)
    assert all(
        set(new + 10 * options) <= set(old + 10 * options) for new, old in zip(after, genes, strict=True)
    )


def test_a_batch_gene_takes_small_steps_and_leaves_most_mutations_to_the_layers():
    options, genes = np.array([256, *[13] * 200]), np.full((20_000, 201), 7)
    genes[:, 0] = 100
    mutate(genes, np.arange(len(genes)), options, np.random.default_rng(0))
    steps = np.abs(genes[:, 0] - 100)
    assert (steps > 0).mean() == pytest.approx(0.15, abs=0.02)
    assert (steps[steps > 0] <= 3).mean() > 0.2
    assert steps.max() > 100


def test_genes_far_apart_are_not_alike():
    options = np.array([*[2] * 50, *[7] * 50, *[2] * 10])
    genes = np.tile(np.arange(110) < 50, (500, 1)).astype(np.int16)
    spread(genes, np.arange(500), options, np.random.default_rng(0))
    swap(genes, np.arange(500), options, np.random.default_rng(0))
    assert genes[:, :50].all()
    assert not genes[:, 50:].any()


def test_crossover_takes_each_gene_from_either_parent_evenly():
    child = uniform_crossover(
        np.full((100, 99), 7, np.int16), np.full((100, 99), 2, np.int16), np.random.default_rng(0)
    )
    assert set(child.ravel()) == {2, 7}
    assert (child == 2).mean() == pytest.approx(0.5, abs=0.02)


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_ranks_equal_pymoos(seed, objectives):
    scores = np.random.default_rng(seed).integers(0, 6, (50, objectives)).astype(float)
    assert (ranks(scores) == NonDominatedSorting().do(scores, return_rank=True)[1]).all()


def test_crowding_keeps_the_same_designs_as_pymoos():
    points = np.random.default_rng(1).dirichlet(np.ones(3), 60)
    points = (points - points.min(axis=0)) / np.ptp(points, axis=0)
    assert set(least_crowded(points[:0], points, 20)) == set(np.argsort(-calc_crowding_distance(points))[:20])


def test_niching_fills_the_empty_direction_first():
    directions = np.array([[1.0, 0.0], [0.5, 0.5], [0.0, 1.0]])
    staying = np.array([[0.9, 0.0], [0.0, 0.9]])
    tied = np.array([[1.0, 0.01], [0.6, 0.5], [0.55, 0.55], [0.1, 1.0]])
    assert emptiest_niches(staying, tied, 2, directions).tolist() == [2, 0]


def test_the_feasible_survive_first_and_then_the_least_violation():
    scores = np.array([[9.0, 9.0], [0.0, 0.0], [1.0, 1.0], [2.0, 2.0]])
    designs = Batch(np.zeros((4, 1), int), scores, scores, np.array([0.0, 3.0, 1.0, 2.0]))
    assert survivors(designs, 2, least_crowded).tolist() == [0, 2]


def test_indicators_equal_hand_calculations():
    # Scores of both signs put the scale on its linear half alone: -1 maps to 0, and 1 to 1.
    scale = Scale(np.array([-1.0, -1.0]), np.array([1.0, 1.0]))
    front = np.array([[-1.0, 0.0], [0.0, -1.0]])
    assert hypervolume(front, scale) == pytest.approx((1.1**2 - 0.5**2) / 1.1**2)
    assert igd_plus(np.array([[0.0, 0.0]]), front, scale) == pytest.approx(0.5)
    assert knee(np.array([[-1.0, 1.0], [-0.6, -0.6], [1.0, -1.0]])) == 1


@pytest.mark.parametrize(
    ("problem", "middle"), [(get_problem("zdt1"), 0.5), (SimpleNamespace(spans_decades=True), 0.1)]
)
def test_a_direction_is_linear_only_for_a_plain_pymoo_problem(problem, middle):
    # The direction is that of (0.5, 0.5). Half logarithmically, 0.1 lies at 0.45 and 0.5 at 0.72.
    scores = np.array([[0.0, 101.0], [1.0, 100.0], [0.5, 100.48], [0.1, 100.52]])
    designs = Batch(np.zeros((4, 1), int), scores, scores, np.zeros(4))
    kept = Generations.of(problem, 3, 3, has_niches=True).survive(designs)
    assert sorted(kept.scores[:, 0]) == [0.0, middle, 1.0]
