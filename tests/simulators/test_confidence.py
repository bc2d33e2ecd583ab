"""Errors follow the regime, widen away from the data, and shrink near a user's own rows."""

import json
import math
from dataclasses import replace

import pytest

import moosearch as ms
from moosearch.design.deployment import Deployment, Workload
from moosearch.errors import InputError
from moosearch.hardware.catalogue import resolve_device
from moosearch.models.load import load_language_model
from moosearch.simulators.confidence import confidence
from moosearch.simulators.serving.fitted import Calibration, Coverage, ErrorKey, Misses, Widening

LLAMA = "llama-3.1-8b"
HEADER = "device,engine,model,format,batch,prompt_tokens,output_tokens,metric,value\n"


def graded(device="rtx-4090", model=LLAMA, engine="llama.cpp", fmt="Q4_K", calibration=None, **keys):
    workload = keys.pop("workload", Workload(512, 128))
    deployment = Deployment(resolve_device(device), **keys)
    calibration = calibration or Calibration.load()
    return confidence(calibration, engine, load_language_model(model), deployment, [fmt], workload)


def width(found, metric="tpot_ms"):
    low, _, high = found.ratios[metric]
    return math.log(high / low)


def test_causes_add_in_squares_and_shifts_add_up():
    """A regime of 0.3 above, an unmeasured device of 0.4, and two doublings of the batch."""
    measured = Coverage("vllm", "nvidia", "h100-sxm", ("BF16",), ("F16",), 8, (), ("dense",))
    calibration = Calibration(
        {},
        errors={ErrorKey((), "any", "any", "decode"): Misses(0.1, math.exp(-0.1), math.exp(0.3))},
        coverage=(measured,),
        widening={"decode": {"device": Widening(0.0, 0.0, 0.4), "larger batch": Widening(0.05, 0.2, 0.0)}},
    )
    found = graded("l40s", engine="vllm", fmt="BF16", calibration=calibration, batch=32)
    assert [math.log(ratio) for ratio in found.ratios["tpot_ms"]] == pytest.approx(
        [0.1 - 0.3, 0.1, 0.1 + 0.5]
    )


@pytest.mark.parametrize(
    "further",
    [
        {"batch": 8},
        {"device": "a10"},
        {"fmt": "Q4_1"},
        {"model": "qwen2.5-32b"},
        {"model": "smollm2-135m"},
        {"devices": 2, "split": "layer", "device": "rtx-5090"},
        {"workload": Workload(512, 100_000)},
    ],
)
def test_each_distance_from_the_data_widens_the_error(further):
    assert width(graded(**further)) > 1.05 * width(graded())


def test_errors_follow_the_regime():
    server = {"device": "h100-sxm", "engine": "vllm", "fmt": "BF16", "batch": 32}
    assert graded().errors["tpot_ms"] < 0.1
    assert width(graded(**server)) < width(graded(**server, model="qwen3-30b-a3b")) < width(graded("host"))
    assert width(graded()) < width(graded(batch=4)) < width(graded(batch=32)) < width(graded(batch=128))


def test_latency_errs_as_the_phase_that_fills_it():
    chat, summary = graded(workload=Workload(16, 2000)), graded(workload=Workload(8000, 2))
    assert chat.ratios["latency"] == pytest.approx(chat.ratios["tpot_ms"], rel=0.01)
    assert summary.ratios["latency"] == pytest.approx(summary.ratios["ttft_ms"], rel=0.01)
    assert summary.ratios["latency"][2] > 1.1 * chat.ratios["latency"][2]


def test_sparse_attention_on_a_very_long_prompt_is_not_measured():
    keys = {"hardware": "b200", "devices": 8, "engine": "vllm", "precision": "FP8_BLOCK"}
    design = ms.estimate(model="deepseek-v3.2", prompt_tokens=88_000, **keys)
    assert design.confidence == "uncalibrated"
    assert design.confidence_parts["attention"] == design.confidence_parts["prompt length"] == "uncalibrated"
    assert design.intervals["ttft_ms"][1] > 2 * design.ttft_ms


@pytest.mark.parametrize(
    ("tokens", "grade"), [(4000, "measured"), (20_000, "inferred"), (100_000, "uncalibrated")]
)
def test_the_grade_follows_the_prompt(tokens, grade):
    assert graded("h100-sxm", engine="vllm", fmt="BF16", workload=Workload(tokens, 128)).grade == grade


def calibrated(folder, slower, batch=1, start=None):
    """The calibration of an A10 on which three formats take so many times as long as predicted."""
    rows = HEADER
    for precision, factor in zip(("Q4_0", "Q4_K_M", "Q8_0"), slower, strict=True):
        keys = {"hardware": "a10", "precision": precision, "batch": batch, "output_tokens": 128}
        tpot_ms = factor * ms.estimate(model=LLAMA, **keys).tpot_ms
        rows += f"a10,llama.cpp,{LLAMA},{precision},{batch},512,128,tpot_ms,{tpot_ms}\n"
    (folder / "rows.csv").write_text(rows)
    ms.calibrate(folder / "rows.csv", folder / "mine.json", start=start)
    return Calibration.load(folder / "mine.json")


def test_calibrating_narrows_the_error_most_near_the_rows(tmp_path):
    mine = calibrated(tmp_path, [1.2, 1.2, 1.2])

    def share_left(**keys):
        keys = {"device": "a10"} | keys
        return width(graded(calibration=mine, **keys)) / width(graded(**keys))

    assert share_left() < 0.5
    assert share_left() < share_left(fmt="IQ3_S") < 1
    assert share_left() < share_left(batch=16) <= 1
    assert share_left() < share_left(model="qwen2.5-32b") <= 1
    assert share_left(device="rtx-4090") == 1


def test_a_second_calibration_keeps_the_first_ones_rows(tmp_path):
    alone = calibrated(tmp_path, [1.2, 1.2, 1.2])
    both = calibrated(tmp_path, [1.2, 1.2, 1.2], batch=16, start=tmp_path / "mine.json")
    (rows,) = both.user_rows
    assert (rows.count, rows.batches) == (6, (1, 16))
    assert width(graded("a10", calibration=both, batch=8)) < 0.75 * width(
        graded("a10", calibration=alone, batch=8)
    )


def test_rows_that_scatter_widen_the_error(tmp_path):
    noisy = calibrated(tmp_path, [0.9, 2.5, 1.3])
    assert width(graded("a10", calibration=noisy)) > 1.5 * width(graded("a10"))


def test_an_older_file_keeps_its_errors_and_can_be_calibrated_further(root, tmp_path):
    path = root / "tests/fixtures/calibration-v1.json"
    older = Calibration.load(path)
    # The file states a typical error of 3 %.
    assert graded(calibration=older).ratios["tpot_ms"] == pytest.approx((1.03**-1.9, 1, 1.03**1.9), abs=1e-3)
    further = calibrated(tmp_path, [1.2, 1.2, 1.2], start=path)
    assert width(graded("a10", calibration=further)) < 0.5 * width(graded("a10", calibration=older))


def test_a_version_2_file_keeps_its_intervals(root):
    path = root / "tests/fixtures/calibration-v2.json"
    scopes = json.loads(path.read_text())["scopes"]
    *_, of_the_card = (entry for entry in scopes if entry["scope"][-1:] == ["rtx-4090"])
    typical, low, high = of_the_card["misses"]["dense"]["measured"]["decode"]
    found = graded(model="llama-2-7b", fmt="Q4_0", calibration=Calibration.load(path))
    assert (found.errors["tpot_ms"], *found.ratios["tpot_ms"][::2]) == pytest.approx((typical, low, high))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"after_calibrating": {"decode": {}}}, '"decode.calibrated" is missing'),
        ({"widening": {"decode": {"device": Widening(0.0, -1.0, 0.1)}}}, "widening.decode.device"),
        ({"errors": {ErrorKey((), "any", "any", "decode"): Misses(0.1, 0.9, 1.1, 2.0)}}, "median must lie"),
    ],
)
def test_damaged_errors_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        Calibration.from_dict(replace(Calibration.load(), **changes).to_dict())
