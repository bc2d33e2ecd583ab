"""The table that llama-bench prints by default, as measurements."""

import shlex
import subprocess

import pytest

from moosearch.deploy.llama_programs import find_program
from moosearch.errors import InputError
from moosearch.simulators.calibration.readers.sources import read_measurements
from moosearch.simulators.calibration.setups import Setups
from tests.hollow_gguf import MODELS

TABLE = """\
| model                  |     size | params | backend | ngl |  test |              t/s |
| ---------------------- | -------: | -----: | ------- | --: | ----: | ---------------: |
| llama 3B Q4_K - Medium | 1.87 GiB | 3.21 B | CUDA    |  99 | pp512 | 16000.00 ± 12.50 |
| llama 3B Q4_K - Medium | 1.87 GiB | 3.21 B | CUDA    |  99 | tg128 |    250.00 ± 0.75 |

build: 0123abc (7000)
"""
WITH_OPTIONS = """\
ggml_cuda_init: found 2 CUDA devices:
  Device 0: NVIDIA GeForce RTX 3090, compute capability 8.6, VMM: yes
  Device 1: NVIDIA GeForce RTX 3090, compute capability 8.6, VMM: yes
| model | size | params | backend | ngl | n_ubatch | type_k | type_v | sm | fa | test | t/s |
| --- | --: | --: | --- | --: | --: | --: | --: | --: | -: | --: | --: |
| qwen3 14B Q8_0 | 14.61 GiB | 14.77 B | CUDA | 99 | 1024 | q8_0 | q8_0 | layer | 1 | tg32 @ d4096 | 40.00 ± 0.10 |
| qwen3 14B Q8_0 | 14.61 GiB | 14.77 B | CUDA | 99 | 1024 | q8_0 | q8_0 | none | 1 | pp100+tg20 | 240.00 ± 0.10 |
| qwen3 14B Q8_0 | 14.61 GiB | 14.77 B | CUDA | 99 | 1024 | q8_0 | f16 | none | 1 | tg32 | 45.00 ± 0.10 |
"""  # noqa: E501


def read(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "bench.md").write_text(text, encoding=encoding)
    return read_measurements(tmp_path / "bench.md", Setups(tmp_path, **options))


def figures(found):
    return [
        (entry.subject.model.name, entry.subject.precision, entry.quantity, entry.value) for entry in found
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TABLE, "utf-8"),
        (TABLE.replace("±", "┬▒"), "utf-16"),
        (f"My results:\n\n```\n{TABLE}```\n".replace("pp512", "pp 512"), "cp1252"),
        ("\n".join(line.strip("| ").replace("|", "\t") for line in TABLE.split("\n")), "utf-8"),
    ],
)
def test_the_model_and_its_preset_follow_from_the_rows(tmp_path, text, encoding):
    # 512 tokens at 16,000 a second take 32 ms, and one at 250 a second takes 4 ms.
    assert figures(read(tmp_path, text, encoding, hardware=["rtx-4090"])) == [
        ("llama-3.2-3b", "Q4_K_M", "prefill", 32),
        ("llama-3.2-3b", "Q4_K_M", "decode", 4),
    ]


def test_optional_columns_depths_and_the_logged_gpus(tmp_path):
    deep, whole = read(tmp_path, WITH_OPTIONS)
    # Qwen2.5 14B has 14.77 B parameters too. The row whose keys and values differ is skipped.
    assert figures([deep, whole]) == [
        ("qwen3-14b", "Q8_0", "decode", 25),
        ("qwen3-14b", "Q8_0", "request", pytest.approx(500)),
    ]
    assert (deep.deployment.device.id, deep.deployment.devices, whole.deployment.devices) == (
        "rtx-3090",
        2,
        1,
    )
    assert (deep.workload.cached_tokens, deep.deployment.pass_tokens) == (4096, 1024)
    assert deep.deployment.kv_cache == "Q8_0"


def test_a_mac_has_no_column_of_layers_and_still_ran_on_its_gpu(tmp_path):
    text = TABLE.replace("CUDA", "Metal,BLAS").replace("ngl", "threads").replace(" 99 ", " 8 ")
    assert {entry.deployment.device.id for entry in read(tmp_path, text, hardware=["m2-ultra"])} == {
        "m2-ultra"
    }


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TABLE, {}, "line 3: .*Name the GPU with --hardware"),
        (TABLE, {"hardware": ["host"]}, "line 3: .*Name the GPU with --hardware"),
        (TABLE.replace("CUDA", "CPU"), {}, "does not name its CPU"),
        (TABLE.replace("llama 3B", "exaone 3B"), {}, "matches no model.*--model"),
        (TABLE, {"model": "llama-3.1-8b"}, "3,210,000,000 parameters"),
        (TABLE[: TABLE.index("0.00 ± 0.75")], {}, "line 4: .*not a whole rate"),
        (TABLE.replace("|  99 | tg", "| tg"), {}, "line 4: .*6 cells under 7 headings"),
        (TABLE[: TABLE.index("| llama")], {}, "no rows"),
    ],
)
def test_what_the_table_leaves_open_is_asked_for(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, **options)


@pytest.mark.real
def test_the_real_table_gives_what_the_same_run_gives_as_json(tmp_path):
    model = str(tmp_path / "tiny.gguf")
    MODELS["llama"].write(tmp_path / "tiny.gguf")
    options = shlex.split("-p 16 -n 4 -pg 8,2 -d 0,32 -ub 64 -t 1 -r 1 -oe jsonl")
    run = subprocess.run([find_program("llama-bench"), "-m", model, *options], capture_output=True, text=True)
    json_lines = "\n".join(line for line in run.stderr.split("\n") if line.startswith("{"))
    from_table = read(tmp_path, run.stdout, model=model, hardware=["host"])
    from_json = read(tmp_path, json_lines, hardware=["host"])
    assert len(from_table) == 6
    for printed, saved in zip(from_table, from_json, strict=True):
        assert (printed.deployment, printed.workload) == (saved.deployment, saved.workload)
        assert printed.subject.formats == saved.subject.formats
        assert printed.value == pytest.approx(saved.value, rel=0.01)
