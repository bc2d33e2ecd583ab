import re
import shlex
import subprocess

import numpy as np
import pandas as pd
import pytest

import moosearch as ms
from moosearch.deploy.launch.override_tensor import placement_arguments
from moosearch.models.load import load_language_model

HOST = {"memory_gib": 96, "bandwidth_gb_s": 90, "fp16_tflops": 2, "tdp_w": 150}


def placed(device_of, model="llama-3.1-8b", dropped=(), **keys):
    rows = [
        (tensor.name, "Q8_0", "drop" if tensor.block in dropped else "none", device_of(tensor))
        for tensor in load_language_model(model).tensors
    ]
    plan = pd.DataFrame(rows, columns=["layer", "precision", "pruning", "device"])
    return ms.estimate(problem="placement", model=model, host=HOST, plan=plan, **keys)


def flags(design):
    arguments = placement_arguments(design.specification.plan, design.specification.placement)
    return dict(zip(arguments[::2], arguments[1::2], strict=True))


def as_llama_cpp_loads(flags, blocks, gpus):
    """The buffer of each layer, the head being the last, and a function that gives a tensor's."""
    gpus = flags["--device"].split(",") if "--device" in flags else gpus
    offloaded = int(flags["--n-gpu-layers"])
    shares = np.cumsum([float(share) for share in flags.get("--tensor-split", "1").split(",")])
    homes = ["CPU"] * (blocks + 1 - offloaded)
    homes += [gpus[np.searchsorted(shares / shares[-1], i / offloaded, "right")] for i in range(offloaded)]
    overrides = [entry.split("=", 1) for entry in flags.get("--override-tensor", "").split(",") if entry]

    experts = range(int(flags.get("--n-cpu-moe", 0)))
    overrides += [(rf"blk\.{block}\.ffn_(up|down|gate)_exps", "CPU") for block in experts]

    def buffer_of(name):
        default = homes[int(name.split(".")[1])] if name.startswith("blk.") else homes[-1]
        matches = [buffer for pattern, buffer in overrides if re.search(pattern, name)]
        assert len(matches) <= 1
        return matches[0] if matches else "CPU" if name == "token_embd.weight" else default

    return homes, buffer_of


def test_one_block_on_the_host_leaves_blocks_10_to_19_and_the_head_alone():
    design = placed(lambda tensor: "cpu" if tensor.block == 1 else "gpu")
    _, buffer_of = as_llama_cpp_loads(flags(design), 32, ["CUDA0"])
    on_host = [name for name in design.layers.layer if buffer_of(f"{name}.weight") == "CPU"]
    assert on_host == ["token_embd", *(name for name in design.layers.layer if name.startswith("blk.1."))]


def test_the_head_does_not_match_attention_output():
    design = placed(lambda tensor: "cpu" if tensor.block is None else "gpu")
    assert placement_arguments(design.specification.plan, design.specification.placement) == [
        *("--n-gpu-layers", "33"),
        *("--override-tensor", r"^token_embd\.weight$=CPU,^output\.weight$=CPU"),
    ]


@pytest.mark.parametrize("also", [None, "blk.5.ffn_gate_exps", "blk.9.ffn_up_exps"])
def test_the_experts_of_the_first_blocks_are_moved_by_their_own_flag(also):
    def device_of(tensor):
        is_early_expert = tensor.shape.experts > 1 and tensor.block < 5
        return "cpu" if is_early_expert or tensor.name in ("token_embd", also) else "gpu"

    design = placed(device_of, "mixtral-8x7b", hardware=["h100-sxm"])
    assert flags(design)["--n-cpu-moe"] == "5"
    assert ("exps" in flags(design)["--override-tensor"]) == bool(also)
    _, buffer_of = as_llama_cpp_loads(flags(design), 32, ["CUDA0"])
    for row in design.layers.itertuples():
        assert (buffer_of(f"{row.layer}.weight") == "CPU") == (row.device == "cpu"), row.layer


def test_the_host_alone_uses_no_gpu():
    assert flags(placed(lambda tensor: "cpu"))["--device"] == "none"


@pytest.mark.parametrize("seed", range(6))
def test_any_placement_loads_as_it_was_simulated(seed):
    random, dropped = np.random.default_rng(seed), (3, 20)[: seed % 3]
    buffers = {"cpu": "CPU", "rtx-4090": "CUDA0", "rtx-3090": "CUDA1", "rx-7900-xt": "ROCm0"}
    names = [name for index, name in enumerate(buffers) if index != seed or not index]

    def device_of(tensor):
        return random.choice(names[: 1 + (32 if tensor.block is None else tensor.block) // 7])

    design = placed(device_of, dropped=dropped, hardware=list(buffers)[1:])
    kept = [block for block in range(32) if block not in dropped]
    homes, buffer_of = as_llama_cpp_loads(flags(design), len(kept), list(buffers.values())[1:])
    assert [homes[:-1].count(name) for name in buffers.values()] == [
        own["kv_blocks"] for own in design.placement
    ]
    for row in design.layers.query("pruning == 'none'").itertuples():
        name = re.sub(r"\d+", lambda number: str(kept.index(int(number[0]))), row.layer)
        assert buffer_of(f"{name}.weight") == buffers[row.device], row.layer


@pytest.mark.real
def test_llama_cpp_overrides_exactly_the_tensors_on_the_host(llama, tmp_path):
    on_host = {"token_embd", "blk.1.attn_q", "blk.1.ffn_up", "blk.11.ffn_down", "output"}
    design = placed(lambda tensor: "cpu" if tensor.name in on_host else "gpu", llama, dropped=(5,))
    keys = {"problem": "placement", "model": llama, "host": HOST, "jobs": 1}
    run = ms.optimize(**keys, budget="300evals", out=tmp_path / "run")
    ms.export(run, design, to="llama.cpp", out=tmp_path / "out", build=True)
    arguments = placement_arguments(design.specification.plan, design.specification.placement)
    assert shlex.join(arguments) in (tmp_path / "out/serve.sh").read_text()
    command = ["llama-completion", "-m", tmp_path / "out/model.gguf", "-p", "a", "-n", "2", "-t", "1", "-v"]
    log = subprocess.run(
        [*command, "-no-cnv", *arguments],
        check=True,
        capture_output=True,
        stdin=subprocess.DEVNULL,
        timeout=60,
    ).stderr.decode(errors="replace")
    overridden = set(re.findall(r"tensor (\S+)\.weight \(.*\) buffer type overridden to CPU", log))
    assert overridden == on_host - {"blk.11.ffn_down"} | {"blk.10.ffn_down"}
