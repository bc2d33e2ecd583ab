import re

import moocore
import numpy as np
import pandas as pd
import pytest

import moosearch as ms
from moosearch.runs.comparing.latex import latex_table
from moosearch.runs.comparing.statistics import critical_difference
from moosearch.views.front_data import groups_of
from moosearch.views.plots.comparison_plots import attainment


@pytest.mark.parametrize(
    ("kind", "width", "points"), [("ranks", "column", 237.6), ("attainment", "page", 504)]
)
def test_a_pdf_has_the_width_asked_for_and_truetype_fonts(cli, root, tmp_path, kind, width, points):
    out = tmp_path / "a.pdf"
    cli("plot", root / "tests/fixtures/comparison-v1", "--kind", kind, "--width", width, "--out", out)
    content = out.read_bytes()
    assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", content)[1]) == pytest.approx(points)
    assert (b"/FontFile2" in content, b"/Type3" in content) == (True, False)


def test_nothing_of_a_front_leaves_a_column(root):
    with ms.paper_style("column"):
        figure = ms.plot_front(root / "tests/fixtures/run-v1").figure
        figure.draw_without_rendering()
        drawn = figure.get_tightbbox()
    assert 0 <= drawn.x0 < drawn.x1 <= 3.3
    with pytest.raises(ms.InputError, match="column, page, or inches"), ms.paper_style("wide"):
        pass


def test_attainment_surfaces_equal_moocores():
    fronts = list(np.random.default_rng(0).random((5, 12, 2)))
    steps, reached = attainment(fronts)
    theirs = moocore.eaf(np.vstack(fronts), sets=np.repeat(np.arange(5), 12))
    for level, surface in zip(np.unique(theirs[:, 2]), reached, strict=True):
        corners = surface < np.append(np.inf, surface[:-1])
        assert set(zip(steps[corners], surface[corners], strict=True)) == set(
            map(tuple, theirs[theirs[:, 2] == level, :2])
        )


def test_the_critical_difference_of_two_algorithms_is_the_normal_one():
    # Two mean ranks differ with a variance of 1 / blocks.
    assert critical_difference(2, 25) == pytest.approx(1.96 / 5, abs=1e-3)


def test_the_table_sets_the_seeded_apart_and_keeps_text_as_text():
    results = pd.DataFrame(
        {
            "algorithm": np.repeat(["a_1", "b&c", "d"], 3),
            "hardware": "x%",
            "regret": [1, 2, 4, 5, 5, 5, 3, 3, 9],
        }
    )
    ranks = pd.DataFrame({"algorithm": ["a_1", "b&c", "d"], "regret": [1.25, 2.5, 2.25]})
    assert latex_table(results, ranks, "regret", ["a_1"]).splitlines()[3:-2] == [
        r"Algorithm & x\% & Mean rank \\",
        r"\midrule",
        r"\multicolumn{3}{l}{\emph{Seeded}} \\",
        r"a\_1 & \textbf{2.0000} (1.5000) & 1.25 \\",
        r"\midrule",
        r"\multicolumn{3}{l}{\emph{From a random start}} \\",
        r"d & \textbf{3.0000} (3.0000) & 2.25 \\",
        r"b\&c & 5.0000 (0.0000) & 2.50 \\",
    ]


def test_the_colour_is_what_varies():
    front = pd.DataFrame({"hardware": "a10", "devices": 1, "batch": range(1, 301)})
    groups = groups_of(front, None)
    assert (groups.column, groups.names[0], len(groups.names)) == ("batch", "1 to 50", 6)


def test_a_comparison_says_who_was_seeded_and_when_the_seeds_decide(tmp_path):
    algorithms = ["random", {"name": "random", "seeded": True}, {"name": ms.NSGA2(), "label": "ours"}]
    keys = {"model": "smollm2-135m", "hardware": "a10", "batch": 1, "precisions": ["Q4_0", "Q8_0"]}
    comparison = ms.compare(**keys, algorithm=algorithms, seed=1, budget="100evals", out=tmp_path)
    assert comparison.seeded == ["random seeded", "ours"]
    assert comparison.summary()["seeded"].tolist() == [True, True, False]
    assert comparison.results["seed_evaluations"].tolist() == [0, 100, 100]
    assert any("100 of the 100 evaluations are the same seeds" in note for note in comparison.notes)
    assert r"\emph{Seeded}" in (tmp_path / "results.tex").read_text()
