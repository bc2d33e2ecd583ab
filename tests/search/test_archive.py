import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from moosearch.search.archive import CAPACITY, merge, thin
from moosearch.search.batch import Batch
from moosearch.search.screen import Screen


def batch(scores, violation=None):
    genes = np.arange(len(scores))[:, None]
    return Batch(genes, scores, scores, np.zeros(len(scores)) if violation is None else violation)


def one_niche(genes):
    return np.zeros(len(genes), dtype=int)


def simplex(random, count, objectives):
    return random.dirichlet(np.ones(objectives), count) + 0.01


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_merging_in_any_parts_gives_the_feasible_front(pareto, seed, objectives):
    random = np.random.default_rng(seed)
    points = random.integers(0, 5, (60, objectives)).astype(float)
    violation = (random.random(60) < 0.3) * (1 + random.random(60))
    archive = batch(points)[:0]
    for part in np.array_split(random.permutation(60), 4):
        archive = merge(archive, batch(points, violation)[part], one_niche)
    assert sorted(map(tuple, archive.scores)) == sorted(pareto(points[violation == 0]))


def test_with_nothing_feasible_the_nearest_miss_is_kept():
    found = batch(np.eye(3), np.array([2.0, 0.5, 1.0]))
    assert merge(found[:0], found, one_niche).violation.tolist() == [0.5]


@given(st.integers(0, 10**6), st.integers(2, 7))
def test_thinning_keeps_each_niches_best_of_each_objective(seed, objectives):
    random = np.random.default_rng(seed)
    scores, niches = simplex(random, 900, objectives), random.integers(0, 6, 900)
    kept = thin(scores, niches, 200)
    assert 80 <= len(kept) <= 200
    for niche in range(6):
        assert (scores[kept][niches[kept] == niche].min(axis=0) == scores[niches == niche].min(axis=0)).all()


def test_thinning_keeps_the_trade_off_of_each_pair(pareto):
    scores = simplex(np.random.default_rng(0), 4000, 5)
    kept = scores[thin(scores, np.zeros(4000, dtype=int), 600)]
    for pair in itertools.combinations(range(5), 2):
        assert pareto(kept[:, pair]) == pareto(scores[:, pair])


def test_a_thinned_curve_has_no_wide_gap():
    x = np.random.default_rng(0).uniform(1, 2, 20_000)
    kept = np.sort(x[thin(np.column_stack([x, 3 - x]), np.zeros(len(x), dtype=int), 1000)])
    assert np.diff(kept).max() < 3 / 1000


def test_the_archive_is_bounded_but_not_small():
    found = batch(simplex(np.random.default_rng(0), 3 * CAPACITY, 7))
    assert 5000 <= len(merge(found[:0], found, one_niche)) <= CAPACITY


def test_a_screen_keeps_all_that_improves_a_pairs_trade_off(pareto):
    scores = simplex(np.random.default_rng(1), 9500, 4)
    violation = (np.arange(9500) % 3 == 0).astype(float)
    archive = scores[:500][violation[:500] == 0]
    kept = Screen(batch(archive, np.zeros(len(archive))))(batch(scores[500:], violation[500:]), one_niche)
    assert len(kept) < 1500
    for pair in itertools.combinations(range(4), 2):
        assert pareto(np.vstack([archive, kept.scores])[:, pair]) == pareto(scores[violation == 0][:, pair])
