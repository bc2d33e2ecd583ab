"""Holds the simulators' numbers still while code is moved.

``record FILE`` writes a few hundred varied estimates and picks on all four problems. After the change,
``compare FILE`` makes them again and lists those that differ. It uses the public interface alone, so the
record may come from any release.
"""

import json
import math
import random
import sys
import tempfile

from common import ROOT, command_line

import moosearch as ms

MODELS = ["llama-3.1-8b", "llama-3.2-1b", "gemma-3-4b", "phi-3.5-mini", "qwen3-30b-a3b", "deepseek-v2-lite"]
MODELS += ["gpt-oss-20b", "falcon-7b", "gpt2", "mixtral-8x7b"]
HOST = {"memory_gib": 96, "bandwidth_gb_s": 89.6, "fp16_tflops": 2.3, "tdp_w": 170, "purchase_usd": 1500}
TABLE = str(ROOT / "experiments" / "keyword-spotter-layers.csv")
PHONE = ["sd-8-gen-3-htp"]
CARDS = ["rtx-4090", "rtx-3090", "a10", "h100-sxm", "l40s"]
#: The count of estimates, and the values that each key is drawn from.
ESTIMATES = [
    (60, {"model": MODELS, "hardware": CARDS, "devices": [1, 1, 2], "batch": [1, 3, 16],
          "precision": ["F16", "Q8_0", "Q4_K_M", "Q3_K_S", "IQ4_XS"], "kv_cache": ["F16", "Q8_0"]}),
    (60, {"model": MODELS, "engine": ["vllm", "tensorrt-llm"], "hardware": CARDS, "devices": [1, 2, 4, 16],
          "batch": [1, 8, 100], "precision": ["BF16", "FP8", "W4A16", "W8A8"], "kv_cache": ["F16", "FP8"],
          "split": ["tensor", "pipeline", "tensor+pipeline"], "prompt_tokens": [100, 1500]}),
    (20, {"model": MODELS, "engine": ["generic"], "hardware": CARDS, "precision": ["INT8", "INT4"],
          "pruning": ["none", "low", "high"], "requests_per_second": [None, 7]}),
    (10, {"model": MODELS[:4], "engine": ["qnn"], "hardware": PHONE, "precision": ["W4A16", "W8A8"]}),
    (30, {"problem": ["tiers"], "model": MODELS, "precision": ["FP32", "FP16", "INT8", "INT4"],
          "pruning": ["none", "medium"]}),
    (12, {"problem": ["htp"], "model": [TABLE], "precision": ["FP16", "INT8", "INT4"],
          "pruning": ["NONE", "LOW"]}),
    (12, {"problem": ["htp"], "model": ["onnx:resnet50", "onnx:squeezenet"],
          "precision": ["FP16", "W8A16", "W8A8"], "conversions": [False, True]}),
    (16, {"problem": ["htp"], "model": MODELS[1:6], "precision": ["FP16", "W8A8", "W4A16"]}),
    (40, {"problem": ["placement"], "model": MODELS, "hardware": CARDS[:3], "devices": [1, 2], "host": [HOST],
          "precision": ["F16", "Q4_K_M"], "batch": [1, 4], "strategy": ["gpu-preferred", "round-robin"]}),
    (6, {"problem": ["placement"], "model": ["onnx:squeezenet"], "hardware": [*PHONE, "a10"], "host": [HOST],
         "precision": ["FP16", "W8A8"]}),
]  # fmt: skip
STUDIES = [
    {"model": "llama-3.1-8b", "hardware": CARDS, "devices": [1, 2], "batch": [1, 4, 16, 64]},
    {"model": ["qwen2.5-7b", "qwen3-30b-a3b"], "engine": ["vllm", "llama.cpp"], "batch": [1, 32],
     "hardware": CARDS[2:]},
    {"problem": "tiers", "model": "llama-3.2-3b"},
    {"problem": "htp", "model": TABLE},
    {"problem": "placement", "model": "llama-3.2-1b", "host": HOST, "precisions": ["Q4_K", "Q8_0"]},
]  # fmt: skip


def numbers(design):
    sums = design.layers.select_dtypes("number").sum().add_prefix("layers.").to_dict()
    return design.values | sums | {"reasons": len(design.reasons)}


def estimates(is_quick):
    draw = random.Random(0)
    for count, options in ESTIMATES:
        for _ in range(1 if is_quick else count):
            keys = {key: draw.choice(values) for key, values in options.items()}
            yield keys, numbers(ms.estimate(**keys))


def picks(is_quick):
    """Equally good designs may differ in all else, so only the minimised number is held."""
    for keys in STUDIES[2:4] if is_quick else STUDIES:
        with tempfile.TemporaryDirectory() as folder:
            run = ms.optimize(**keys, budget="3000evals", out=folder)
            for metric in ("size", "cost", "latency", "memory"):
                for floor in (95,) if is_quick else (88, 95, 99):
                    design = run.pick(minimize=metric, where=f"accuracy >= {floor}")
                    yield keys | {"minimize": metric, "floor": floor}, {metric: design[metric]}


def differs(old, new):
    return not (math.isclose(old, new, rel_tol=1e-9, abs_tol=1e-12) or (math.isnan(old) and math.isnan(new)))


def main(action, path, is_quick):
    cases = [
        [json.dumps(keys).replace(str(ROOT), ""), found]
        for keys, found in (*estimates(is_quick), *picks(is_quick))
    ]
    with open(path, "w" if action == "record" else "r") as file:  # noqa: PTH123
        if action == "record":
            return json.dump(cases, file)
        recorded = json.load(file)
    changed = 0
    for (keys, old), (_, new) in zip(recorded, cases, strict=True):
        if names := [name for name in old if differs(old[name], new[name])]:
            changed += 1
            print(keys, *(f"{name} {old[name]:.6g} -> {new[name]:.6g};" for name in names))
    print(f"{changed} of {len(cases)} differ.")
    return int(changed > 0)


if __name__ == "__main__":
    parser = command_line(__doc__, quick="one estimate of each kind, and two searches")
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("file")
    given = parser.parse_args()
    sys.exit(main(given.action, given.file, given.quick))
