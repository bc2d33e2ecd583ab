"""Holds the product's numbers still while code is moved.

``record FILE`` writes a few hundred varied estimates and picks on all four problems, with and without traffic
and ``chance``. After the change, ``compare FILE`` makes them again and lists each one that is not the same:

- CHANGED is an estimate with another value, interval or headroom.
- WORSE is a pick that the recorded one beats by more than the gap which the new one states, that has less
  chance than was asked for, or that is no longer found.
- "differs" is any other pick with another objective, gap or chance. That alone does not fail the comparison.

Only the public interface is used, so the record may come from any release that has these features.
"""

import csv
import json
import math
import random
import sys
import tempfile
import time
from pathlib import Path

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

CHAT = {"requests_per_second": 6, "prompt_tokens": {"mean": 1000, "p99": 4000}, "output_tokens": 100}
UNIFORM = {"prompt_tokens": {"min": 200, "max": 900}, "output_tokens": {"min": 20, "max": 200}}
#: Stands for the path of the file that `write_trace` makes.
TRACE = "trace.csv"
VLLM = {"model": "llama-3.1-8b", "engine": "vllm", "hardware": "l40s"}
LLAMA_CPP = {"model": "llama-3.1-8b", "engine": "llama.cpp", "hardware": "rtx-4090"}
OFFLOADED = {"model": "deepseek-v2-lite", "hardware": "rtx-3080-ti", "host": HOST}
TAILS = ["ttft_p99_ms <= 900ms", "tpot_p99_ms <= 45ms"]
TRAFFIC_ESTIMATES = [
    LLAMA_CPP | {"precision": "Q4_K_M", "traffic": UNIFORM | {"requests_per_second": 0.8}},
    VLLM | {"precision": "FP8", "traffic": CHAT, "constraints": TAILS},
    VLLM | {"precision": "BF16", "batch": 16, "replicas": 3,
            "traffic": CHAT | {"arrivals": {"burstiness": 2}}},
    VLLM | {"precision": "BF16", "traffic": CHAT | {"requests_per_second": 40}},
    VLLM | {"precision": "BF16", "hardware": "rtx-4090",
            "traffic": CHAT | {"output_tokens": 600}, "replicas": 5},
    VLLM | {"engine": "sglang", "precision": "W4A16",
            "traffic": CHAT | {"arrivals": "even"}, "constraints": TAILS},
    VLLM | {"devices": 2, "split": "pipeline", "traffic": CHAT, "constraints": TAILS},
    VLLM | {"model": "qwen3-30b-a3b", "hardware": "h100-sxm", "devices": 2, "traffic": CHAT},
    VLLM | {"precision": "FP8", "traffic": CHAT | {"shared_prefix_tokens": 600}, "constraints": TAILS},
    LLAMA_CPP | {"model": "gemma-3-4b",
                 "traffic": UNIFORM | {"requests_per_second": 1, "shared_prefix_tokens": 150}},
    OFFLOADED | {"precision": "Q8_0", "batch": 4, "traffic": UNIFORM | {"requests_per_second": 0.1}},
    VLLM | {"precision": "FP8", "traffic": {"trace": TRACE}, "constraints": "ttft_p99_ms <= 2s"},
    VLLM | {"engine": "sglang", "replicas": 2, "traffic": {"trace": TRACE, "rate_scale": 2}},
    LLAMA_CPP | {"precision": "Q4_K_M", "batch": 8, "traffic": {"trace": TRACE, "rate_scale": 0.2}},
]  # fmt: skip

#: Each study is a config and the needs that are picked from its run.
CHEAPEST_FLEET = {"minimize": "usd_per_month", "where": ["accuracy >= 97", *TAILS]}
FLEETS = VLLM | {"hardware": ["l4", "l40s"], "traffic": CHAT | {"requests_per_second": 20}}
TRAFFIC_STUDIES = [
    (OFFLOADED | {"batch": 4, "replicas": 1, "precisions": "Q8_0", "pruning": "none",
                  "traffic": {"requests_per_second": 0.05}},
     [{"minimize": "latency"}]),
    (FLEETS,
     [CHEAPEST_FLEET,
      CHEAPEST_FLEET | {"chance": 0.8},
      {"maximize": "accuracy", "where": ["replicas <= 3", *TAILS]},
      {"minimize": "usd_per_month", "where": ["accuracy >= 97", "tpot_ms <= 30ms"], "chance": 0.9}]),
    (LLAMA_CPP | {"traffic": UNIFORM | {"requests_per_second": 4}},
     [{"minimize": "cost", "where": ["accuracy >= 97", "latency_p90_ms <= 4s"]}]),
    (VLLM | {"engine": "sglang", "traffic": {"trace": TRACE, "rate_scale": 4}}, [CHEAPEST_FLEET]),
]  # fmt: skip
SAFE_SIZES = [{"minimize": "size", "where": "accuracy >= 95", "chance": chance} for chance in (0.6, 0.9)]
SAFE_LATENCY = {"minimize": "latency", "where": "accuracy >= 95", "chance": 0.8}
CHANCE_STUDIES = [
    (STUDIES[3], [*SAFE_SIZES, SAFE_LATENCY]),
    (STUDIES[0],
     [*SAFE_SIZES,
      {"minimize": "cost", "where": ["accuracy >= 97", "latency <= 3s"], "chance": 0.8},
      {"maximize": "accuracy", "where": ["latency <= 2s", "memory <= 8GB"], "chance": 0.9},
      {"minimize": "latency", "where": ["accuracy >= 96", "power <= 350"], "chance": 0.7}]),
    (STUDIES[1], [{"minimize": "cost", "where": ["accuracy >= 97", "tpot_ms <= 15ms"], "chance": 0.8}]),
    (STUDIES[2], [*SAFE_SIZES, SAFE_LATENCY]),
    (STUDIES[4], [*SAFE_SIZES, SAFE_LATENCY]),
]  # fmt: skip


def write_trace(path):
    """Ten minutes of requests, at a rate that swings between 1 and 7 a second."""
    draw = random.Random(0)
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["time", "prompt_tokens", "output_tokens"])
        seconds = 0.0
        while seconds < 600:
            seconds += draw.expovariate(4 + 3 * math.sin(seconds / 40))
            rows.writerow([f"{seconds:.3f}", draw.randint(100, 1800), draw.randint(10, 200)])


def with_trace(keys, folder):
    """The keys with the path of a real file in place of `TRACE`."""
    if "trace" not in keys.get("traffic", {}):
        return keys
    write_trace(folder / TRACE)
    return keys | {"traffic": keys["traffic"] | {"trace": str(folder / TRACE)}}


def estimated(keys):
    """Every number of one estimate, by name."""
    with tempfile.TemporaryDirectory() as folder:
        design = ms.estimate(**with_trace(keys, Path(folder)))
    printed = design.to_dict()
    numbers = dict(design.values)
    numbers |= design.layers.select_dtypes("number").sum().add_prefix("layers.").to_dict()
    numbers |= {"reasons": len(design.reasons), "warnings": len(design.warnings)}
    for name, (low, high) in design.intervals.items():
        numbers |= {f"{name}.low": low, f"{name}.high": high}
    if "traffic" in keys:
        for name in ("max_requests_per_second", "headroom", "cached_prefix_tokens"):
            numbers[name] = printed.get(name)
    return {"keys": keys, "numbers": numbers}


def picked(studies, budget):
    """Equally good designs may differ in all else, so only the objective, the gap and the chance are held."""
    for keys, needs in studies:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            run = ms.optimize(**with_trace(keys, folder), budget=budget, jobs=1, out=folder / "run")
            for need in needs:
                try:
                    printed = run.pick(**need).to_dict()
                except ms.NoDesignError:
                    printed = {}
                numbers = {key: printed.get(key) for key in (objective_of(need), "gap", "chance")}
                yield {"keys": keys, "need": need, "numbers": numbers}


def objective_of(need):
    """The number that a need makes least. For the most accuracy that is the KL, to which its gap refers."""
    return "kl" if need.get("maximize") == "accuracy" else need["minimize"]


def estimates(is_quick):
    draw = random.Random(0)
    for count, options in ESTIMATES:
        for _ in range(1 if is_quick else count):
            yield estimated({key: draw.choice(values) for key, values in options.items()})


def traffic_estimates(is_quick):
    for keys in TRAFFIC_ESTIMATES[:1] if is_quick else TRAFFIC_ESTIMATES:
        yield estimated(keys)


def picks(is_quick):
    needs = [
        {"minimize": metric, "where": f"accuracy >= {floor}"}
        for metric in ("size", "cost", "latency", "memory")
        for floor in ((95,) if is_quick else (88, 95, 99))
    ]
    return picked([(keys, needs) for keys in (STUDIES[2:4] if is_quick else STUDIES)], "3000evals")


def traffic_picks(is_quick):
    return picked(TRAFFIC_STUDIES[:1] if is_quick else TRAFFIC_STUDIES, "600evals")


def chance_picks(is_quick):
    return picked(CHANCE_STUDIES[:1] if is_quick else CHANCE_STUDIES, "3000evals")


PARTS = {part.__name__: part for part in (estimates, traffic_estimates, picks, traffic_picks, chance_picks)}


def is_blank(number):
    return number is None or math.isnan(number)


def is_same(old, new):
    if is_blank(old) or is_blank(new):
        return is_blank(old) and is_blank(new)
    return math.isclose(old, new, rel_tol=1e-9, abs_tol=1e-12)


def is_worse(need, old, new):
    """Whether a new pick breaks a promise, given that the recorded one meets the same need.

    The gap is the share of its own objective by which a pick says that the optimum can at most be better.
    A pick that states none is allowed none.
    """
    name = objective_of(need)
    if is_blank(new[name]):
        return not is_blank(old[name])
    if "chance" in need and new["chance"] < need["chance"] - 1e-9:
        return True
    if is_blank(old[name]):
        return False
    gap = 0.0 if is_blank(new["gap"]) else new["gap"]
    return new[name] - old[name] > (gap + 1e-9) * new[name]


def compare_case(recorded, case):
    """Prints how one case differs from its record, and returns the verdict."""
    old, new = recorded["numbers"], case["numbers"]
    names = [name for name in old if not is_same(old[name], new.get(name))]
    if not names:
        return "same"
    if "need" not in case:
        verdict = "CHANGED"
    elif is_worse(case["need"], old, new):
        verdict = "WORSE"
    else:
        verdict = "differs"
    question = json.dumps(case["keys"] | case.get("need", {})).replace(str(ROOT), "")
    changes = [f"{name} {old[name]} -> {new.get(name)}" for name in names]
    print(f"{verdict}: {question}", *changes, sep="\n    ")
    return verdict


def run_part(name, is_quick):
    started = time.process_time()
    cases = list(PARTS[name](is_quick))
    return {"cases": cases, "seconds": time.process_time() - started}


def record(path, parts, is_quick):
    """Other parts that the file already holds are kept."""
    recorded = json.loads(path.read_text()) if path.exists() else {}
    for name in parts or PARTS:
        part = recorded[name] = run_part(name, is_quick)
        path.write_text(json.dumps(recorded))
        print(f"{name}: {len(part['cases'])} cases in {part['seconds']:.1f} processor seconds.", flush=True)


def compare(path, parts, is_quick):
    """Returns the exit status, which is 1 if an estimate has changed or a pick is worse."""
    recorded = json.loads(path.read_text())
    if missing := [name for name in parts or [] if name not in recorded]:
        sys.exit(f"{path} has no record of {', '.join(missing)}.")
    verdicts = []
    for name in parts or recorded:
        before, now = recorded[name], run_part(name, is_quick)
        for old, new in zip(before["cases"], now["cases"], strict=True):
            verdicts.append(compare_case(old, new))
        print(f"{name}: {now['seconds']:.1f} processor seconds, {before['seconds']:.1f} before.", flush=True)
    changed, worse, different = (verdicts.count(verdict) for verdict in ("CHANGED", "WORSE", "differs"))
    print(f"Of {len(verdicts)}: {changed} estimates changed, {worse} picks worse, {different} picks differ.")
    return int(changed + worse > 0)


if __name__ == "__main__":
    parser = command_line(__doc__, quick="one estimate of each kind, and four searches")
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--part", action="append", choices=PARTS, help="this part alone; may be repeated")
    given = parser.parse_args()
    action = record if given.action == "record" else compare
    sys.exit(action(given.file, given.part, given.quick))
