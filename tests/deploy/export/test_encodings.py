import json

import pytest

import moosearch as ms
from moosearch.deploy.export.encodings import encodings_bundle
from moosearch.errors import InputError
from tests.onnx_networks import small_network


def exported(folder, target):
    model = small_network(folder)
    (folder / "plan.csv").write_text("layer,precision\nstem,W8A8\ninner,W4A16\nskip,W8A16\n")
    design = ms.estimate(problem="htp", model=model, plan=folder / "plan.csv")
    result = encodings_bundle(design, target)
    assert "template" in result.notes[0] and "Nothing here has been run on a device" in result.notes[0]
    return json.loads(*result.texts.values())


def test_qnn_overrides_give_each_tensor_its_width(tmp_path):
    def integer(bits, symmetric):
        return [{"bitwidth": bits, "dtype": "int", "is_symmetric": symmetric}]

    half = [{"bitwidth": 16, "dtype": "float"}]
    narrow, wide = integer(8, "False"), integer(16, "False")
    assert exported(tmp_path, "qnn") == {
        "version": "0.6.1",
        "activation_encodings": {"image": narrow, "c": narrow, "d": wide, "e": wide, "logits": half},
        "param_encodings": {"w1": integer(8, "True"), "w2": integer(4, "True"), "w3": half},
    }


def test_aimet_encodings_are_lists(tmp_path):
    document = exported(tmp_path, "aimet")
    assert document["version"] == "1.0.0"
    assert document["param_encodings"][1:] == [
        {"name": "w2", "bw": 4, "dtype": "INT", "enc_type": "PER_CHANNEL", "is_sym": True},
        {"name": "w3", "bw": 16, "dtype": "FLOAT", "enc_type": "PER_TENSOR"},
    ]
    assert [entry["bw"] for entry in document["activation_encodings"]] == [8, 8, 16, 16, 16]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "smollm2-135m"}, "on an ONNX model"),
        ({"model": "onnx:squeezenet", "costs": "factors"}, "factor table"),
    ],
)
def test_what_cannot_be_loaded_is_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        encodings_bundle(ms.estimate(problem="htp", **keys), "qnn")


def test_the_verb_exports_a_stored_design(cli, tmp_path):
    run = ms.optimize(problem="htp", model=small_network(tmp_path), budget="500evals", out=tmp_path / "run")
    outcome = cli("export", run.folder, run.front.name[0], "--to", "qnn", "--out", tmp_path / "out")
    assert outcome.status == 0, outcome.err
    assert set(
        json.loads((tmp_path / "out" / "quantization_overrides.json").read_text())["param_encodings"]
    ) == {
        "w1",
        "w2",
        "w3",
    }
