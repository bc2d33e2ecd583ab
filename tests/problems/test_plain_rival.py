"""Beside our own rounding, the plain alternative is the preset that people download."""

import pytest

import moosearch as ms

KEYS = {"model": "llama-3.2-1b", "hardware": "rtx-4090", "batch": 1}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return ms.optimize(
        **KEYS, quantizer="gptq", budget="200evals", out=tmp_path_factory.mktemp("runs") / "run"
    )


def test_the_plain_alternative_is_priced_and_built_as_llama_quantize_with_an_importance_matrix(run, tmp_path):
    design = run.pick(maximize="accuracy", where="size <= 0.81GB", nominal=True)
    plain = ms.load(run.folder).design(design.plain.name)
    download = ms.estimate(**KEYS, precision=design.plain.baseline, imatrix=True)
    assert (plain.size, plain.kl) == pytest.approx((download.size, download.kl))
    assert (design.quantizer, plain.quantizer) == ("gptq", "rtn")
    assert design.kl < ms.estimate(**KEYS, precision=design.plain.baseline, quantizer="gptq").kl < plain.kl
    ms.export(run, plain, out=tmp_path)
    assert "llama-quantize --imatrix imatrix.gguf" in (tmp_path / "quantize.sh").read_text()


def test_every_baseline_is_a_download(run):
    assert set(run.baselines["quantizer"]) == {"rtn"}


def test_our_rounding_has_no_script_and_takes_no_importance_matrix(run, tmp_path):
    design = run.pick(maximize="accuracy", where="size <= 0.81GB", nominal=True)
    exported = ms.export(run, design, out=tmp_path)
    assert {path.name for path in exported.files} == {"recipe.json", "serve.sh", "plan.csv"}
    assert "--build" in " ".join(exported.notes)
    with pytest.raises(ms.InputError, match="learns from text"):
        ms.export(run, design, out=tmp_path, imatrix="imatrix.gguf")


def test_under_traffic_too(tmp_path):
    keys = KEYS | {"batch": 8, "quantizer": "gptq", "traffic": {"requests_per_second": 1}}
    design = ms.pick(**keys, minimize="size", where="accuracy >= 97", nominal=True, out=tmp_path)
    assert (design.quantizer, design.plain.quantizer) == ("gptq", "rtn")
    assert design.size < design.plain.size
