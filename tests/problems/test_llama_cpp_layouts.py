"""llama.cpp's tensor split, and its unified cache under traffic."""

from dataclasses import replace

import pytest

import moosearch as ms
from moosearch.deploy.launch.scripts import launch
from moosearch.design.deployment import Deployment
from moosearch.design.engines import load_engine
from moosearch.hardware.catalogue import resolve_device
from moosearch.models.load import load_language_model
from moosearch.simulators.queueing.servers import one_server
from moosearch.simulators.serving.simulator import ServingSimulator
from moosearch_problems.serving import ServingProblem

MIB = 2**20


def serve_line(design):
    spec = design.specification
    return launch(spec, spec.deployment, "model.gguf").commands[0]


@pytest.mark.parametrize(
    ("model", "hardware", "devices"), [("qwen3.5-27b", "rtx-3090", 2), ("llama-3.1-70b", "rx-7900-xtx", 4)]
)
def test_a_tensor_split_is_offered_uncalibrated_and_exported(model, hardware, devices):
    keys = {"model": model, "hardware": hardware, "devices": devices, "precision": "Q4_1"}
    by_tensor, by_default = ms.estimate(**keys, split="tensor"), ms.estimate(**keys)
    assert by_tensor.feasible
    assert by_tensor.confidence == "uncalibrated"
    assert by_default.tpot_ms / devices < by_tensor.tpot_ms < by_default.tpot_ms
    assert "--split-mode tensor" in serve_line(by_tensor)
    assert "--split-mode" not in serve_line(by_default)


@pytest.mark.parametrize("model", ["deepseek-v2-lite", "nemotron-3-nano-30b-a3b", "olmo-2-7b"])
def test_it_is_refused_where_llama_cpp_lacks_it(model):
    engine, model = load_engine("llama.cpp"), load_language_model(model)
    assert "no tensor split for" in engine.split_refusal(model, 2, "tensor")
    assert engine.split_refusal(model, 2, "layer") is None


@pytest.mark.parametrize(
    ("keys", "splits"),
    [
        ({"split": "auto"}, {"layer"}),
        ({"cluster": {"nodes": 2, "devices_per_node": 2}}, {"layer"}),
        ({"split": ["layer", "tensor"]}, {"layer", "tensor"}),
    ],
)
def test_a_search_takes_it_only_if_it_is_named(keys, splits):
    problem = ServingProblem(model="llama-3.2-1b", hardware="rtx-3090", devices=2, **keys)
    assert {deployment.split for deployment in problem.deployments} == splits


def steps_of(hardware, prompt_tokens, *, unifies_slots):
    traffic = {"requests_per_second": 0.1, "prompt_tokens": prompt_tokens, "output_tokens": 100}
    spec = ms.estimate(model="llama-3.2-1b", hardware=hardware, traffic=traffic, batch=4).specification
    engine = replace(spec.engine, traits=replace(spec.engine.traits, unifies_slots=unifies_slots))
    simulator = ServingSimulator(spec.model, engine, list(engine.formats), ["none"], spec.calibration)
    deployment, uses = Deployment(resolve_device(hardware), batch=4), simulator.work.uses(spec.plan)
    traffic = spec.service.traffic
    return one_server(simulator, uses, deployment, traffic, spec.workload, spec.calibration).steps, traffic


@pytest.mark.parametrize(
    ("hardware", "prompt_tokens", "spanning_tokens"),
    [("rtx-4090", 300, 300), ("rtx-4090", 6000, 512), ("rx-7900-xtx", 6000, 2048)],
)
def test_a_prompt_attends_to_the_requests_beside_it(hardware, prompt_tokens, spanning_tokens):
    (separate, traffic), (unified, _) = (
        steps_of(hardware, prompt_tokens, unifies_slots=unifies) for unifies in (False, True)
    )
    pairs = spanning_tokens * round(traffic.running_context_tokens)
    assert unified.sample_ms - separate.sample_ms == pytest.approx(pairs * separate.pair_ms)


def test_under_traffic_the_windows_hold_one_pass_between_them():
    keys = {"model": "gemma-3-4b", "hardware": "rtx-4090", "batch": 8, "context_tokens": 4096}
    fixed = ms.estimate(**keys)
    loaded = ms.estimate(
        **keys, traffic={"requests_per_second": 1, "prompt_tokens": 300, "output_tokens": 100}
    )
    # Each of 29 windowed blocks is spared seven passes of 512 tokens, at 4 KiB a token.
    assert (fixed.memory - loaded.memory) * 1e9 == pytest.approx(29 * 7 * 512 * 4096)
