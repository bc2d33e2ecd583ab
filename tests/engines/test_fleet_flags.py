"""The flags for parsers, drafts, host caches and pools, given to vLLM's and SGLang's own code."""

import shlex

import pytest
from vllm.entrypoints.common.cli_args import validate_parsed_serve_args
from vllm.entrypoints.launchers.dp_supervisor import validate_multi_port_external_lb_args
from vllm.reasoning import ReasoningParserManager
from vllm.tool_parsers import ToolParserManager

import moosearch as ms
from moosearch.deploy.launch.parsers import parser_flags, releases
from moosearch.design.speculation import Speculation
from moosearch.models.load import load_language_model
from tests.deploy.kubernetes.test_manifests import (
    CASES,
    as_started,
    exported,
    manifests_of,
    workloads,
)
from tests.deploy.launch.test_pools import prefill_pool
from tests.deploy.launch.test_scripts import specified, started
from tests.engines.test_router import CONVERSATIONS
from tests.engines.vllm_on_cpu import engine_config, server_arguments

#: One call of the tool `weather`, as each model's chat template writes it.
TOOL_CALLS = {
    "llama-3.1-8b": '{"name": "weather", "parameters": {"city": "Oslo"}}',
    "mistral-nemo-12b": '[TOOL_CALLS] [{"name": "weather", "arguments": {"city": "Oslo"}}]',
    "qwen3-8b": '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>',
    "qwen3.5-27b": (
        "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>"
    ),
    "glm-4.5-air": "<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n</tool_call>",
    "glm-4.7-flash": "<tool_call>weather<arg_key>city</arg_key><arg_value>Oslo</arg_value></tool_call>",
    "minimax-m2": (
        '<minimax:tool_call>\n<invoke name="weather">\n<parameter name="city">Oslo</parameter>\n</invoke>\n'
        "</minimax:tool_call>"
    ),
}


def pod_commands(manifests):
    """The words of each kind of pod that runs an engine."""
    return {
        name: as_started(workload)[0] for name, workload in workloads(manifests).items() if name != "router"
    }


def test_every_parser_is_in_its_engines_registry(ask_sglang):
    for release in releases():
        assert release.tools.get("vllm") in [None, *ToolParserManager.list_registered()]
        assert release.reasoning.get("vllm") in [None, *ReasoningParserManager.list_registered()]
        for flag, names in (("--tool-call-parser", release.tools), ("--reasoning-parser", release.reasoning)):
            if "sglang" in names:
                parsed = ask_sglang("parsed", ["--model-path", "model", flag, names["sglang"]])
                assert parsed[flag.removeprefix("--").replace("-", "_")] == names["sglang"]


@pytest.mark.parametrize("name", TOOL_CALLS)
def test_sglangs_parser_reads_the_models_tool_call(ask_sglang, name):
    model = load_language_model(name)
    parser = parser_flags("sglang", model, model.source)[1]
    assert ask_sglang("tool_calls", parser, TOOL_CALLS[name]) == [["weather", {"city": "Oslo"}]]


@pytest.mark.parametrize("case", [case for case in CASES if case.startswith("vllm")])
def test_vllm_parses_the_arguments_of_its_pods(case):
    for words in pod_commands(exported(case)).values():
        arguments = server_arguments(shlex.join(words))
        validate_parsed_serve_args(arguments)
        assert (arguments.host, arguments.port) == ("0.0.0.0", 8000)


@pytest.mark.parametrize("case", [case for case in CASES if case.startswith("sglang")])
def test_sglang_parses_the_arguments_of_its_pods(ask_sglang, case):
    for name, words in pod_commands(exported(case)).items():
        parsed = ask_sglang("parsed", words[3:])
        role = name.partition("-")[0]
        assert parsed["disaggregation_mode"] == ("null" if role == "server" else role)
        assert (parsed["api_key"], parsed["enable_hierarchical_cache"]) == ("<api-key>", role == "prefill")


@pytest.mark.parametrize(
    ("method", "algorithm"),
    [("mtp", "NEXTN"), ("eagle3", "EAGLE3"), ("draft", "STANDALONE"), ("ngram", "NGRAM")],
)
def test_both_parse_each_method_of_drafting(ask_sglang, method, algorithm):
    speculation = Speculation(method, 3, 2.0, "someone/draft" if method in ("eagle3", "draft") else None)
    model = "qwen3.5-27b" if method == "mtp" else "llama-3.1-8b"
    (command,) = started("sglang", model, speculation=speculation).commands
    parsed = ask_sglang("parsed", shlex.split(command)[3:])
    assert (parsed["speculative_algorithm"], parsed["speculative_num_draft_tokens"]) == (algorithm, 4)
    (command,) = started("vllm", model, speculation=speculation).commands
    assert server_arguments(command).speculative_config["num_speculative_tokens"] == 3


@pytest.mark.parametrize(
    ("kind", "method", "named"),
    [("llama", "ngram", "ngram"), ("llama", "draft", "draft_model"), ("deepseek_v3", "mtp", "mtp")],
)
def test_vllm_builds_the_config_of_a_draft(checkpoint, kind, method, named):
    folder = str(checkpoint(kind))
    speculation = Speculation(method, 3, 2.0, folder if method == "draft" else None)
    config = engine_config(*started("vllm", folder, source=folder, speculation=speculation).commands)
    assert (config.speculative_config.method, config.speculative_config.num_speculative_tokens) == (named, 3)


def test_vllm_keeps_a_host_cache_with_and_without_a_second_pool(checkpoint):
    folder = str(checkpoint("llama"))
    alone = engine_config(
        *started("vllm", folder, source=folder, kv_offload_gib=3).commands
    ).kv_transfer_config
    assert (alone.kv_connector, alone.kv_connector_extra_config) == (
        "OffloadingConnector",
        {"cpu_bytes_to_use": 3 * 2**30},
    )

    commands = pod_commands(manifests_of(specified("vllm", folder, prefill=prefill_pool(kv_offload_gib=3))))
    prefill, decode = (
        engine_config(shlex.join([*words[:2], folder, *words[3:]])).kv_transfer_config
        for words in commands.values()
    )
    nixl, offloading = prefill.kv_connector_extra_config["connectors"]
    assert (prefill.is_kv_producer, nixl["kv_connector"]) == (True, decode.kv_connector)
    assert offloading["kv_connector_extra_config"] == alone.kv_connector_extra_config
    assert (decode.is_kv_consumer, decode.is_kv_producer) == (True, False)


def test_vllm_gives_each_rank_the_port_that_the_router_is_told():
    keys = {
        "model": "qwen3-30b-a3b",
        "hardware": "h200",
        "precision": "BF16",
        "devices": 4,
        "split": "expert",
    }
    manifests = manifests_of(
        ms.estimate(engine="vllm", traffic=CONVERSATIONS, batch=16, **keys).specification
    )
    arguments = server_arguments(shlex.join(pod_commands(manifests)["server"]))
    validate_multi_port_external_lb_args(arguments)
    assert (arguments.data_parallel_multi_port_external_lb, arguments.data_parallel_size_local) == (True, 4)
    annotations = workloads(manifests)["server"]["spec"]["template"]["metadata"]["annotations"]
    assert annotations == {"smg.ai/worker-ports": "8000,8001,8002,8003"}


def test_an_expert_split_gathers_its_prompts_as_priced(ask_sglang):
    keys = {"model": "qwen3-30b-a3b", "devices": 4, "split": "expert"}
    assert server_arguments(*started("vllm", **keys).commands).prefill_schedule_interval == 30
    parsed = ask_sglang("parsed", shlex.split(*started("sglang", **keys).commands)[3:])
    assert (parsed["enable_prefill_delayer"], parsed["prefill_delayer_max_delay_passes"]) == (True, 30)
