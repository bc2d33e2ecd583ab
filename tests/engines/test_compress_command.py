from pydoc_data.topics import topics

import moosearch as ms
from tests.engines.vllm_on_cpu import engine_config, loaded_layers


def test_compress_builds_a_checkpoint_within_its_size_that_vllm_takes(checkpoint, tmp_path, monkeypatch):
    (tmp_path / "sample.txt").write_text(topics["execmodel"] + topics["assignment"], "utf-8")
    source = checkpoint("llama")
    most_bytes = int(0.4 * (source / "model.safetensors").stat().st_size)
    keys = {"engine": "vllm", "hardware": "a100-80gb", "tokens": 1024, "text": tmp_path / "sample.txt"}
    result = ms.compress(source, size=f"{most_bytes}B", out=tmp_path / "out", **keys)

    assert 0.9 * most_bytes < (tmp_path / "out/model/model.safetensors").stat().st_size <= most_bytes
    assert "GPTQModifier" in (tmp_path / "out/recipe.yaml").read_text()
    plain = ms.estimate(tmp_path / "out/run/config.yaml", plan=result.design.layers, quantizer="rtn")
    assert 0 < result.verification.measured("design", "kl") < 0.5 * plain.kl
    assert (result.table.filter(like="KL") > 0).all(axis=None)
    assert "llm-compressor built both" in (tmp_path / "out/README.md").read_text()
    monkeypatch.chdir(tmp_path / "out")
    serve = (
        (tmp_path / "out/serve.sh").read_text().splitlines()[-1].removeprefix("exec ").removesuffix(' "$@"')
    )
    assert any(scheme for scheme, _ in loaded_layers(engine_config(serve)).values())
