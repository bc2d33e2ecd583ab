import numpy as np
import pytest

from moosearch.search.exact.tables import Tables


def by_hand(problem, genes, total):
    family = genes[0] // 3
    tables, deployment = problem.all_tables[family], genes[0] % 3
    levels = genes[-2:]
    value = tables.fixed[total][deployment]
    for layer, count in enumerate(tables.options):
        option = min(genes[1 + layer], count - 1)
        level = 0 if tables.group[layer] < 0 else levels[tables.group[layer]]
        if total == "loss":
            value += tables.by_layer[total][layer, option, level]
        else:
            value += tables.by_kind[total][deployment, tables.kind[layer], option, level]
    return value


@pytest.mark.parametrize("layers", [(5,), (4, 9), (40,)])
def test_totals_equal_a_plain_loop(toy, layers):
    problem = toy(layers=layers)
    genes = np.random.default_rng(1).integers(problem.options, size=(30, problem.n_var))
    totals = problem.additive.totals(genes)
    for total in ("loss", "bytes", "time"):
        assert totals[total] == pytest.approx([by_hand(problem, row, total) for row in genes])


def test_a_design_measures_the_same_alone_and_in_a_crowd(toy):
    problem = toy(layers=(60,))
    genes = np.random.default_rng(2).integers(problem.options, size=(3000, problem.n_var))
    crowd = problem.measure(genes)["cost"]
    assert [problem.measure(genes[[row]])["cost"][0] for row in range(0, 3000, 97)] == crowd[::97].tolist()


def test_tables_survive_being_stored(toy):
    tables = toy().all_tables[0]
    again = Tables.from_arrays(tables.to_arrays("a."), "a.")
    assert all((again.parts(total, 2) == tables.parts(total, 2)).all() for total in tables.fixed)
    assert (again.caps["bytes"] == tables.caps["bytes"]).all()


def test_seeds_hold_every_corner_of_the_convex_front(toy, pareto):
    problem = toy(seed=3, layers=(6,), deployments=1, objectives=["loss", "size"])
    problem.additive.caps["bytes"][:] = np.inf
    _, values, _ = problem.everything()
    seeded = problem.measure(np.vstack(list(problem.seeds())))
    for price in np.geomspace(0.01, 100, 50):
        optimum = (values["size"] + price * values["loss"]).min()
        assert (seeded["size"] + price * seeded["loss"]).min() == pytest.approx(optimum)
