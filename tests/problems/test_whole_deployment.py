"""Any batch, what one owns, and offload: `pick` against brute force and against `estimate`."""

import re
import shlex

import numpy as np
import pytest

import moosearch as ms
from moosearch_problems import ServingProblem

HOST = {"memory_gib": 64, "bandwidth_gb_s": 89.6, "fp16_tflops": 2.3, "tdp_w": 170}
SMALL = {"model": "llama-3.2-1b", "precisions": ["Q4_K", "Q6_K"], "pruning": "none"}
NEED = {"minimize": "cost", "where": ["accuracy >= 90", "latency <= 1.5s"]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    keys = {"hardware": ["rtx-4090", "l40s", "a10"], "budget": "200evals"}
    return ms.optimize(**SMALL, **keys, out=tmp_path_factory.mktemp("run"))


def test_the_plain_design_and_the_bound_hold_against_every_batch(run):
    problem, design = run.problem, run.pick(**NEED, nominal=True)
    additive, limits = problem.additive, problem.parse_limits(NEED["where"])
    deployment, load = (axis.ravel() for axis in np.indices((3, 256)))
    least = np.inf
    for _, genes in problem.baselines():
        values = problem.measure(additive.join(deployment, *additive.split(genes[0], 0), load))
        least = values["cost"][(problem.excesses(values, limits) <= 0).all(axis=1)].min(initial=least)
    assert design.plain.cost == pytest.approx(least)
    assert design.cost <= least
    assert design.gap <= 0.01
    assert "batch 1 to 256" in design.gap_note


def test_no_neighbouring_batch_has_a_better_plan(run):
    design = run.pick(**NEED)
    for batch in (design.batch - 3, design.batch - 1):
        fixed = run.pick(minimize="cost", where=[*NEED["where"], f"batch == {batch}"])
        assert fixed.batch == batch
        assert fixed.cost >= design.cost * (1 - design.gap) - 1e-9


def test_an_estimate_gives_a_picks_numbers(run):
    design = run.pick(minimize="cost", where="batch <= 37")
    again = ms.estimate(
        model=design.model, hardware=design.hardware, batch=37, plan=design.layers, pricing=design.pricing
    )
    assert design.batch == 37
    assert again.values == pytest.approx(design.values, nan_ok=True)
    assert design.tokens_per_second == pytest.approx(1000 / design.tpot_ms)
    assert design.usd_per_million_tokens == pytest.approx(design.cost / 256)


def test_each_alternative_is_the_pick_for_its_hardware(run):
    alternatives = run.pick(**NEED).alternatives
    assert list(alternatives) == list(run.front)
    assert sorted(alternatives.hardware) == ["a10", "l40s", "rtx-4090"]
    assert alternatives.cost.is_monotonic_increasing
    for row in alternatives.itertuples():
        own = run.pick(minimize="cost", where=[*NEED["where"], f"hardware == {row.hardware.upper()}"])
        assert (own.hardware, own.cost) == (row.hardware, pytest.approx(row.cost, rel=0.005))


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("hardware == l40", 'Did you mean "l40s"'),
        ("ttft_p99_ms <= 1s", "needs the key traffic"),
        ("batch <= many", "whole number"),
        ("model < a", "== or !="),
    ],
)
def test_a_bad_condition_names_its_cause(run, where, cause):
    with pytest.raises(ms.InputError, match=cause):
        run.pick(minimize="cost", where=where)


def test_the_answer_fits_a_screen_and_its_next_command_works(cli, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = cli("pick", run.folder, "--minimize", "cost", "--where", "latency <= 1.5s").out.splitlines()
    assert len(lines) <= 30
    assert any(line.startswith("latency <= 1500 ms binds") for line in lines)
    command = next(line for line in lines if line.startswith("Next: moosearch export"))
    assert cli(*shlex.split(command)[2:]).status == 0
    assert (tmp_path / "deploy/serve.sh").exists()


def test_designs_stand_side_by_side(cli, run):
    first, second = run.front.name[0], run.front.name.iloc[-1]
    change = run.design(second).size / run.design(first).size - 1
    assert f"{change:+.1%}" in cli("show", run.folder, first, second).out


def test_building_does_not_grow_with_the_batches():
    tables = ServingProblem(**SMALL, hardware="a10").candidates[0].tables
    assert len(tables.fixed["latency"]) == 16


def test_a_default_that_blocks_a_need_is_named(tmp_path):
    keys = {"model": "llama-3.1-8b", "hardware": "rtx-3080-ti", "precisions": "F16", "pruning": "none"}
    with pytest.raises(ms.NoDesignError, match=r'with "devices: auto".*2xRTX3080Ti'):
        ms.pick(**keys, minimize="cost", out=tmp_path / "unset")
    with pytest.raises(ms.NoDesignError) as chosen:
        ms.pick(**keys, devices=1, minimize="cost", out=tmp_path / "chosen")
    assert "devices: auto" not in str(chosen.value)
    assert 'with "host: ' in str(chosen.value)


def test_experts_on_the_host_are_suggested_before_a_second_card_and_the_suggestion_works(cli, tmp_path):
    # 30.5 billion weights at 4.5 bits are 17 GB, and the card has 12.
    need = ["--model", "qwen3-30b-a3b", "--hardware", "rtx-3060", "--batch", 1, "--minimize", "latency"]
    need += ["--set", "precisions=Q4_K", "--set", "pruning=none"]
    refusal = cli("pick", *need, "--out", tmp_path / "card")
    assert refusal.status == 1
    suggested = shlex.split(re.search(r"\((--set .*?)\),", " ".join(refusal.err.split()))[1])
    assert suggested[1].startswith("host=")
    assert "cpumoe" in cli("pick", *need, *suggested, "--out", tmp_path / "host").out


@pytest.mark.parametrize("host", ["64GB", 64, {"memory_gib": 64}])
def test_a_host_that_is_only_a_size_is_shown_a_whole_one(host):
    with pytest.raises(ms.InputError, match=r"\{memory_gib: 64, bandwidth_gb_s: 89.6, "):
        ServingProblem(**SMALL, hardware="a10", host=host)


def test_a_slip_in_the_need_leaves_no_folder(tmp_path):
    with pytest.raises(ms.InputError, match='Did you mean "cost"'):
        ms.pick(**SMALL, hardware="a10", minimize="cots", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_inventory_is_filled_with_copies_and_never_exceeded(tmp_path):
    keys = {"model": "llama-3.1-8b", "engine": "vllm", "inventory": {"l40s": 4}, "precisions": "BF16"}
    design = ms.pick(**keys, maximize="total_throughput", out=tmp_path / "most")
    assert design.devices * design.replicas == 4
    assert design.total_throughput == pytest.approx(design.replicas * design.throughput)
    assert design.specification.deployment.replicas == design.replicas
    with pytest.raises(ms.NoDesignError, match="All that you own"):
        demand = 3 * design.total_throughput
        ms.pick(**keys, requests_per_second=demand, minimize="usd_per_month", out=tmp_path / "too-much")
    assert "you own 4" in ms.estimate(**keys, devices=2, replicas=3).reasons[0]


def test_experts_go_to_the_host_until_the_rest_fits(tmp_path):
    keys = {"model": "deepseek-v2-lite", "hardware": "rtx-3080-ti", "host": HOST, "batch": 1}
    fitted = ms.estimate(**keys, precision="Q8_0")
    one_fewer = ms.estimate(**keys, precision="Q8_0", cpu_expert_blocks=fitted.cpu_expert_blocks - 1)
    assert (fitted.feasible, one_fewer.feasible) == (True, False)
    assert one_fewer.tpot_ms < fitted.tpot_ms
    # The first block is dense. Each other has 64 experts of three 2,048 x 1,408 matrices, at 8.5 bits.
    assert fitted.host_memory_gb == pytest.approx(
        (fitted.cpu_expert_blocks - 1) * 64 * 3 * 2048 * 1408 * 8.5 / 8e9
    )
    picked = ms.pick(**keys, precisions="Q8_0", pruning="none", minimize="latency", out=tmp_path)
    assert (picked.cpu_expert_blocks, picked.latency) == (
        fitted.cpu_expert_blocks,
        pytest.approx(fitted.latency),
    )


@pytest.mark.parametrize(("engine", "can_offload"), [("llama.cpp", True), ("vllm", False)])
def test_an_estimate_that_cannot_run_says_so_first(cli, engine, can_offload):
    # 16 GB of weights on a card of 12.
    printed = cli(
        "estimate",
        "--model",
        "llama-3.1-8b",
        "--hardware",
        "rtx-3060",
        "--engine",
        engine,
        "--precision",
        "BF16",
    ).out
    assert printed.startswith("Cannot run: It does not fit in memory")
    assert printed.count("Cannot run") == 1
    assert ('offload to a "host"' in " ".join(printed.split())) == can_offload
