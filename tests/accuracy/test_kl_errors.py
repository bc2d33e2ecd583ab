"""The interval of a design's KL widens with its distance from the data, and shrinks with a profile."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import moosearch as ms
from moosearch.accuracy import prior
from moosearch.accuracy.kl_errors import KlErrors, KlParts
from moosearch.accuracy.prior import prior_sensitivity
from moosearch.accuracy.profile_file import write_profile
from moosearch.design.engines import load_engine
from moosearch.models.load import load_language_model
from moosearch.uncertainty import Ratio
from moosearch_problems.serving import ServingProblem


def estimate(model="mistral-7b-v0.3", precision="Q4_K_M", **keys):
    return ms.estimate(model=model, precision=precision, hardware="h100-sxm", **keys)


def highest(design):
    """The 90th percentile of the real KL, over the prediction."""
    return design.intervals["kl"][1] / design.kl


@pytest.fixture(scope="module")
def usual():
    return estimate()


@pytest.mark.parametrize(
    ("model", "precision", "published"),
    [
        # Sources: saqlain2204 and Unsloth. No figure of ours was taken from these.
        ("qwen2.5-0.5b", "Q4_K_M", 0.0337),
        ("qwen2.5-0.5b", "Q3_K_M", 0.0724),
        ("qwen3.5-35b-a3b", "IQ4_XS", 0.0234),
    ],
)
def test_downloaded_files_lie_within_their_intervals(model, precision, published):
    low, high = estimate(model, precision, imatrix=True).intervals["kl"]
    assert low < published < high < 5 * low


@pytest.mark.parametrize(
    "further",
    [
        {"precision": "Q8_0"},
        {"precision": "IQ2_XXS", "imatrix": True},
        {"precision": "W4A16", "engine": "vllm"},
        {"model": "deepseek-v2-lite"},
    ],
    ids=["8 bits", "2 bits", "another family of formats", "another kind of model"],
)
def test_the_interval_widens_with_the_distance_from_the_data(usual, further):
    assert highest(estimate(**further)) > 1.04 * highest(usual)


def test_the_interval_widens_beyond_the_measured_sizes():
    small, large = (load_language_model(name) for name in ("deepseek-v2-lite", "kimi-k2"))
    engine = load_engine("llama.cpp")
    assert prior_sensitivity(large, engine).ratio.high > prior_sensitivity(small, engine).ratio.high


def test_a_models_own_published_kl_narrows_the_interval(usual):
    assert highest(estimate("llama-3-8b")) < 0.75 * highest(usual)


def test_a_cache_widens_the_interval_in_proportion_to_its_share(usual):
    alone = estimate(precision="F16", kv_cache="Q4_0")
    assert highest(alone) > 1.5 * highest(usual)
    both = estimate(kv_cache="Q4_0")
    assert both.intervals["kl"][1] == pytest.approx(usual.intervals["kl"][1] + alone.intervals["kl"][1])


def test_a_mix_and_pruning_are_less_sure_than_a_preset(usual, tmp_path):
    def changed(column, value):
        """The preset, with another value for the tensors of one block."""
        plan = pd.DataFrame(usual.specification.plan.columns())
        plan.loc[plan.layer.str.startswith("blk.15."), column] = value
        plan.to_csv(tmp_path / f"{column}.csv", index=False)
        return estimate(precision=None, plan=tmp_path / f"{column}.csv")

    mix, pruned = changed("precision", "Q5_K"), changed("pruning", "drop")
    assert 1.1 * highest(usual) < highest(mix) < 1.4 * highest(usual) < highest(pruned)
    assert mix.intervals["score"][0] / mix.score < usual.intervals["score"][0] / usual.score


def test_a_profile_narrows_what_it_has_measured_and_nothing_else(usual, tmp_path):
    model, path = load_language_model("mistral-7b-v0.3"), tmp_path / "profile.json"
    figures = prior_sensitivity(model, load_engine("llama.cpp"))
    write_profile(path, model, replace(figures, ratio=Ratio(0.8, 1.25), kv_cache={}))
    assert highest(estimate(sensitivity=path)) == pytest.approx(1.25)
    assumed = {"precision": "F16", "kv_cache": "Q4_0"}
    assert highest(estimate(sensitivity=path, **assumed)) == pytest.approx(highest(estimate(**assumed)))


def test_a_mixs_own_error_leaves_out_the_cache_and_counts_pruning_in_full():
    errors = KlErrors(mix_spread=np.log(1.2) / 1.2816, cache=Ratio(0.2, 5), pruning=Ratio(0.3, 3))
    parts = KlParts(np.array([1.0, 1, 1, 0]), np.array([0.0, 1, 0, 0]), np.array([0.0, 0, 1, 0]))
    assert errors.mix_factor(parts) == pytest.approx([1.2, 1.1, 2.1, 1.0], rel=1e-3)


@pytest.fixture(scope="module")
def cost_model():
    keys = {"hardware": "rtx-4090", "devices": 1, "batch": 1, "kv_cache": ["F16", "Q4_0"]}
    return ServingProblem(model=["gpt2", "llama-3.2-1b"], **keys).formulation.model


@pytest.fixture(scope="module")
def designs(cost_model):
    """Plain formats, and mixes near them, of which some drop a block."""
    space, random = cost_model.space, np.random.default_rng(0)
    plain = np.vstack([genes for _, genes in space.baselines()])
    drawn = random.integers(0, space.options, plain.shape)
    mixes = space.canonical(np.where(random.random(plain.shape) < 0.03, drawn, plain).astype(plain.dtype))
    plain_plans = [space.decode(genes).plan for genes in plain]
    return plain, mixes[[space.decode(genes).plan not in plain_plans for genes in mixes]]


@pytest.mark.parametrize("is_mix", [False, True])
def test_every_designs_error_lies_within_what_a_bound_takes_to_be_possible(cost_model, designs, is_mix):
    genes, space, errors = designs[is_mix], cost_model.space, cost_model.errors.accuracy
    deployment, kl = space.deployment_numbers(genes), cost_model.measure(genes)["kl"]
    high = errors.uncertainties(space, genes)["kl"].high
    narrow = errors.possible_at(deployment, kl, is_mix=is_mix)["kl"].high
    for cases in (narrow, errors.possible["kl"].high[:, deployment]):
        assert (cases.min(axis=0) <= high * (1 + 1e-9)).all()
        assert (high <= cases.max(axis=0) * (1 + 1e-9)).all()
    # Where the KL is too small for any pruning, the bound is exact.
    assert (kl < 0.1).sum() > 5
    assert narrow[:, kl < 0.1] == pytest.approx(np.broadcast_to(high[kl < 0.1], narrow[:, kl < 0.1].shape))


def test_the_real_kl_of_a_bound_grows_with_the_predicted(cost_model):
    kl = np.geomspace(0.1, 3, 200)
    for deployment in range(len(cost_model.space.deployments)):
        high = cost_model.errors.accuracy.possible_at(np.array(deployment), kl)["kl"].high
        assert (np.diff(kl * high.min(axis=0)) > 0).all()
        assert (np.diff(kl * high.max(axis=0)) > 0).all()


def test_the_errors_after_a_profile_are_narrower_for_every_design(cost_model, designs):
    genes, now = np.vstack(designs), cost_model.errors.accuracy
    after = replace(cost_model.errors, measured=("accuracy",)).accuracy
    high_now, high_after = (
        errors.uncertainties(cost_model.space, genes)["kl"].high for errors in (now, after)
    )
    assert (high_after > 1.3).all()
    assert (high_after < high_now).all()
    assert np.median(high_after / high_now) < 0.8


def test_a_stored_run_keeps_its_intervals_when_the_prior_changes(tmp_path, monkeypatch):
    keys = {"model": "llama-3.2-1b", "hardware": "rtx-4090", "devices": 1, "batch": 1, "kv_cache": "Q4_0"}
    need = {"minimize": "size", "where": "accuracy >= 85"}
    before = ms.pick(**keys, **need, out=tmp_path / "run")
    figures = prior.prior_figures()
    changed = figures | {"spreads": dict.fromkeys(figures["spreads"], 0.01)}
    monkeypatch.setattr(prior, "prior_figures", lambda: changed)
    assert ms.load(tmp_path / "run").pick(**need).intervals["kl"] == before.intervals["kl"]
    assert highest(estimate("llama-3.2-1b", kv_cache="Q4_0")) < 1.1 < highest(before)
