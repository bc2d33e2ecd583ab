from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moosearch.design.deployment import SPLITS, Deployment, Offload, Workload
from moosearch.design.engines import engines, load_engine
from moosearch.design.presets import precision_formats
from moosearch.hardware.catalogue import groups, resolve_device
from moosearch.hardware.cluster.cluster import Cluster
from moosearch.hardware.cluster.cluster_file import resolve_cluster
from moosearch.hardware.device import Device
from moosearch.models.load import load_language_model
from moosearch.simulators.confidence import confidence
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.matrices import busiest_share
from moosearch.simulators.serving.memory import MEMORY_PARTS
from moosearch.simulators.serving.offload import held_on_host
from moosearch.simulators.serving.roofline import share_read
from moosearch.simulators.serving.simulator import TOTALS, ServingSimulator

LLAMA = "llama-3.1-8b"
#: The data sheet itself, which is outside the bounds of any fit.
IDEAL = Calibration(
    {
        (): dict.fromkeys(("bandwidth_share", "kv_share", "arithmetic_share", "attention_share"), 1.0)
        | dict.fromkeys(("narrow_cost", "state_cost", "stream_share", "communication_cost"), 1.0)
        | dict.fromkeys(("exposed_share", "launch_us", "step_us", "sequence_us", "prefill_block_us"), 0.0)
        | dict.fromkeys(("scan_us", "handover_us"), 0.0)
    }
)


@cache
def simulator(model, engine, calibration):
    engine = load_engine(engine)
    return ServingSimulator(
        load_language_model(model), engine, list(engine.formats), engine.pruning, calibration
    )


def serve(model, engine, precision, device, workload=None, calibration=None, level="none", **deployment):
    sim = simulator(model, engine, calibration or Calibration.load())
    model, engine, workload = sim.work.model, sim.work.engine, workload or Workload()
    deployment = Deployment(resolve_device(device), **deployment)
    costs, at = sim.costs(deployment, workload), list(engine.pruning).index(level)
    cells = [
        (model.tensor_shapes.index(tensor.shape), list(engine.formats).index(fmt.name), at)
        for tensor, fmt in zip(model.tensors, precision_formats(model, engine, precision), strict=True)
    ]
    found = {
        total: costs.parts[total].fixed
        + costs.parts[total].tensors[tuple(np.transpose(cells))].sum()
        + sum(costs.parts[total].blocks[model.distinct_blocks.index(block), at] for block in model.blocks)
        for total in TOTALS
    }
    found["latency_ms"] = found["ttft_ms"] + (workload.output_tokens - 1) * found["tpot_ms"]
    found["throughput"] = 1e3 * deployment.batch / found["latency_ms"]
    return found | {
        "fits": found["resident"] <= costs.cap_bytes,
        "power": found["joules"] * found["throughput"],
    }


def test_at_the_peaks_it_is_the_textbook_roofline():
    found = serve(LLAMA, "vllm", "BF16", "h100-sxm", Workload(4096, 2), IDEAL)
    in_blocks, head = 6_979_321_856, 525_336_576
    assert found["tpot_ms"] == pytest.approx((2 * (in_blocks + head) + 4097 * 131_072) / 3350e6, rel=0.002)
    products = 2 * in_blocks * 4096 + 32 * 2 * 32 * 256 * 4096**2 / 2
    traffic = 2 * head + 32 * 10 * 4096 * 4096 * 2
    assert found["ttft_ms"] == pytest.approx(products / 989e9 + traffic / 3350e6, rel=0.002)


@pytest.mark.parametrize(("batch", "experts"), [(1, 8), (16, 82.4), (64, 125.9)])
def test_experts_read_per_step(batch, experts):
    sim = simulator("qwen3-30b-a3b", "vllm", IDEAL)
    costs = sim.costs(Deployment(resolve_device("h200"), batch=batch), Workload(0, 2))
    at = [shape.role for shape in sim.work.model.tensor_shapes].index("ffn_up_exps")
    read_bytes = costs.parts["tpot_ms"].tensors[at, 0, 0] * 4800e6 - batch * 8 * (768 + 2048) * 2
    assert read_bytes / (768 * 2048 * 2) == pytest.approx(experts, abs=0.05)


@pytest.mark.parametrize(("devices", "each"), [(1, 98_304), (2, 49_152), (4, 24_576), (8, 24_576)])
def test_kv_is_copied_past_the_kv_heads(devices, each):
    found = serve("qwen3-30b-a3b", "vllm", "BF16", "h100-sxm", Workload(999, 1), devices=devices)
    assert found["kv_cache"] == each * 1000 * devices


def test_kv_of_windows_latents_and_narrow_formats():
    long = Workload(context_tokens=32_768)
    assert serve("gpt-oss-20b", "vllm", "BF16", "h100-sxm", long)["kv_cache"] == 808_452_096
    assert serve("deepseek-v3", "vllm", "FP8", "h200", long, devices=8)["kv_cache"] == 8 * 70_272 * 32_768
    narrow = serve(LLAMA, "llama.cpp", "Q4_K_M", "rtx-4090", long, kv_cache="Q8_0")
    assert narrow["kv_cache"] == 131_072 * 32_768 * 8.5 / 16
    assert narrow["weights"] == 4_912_898_304


def test_a_window_stops_attention_from_growing():
    sim = simulator("gpt-oss-20b", "vllm", IDEAL)
    short, long = (
        sim.costs(Deployment(resolve_device("h200")), Workload(n, 2)).parts["tpot_ms"].blocks[:, 0]
        for n in (1000, 9000)
    )
    slides = np.array([shape.mixer.window is not None for shape in sim.work.model.distinct_blocks])
    assert long[slides] == pytest.approx(short[slides])
    assert (long[~slides] > 8 * short[~slides]).all()


@pytest.mark.parametrize("engine", ["vllm", "tensorrt-llm", "llama.cpp", "generic"])
def test_the_whole_card_cannot_be_filled(engine):
    def fits(batch):
        return serve(LLAMA, engine, "F16", "h100-sxm", Workload(context_tokens=8192), batch=batch)["fits"]

    assert fits(48)
    assert not fits(64)


def test_the_published_boundary_and_the_reserve():
    def fits(tokens, reserve_gib=0):
        workload = Workload(context_tokens=tokens, reserve_gib=reserve_gib)
        return serve("llama-3-8b", "llama.cpp", "F16", "rtx-4080", workload)["fits"]

    assert [fits(4096), fits(8192), fits(4096, reserve_gib=1)] == [True, False, False]


@pytest.mark.parametrize("engine", ["vllm", "tensorrt-llm"])
@pytest.mark.parametrize("device", ["h100-sxm", "a100-80-sxm", "rtx-4090"])
def test_fewer_bits_speed_up_decode_and_not_prefill(engine, device):
    wide, narrow = (serve(LLAMA, engine, name, device, Workload(4096, 128)) for name in ("BF16", "W4A16"))
    assert 1.3 < wide["tpot_ms"] / narrow["tpot_ms"] < 4
    assert narrow["ttft_ms"] >= wide["ttft_ms"]


def test_fp8_is_weight_only_on_an_a100():
    def gain(device):
        wide, narrow = (serve(LLAMA, "vllm", name, device, Workload(4096, 2)) for name in ("BF16", "FP8"))
        return wide["ttft_ms"] / narrow["ttft_ms"]

    assert gain("a100-80-sxm") <= 1 < 1.3 < gain("h100-sxm")


@pytest.mark.parametrize("output_tokens", [1, 2, 64])
def test_no_batch_outruns_the_arithmetic_of_its_prompts(output_tokens):
    found = serve(LLAMA, "vllm", "BF16", "h100-sxm", Workload(2048, output_tokens), batch=64)
    assert found["throughput"] < 989e12 / (2 * 6_979_321_856 * 2048)


def test_a_layer_split_adds_memory_and_no_decode_speed():
    one, four = (serve(LLAMA, "llama.cpp", "Q8_0", "rtx-4090", devices=n, split="layer") for n in (1, 4))
    assert one["tpot_ms"] < four["tpot_ms"] < 1.02 * one["tpot_ms"]
    assert one["power"] < four["power"] < 4 * one["power"]


def test_a_tensor_split_pays_for_its_links():
    def gain(device):
        one, four = (serve(LLAMA, "vllm", "BF16", device, devices=n, batch=64) for n in (1, 4))
        return four["throughput"] / one["throughput"]

    assert gain("h100-pcie") < 1.5 < gain("h100-sxm") < 4


def test_across_nodes_a_pipeline_spares_the_network():
    example = {"devices": 8, "cluster": resolve_cluster("example")}
    tpot = {
        split: serve("llama-3.1-70b", "vllm", "BF16", "example-gpu", split=split, **example)["tpot_ms"]
        for split in ("tensor", "pipeline", "tensor+pipeline")
    }
    in_one_node = serve("llama-3.1-70b", "vllm", "BF16", "example-gpu", devices=8)["tpot_ms"]
    # Each of 160 all-reduces crosses the network once.
    assert tpot["tensor"] - in_one_node == pytest.approx(160 * 0.150, rel=0.1)
    assert tpot["tensor+pipeline"] < tpot["tensor"] < tpot["pipeline"]


def test_hardware_that_cannot_be_joined():
    h100, example = resolve_device("h100-sxm"), resolve_cluster("example")
    assert "No link" in Deployment(resolve_device("jetson-orin-nano-8"), 2).refusals()[0]
    assert "has 8 devices" in Deployment(h100, 16, cluster=example).refusals()[0]
    assert "whole nodes" in Deployment(h100, 6, split="tensor+pipeline", cluster=example).refusals()[0]
    assert Deployment(h100, 16).refusals() == []
    assert Deployment(resolve_device("mi250x")).tensor_parallel == 2


def test_pruning_removes_work():
    levels = [
        serve(LLAMA, "generic", "FP16", "a10", level=level) for level in ("none", "low", "high", "drop")
    ]
    for total in ("ttft_ms", "tpot_ms", "joules", "weights"):
        assert (np.diff([found[total] for found in levels]) < 0).all()
    assert levels[-1]["kv_cache"] == 0


def test_fixed_graphs_pad_the_prompt_and_read_the_whole_context():
    def phone(*lengths):
        return serve("llama-3.2-3b", "qnn", "W4A16", "sd-8-elite-htp", Workload(*lengths))

    assert phone(10, 64, 4096)["ttft_ms"] == phone(128, 64, 4096)["ttft_ms"]
    assert phone(10, 64, 4096)["tpot_ms"] > 1.2 * phone(10, 64, 512)["tpot_ms"]


@given(
    st.sampled_from([LLAMA, "gemma-2-2b", "mixtral-8x7b", "deepseek-v2-lite", "falcon-40b"]),
    st.sampled_from(list(engines())),
    st.sampled_from([device.id for device in groups()["all"]]),
    st.fixed_dictionaries({"devices": st.sampled_from([1, 2, 3, 8, 16]), "split": st.sampled_from(SPLITS)}),
    st.builds(Workload, st.integers(1, 20_000), st.integers(1, 2000)),
    st.integers(1, 300),
)
def test_any_design_is_physical(model, engine, device, keys, workload, batch):
    precision, card = load_engine(engine).uncompressed, resolve_device(device)
    found = serve(model, engine, precision, device, workload, batch=batch, **keys)
    assert all(0 < found[total] < np.inf for total in TOTALS)
    assert 0.08 <= found["power"] / (keys["devices"] * card.tdp_w) <= 1 + 1e-9
    if found["fits"]:
        assert found["resident"] <= keys["devices"] * card.memory_gib * 2**30
    # All but an embedding at 16 bits is on the devices.
    shape = load_language_model(model).tensors[0].shape
    on_host = sum(found[part] for part in MEMORY_PARTS) - found["resident"]
    assert -1 <= on_host <= 2 * shape.parameters + 1
    longer = replace(workload, prompt_tokens=2 * workload.prompt_tokens)
    assert serve(model, engine, precision, device, longer, batch=batch, **keys)["ttft_ms"] >= found["ttft_ms"]


# From llama.cpp's scoreboards, NVIDIA's aiconfigurator, Qualcomm AI Hub and ML.ENERGY.
@pytest.mark.parametrize(
    ("design", "workload", "keys", "total", "published"),
    [
        (("llama-2-7b", "llama.cpp", "Q4_0", "rtx-4090"), Workload(1, 128), {}, "tpot_ms", 1e3 / 189.0),
        (("llama-2-7b", "llama.cpp", "Q4_0", "h100-sxm"), Workload(1, 128), {}, "tpot_ms", 1e3 / 280.7),
        (("llama-2-7b", "llama.cpp", "Q4_0", "rtx-3090"), Workload(512, 1), {}, "ttft_ms", 512e3 / 5560),
        (("llama-2-7b", "llama.cpp", "Q8_0", "m2-ultra"), Workload(1, 128), {}, "tpot_ms", 1e3 / 82.8),
        ((LLAMA, "tensorrt-llm", "BF16", "h100-sxm"), Workload(2048, 256), {"batch": 64}, "tpot_ms", 23.6),
        (
            ("llama-3.1-70b", "vllm", "FP8", "h200"),
            Workload(1024, 1024),
            {"batch": 16, "devices": 4},
            "tpot_ms",
            10.9,
        ),
        (
            (LLAMA, "qnn", "W4A16", "sd-8-elite-htp"),
            Workload(128, 2, 4096),
            {"kv_cache": "INT8"},
            "tpot_ms",
            1e3 / 13.05,
        ),
        ((LLAMA, "vllm", "BF16", "h100-sxm"), Workload(512, 400), {"batch": 64}, "power", 610.3),
    ],
)
def test_published_figures(design, workload, keys, total, published):
    assert serve(*design, workload, **keys)[total] == pytest.approx(published, rel=0.15)


@pytest.mark.parametrize(
    ("engine", "device", "keys", "fmt", "part", "level"),
    [
        ("llama.cpp", "rtx-4090", {}, "Q4_K", "device", "measured"),
        ("llama.cpp", "rtx-4090", {}, "Q4_1", "format", "inferred"),
        ("llama.cpp", "a10", {}, "Q4_0", "device", "inferred"),
        ("llama.cpp", "rtx-4090", {"batch": 32}, "Q4_0", "batch", "measured"),
        ("llama.cpp", "rtx-4090", {"batch": 64}, "Q4_0", "batch", "inferred"),
        ("llama.cpp", "rtx-4090", {"batch": 200}, "Q4_0", "batch", "uncalibrated"),
        ("llama.cpp", "host", {}, "Q4_0", "device", "inferred"),
        ("llama.cpp", "arc-b580", {}, "Q4_0", "device", "uncalibrated"),
        ("vllm", "h200", {"batch": 64, "devices": 8}, "FP8", "split", "measured"),
        ("vllm", "h200", {"devices": 4, "split": "tensor+pipeline"}, "FP8", "split", "measured"),
        ("vllm", "h200", {"devices": 16}, "FP8", "split", "inferred"),
        ("vllm", "h200", {"devices": 16, "split": "pipeline"}, "FP8", "split", "uncalibrated"),
        ("sglang", "h200", {"devices": 8, "split": "expert"}, "FP8", "split", "inferred"),
        ("generic", "h200", {}, "FP16", "engine", "uncalibrated"),
    ],
)
def test_confidence(engine, device, keys, fmt, part, level):
    found = confidence(
        Calibration.load(),
        engine,
        load_language_model(LLAMA),
        Deployment(resolve_device(device), **keys),
        [fmt],
    )
    assert found.parts[part] == found.grade == level
    least, most = {"measured": (0.02, 0.15), "inferred": (0.05, 0.3), "uncalibrated": (0.3, 0.6)}[level]
    if part == "batch" and level == "uncalibrated":
        # The error grows with each doubling of the batch, and mostly on the slow side.
        least = 0.12
        assert found.ratios["tpot_ms"][2] > 1.4
    # A CPU is predicted far worse than any GPU, and its error must say so.
    least, most = (0.5, 2.0) if device == "host" else (least, most)
    assert least < found.errors["tpot_ms"] < most
    assert part in found.describe()


HOST = Device("host", "host", "CPU", "cpu", 64, 80, 50, 150)
EXPERTS = "qwen3-30b-a3b"


@pytest.mark.parametrize(
    ("engine", "keys"),
    [
        ("vllm", {"devices": 4, "split": "pipeline"}),
        ("vllm", {"devices": 16, "split": "expert"}),
        ("llama.cpp", {"offload": Offload(HOST), "pass_tokens": 100}),
    ],
)
def test_many_batches_at_once_are_each_batch_alone(engine, keys):
    sim, batches = simulator(EXPERTS, engine, Calibration.load()), [1, 3, 17, 40, 256]
    together = sim.costs_by_batch(Deployment(resolve_device("h200"), **keys), batches, Workload())
    for at, batch in enumerate(batches):
        alone, one = (
            sim.costs(Deployment(resolve_device("h200"), batch=batch, **keys), Workload()),
            together.at(at),
        )
        for ours, theirs in ((one.parts, alone.parts), (one.on_host, alone.on_host)):
            assert ours.keys() == theirs.keys()
            assert all(np.allclose(ours[total].flat(), theirs[total].flat()) for total in ours)


def test_an_expert_split_copies_all_but_the_experts_and_no_cache():
    one, tensor, expert = (
        serve("deepseek-v3", "vllm", "BF16", "h200", batch=64, **keys)
        for keys in ({}, {"devices": 8}, {"devices": 8, "split": "expert"})
    )
    routed_bytes = 2 * 58 * 256 * 3 * 2048 * 7168
    assert expert["weights"] == routed_bytes + 8 * (one["weights"] - routed_bytes)
    assert (tensor["kv_cache"], expert["kv_cache"]) == (8 * one["kv_cache"], one["kv_cache"])


def test_the_busiest_device_against_drawn_routing():
    counts = np.random.default_rng(0).multinomial(64, [1 / 8] * 8, size=2000)
    found = busiest_share(np.array([64.0]), np.ones(1), devices=8)
    assert found == pytest.approx(counts.max(axis=1).mean() / 64, rel=0.05)


def test_uneven_routing_against_drawn_popularity():
    random = np.random.default_rng(0)
    popularity = random.gamma(1 / 0.8**2, size=(400, 256))
    read = [np.count_nonzero(random.multinomial(256, row / row.sum())) / 256 for row in popularity]
    assert share_read(1.0, 1.0, 0.8) == pytest.approx(np.mean(read), rel=0.01)


def test_an_all_to_all_across_nodes_is_bound_by_the_network():
    deployment = Deployment(resolve_device("h200"), 16, split="expert", cluster=Cluster(nodes=2))
    # Nearly every token visits the other node, so a node's port carries 8 ranks' bytes out, and back again.
    port_s = 2 * 8 * 1e9 / deployment.fabric.link_between(0, 15).bytes_per_s
    assert port_s < deployment.all_to_all_seconds(np.array([1e9]), 8)[0] < 1.1 * port_s


def test_experts_on_the_host_are_read_at_its_bandwidth_and_streamed_for_a_prompt():
    sim, gpu = simulator(EXPERTS, "llama.cpp", IDEAL), resolve_device("rtx-4090")
    model, expert_bytes = sim.work.model, 2 * 768 * 2048
    cell = [shape.role for shape in model.tensor_shapes].index("ffn_up_exps"), 1, 0
    costs = sim.costs(Deployment(gpu, offload=Offload(HOST), pass_tokens=512), Workload(1024, 2))
    added = {name: costs.on_host[name].tensors[cell] for name in ("tpot_ms", "ttft_ms", "host_bytes")}
    assert added["tpot_ms"] == pytest.approx(8 * expert_bytes / 80e6, rel=0.01)
    streamed_ms = added["ttft_ms"] - costs.parts["ttft_ms"].tensors[cell]
    assert streamed_ms == pytest.approx(2 * 128 * expert_bytes / (gpu.pcie_gb_s * 1e6))
    assert added["host_bytes"] == 128 * expert_bytes

    tensors, blocks = held_on_host(model, Offload(HOST, cpu_blocks=1, cpu_expert_blocks=3))
    names = [tensor.name for tensor, is_held in zip(model.tensors, tensors, strict=True) if is_held]
    assert (blocks.sum(), len(names)) == (1, 7 + 2 * 3)
    assert {"blk.0.attn_q", "blk.2.ffn_down_exps"} <= set(names)


def test_confidence_depends_on_the_kind_of_model():
    calibration, h100 = Calibration.load(), Deployment(resolve_device("h100-sxm"))
    dense, experts = (
        confidence(calibration, "vllm", load_language_model(name), h100, ["BF16"])
        for name in (LLAMA, EXPERTS)
    )
    assert experts.errors["tpot_ms"] > dense.errors["tpot_ms"]
    assert all(low < median < high and low < 1 < high for low, median, high in experts.ratios.values())
    offloaded = Deployment(resolve_device("rtx-5090"), offload=Offload(HOST, cpu_expert_blocks=8))
    found = confidence(calibration, "llama.cpp", load_language_model(EXPERTS), offloaded, ["Q4_K"])
    assert found.parts["offload"] == "inferred"
