import re

import pytest

import moosearch as ms
from moosearch.views.terminal.details import Section, detail_sections
from moosearch.views.terminal.tables import print_design, print_run


def test_show_at_80_columns_breaks_no_name_or_number(cli, runs, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    run = runs("serving")
    shown = re.sub(r"\x1b\[[\d;]*m", "", cli("show", run.folder).out)
    lines = shown.splitlines()
    assert max(map(len, lines)) <= 80
    assert "Limits: accuracy >= 80" in shown
    assert "prior" in shown
    for number, design in enumerate(run.discovered().to_dict("records"), start=1):
        at = next(row for row, line in enumerate(lines) if line.startswith(f"{number:<2} {design['name']} "))
        assert f"M parameters; {design['mix']}" in shown
        assert any(f"confidence: {design['confidence']}" in line for line in lines[at : at + 4])
        cells = next(line.split() for line in lines if re.fullmatch(rf"{number}( +[\d.,e+-]+){{7}} *", line))
        expected = [design[metric.name] for metric in run.objectives]
        assert [float(cell.replace(",", "")) for cell in cells[1:]] == pytest.approx(expected, rel=1e-3)


def test_show_one_design(cli, runs):
    run = runs("serving")
    design = run.design(run.front["name"][0])
    shown = cli("show", run.folder, design.name).out
    assert re.search(rf"kv_cache +{design.memory_parts['kv_cache']:.4g}", shown)
    assert re.search(r"latency .* ms \(likely [\d,.]+ to [\d,.]+\)", shown)
    assert cli("show", run.folder, design.name, "--json").json == design.to_dict()
    assert cli("show", run.folder, "--json").json["front_size"] == len(run.front)


@pytest.mark.parametrize("kind", ["htp", "graph", "tiers", "placement", "own", "single"])
def test_every_problem_prints(cli, runs, kind):
    run = runs(kind)
    name = run.discovered()["name"][0]
    assert name in cli("show", run.folder).out
    assert "{" not in cli("show", run.folder, name).out


def test_text_stays_text(runs, hostile_text, capsys):
    run = runs("hostile")
    print_run(run)
    assert hostile_text in capsys.readouterr().out
    print_design(run.design(run.front["name"][0]))
    assert capsys.readouterr().out.count(hostile_text) >= 5


def test_an_empty_front_says_so(cli, runs, tmp_path):
    with pytest.raises(ms.NoDesignError):
        ms.optimize(problem=runs("own").problem, constraints="f1 <= -1", budget="200evals", out=tmp_path)
    assert "the front is empty" in cli("show", tmp_path).out
    for verb in ("plot", "report"):
        outcome = cli(verb, tmp_path)
        assert (outcome.status, "no front to show" in outcome.err) == (1, True)


def test_details_of_any_shape_become_tables():
    details = {
        "genes": [1, 2],
        "gap": 0.0,
        "nothing": {},
        "per_device": [{"name": "cpu", "ms": 1.5}, {"name": "gpu"}],
        "report": {"latency": {"result": 2, "met": True}, "reward": 0.5},
        "budgets": {"memory": {"base": 4}},
    }
    assert detail_sections(details) == [
        Section("", None, [["genes", "1, 2"]]),
        Section("Per device", ["name", "ms"], [["cpu", 1.5], ["gpu", None]]),
        Section("Report", None, [["reward", 0.5]]),
        Section("", ["", "result", "met"], [["latency", 2, True]]),
        Section("Budgets", ["", "base"], [["memory", 4]]),
    ]
