import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pydoc_data.topics import topics

import gguf
import pytest

import moosearch as ms
from moosearch.deploy.compress.request import read_request
from moosearch.deploy.compress.targets import GgufTarget
from moosearch.deploy.verify.verification import Verification
from tests.files import edit, visible_files

NO_GOALS = {"where": None, "minimize": None, "maximize": None, "chance": None, "nominal": False}


@pytest.fixture(scope="module")
def tiny(make_llama):
    return make_llama(num_hidden_layers=2, intermediate_size=512)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    path = tmp_path_factory.mktemp("texts") / "my <sample>.txt"
    path.write_text(
        "\n".join(" ".join(topics[name].split()) for name in ("execmodel", "assignment")), "utf-8"
    )
    return path


@pytest.fixture(scope="module")
def compressed(tiny, sample, tmp_path_factory):
    out = tmp_path_factory.mktemp("compressed") / "a $b"
    said, steps = [], []
    result = ms.compress(
        tiny,
        size="30%",
        text=sample,
        out=out,
        tokens=2048,
        announce=said.append,
        progress=lambda *step: steps.append(step),
    )
    return result, said, steps


@pytest.mark.parametrize(
    ("size", "most_bytes"),
    [("4GB", 4_000_000_000), ("700 MiB", 734_003_200), ("25%", 4_015_130_624), ("12.5 %", 2_007_565_312)],
)
def test_a_size_has_a_unit_or_is_a_share_of_the_16_bit_model(size, most_bytes):
    # Llama 3.1 8B has 8,030,261,248 parameters.
    assert read_request("llama-3.1-8b", size, NO_GOALS, {}).most_bytes == most_bytes


@pytest.mark.parametrize(
    ("size", "where", "objective"),
    [
        ("4GB", None, {"maximize": "accuracy"}),
        (None, "latency <= 3s", {"maximize": "accuracy"}),
        (None, ["Accuracy ≥ 98", "latency <= 3s"], {"minimize": "size"}),
        ("4GB", "kl <= 0.1", {"maximize": "accuracy"}),
    ],
)
def test_what_is_made_best_follows_from_what_is_bounded(size, where, objective):
    goals = read_request("llama-3.1-8b", size, NO_GOALS | {"where": where}, {}).goals
    assert {key: goals[key] for key in ("minimize", "maximize") if goals[key]} == objective


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "Say how small"),
        (["--size", "4"], 2, 'size: "4" has no unit'),
        (["--size", "4Gb"], 2, "gigabits"),
        (["--size", "-3GB"], 2, "not a size that a file can have"),
        (["--size", "30%", "--text", "absent.txt"], 2, "absent.txt: no such file"),
        (["--size", "30%", "--engine", "qnn"], 2, "not qnn"),
        (["--size", "30%", "--engine", "auto"], 2, "one engine"),
        (["--size", "30%", "--hardware", "rtx-4009"], 2, "Did you mean"),
        (["--size", "30%", "--where", "latancy <= 3s"], 2, 'Did you mean "latency"'),
        (["--size", "30%", "--set", "tokens=9"], 2, "not a config key"),
        (["--size", "30%", "--tokens", "9"], 2, "tokens: must be from 1,024"),
        (["--size", "30%", "--chance", "0.9", "--nominal"], 2, "not both"),
        (["--size", "2%"], 1, "The least is about"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_written(cli, tiny, tmp_path, arguments, status, message):
    outcome = cli("compress", tiny, *arguments, "--out", tmp_path / "out")
    assert (outcome.status, message in outcome.err) == (status, True), outcome.err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.real
@pytest.mark.parametrize("name", ["README.md", "model.gguf", "serve.sh", "profile.json", "run/front.csv"])
def test_a_users_file_is_refused_before_the_work(tiny, tmp_path, name):
    edit(tmp_path / name)
    before = visible_files(tmp_path)
    with pytest.raises(ms.InputError, match=f"{name}: "):
        ms.compress(tiny, size="30%", out=tmp_path, announce=pytest.fail)
    assert visible_files(tmp_path) == before


@pytest.mark.real
def test_a_run_that_compress_did_not_make_is_kept(tiny, tmp_path):
    ms.optimize(model=tiny, hardware="l40s", budget="20evals", out=tmp_path / "run")
    with pytest.raises(ms.InputError, match="already holds a run"):
        ms.compress(tiny, size="30%", out=tmp_path, announce=pytest.fail)


@pytest.mark.real
def test_a_short_disk_is_refused_before_the_work(tiny, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(ms.MoosearchError, match="only 1 MB is free"):
        ms.compress(tiny, size="30%", out=tmp_path / "out", announce=pytest.fail)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.real
def test_it_leaves_an_export_within_the_size_with_its_run_and_its_card(compressed, tiny):
    result, said, steps = compressed
    folder = result.folder
    names = {"model.gguf", "serve.sh", "plan.csv", "recipe.json", "README.md", "profile.json", "run"}
    assert {path.name for path in folder.glob("[!.]*")} == names
    tensors = gguf.GGUFReader(folder / "model.gguf").tensors
    most_bytes = 0.3 * 2 * sum(int(tensor.n_elements) for tensor in tensors)
    assert 0.97 * most_bytes < (folder / "model.gguf").stat().st_size == result.size_bytes <= most_bytes
    types = {tensor.name.removesuffix(".weight"): tensor.tensor_type.name for tensor in tensors}
    assert all(types[row.layer] == row.precision for row in result.design.layers.itertuples())

    assert ("roughly" in said[0], "of disk" in said[0], said[-1].startswith("Step 5 of 5")) == (True,) * 3
    assert (steps[0][0], steps[-1][0] == steps[-1][1], steps == sorted(steps)) == (0, True, True)
    run = ms.load(folder / "run")
    assert run.design(result.design.name).specification.quantizer == "gptq"
    assert run.attachments("verifications")[result.design.name]["text"] == "my <sample>.txt"
    card = (folder / "README.md").read_text()
    for subject in ("design", result.preset):
        for quantity in ("kl", "kl_on_unlike_text"):
            assert f"{result.verification.measured(subject, quantity):.4g} ±" in card
    assert (r"my \<sample\>.txt" in card, str(tiny.parent) in card) == (True, False)


@pytest.mark.real
def test_a_loss_to_the_preset_is_said_first(compressed):
    result = compressed[0]

    def first_sentence(like, unlike):
        readings = {"size": (1.0, 1.0), "kl": (like, 0.1), "kl_on_unlike_text": (unlike, 0.1)}
        rows = [
            {"subject": subject, "quantity": quantity, "measured": value}
            for quantity, values in readings.items()
            for subject, value in zip(("design", result.preset), values, strict=True)
        ]
        return replace(
            result, verification=Verification(result.verification.document | {"rows": rows})
        ).headline()[0]

    assert first_sentence(0.05, 0.09).startswith(str(result.model))
    assert first_sentence(0.05, 0.11) == (
        f"Warning: the result is less accurate than {result.preset} on unlike text, and no smaller."
    )


@pytest.mark.real
def test_a_killed_one_ends_in_the_same_file(cli, compressed, tiny, sample, tmp_path):
    arguments = ["compress", tiny, "--size", "30%", "--text", sample, "--tokens", "2048", "--out", tmp_path]
    command = [sys.executable, "-m", "moosearch", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        # It is killed once it has rounded some of the tensors.
        assert any(line.startswith("Step 4") for line in process.stderr)
        while process.poll() is None and not any(tmp_path.rglob("rounded/*")):
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)
    assert not (tmp_path / "model.gguf").exists()

    outcome = cli(*arguments)
    assert outcome.status == 0, outcome.err
    assert (tmp_path / "model.gguf").read_bytes() == compressed[0].model.read_bytes()
    assert outcome.out.endswith(f"sh {tmp_path / 'serve.sh'}\n")
    assert not list(tmp_path.glob("moosearch-*"))


@pytest.mark.real
def test_a_file_that_comes_out_too_large_is_picked_again(compressed, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(GgufTarget, "spare_bytes", lambda *_: 0)
    earlier = compressed[0]
    # The earlier design's tensors just fit, and its header does not.
    most_bytes = earlier.design.specification.predicted_bytes()
    profile = earlier.folder / "profile.json"
    result = ms.compress(tiny, size=f"{most_bytes}B", out=tmp_path, tokens=1024, sensitivity=profile)
    assert result.model.stat().st_size <= most_bytes
    assert len(result.run.attachments("picks")) > 1


@pytest.mark.real
def test_its_design_can_be_exported_and_built_again(compressed, tmp_path):
    result = compressed[0]
    folder = shutil.copytree(result.folder, tmp_path / "copy")
    ms.export(folder / "run", result.design.name, out=folder)
    assert (folder / "model.gguf").read_bytes() == result.model.read_bytes()

    exported = ms.export(folder / "run", result.design.name, out=folder, build=True)
    assert exported.details["tensor_bytes"] == exported.details["predicted_tensor_bytes"]
    # The card told of the model that is now replaced.
    assert {path.name for path in folder.glob("[!.]*")}.isdisjoint({"README.md", "moosearch-unfinished"})


@pytest.mark.real
def test_verify_measures_our_rounding_beside_llama_quantize(compressed, sample, tmp_path):
    run = ms.load(shutil.copytree(compressed[0].run.folder, tmp_path / "run"))
    design, preset = compressed[0].design, compressed[0].preset
    table = ms.verify(run, design, calibration_text=sample, tokens=256, speed=False).table
    kl = table.query("quantity == 'kl'").set_index("subject")
    # The two roundings are ten times apart on this model, so each prediction must be of its own.
    assert kl["measured"].to_numpy() == pytest.approx(kl["predicted"].to_numpy(), rel=0.6)
    assert kl["measured"]["design"] < 0.25 * kl["measured"][preset]
