import hashlib
import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import moosearch as ms
from moosearch.accuracy.graph_profiling.profile import profile_graph
from moosearch.errors import InputError
from tests.onnx_networks import save_network, small_network

SAMPLES = np.random.default_rng(0).normal(size=(6, 3, 8, 8))


@pytest.fixture
def files(tmp_path):
    np.save(tmp_path / "samples.npy", SAMPLES)
    return small_network(tmp_path), tmp_path / "samples.npy", tmp_path / "profile.json"


@pytest.mark.parametrize(
    ("body", "opset"),
    [
        ("y = Gemm <transB = 1> (x, w)", 17),
        ("t = Transpose (w)\n y = MatMul (x, t)", 17),
        ("t = Transpose (w)\n y = MatMul (x, t)", 9),
    ],
)
def test_penalties_equal_those_worked_out_in_numpy(tmp_path, body, opset):
    random = np.random.default_rng(1)
    weight = (random.normal(size=(5, 16)) * [[1], [10], [0.1], [3], [1]]).astype(np.float32)
    inputs = random.normal(size=(40, 16)).astype(np.float32)
    model = save_network(
        tmp_path / "net.onnx", f"(float[4, 16] x) => (float[4, 5] y) {{ {body} }}", opset, w=weight
    )
    np.savez(tmp_path / "samples.npz", x=inputs)
    profile_graph(model, tmp_path / "samples.npz", tmp_path / "profile.json")
    profile, exact = json.loads((tmp_path / "profile.json").read_text()), inputs @ weight.T

    def penalty(result):
        return pytest.approx(100 * np.mean((result - exact) ** 2) / exact.var(), rel=0.02)

    for bits, top in (("8", 127), ("4", 7)):
        step = np.abs(weight).max(axis=1, keepdims=True) / top
        assert profile["weights"][bits]["w"] == penalty(inputs @ (np.round(weight / step) * step).T)
    step = np.ptp(inputs) / 255
    assert profile["activations"]["x"] == penalty((np.round(inputs / step) * step) @ weight.T)
    step = np.ptp(exact) / 255
    assert profile["activations"]["y"] == penalty(np.round(exact / step) * step)


def test_a_search_uses_the_profile_with_fusion_or_without(cli, files):
    model, samples, out = files
    summary = cli("profile", model, "--inputs", samples, "--out", out, "--json").json
    design = ms.estimate(problem="htp", model=model, sensitivity=out, precision="W8A8")
    assert design.penalty == pytest.approx(summary["w8a8_penalty_summed"])
    assert design.penalty == pytest.approx(summary["w8a8_penalty_together"], rel=0.5)
    assert not any("prior" in note for note in design.notes)
    assert (
        ms.estimate(problem="htp", model=model, sensitivity=out, precision="W8A8", fusion=False).penalty
        > design.penalty
    )
    with pytest.raises(InputError, match='profile of another file, "small"'):
        ms.estimate(problem="htp", model="onnx:squeezenet", sensitivity=out)


def test_an_interrupted_profile_goes_on(files):
    def interrupt(done, total):
        if done == 5:
            raise KeyboardInterrupt

    profile_graph(*files)
    whole = files[2].read_text()
    with pytest.raises(KeyboardInterrupt):
        profile_graph(*files, progress=interrupt)
    assert profile_graph(*files)["resumed_steps"] == 5
    assert files[2].read_text() == whole
    with pytest.raises(KeyboardInterrupt):
        profile_graph(*files, progress=interrupt)
    np.save(files[1], SAMPLES[:3])
    assert profile_graph(*files)["resumed_steps"] == 0


def test_version_1_opens_and_a_newer_one_is_refused(root, files):
    model, _, path = files
    stored = json.loads((root / "tests" / "fixtures" / "graph-profile-v1.json").read_text())
    # The bytes of the model may differ between releases of onnx.
    stored["model_sha256"] = hashlib.sha256(Path(model).read_bytes()).hexdigest()
    path.write_text(json.dumps(stored))
    design = ms.estimate(problem="htp", model=model, sensitivity=path, precision="W4A16")
    assert design.penalty == pytest.approx(sum(stored["weights"]["4"].values()), rel=1e-4)
    path.write_text(json.dumps(stored | {"format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        ms.estimate(problem="htp", model=model, sensitivity=path)
    path.write_text(json.dumps(stored | {"activations": {}}))
    with pytest.raises(InputError, match='no figure for "image"'):
        ms.estimate(problem="htp", model=model, sensitivity=path)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (SAMPLES.transpose(0, 2, 3, 1), r"takes the shape \['batch', 3, 8, 8\]"),
        (SAMPLES * np.nan, "NaN"),
        (SAMPLES[:0], "empty"),
        (np.array([{}]), "not a plain array"),
        (np.array(["text"]), "takes float32"),
        (np.zeros((1025, 3, 8, 8)), "limit of 1,024"),
    ],
)
def test_unsuitable_samples_are_refused(files, samples, message):
    np.save(files[1], samples)
    with pytest.raises(InputError, match=message):
        profile_graph(*files)


def test_a_profile_needs_real_weights(files):
    model = files[0]
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert profile_graph(*files)["batches"] == 6
    (Path(model).parent / "weights.bin").unlink()
    with pytest.raises(InputError, match="needs its external weights"):
        profile_graph(*files)
    with pytest.raises(InputError, match="no trained weights"):
        profile_graph("onnx:resnet50", *files[1:])


@pytest.mark.real
@pytest.mark.filterwarnings("ignore")
def test_resnet_50_from_the_hub(tmp_path):
    import torch
    import transformers
    from matplotlib import cbook, image

    model, samples, out = (
        str(tmp_path / "resnet-50.onnx"),
        tmp_path / "samples.npy",
        tmp_path / "profile.json",
    )
    photograph = image.imread(cbook.get_sample_data("grace_hopper.jpg"))[:512:4, ::4] / 255
    pixels = ((photograph - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)[None]
    np.save(samples, pixels)
    network = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    torch.onnx.export(network, (torch.tensor(pixels).float(),), model, dynamo=False, opset_version=17)
    summary = profile_graph(model, samples, out)
    assert 1 / 3 < summary["w8a8_penalty_summed"] / summary["w8a8_penalty_together"] < 3
    run = ms.optimize(problem="htp", model=model, sensitivity=out, budget="5000evals", out=tmp_path / "run")
    uniform = ms.estimate(problem="htp", model=model, sensitivity=out, precision="W8A8")
    mixed = run.pick(minimize="penalty", where=f"latency <= {1.2 * uniform.latency}")
    assert mixed.penalty < uniform.penalty / 3
