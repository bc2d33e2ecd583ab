import pandas as pd
import pytest
import yaml

import moosearch as ms
from moosearch.runs.config import read_experiment

CARD = """
name: my-card
vendor: nvidia
memory_gib: 24
bandwidth_gb_s: 768
fp16_tflops: 111
tdp_w: 230
usd_per_hour: 0.4
"""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('hardware: "RTX 4009"', 'unknown hardware "RTX 4009". Did you mean "RTX 4090 (24GB)"?'),
        ("budgte: 1s", 'unknown key "budgte". Did you mean "budget"?'),
        ("budget: 3 parsecs", 'the unit "parsecs" does not fit here'),
        ("batch: [1, 0]", "batch: must be greater than or equal to 1"),
        ("fusion: no", "it belongs to problem: htp"),
        ("constraints: batch <= 4", '"batch" is a key of the config and not a result'),
        ("objectives: [replicas, size]", "needs the key requests_per_second"),
        ("batch: many", "batch: must be a valid integer"),
        ("objectives: [size, acuracy]", 'Did you mean "accuracy"?'),
        ("objectives: []", "objectives: must not be empty"),
        ("constraints: latency <= 3GB", 'the unit "GB" does not fit here'),
        ("algorithm: nsga4", 'unknown algorithm "nsga4"'),
        ("algorithm: {name: nsga2, popsize: 2}", "pop_size: must be greater than or equal to 4"),
        ("seed: [1, 2]", "use `moosearch compare`"),
        ("problem: servng", 'Did you mean "serving"?'),
        ("scheduler: tcp://127.0.0.1:1", "needs `backend: dask`"),
    ],
)
def test_a_bad_line_is_named_and_leaves_nothing_behind(cli, tmp_path, line, message):
    config = tmp_path / "experiment.yaml"
    config.write_text(f"# A study\nmodel: llama-3.2-1b\n{line}\n")
    outcome = cli("run", config, "--out", tmp_path / "run")
    assert (outcome.status, outcome.out) == (2, "")
    assert outcome.err.startswith(f"{config}, line 3: ")
    assert message in outcome.err
    assert not (tmp_path / "run").exists()


def test_an_error_in_a_flag_does_not_blame_the_file(cli, tmp_path):
    (tmp_path / "e.yaml").write_text("model: llama-3.2-1b\nbatch: 1")
    assert cli("run", tmp_path / "e.yaml", "--set", "batch=0").err.startswith("batch: must be")


def test_keys_win_in_any_spelling_and_paths_follow_the_file(tmp_path, monkeypatch):
    (tmp_path / "study").mkdir()
    (tmp_path / "study" / "card.yaml").write_text(CARD)
    (tmp_path / "study" / "e.yaml").write_text(
        "Model: Llama-3.2-1B\nHARDWARE: card.yaml\nPrompt Tokens: 1e3\nbatch: 4"
    )
    monkeypatch.chdir(tmp_path)
    problem = read_experiment("study/e.yaml", {"batch": 2}).build_problem()
    assert [deployment.device.id for deployment in problem.deployments] == ["my-card"]
    assert problem.settings.batch == [2]
    assert problem.settings.prompt_tokens == 1000


def test_a_path_given_as_a_key_still_leads_somewhere_from_the_run_folder(tmp_path, study, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "card.yaml").write_text(CARD)
    (tmp_path / study["model"]).mkdir()
    ms.optimize(**study | {"hardware": "card.yaml"}, out="run")
    assert ms.estimate("run/config.yaml", batch=1).hardware == "my-card"
    assert ms.estimate("run/config.yaml", batch=1, hardware="my-card").usd_per_hour == 0.4


def test_the_stored_config_runs_again_to_the_same_front(tmp_path, study):
    first = ms.optimize(**study, constraints="latency <= 2s", out=tmp_path / "a")
    again = ms.optimize(tmp_path / "a" / "config.yaml", out=tmp_path / "b")
    pd.testing.assert_frame_equal(first.front, again.front)


@pytest.mark.parametrize("problem", ["serving", "htp", "tiers", "placement"])
def test_the_template_is_valid_with_every_line_uncommented(tmp_path, problem):
    text = ms.init(problem=problem)
    lines = [line.removeprefix("# ") for line in text.splitlines()[2:]]
    (tmp_path / "e.yaml").write_text("\n".join(lines))
    experiment = read_experiment(tmp_path / "e.yaml", {})
    assert set(experiment.problem_keys) == set(experiment.problem_type.settings_type.model_fields)
    assert experiment.run_keys() == read_experiment(yaml.safe_load(text), {}).run_keys()
    assert experiment.problem_type.settings_type(**experiment.problem_keys).model


def test_an_estimate_keeps_the_price_basis_of_its_study(tmp_path):
    (tmp_path / "e.yaml").write_text("model: llama-3.2-1b\nhardware: [rtx-4090, rx-7900-xt]")
    # Owned: 1,599 USD of card and 1,000 of host over three years, and 450 W at 0.15 USD/kWh.
    owned = 2599 / (3 * 8760) + 0.45 * 0.15
    assert ms.estimate(tmp_path / "e.yaml", hardware="rtx-4090").usd_per_hour == pytest.approx(
        owned, rel=1e-3
    )
    assert ms.estimate(model="llama-3.2-1b", hardware="rtx-4090").usd_per_hour == 0.34
