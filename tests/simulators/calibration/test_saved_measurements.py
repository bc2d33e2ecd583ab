"""Measurements as people save and paste them."""

import json

import pandas as pd
import pytest

from moosearch.errors import InputError
from moosearch.simulators.calibration.readers.sources import read_measurements
from moosearch.simulators.calibration.setups import Setups

LLAMA_BENCH = {
    "gpu_info": "NVIDIA GeForce RTX 4090",
    "model_type": "llama 8B Q4_K - Medium",
    "n_prompt": 0,
    "n_gen": 128,
    "avg_ts": 125,
}


def read(path):
    found = read_measurements(path, Setups(path.parent, "llama-3.1-8b", ["rtx-4090"]))
    return [(entry.subject.precision, entry.deployment.devices, entry.value) for entry in found]


@pytest.mark.parametrize(
    "text",
    [
        f"```json\n{json.dumps([LLAMA_BENCH])}\n```",
        json.dumps(LLAMA_BENCH | {"model_type": "llama 8B Q4_K \u2013 Medium"}),
        json.dumps(LLAMA_BENCH | {"tensor_split": "n/a"}),
    ],
)
def test_pasted_results_read_as_the_clean_ones(tmp_path, text):
    (tmp_path / "bench.json").write_text(text)
    assert read(tmp_path / "bench.json") == [("Q4_K_M", 1, 8)]


def test_a_workbook_is_read(tmp_path):
    pd.DataFrame([LLAMA_BENCH]).to_excel(tmp_path / "bench.xlsx", index=False)
    assert read(tmp_path / "bench.xlsx") == [("Q4_K_M", 1, 8)]


def test_vllms_even_arrivals_have_an_infinite_burstiness(tmp_path):
    totals = {"completed": 10, "total_input_tokens": 1000, "total_output_tokens": 1000, "mean_tpot_ms": 20}
    (tmp_path / "run.json").write_text(json.dumps(totals | {"request_rate": 1, "burstiness": float("inf")}))
    assert read(tmp_path / "run.json") == [("BF16", 1, 20)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [(f"// May\n{json.dumps(LLAMA_BENCH)}", "no comments"), ("speed,card\n1,a\n", "not the results of")],
)
def test_another_kind_of_file_is_named_as_that(tmp_path, text, cause):
    (tmp_path / "bench.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "bench.txt")
