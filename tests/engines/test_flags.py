import json
import shlex
import shutil

import pytest

from moosearch.design.deployment import Workload
from moosearch.hardware.cluster.cluster import Cluster
from tests.deploy.launch.test_scripts import started
from tests.engines.vllm_on_cpu import engine_config, server_arguments


def filled(command):
    return command.replace("$HEAD_ADDRESS", "127.0.0.1").replace("$NODE_RANK", "1")


@pytest.fixture
def vllm(checkpoint):
    """vLLM's config on each machine of a deployment."""

    def configs(kind, folder=None, **fields):
        folder = str(folder or checkpoint(kind))
        return [
            engine_config(filled(line)) for line in started("vllm", folder, source=folder, **fields).commands
        ]

    return configs


def test_vllm_takes_every_priced_setting(vllm):
    workload = Workload(context_tokens=2048, reserve_gib=8)
    (config,) = vllm(
        "llama", workload=workload, devices=2, batch=16, kv_cache="FP8", pass_tokens=1024, replicas=3
    )
    scheduler, cache, parallel = config.scheduler_config, config.cache_config, config.parallel_config
    assert (scheduler.max_num_seqs, scheduler.max_num_batched_tokens) == (16, 1024)
    assert (config.model_config.max_model_len, cache.cache_dtype) == (2048, "fp8")
    assert cache.gpu_memory_utilization == pytest.approx((79.6 - 0.4 - 8) / 79.6, abs=0.005)
    assert (parallel.tensor_parallel_size, parallel.data_parallel_size) == (2, 3)


def test_vllm_listens_on_loopback_until_the_user_names_an_address():
    (command,) = started("vllm").commands
    assert server_arguments(command).host == "127.0.0.1"
    opened = server_arguments(f"{command} --host 192.0.2.7 --api-key secret")
    assert (opened.host, opened.api_key) == ("192.0.2.7", ["secret"])


def test_vllm_serves_the_whole_context_and_no_tower(vllm):
    (config,) = vllm("gemma3")
    assert (config.model_config.max_model_len, config.model_config.original_max_model_len) == (4096, -1)
    assert config.model_config.multimodal_config.language_model_only


@pytest.mark.parametrize(
    ("kind", "split", "sizes"), [("llama", "tensor+pipeline", (2, 2, 1)), ("qwen3_moe", "expert", (1, 1, 4))]
)
def test_vllm_spreads_a_copy_over_machines(vllm, kind, split, sizes):
    configs = vllm(kind, devices=4, split=split, batch=8, cluster=Cluster(nodes=2, devices_per_node=2))
    assert len(configs) == 2
    for rank, parallel in enumerate(config.parallel_config for config in configs):
        assert (parallel.nnodes, parallel.node_rank, parallel.master_addr) == (2, rank, "127.0.0.1")
        assert (
            parallel.tensor_parallel_size,
            parallel.pipeline_parallel_size,
            parallel.data_parallel_size,
        ) == sizes
        assert parallel.enable_expert_parallel == (split == "expert")
        if split == "expert":
            assert (parallel.data_parallel_size_local, parallel.data_parallel_rank) == (2, 2 * rank)


def test_vllm_takes_a_context_that_only_yarn_reaches(vllm, checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("llama"), tmp_path / "long")
    config = json.loads((folder / "config.json").read_text())
    config["rope_parameters"] |= {
        "rope_type": "yarn",
        "factor": 4.0,
        "original_max_position_embeddings": 4096,
    }
    (folder / "config.json").write_text(json.dumps(config))
    (config,) = vllm("llama", folder, workload=Workload(context_tokens=12_000))
    assert config.model_config.max_model_len == 12_000


def test_sglang_parses_its_commands(ask_sglang):
    cases = [
        (
            {"batch": 16, "kv_cache": "FP8", "pass_tokens": 1024},
            {
                "max_running_requests": 16,
                "kv_cache_dtype": "fp8_e4m3",
                "chunked_prefill_size": 1024,
                "host": "127.0.0.1",
                "enable_mixed_chunk": True,
            },
        ),
        (
            {"devices": 16, "split": "tensor+pipeline"},
            {"tp_size": 8, "pp_size": 2, "nnodes": 2, "node_rank": 1},
        ),
        (
            {"devices": 8, "split": "expert", "batch": 20, "workload": Workload(context_tokens=4096)},
            {
                "tp_size": 8,
                "ep_size": 8,
                "attn_dp_size": 8,
                "max_running_requests": 24,
                "context_length": 4096,
            },
        ),
        ({"model": "gemma-4-31b"}, {"language_model_only": True}),
    ]
    for fields, wanted in cases:
        launched = started("sglang", **{"model": "mixtral-8x7b", "device": "h200"} | fields)
        parsed = ask_sglang("parsed", shlex.split(filled(launched.commands[-1]))[3:])
        assert {key: parsed[key] for key in wanted} == wanted
