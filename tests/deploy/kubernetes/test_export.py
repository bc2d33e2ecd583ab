"""``export --to kubernetes``, from a config to the files."""

import json

import pytest

import moosearch as ms
from moosearch.errors import InputError
from tests.deploy.kubernetes.test_manifests import (
    as_started,
    launched_from,
    objects,
    of_kind,
    value_of,
    workloads,
)

KEYS = {"model": "qwen3-8b", "engine": "vllm", "hardware": "h100-sxm", "devices": 1, "batch": 32}
TRAFFIC = {"requests_per_second": 60, "prompt_tokens": 2000, "output_tokens": 200}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return ms.optimize(**KEYS, budget="100evals", jobs=1, out=tmp_path_factory.mktemp("runs") / "run")


def exported(run, folder, **keys):
    design = ms.estimate(**KEYS | {"precision": "BF16"} | keys)
    result = ms.export(run, design, to="kubernetes", out=folder)
    return result, objects((folder / "kubernetes.yaml").read_text())


def test_the_command_line_writes_the_manifests_of_a_pick_beside_its_recipe(cli, run, tmp_path):
    name = run.pick(minimize="size", where="accuracy >= 95").name
    arguments = ["export", str(run.folder), name, "--out", str(tmp_path), "--json"]
    cli(*arguments)
    result = json.loads(cli(*arguments, "--to", "kubernetes").out)
    assert {path.name for path in tmp_path.glob("*.*")} >= {"compress.py", "recipe.yaml", "kubernetes.yaml"}
    assert not (tmp_path / "serve.sh").exists()
    assert result["commands"][0].startswith("python compress.py Qwen/Qwen3-8B")
    assert result["commands"][-1] == "kubectl apply -f kubernetes.yaml"
    words, _ = as_started(workloads(objects((tmp_path / "kubernetes.yaml").read_text()))["server"])
    assert (words[2], value_of(words, "--reasoning-parser")) == ("/weights/model", "qwen3")


def test_conversations_get_a_router_and_a_daily_profile_gets_a_schedule(run, tmp_path):
    traffic = TRAFFIC | {"cached_share": 0.8, "hourly": [0.25] * 12 + [1.0] * 12}
    _, manifests = exported(run, tmp_path, traffic=traffic, replicas=8, autoscale=True)
    found = workloads(manifests)
    assert (found["server"]["spec"]["replicas"], found["router"]["spec"]["replicas"]) == (8, 1)
    assert value_of(as_started(found["router"])[0], "--policy") == "cache_aware"
    assert [job["spec"]["schedule"] for job in of_kind(manifests, "CronJob")] == ["0 0 * * *", "50 11 * * *"]


def test_requests_that_share_nothing_need_no_router(run, tmp_path):
    _, manifests = exported(run, tmp_path, traffic=TRAFFIC, replicas=8)
    assert [manifest["kind"] for manifest in manifests] == [
        "NetworkPolicy",
        "NetworkPolicy",
        "Service",
        "Deployment",
    ]


def test_two_pools_get_their_own_devices_and_counts(run, tmp_path):
    prefill = {"hardware": "h200", "devices": 2, "replicas": 2}
    speculative = {"method": "ngram", "draft_tokens": 4}
    _, manifests = exported(
        run, tmp_path, traffic=TRAFFIC, prefill=prefill, replicas=3, speculative=speculative
    )
    found = workloads(manifests)
    assert {name: workload["spec"]["replicas"] for name, workload in found.items()} == {
        "prefill": 2,
        "decode": 3,
        "router": 1,
    }
    assert value_of(as_started(found["prefill"])[0], "--tensor-parallel-size") == "2"
    assert (
        json.loads(value_of(as_started(found["decode"])[0], "--speculative-config"))["num_speculative_tokens"]
        == 4
    )


def test_a_narrowed_model_is_never_served_from_its_original():
    spec = ms.estimate(**KEYS, precision="BF16", mlp_kept=0.75).specification
    assert "Qwen/Qwen3-8B" not in launched_from(spec, "./model").files["kubernetes.yaml"]
    with pytest.raises(InputError, match="narrows the model"):
        launched_from(spec, "Qwen/Qwen3-8B")


def test_a_design_for_no_server_is_refused_and_nothing_is_written(run, tmp_path):
    with pytest.raises(InputError, match="is not a design for one"):
        exported(run, tmp_path, engine="generic", precision="FP16")
    assert not list(tmp_path.iterdir())
