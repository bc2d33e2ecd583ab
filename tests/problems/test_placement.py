import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize

import moosearch as ms
from moosearch.errors import InputError, NoDesignError
from moosearch.search.metrics import SEVEN
from moosearch.search.need import Need
from moosearch.simulators.placement.strategies import STRATEGIES
from moosearch_problems.placement import PlacementProblem

HOST = {"memory_gib": 96, "bandwidth_gb_s": 90, "fp16_tflops": 2, "tdp_w": 150}
SMALL_CARD = {"name": "card", "vendor": "nvidia", "bandwidth_gb_s": 900, "fp16_tflops": 80, "tdp_w": 300}


def estimate(model="llama-3.1-8b", **keys):
    return ms.estimate(**{"problem": "placement", "model": model, "host": HOST} | keys)


def plan_on(device_of, model="llama-3.1-8b", precision="Q4_K", **keys):
    plan = estimate(model, precision=precision, strategy="cpu-only", **keys).layers
    return plan.assign(device=plan.layer.map(device_of))


@pytest.fixture(scope="module")
def offload(root):
    return root / "experiments/llama-3.1-70b-offload.yaml"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """One block of six tensors, of which the card holds about half at 8 bits."""
    folder = tmp_path_factory.mktemp("tiny")
    config = {
        "model_type": "phi3",
        "hidden_size": 4096,
        "intermediate_size": 16384,
        "num_hidden_layers": 1,
        "num_attention_heads": 32,
        "vocab_size": 16384,
        "max_position_embeddings": 4096,
        "tie_word_embeddings": False,
    }
    (folder / "config.json").write_text(json.dumps(config))
    keys = {"model": str(folder), "host": HOST, "precisions": ["Q8_0", "Q4_K"], "pruning": "none"}
    card = SMALL_CARD | {"memory_gib": 8, "purchase_usd": 900}
    roomy = estimate(**keys, hardware=card, precision="Q8_0", strategy="gpu-preferred").placement[1]
    spare_gib = (roomy["capacity_gb"] - roomy["memory_gb"] + 0.17) * 1e9 / 2**30
    return keys | {"hardware": card, "reserve_gib": spare_gib, "constraints": "accuracy >= 0"}


def everything(problem):
    genes = np.array(list(itertools.product(*map(range, problem.options))), dtype=np.int16)
    return problem.measure(genes)


@pytest.mark.parametrize("model", ["llama-3.1-8b", "llama-3.2-1b", "qwen3-30b-a3b", "deepseek-v2-lite"])
def test_on_the_host_alone_it_equals_serving_on_that_cpu(model):
    keys = {"precision": "Q4_K_M", "batch": 4, "kv_cache": "Q8_0"}
    served = ms.estimate(model=model, hardware=HOST | {"name": "cpu", "vendor": "cpu"}, **keys)
    placed = estimate(model, strategy="cpu-only", **keys)
    for name in (
        "accuracy",
        "size",
        "latency",
        "throughput",
        "memory",
        "ttft_ms",
        "tpot_ms",
        "parameters",
        "bits",
    ):
        assert placed[name] == pytest.approx(served[name]), name
    assert placed.energy == pytest.approx(served.energy, rel=0.01)
    assert placed.transfer_ms == 0


def test_on_the_gpu_alone_it_is_serving_and_a_slower_link_delays_two_copies_a_pass():
    served = ms.estimate(model="llama-3.1-8b", hardware="rtx-4090", batch=1, precision="Q4_K_M")
    usual = estimate(precision="Q4_K_M", strategy="gpu-preferred")
    assert usual.latency == pytest.approx(served.latency)
    placed = estimate(precision="Q4_K_M", strategy="gpu-preferred", link_gb_s=10, link_latency_us=100)
    hidden_bytes, logit_bytes = (512 + 255) * 4096 * 4, 256 * 128256 * 4
    copies_ms = 2 * 256 * 0.1 + 1000 * (hidden_bytes + logit_bytes) / 10e9
    assert placed.transfer_ms == pytest.approx(copies_ms)
    assert placed.latency == pytest.approx(served.latency - usual.transfer_ms + copies_ms)


def test_a_reply_of_one_token_is_all_prefill():
    design = estimate("llama-3.1-70b", precision="Q4_K_M", batch=4, output_tokens=1)
    assert design.latency == design.ttft_ms > design.tpot_ms > 0


def test_eight_accelerators_are_used_only_as_needed_and_have_no_bound():
    problem = PlacementProblem(
        model="llama-3.2-1b", host=HOST, devices=8, precisions="Q8_0", strategy="energy"
    )
    assert problem.formulation.space.niches(next(problem.baselines())[1]).tolist() == [1]
    assert problem.bound(Need(problem.metrics["latency"], maximize=False)) is None


def test_the_figures_agree_with_each_other():
    design = estimate("llama-3.1-70b", precision="Q4_K_M", batch=4)
    assert design.feasible
    assert design.cost * design.throughput * 3600 / 1e6 == pytest.approx(design.usd_per_hour)
    assert design.energy * design.throughput == pytest.approx(design.power)
    assert design.ttft_ms + 255 * design.tpot_ms == pytest.approx(design.latency)
    assert sum(device["memory_gb"] for device in design.placement) == pytest.approx(design.memory)
    assert sum(device["busy_ms"] for device in design.placement) == pytest.approx(design.latency)


def test_a_gpu_in_use_multiplies_the_prompt_for_host_weights():
    alone = estimate(precision="Q4_K", strategy="cpu-only")
    helped = estimate(plan=plan_on(lambda layer: "gpu" if layer == "output" else "cpu"), link_gb_s=10)
    streaming_ms = 1000 * 32 * 218_103_808 * 4.5 / 8 / 10e9
    assert streaming_ms < helped.ttft_ms < alone.ttft_ms / 4


def test_the_kv_cache_is_where_llama_cpp_would_put_it():
    def kv_blocks(block, **keys):
        precision = "INT8" if keys else "Q4_K"
        plan = plan_on(
            lambda layer: "gpu" if layer.startswith(f"blk.{block}.") else "cpu", precision=precision, **keys
        )
        return [device["kv_blocks"] for device in estimate(plan=plan, **keys).placement]

    assert kv_blocks(29) == [29, 3]
    assert kv_blocks(29, engine="generic") == [31, 1]


@pytest.mark.parametrize(("engine", "precision"), [("llama.cpp", "Q4_K"), ("generic", "INT8")])
def test_a_dropped_block_costs_nothing_wherever_the_plan_puts_it(engine, precision):
    plan = plan_on(lambda layer: "gpu", precision=precision, engine=engine)
    dropped = plan.layer.str.startswith("blk.16.")
    whole = estimate(plan=plan, engine=engine)
    plan.loc[dropped, ["pruning", "device"]] = "drop", "cpu"
    design = estimate(plan=plan, engine=engine)
    assert design.transfer_ms == pytest.approx(whole.transfer_ms)
    assert 0.96 < design.latency / whole.latency < 0.98


def test_experts_go_to_the_host_before_attention_does():
    layers = estimate("mixtral-8x7b", precision="Q6_K").layers.query("layer != 'token_embd'")
    assert set(layers.query("device == 'cpu'").operation) <= {"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"}
    assert (layers.device == "cpu").any()


def test_what_does_not_fit_says_where():
    design = estimate("llama-3.1-70b", plan=plan_on(lambda layer: "rtx-4090", "llama-3.1-70b"))
    assert not design.feasible
    assert "on rtx-4090, which offers" in design.reasons[0]
    assert "keeps the embedding table on the host" in " ".join(design.notes)


def test_a_context_past_the_models_cannot_run():
    assert "passes the 8,192" in estimate("gemma-2-9b", precision="Q4_K", context_tokens=16384).reasons[0]
    with pytest.raises(NoDesignError, match="passes the 8,192"):
        PlacementProblem(model="gemma-2-9b", context_tokens=16384)


def test_preferred_devices_bind_every_strategy_and_the_search():
    preferred = {"blk.*.attn_*": "cpu", "blk.3.attn_q": "gpu", "FFN_DOWN": "rtx-4090"}
    problem = PlacementProblem(
        model="llama-3.2-1b", host=HOST, precisions="Q4_K", preferred_devices=preferred
    )
    random = np.random.default_rng(0).integers(problem.options, size=problem.n_var)
    random[-16:] = 0
    for genes in (random, *(rows[0] for _, rows in problem.baselines())):
        device = {row["layer"]: row["device"] for row in problem.describe(genes).layers}
        assert [device[name] for name in ("blk.2.attn_q", "blk.3.attn_q", "blk.9.ffn_down")] == [
            "cpu",
            "rtx-4090",
            "rtx-4090",
        ]


def test_recorded_times_reach_the_latency_and_the_strategies(tmp_path):
    path = tmp_path / "timings.csv"
    path.write_text("layer,device,precision,latency_ms\nffn_up,gpu,Q4_K,3\nffn_up,cpu,Q4_K,1\n")
    design = estimate(precision="Q4_K", strategy="performance", timings=path)
    assert set(design.layers.query("device == 'cpu'").operation) == {"token_embd", "ffn_up"}
    path.write_text("layer,device,precision,latency_ms\nffn_up,gpu,Q4_K,3\nffn_up,cpu,Q4_K,2\n")
    assert estimate(plan=design.layers, timings=path).tpot_ms == pytest.approx(design.tpot_ms + 32)


def test_a_custom_strategy_is_a_baseline_that_survives_the_run_folder(tmp_path):
    def attention_on_gpu(layer, devices):
        return "gpu" if layer.operation.startswith("attn") else "cpu"

    keys = {
        "model": "llama-3.2-1b",
        "host": HOST,
        "precisions": "Q8_0",
        "strategy": [attention_on_gpu, "auto"],
    }
    pickle.dumps(PlacementProblem(**keys))
    ms.optimize(problem="placement", **keys, budget="400evals", jobs=1, out=tmp_path / "run")
    run = ms.load(tmp_path / "run")
    assert [name for name, _ in run.problem.baselines()] == ["attention_on_gpu", "auto"]
    design = estimate("llama-3.2-1b", precision="Q8_0", strategy=attention_on_gpu)
    assert (design.layers.device == "rtx-4090").sum() == 4 * 16
    assert run.baselines.latency[0] == pytest.approx(design.latency)


def test_the_weights_key_changes_the_answer():
    keys = {"hardware": ["h100-sxm", "l4"], "precision": "Q4_K_M", "strategy": "multi-objective"}
    hurried, thrifty = (estimate(**keys, weights={name: 1}) for name in ("time", "cost"))
    assert hurried.latency < thrifty.latency
    assert thrifty.cost < hurried.cost


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"engine": "vllm"}, "cannot place layers"),
        ({"strategy": "latncy"}, 'Did you mean "latency"'),
        ({"strategy": ["auto", "energy"]}, "one strategy"),
        ({"strategy": 3}, "name of a strategy"),
        ({"weights": {"time": 0}}, "above 0"),
        ({"preferred_devices": {"ffn_upp": "gpu"}}, 'Did you mean "ffn_up"'),
        ({"preferred_devices": {"ffn_up": "npu"}}, 'unknown device "npu"'),
        ({"preferred_devices": {"token_embd": "gpu"}}, "cannot run on rtx-4090"),
        ({"hardware": "all"}, "limit of 8"),
        ({"hardware": ["cpu", "t4"]}, "Name one host"),
        ({"hardware": "sd-8-gen-3-htp"}, "llama.cpp does not run on"),
        ({"devices": 10**9}, "limit of 8"),
        ({"batch": [1, 4]}, "one value"),
        ({"context_tokens": 10}, "10 cannot hold a request of 768"),
        ({"pipeline": True}, "one batch at a time"),
        ({"fusion": False}, "does not apply to a language model"),
        ({"host": "desktop.yaml"}, 'under "hardware"'),
        (
            {"plan": pd.DataFrame({"layer": ["output"], "precision": "Q4_K", "device": "tpu"})},
            "line 2.*unknown device",
        ),
    ],
)
def test_bad_keys_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        estimate(**keys)


def test_on_a_small_case_the_search_equals_brute_force(tiny, tmp_path):
    values = everything(PlacementProblem(**tiny))
    fits = values["violation"] <= 0
    assert 0.2 < fits.mean() < 0.9
    table = pd.DataFrame(values)[fits]
    exact = ms.pareto_front(
        table, maximize=["accuracy", "throughput"], minimize=set(SEVEN) - {"accuracy", "throughput"}
    )
    run = ms.optimize(problem="placement", **tiny, budget="20000evals", jobs=1, out=tmp_path / "run")

    def vectors(front):
        return {tuple(f"{value:.10g}" for value in row) for row in front[list(SEVEN)].to_numpy()}

    assert vectors(run.front) == vectors(exact)
    assert len(vectors(exact)) > 20


@pytest.mark.parametrize(
    "changes", [{}, {"engine": "generic", "precisions": ["INT8", "INT4"], "pipeline": True}]
)
@pytest.mark.parametrize("where", [[], ["size >=", "latency >="], ["memory <=", "energy <="]])
def test_the_bound_holds_against_brute_force(tiny, changes, where):
    problem = PlacementProblem(**tiny | changes)
    values = everything(problem)
    medians = pd.DataFrame(values).query("violation <= 0").median()
    limits = tuple(problem.parse_limits([f"{start} {medians[start.split()[0]]}" for start in where]))
    allowed = (problem.excesses(values, limits) <= 0).all(axis=1)
    assert allowed.any()
    for metric in problem.metrics.values():
        need = Need(metric, metric.maximize, limits)
        if metric.name == "power":
            assert problem.bound(need) is None
            continue
        best = need.rank(values[metric.name][allowed]).min()
        assert need.rank(np.array([problem.bound(need).value]))[0] <= best + 1e-9 * abs(best), metric.name
    assert problem.bound(Need(problem.metrics["latency"], maximize=True)) is None


def test_it_works_with_plain_pymoo(tiny):
    result = minimize(PlacementProblem(**tiny), NSGA2(pop_size=20), ("n_gen", 3), seed=1)
    assert result.F.shape[1] == 7


@pytest.fixture(scope="module")
def run_70b(offload, tmp_path_factory):
    return ms.optimize(offload, budget="4000evals", jobs=1, out=tmp_path_factory.mktemp("70b") / "run")


def test_on_70b_the_search_is_as_good_as_every_strategy_and_every_first_n(run_70b):
    problem, (_, plans) = run_70b.problem, next(run_70b.problem.baselines())
    assert set(run_70b.baselines.baseline) == set(STRATEGIES)
    block = [
        int(name.split(".")[1]) if "." in name else 80
        for name in problem.formulation.space.network.info.layers
    ]
    first_n = np.repeat(plans, 82, axis=0)
    first_n[:, : len(block)] = np.array(block) < np.tile(np.arange(82), len(plans))[:, None]
    rivals = pd.DataFrame(problem.measure(first_n)).query("violation <= 0 and accuracy >= 80")
    assert len(rivals) > 300
    rivals = pd.concat([rivals, run_70b.baselines.query("meets_limits")])
    for metric in problem.objectives:
        best, rival = (
            metric.minimized(table[metric.name].to_numpy()).min() for table in (run_70b.front, rivals)
        )
        assert best <= rival + 1e-12 * abs(rival), metric.name


def test_a_pick_beats_the_preset_with_a_proven_gap(run_70b, offload):
    preset = ms.estimate(offload, precision="Q4_K_M", strategy="last-n")
    design = run_70b.pick(minimize="latency", where=f"accuracy >= {preset.accuracy}", nominal=True)
    assert design.latency < 0.95 * preset.latency
    assert design.gap < 0.05


def test_front_designs_round_trip_through_estimate(run_70b, offload, tmp_path):
    front = run_70b.front
    for name in (front.name[0], front.name[front.latency.idxmin()], front.name[front.parameters.idxmin()]):
        design = run_70b.design(name)
        design.layers.to_csv(tmp_path / "plan.csv", index=False)
        deployment = {key: design[key] for key in ("hardware", "devices", "batch")}
        assert ms.estimate(offload, plan=tmp_path / "plan.csv", **deployment).values == pytest.approx(
            design.values
        )
