"""What is said of accuracy holds on measurements that the prior was not fitted to.

The wide checks refit the prior without each family of models, and need the reference data. The others take a
real pick, and cost it with the profile of SmolLM2 135M that the benchmarks keep.
"""

import importlib
import sys
from pathlib import Path

import pandas as pd
import pytest

import moosearch as ms
from moosearch.accuracy.prior import prior_figures
from moosearch.runs.picking.mix_or_plain import WhyPlain

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(scope="module")
def benchmark():
    """Imports a benchmark by its name. They share one set of refitted figures."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(BENCHMARKS)
        yield importlib.import_module
    for path in BENCHMARKS.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.mark.usefixtures("shared")
def test_a_stated_chance_of_four_in_five_comes_true_about_that_often(benchmark):
    prior = benchmark("prior")
    rows = prior.held_out(prior.family_of)
    assert len(rows) > 200
    assert 0.72 <= rows.comes_true.mean() <= 0.9
    assert 0.72 <= rows.groupby("model").comes_true.mean().mean() <= 0.9
    shipped = prior_figures()["spreads"]
    for name, spread in prior.fit_spreads(rows).items():
        assert spread == pytest.approx(shipped[name], rel=0.05)


@pytest.mark.usefixtures("shared")
def test_the_stated_gain_of_a_mix_is_near_the_measured_one(benchmark):
    mix_gain = benchmark("mix_gain")
    rows = mix_gain.held_out(mix_gain.measured_models(), mix_gain.family_of)
    assert len(rows) >= 42
    assert (rows.stated - rows.measured).abs().median() <= 0.1
    assert rows.leads.mean() > 0.5
    # Nothing foretells GPT-2's fragile head, so all three of its mixes lead and lose when it is left out.
    leading = rows[rows.leads]
    assert (leading.measured < 0).mean() <= 0.15
    assert (leading[leading.model != "gpt2"].measured < 0).mean() <= 0.1


@pytest.fixture(scope="module")
def pick_at_a_presets_size(tmp_path_factory):
    def pick(model, preset, **options):
        """The preset, and the answer to a need for the most accuracy within its size."""
        keys = {"model": model, "hardware": "rtx-4090", "devices": 1, "batch": 1, "imatrix": False}
        plain = ms.estimate(precision=preset, **keys)
        where = f"size <= {plain.specification.predicted_bytes()}B"
        keys |= {"maximize": "accuracy", "where": where, "out": tmp_path_factory.mktemp("run")}
        return plain, ms.pick(**keys, **options)

    return pick


def profiled_kl(design):
    profile = pd.read_csv(BENCHMARKS / "data" / "profiles" / f"{design.model}.csv", index_col="tensor")
    stored = design.specification.plan.stored()
    return sum(profile.loc[tensor.name, fmt.name] for tensor, fmt in stored if not fmt.is_lossless)


def test_a_mix_gains_about_what_is_stated(pick_at_a_presets_size, benchmark):
    plain, answer = pick_at_a_presets_size("smollm2-135m", "Q3_K_M")
    mix = answer.advice.best_mix
    stated, measured = 1 - mix.kl / plain.kl, 1 - profiled_kl(mix) / profiled_kl(plain)
    assert stated > 0.3
    assert stated - 0.1 < measured < stated + 0.2

    # The benchmark's quicker search must find what a pick does.
    mix_gain, spec = benchmark("mix_gain"), mix.specification
    choices, most_bytes = mix_gain.choices_of("smollm2-135m"), plain.specification.predicted_bytes()
    quicker = mix_gain.least_kl_plan(choices, spec.sensitivity, most_bytes)
    assert spec.sensitivity.plan_kl(quicker) == pytest.approx(mix.kl, rel=0.02)


@pytest.mark.parametrize(
    ("model", "preset", "why_plain"),
    [("mistral-7b-v0.3", "IQ4_XS", WhyPlain.NOT_ESTABLISHED), ("qwen3-30b-a3b", "Q4_K_M", None)],
    ids=["a few per cent on a dense model", "a half with experts"],
)
def test_a_mix_leads_only_where_its_gain_is_established(pick_at_a_presets_size, model, preset, why_plain):
    _, answer = pick_at_a_presets_size(model, preset)
    assert answer.advice.saving > 0.02
    assert answer.advice.why_plain is why_plain


def test_the_answer_does_not_ruin_a_fragile_head(pick_at_a_presets_size):
    """With its embedding in Q5_K, as in the uniform format of this size, GPT-2 has five times the KL."""
    plain, answer = pick_at_a_presets_size("gpt2", "Q4_K_M")
    assert profiled_kl(answer) <= profiled_kl(plain)
    _, on_paper = pick_at_a_presets_size("gpt2", "Q4_K_M", nominal=True)
    assert profiled_kl(on_paper) < 1.2 * profiled_kl(plain)
