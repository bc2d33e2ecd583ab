import csv
import json

import numpy as np
import pytest

import moosearch as ms
from moosearch.errors import InputError
from moosearch.hardware.catalogue import resolve_device
from moosearch.simulators.calibration.calibrate import calibrate
from moosearch.simulators.calibration.fit import cross_validate, fit
from moosearch.simulators.calibration.measurements import ratios
from moosearch.simulators.calibration.readers.sources import read_measurements
from moosearch.simulators.calibration.setups import Setups
from moosearch.simulators.serving.fitted import Calibration, ErrorKey
from moosearch.simulators.serving.parameters import parameters, scope_of

HEADER = "device,engine,model,format,batch,prompt_tokens,output_tokens,metric,value\n"
ROW = "rtx-4090,llama.cpp,llama-3.1-8b,Q4_K_M,1,0,128,decode_tps,130\n"
#: The keys of llama-bench's own output that matter here.
LLAMA_BENCH = {
    "cpu_info": "AMD Ryzen 9 7950X 16-Core Processor",
    "gpu_info": "NVIDIA GeForce RTX 4090",
    "backends": "CUDA",
    "model_filename": "models/gone.gguf",
    "model_type": "llama 8B Q4_K - Medium",
    "model_n_params": 8030261312,
    "n_ubatch": 512,
    "n_threads": 16,
    "type_k": "f16",
    "type_v": "f16",
    "n_gpu_layers": 99,
    "split_mode": "layer",
    "no_kv_offload": False,
    "devices": "auto",
    "tensor_split": "0.00",
    "tensor_buft_overrides": "none",
    "n_prompt": 0,
    "n_gen": 128,
    "n_depth": 0,
    "avg_ts": 125.0,
    "samples_ts": [124.0, 126.0],
}
VLLM_BENCH = {
    "backend": "vllm",
    "model_id": "meta-llama/Llama-3.1-8B-Instruct",
    "num_prompts": 200,
    "request_rate": "inf",
    "max_concurrency": 32,
    "completed": 200,
    "total_input_tokens": 204800,
    "total_output_tokens": 51200,
    "output_throughput": 2400.0,
    "mean_ttft_ms": 300.0,
    "mean_tpot_ms": 12.5,
}


def numbers(device, precision="Q4_K_M", model="llama-3.1-8b", prompt_tokens=512, **keys):
    keys |= {"engine": "llama.cpp", "prompt_tokens": prompt_tokens, "output_tokens": 128}
    return ms.estimate(model=model, hardware=device, precision=precision, **keys).to_dict()


def simulated_rows(device, slower, precisions=("Q4_0", "Q4_K_M", "Q8_0"), model="llama-3.1-8b"):
    """Rows of a device that takes ``slower`` times as long as the built-in calibration says."""
    rows = ""
    for precision in precisions:
        design = numbers(device, precision, model)
        for metric in ("ttft_ms", "tpot_ms"):
            rows += f"{device},llama.cpp,{model},{precision},1,512,128,{metric},{design[metric] * slower}\n"
    return rows


@pytest.fixture
def save(tmp_path):
    def write(content, name="rows.csv"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        return tmp_path / name

    return write


@pytest.fixture
def read(save, tmp_path):
    def rows(content, **given):
        setups = Setups(tmp_path, **given)
        return read_measurements(save(content), setups), list(setups.skipped)

    return rows


def slowdown(out, device, total="tpot_ms", **keys):
    return numbers(device, calibration=out, **keys)[total] / numbers(device, **keys)[total]


def test_a_few_rows_move_their_own_device_and_no_other(save, tmp_path, cli):
    out = tmp_path / "mine.json"
    report = cli("calibrate", save(HEADER + simulated_rows("rtx-4090", 1.4)), "--out", out, "--json").json
    assert report["error_before"] == pytest.approx(1 - 1 / 1.4)
    assert report["error_after"] < 0.03
    for total in ("tpot_ms", "ttft_ms"):
        assert slowdown(out, "rtx-4090", total, precision="Q6_K", model="qwen2.5-7b") == pytest.approx(
            1.4, rel=0.05
        )
    assert slowdown(out, "rtx-4080") == 1


def test_one_wild_row_is_named_and_wrecks_nothing(save, tmp_path):
    table = save(
        HEADER + simulated_rows("rtx-4090", 1.0) + ROW.replace("Q4_K_M", "Q6_K").replace("130", "13")
    )
    report = calibrate(table, tmp_path / "mine.json")
    assert "line 8" in report.warnings[0]
    assert slowdown(tmp_path / "mine.json", "rtx-4090", precision="Q6_K") == pytest.approx(1, abs=0.05)


def test_one_absurd_row_alone_has_a_bounded_effect(save, tmp_path):
    report = calibrate(save(HEADER + ROW.replace("130", "0.13")), tmp_path / "mine.json")
    assert report.error_after is None
    assert report.warnings
    assert 1 < slowdown(tmp_path / "mine.json", "rtx-4090") < 2.5


def test_a_cpu_follows_a_build_ten_times_slower(save, tmp_path):
    calibrate(save(HEADER + simulated_rows("host", 10, model="smollm2-135m")), tmp_path / "mine.json")
    for total in ("tpot_ms", "ttft_ms"):
        found = slowdown(tmp_path / "mine.json", "host", total, precision="Q5_0", model="smollm2-135m")
        assert found == pytest.approx(10, rel=0.05)


def test_what_several_devices_agree_on_reaches_their_relatives(save, tmp_path):
    rows = "".join(
        simulated_rows(name, 1.3, ["Q4_0"]) for name in ("rtx-4090", "rtx-3090", "l40s", "rtx-5090")
    )
    assert calibrate(save(HEADER + rows), tmp_path / "mine.json").left_out == "device"
    assert slowdown(tmp_path / "mine.json", "rtx-4080") == pytest.approx(1.3, rel=0.05)
    assert slowdown(tmp_path / "mine.json", "rx-7900-xtx") == 1


def test_a_users_device_becomes_measured(save, tmp_path, cli):
    card = save(
        "name: mine\nvendor: nvidia\nmemory_gib: 24\nbandwidth_gb_s: 768\nfp16_tflops: 111\ntdp_w: 230\n",
        "c.yaml",
    )
    table, out = save(HEADER + ROW.replace("rtx-4090", "Mine").replace("130", "90")), tmp_path / "mine.json"
    assert "--hardware" in cli("calibrate", table, "--out", out).err
    assert "before" in cli("calibrate", table, "--out", out, "--hardware", card).out
    before, after = numbers(card, prompt_tokens=1), numbers(card, prompt_tokens=1, calibration=out)
    assert (before["confidence"], after["confidence"]) == ("inferred", "measured")
    assert after["tpot_ms"] == pytest.approx(1e3 / 90, rel=0.02)


def test_cross_validation_never_sees_its_own_fold(read):
    rows, _ = read(HEADER + ROW + ROW.replace("4090", "3090") * 2)
    seen = []
    cross_validate(rows, lambda row: row.scope, lambda given: seen.append(given) or Calibration.load())
    assert seen == [rows[1:], rows[:1]]


def test_rates_are_totals_over_the_batch(read):
    rows = [
        "8,100,50,decode_tps,400",
        "8,100,1,prefill_tps,400",
        "8,100,50,output_tps,400",
        "8,100,50,power_w,400",
    ]
    found, _ = read(HEADER + "".join(f"h100-sxm,vllm,llama-3.1-8b,BF16,{row}\n" for row in rows))
    assert [(row.quantity, row.value) for row in found] == [
        ("decode", 20),
        ("prefill", 2000),
        ("request", 1000),
        ("power", 400),
    ]


def test_only_the_requests_that_fit_are_running(read):
    (row,), _ = read(HEADER + "h100-sxm,vllm,llama-3.1-8b,BF16,500,8000,192,tpot_ms,50\n")
    # 0.92 of 78.4 GiB, less 16.1 GB of weights and 2 GB for the engine, at 1.07 GB a request.
    assert row.deployment.batch == 55


def test_llama_bench_in_each_of_its_formats(read, tmp_path):
    records = [LLAMA_BENCH, LLAMA_BENCH | {"n_prompt": 512, "n_gen": 0, "avg_ts": 8000.0, "n_depth": 1024}]
    records.append(LLAMA_BENCH | {"n_prompt": 512, "avg_ts": 640.0, "gpu_info": "NVIDIA A10, NVIDIA A10"})
    with (tmp_path / "bench.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(LLAMA_BENCH)[:-1], extrasaction="ignore", quoting=csv.QUOTE_ALL)
        writer.writeheader()
        writer.writerows(records)
    for content in (records, "\n".join(map(json.dumps, records)), (tmp_path / "bench.csv").read_text()):
        found, _ = read(content)
        assert [row.value for row in found] == pytest.approx([8, 64, 1000])
        assert [(row.scope[-1], row.deployment.devices) for row in found] == [("rtx-4090", 1)] * 2 + [
            ("a10", 2)
        ]
        assert (found[0].subject.precision, found[1].workload.cached_tokens) == ("Q4_K_M", 1024)
        assert found[0].subject.model.parameters == 8_030_261_248


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"n_gpu_layers": 20}, "ran on the CPU"),
        ({"type_k": "q8_0"}, "different formats"),
        ({"n_prompt": 512, "n_ubatch": 64}, "-ub"),
        ({"model_type": "llama 8B IQ2_XS - 2.3125 bpw"}, "IQ2_XS"),
        ({"gpu_info": "NVIDIA A10, NVIDIA A10", "split_mode": "row"}, "split mode"),
    ],
)
def test_llama_bench_runs_that_are_not_simulated_are_skipped(read, change, reason):
    found, skipped = read([LLAMA_BENCH, LLAMA_BENCH | change])
    assert len(found) == 1
    assert reason in skipped[0]


def test_llama_bench_needs_the_right_model_and_machine(read):
    with pytest.raises(InputError, match=r"result 1: .*--model"):
        read([LLAMA_BENCH | {"model_n_params": 123}])
    with pytest.raises(InputError, match="8,030,261,312 parameters"):
        read([LLAMA_BENCH], model="qwen2.5-7b")
    with pytest.raises(InputError, match="another CPU"):
        read([LLAMA_BENCH | {"gpu_info": "", "cpu_info": "A processor that nobody has"}])


def test_vllm_bench(read):
    (row,), _ = read(VLLM_BENCH, hardware=["h100-sxm"], devices=2)
    assert (row.deployment.batch, row.deployment.devices, row.value, row.subject.precision) == (
        32,
        2,
        12.5,
        "BF16",
    )
    assert (row.workload.prompt_tokens, row.workload.output_tokens) == (1024, 256)
    # With a set rate, the requests in flight are 2,400 tokens a second times 12.5 ms.
    paced = VLLM_BENCH | {"request_rate": 9.0, "max_concurrency": None, "gpu": "H200", "quantization": "fp8"}
    (row,), _ = read(",".join(paced) + "\n" + ",".join(str(value or "") for value in paced.values()))
    assert (row.deployment.batch, row.scope[-1], row.subject.precision) == (30, "h200", "FP8")
    alone, _ = read(VLLM_BENCH | {"max_concurrency": 1}, hardware=["h100-sxm"])
    assert [row.quantity for row in alone] == ["decode", "prefill"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + ROW.replace("130", "-1"), 'line 2, column "value"'),
        (HEADER + ROW.replace("130", "0"), "line 2"),
        (HEADER + ROW.replace("130", "nan"), "line 2"),
        (HEADER + ROW.replace(",1,", ",1.5,"), "batch must be a whole number"),
        (HEADER + ROW.replace("decode_tps", "decode_tp"), 'Did you mean "decode_tps"'),
        (HEADER + ROW.replace("llama.cpp", "lama.cpp"), 'Did you mean "llama.cpp"'),
        (HEADER + ROW.replace("Q4_K_M", "Q4_K_X"), "line 2: unknown"),
        (HEADER + ROW.replace("decode_tps", "ttft_ms"), "needs prompt_tokens"),
        (HEADER + ROW.replace("llama.cpp", "qnn").replace("Q4_K_M", "W4A16"), "does not run on"),
        (HEADER + ROW.replace("llama.cpp", "mlc"), "no row can be used: the engine mlc"),
        (HEADER + ROW.replace("130", "1300"), "faster than the device's peaks"),
        (HEADER.replace("value", "speed") + ROW, 'no column "value"'),
        (HEADER + ROW * 5001, "limit of 5,000"),
        (VLLM_BENCH, "--hardware"),
        ({"avg_latency": 1.0, "latencies": [1.0]}, "vllm bench serve"),
        ("| model | test | t/s |\n| --- | --- | --- |\n| llama | tg128 | 1.0 |\n", "-o json"),
        (json.dumps([LLAMA_BENCH])[:-20], "not valid JSON"),
        ([], "one or more results"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_bad_measurements(save, tmp_path, cli, content, message):
    outcome = cli("calibrate", save(content), "--out", tmp_path / "mine.json")
    assert outcome.status == 2
    assert message in outcome.err
    assert not (tmp_path / "mine.json").exists()


def test_the_measurements_are_never_overwritten(save):
    table = save([LLAMA_BENCH], "bench.json")
    with pytest.raises(InputError, match="would overwrite"):
        calibrate(table, table)


def test_a_version_1_file_opens(root):
    calibration = Calibration.load(root / "tests" / "fixtures" / "calibration-v1.json")
    scope = scope_of("llama.cpp", resolve_device("rtx-4090"))
    values = dict(zip(parameters().column, calibration.values(scope), strict=True))
    assert (values["bandwidth_share"], values["launch_us"], values["cost.Q4_K"]) == (0.7, 4.0, 1.3)
    assert calibration.misses(ErrorKey(scope, "dense", "measured", "decode")).typical == 0.03
    assert Calibration.from_dict(calibration.to_dict()).to_dict() == calibration.to_dict()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 3', "format version 3"),
        ('"bandwidth_share": 0.7', '"bandwidth_share": 7', "from 0.01 to 0.98"),
        ('"launch_us"', '"lunch_us"', 'Did you mean "launch_us"'),
        ('"scopes"', '"scoops"', "unknown key"),
    ],
)
def test_damaged_calibrations(root, save, old, new, message):
    text = (root / "tests" / "fixtures" / "calibration-v1.json").read_text()
    with pytest.raises(InputError, match=message):
        Calibration.load(save(text.replace(old, new), "damaged.json"))


def test_unseen_devices_of_the_published_scoreboard(shared):
    rows = read_measurements(shared / "measurements" / "speed.csv", Setups(shared))
    assert (
        np.median(
            np.abs(ratios([row for row in rows if row.dataset == "aic_silicon"], Calibration.load()) - 1)
        )
        < 0.07
    )
    rows = [row for row in rows if row.dataset == "scoreboard_cuda"]
    misses = np.abs(
        cross_validate(rows, lambda row: row.scope, lambda seen: fit(seen, Calibration.unfitted())) - 1
    )
    is_decode = np.array([row.quantity == "decode" for row in rows])
    assert (np.quantile(misses[is_decode], [0.5, 0.9]) < [0.08, 0.25]).all()
    assert np.median(misses[~is_decode]) < 0.2
