"""A design as the arguments of vLLM, SGLang and TensorRT-LLM.

The flags are those of vLLM 0.35 and SGLang 1.0, whose own parsers `make test-engines` gives them to.
TensorRT-LLM's follow its manual for ``trtllm-serve``.
"""

import json
import math
from dataclasses import replace

import yaml

from moosearch.deploy.launch.command import (
    HEAD_ADDRESS,
    NODE_RANK,
    Command,
    Transfer,
    flags,
    memory_share,
)
from moosearch.deploy.launch.drafting import (
    sglang_draft_options,
    tensorrt_draft_settings,
    vllm_draft_config,
)
from moosearch.deploy.launch.listening import (
    LOOPBACK_ADDRESS,
    NODE_INTERFACE,
    collectives_environment,
    internal_address,
)
from moosearch.deploy.launch.pools import Role
from moosearch.deploy.launch.server_memory import ServerMemory
from moosearch.design.deployment import Deployment
from moosearch.errors import InputError
from moosearch.hardware.device import GIB
from moosearch.runs.specification import Specification
from moosearch.simulators.queueing.prefix import is_routed_to_its_cache

_VLLM_CONNECTOR = "NixlConnector"
_SGLANG_NODES_PORT = 20000
#: Where a decode server asks a prefill server for a cache. Each is the engine's default.
_SGLANG_BOOTSTRAP_PORT, _VLLM_SIDE_CHANNEL_PORT = 8998, 5600
#: Its defaults for the ports through which such ranks are started and watched.
_VLLM_RANK_PORTS = {"--data-parallel-rpc-port": 29550, "--data-parallel-supervisor-port": 9256}
#: Both pools may be on one machine, so the prefill pool's ports are this much higher.
_PREFILL_PORT_OFFSET = 1000
#: How many changes of its cache a server of TensorRT-LLM keeps for a router that follows prefixes.
_TENSORRT_CACHE_EVENTS = 1024
_SHARE_NOTE = (
    "This design was priced with all of the GPU's memory, which vLLM 0.35 can use. If yours refuses to "
    "start, add --gpu-memory-utilization {}; the cache then holds fewer requests."
)
_PREFIX_CACHE_NOTE = (
    "SGLang's prefix cache is off, since it would take {} recurrent states for each request in place of one. "
    "To price it and keep it on, give the traffic its shared_prefix_tokens or its cached_share."
)
_TOWER_NOTE = "{} cannot be told to leave this model's vision tower out, and its memory was not counted."


def vllm(spec: Specification, deployment: Deployment, source: str, role: Role = "server") -> Command:
    attention_groups, nodes = deployment.data_parallel, even_node_count(deployment)
    # vLLM's limits are those of each data-parallel rank.
    batch = math.ceil(deployment.batch / attention_groups)
    share, usual_share = memory_share(spec, deployment), spec.engine.usual_memory_share
    # The usual share will do if it leaves at least half of what is spare.
    if share - ServerMemory(spec, deployment, role).unused_share / 2 <= usual_share:
        share = min(share, usual_share)
    notes = [_SHARE_NOTE.format(usual_share)] if share > usual_share else []
    options: dict[str, object] = {
        "--host": LOOPBACK_ADDRESS,
        # `auto` is the longest request that the cache holds, so a longer prompt than the usual is served.
        "--max-model-len": spec.workload.context_tokens or "auto",
        "--max-num-seqs": batch,
        "--max-num-batched-tokens": max(spec.engine.pass_tokens(deployment), batch),
        "--gpu-memory-utilization": share,
        "--dtype": _dtype(spec, deployment),
        "--kv-cache-dtype": deployment.kv_cache != "F16" and deployment.kv_cache.lower(),
        "--tensor-parallel-size": _several(deployment.tensor_parallel),
        "--pipeline-parallel-size": _several(deployment.stages),
        "--data-parallel-size": _several(attention_groups),
        "--enable-expert-parallel": attention_groups > 1,
        "--prefill-schedule-interval": _gathering_steps(spec, deployment, role),
        "--language-model-only": _skips_tower(spec),
        "--hf-overrides": _stretched_context(spec),
        "--speculative-config": vllm_draft_config(deployment.speculation),
        **_vllm_cache_options(deployment, role),
    }
    words = ["vllm", "serve", source, *flags(options)]
    environment = {"VLLM_HOST_IP": internal_address(nodes)} | collectives_environment(nodes)
    command = Command(
        words, _port(8000, role), notes=notes, environment=environment, key_variable="VLLM_API_KEY"
    )
    if role != "server":
        transfer = Transfer(
            "VLLM_NIXL_SIDE_CHANNEL_HOST",
            _port(_VLLM_SIDE_CHANNEL_PORT, role),
            port_variable="VLLM_NIXL_SIDE_CHANNEL_PORT",
            connector=_VLLM_CONNECTOR,
        )
        command = replace(command, transfer=transfer)
    if nodes > 1:
        words = [*words, *flags({"--nnodes": nodes, "--master-addr": HEAD_ADDRESS})]
        first, others = [*words, "--node-rank", "0"], [*words, "--node-rank", NODE_RANK, "--headless"]
        return replace(command, words=first, other_nodes=others)
    if _is_routed_by_rank(spec, deployment, role):
        return _with_a_port_for_each_rank(command, attention_groups)
    # vLLM's data-parallel ranks share a model's experts out among them, so those are no copies.
    return replace(command, copies_flag=None if spec.model.has_experts else "--data-parallel-size")


def _is_routed_by_rank(spec: Specification, deployment: Deployment, role: Role) -> bool:
    """Whether the hit rate assumes that a prompt reaches the one attention group that holds its prefix."""
    if role == "decode" or spec.service is None:
        return False
    is_routed = is_routed_to_its_cache(spec.engine, deployment, is_prefill_pool=role == "prefill")
    return deployment.data_parallel > 1 and is_routed and spec.service.traffic.repeats_history


def _with_a_port_for_each_rank(command: Command, ranks: int) -> Command:
    """Lets a router choose among vLLM's data-parallel ranks. vLLM itself would choose by their load."""
    words = flags({"--data-parallel-multi-port-external-lb": True, "--data-parallel-size-local": ranks})
    return replace(
        command.with_words(words), request_ports=ranks, port_step=ranks, other_ports=_VLLM_RANK_PORTS
    )


def _vllm_cache_options(deployment: Deployment, role: Role) -> dict[str, object]:
    """Where the KV cache goes beyond the devices: to the host's memory, and to or from the other pool."""
    # Each data-parallel rank has a host cache of its own.
    host_gib = (deployment.kv_offload_gib or 0) / deployment.data_parallel
    if role == "server":
        return {"--kv-offloading-size": host_gib > 0 and f"{host_gib:.6g}"}
    kv_role = "kv_producer" if role == "prefill" else "kv_consumer"
    config: dict[str, object] = {"kv_connector": _VLLM_CONNECTOR, "kv_role": kv_role}
    if host_gib > 0:
        # --kv-offloading-size would put its connector in the place of NIXL's.
        offloading = {
            "kv_connector": "OffloadingConnector",
            "kv_role": "kv_both",
            "kv_connector_extra_config": {"cpu_bytes_to_use": int(host_gib * GIB)},
        }
        config = {
            "kv_connector": "MultiConnector",
            "kv_role": kv_role,
            "kv_connector_extra_config": {"connectors": [config, offloading]},
        }
    return {"--kv-transfer-config": json.dumps(config)}


def sglang(spec: Specification, deployment: Deployment, source: str, role: Role = "server") -> Command:
    attention_groups, nodes = deployment.data_parallel, even_node_count(deployment)
    memory = ServerMemory(spec, deployment, role)
    drops_prefix_cache = memory.state_slots is not None and not memory.shares_prefix
    gathering_steps = _gathering_steps(spec, deployment, role)
    takes_named_ranks = _is_routed_by_rank(spec, deployment, role)
    can_mix = deployment.speculation is None or deployment.speculation.decodes_beside_prompts
    options: dict[str, object] = {
        "--model-path": source,
        "--host": LOOPBACK_ADDRESS,
        "--context-length": spec.workload.context_tokens,
        # SGLang divides these two among the attention groups, and rounds down.
        "--max-running-requests": memory.group_batch * attention_groups,
        "--chunked-prefill-size": spec.engine.pass_tokens(deployment) * attention_groups,
        # Without this, no request decodes while a prompt is read.
        "--enable-mixed-chunk": role == "server" and can_mix,
        "--enable-prefill-delayer": gathering_steps is not None,
        "--prefill-delayer-max-delay-passes": gathering_steps,
        "--mem-fraction-static": memory.static_share,
        "--max-mamba-cache-size": memory.state_slots,
        "--disable-radix-cache": drops_prefix_cache,
        "--swa-full-tokens-ratio": memory.window_ratio,
        "--dtype": _dtype(spec, deployment),
        "--kv-cache-dtype": deployment.kv_cache == "FP8" and "fp8_e4m3",
        "--tp-size": _several(max(attention_groups, deployment.tensor_parallel)),
        "--pp-size": _several(deployment.stages),
        "--ep-size": _several(attention_groups),
        "--attn-dp-size": _several(attention_groups),
        "--language-model-only": _skips_tower(spec),
        "--json-model-override-args": _stretched_context(spec),
        # By default a prefill server derives the rank from a request's number, and refuses any other.
        "--load-balance-method": takes_named_ranks and "round_robin",
        **sglang_draft_options(deployment.speculation),
        **_sglang_cache_options(deployment, role),
    }
    notes = [_TOWER_NOTE.format("SGLang")] if spec.engine.loads_tower(spec.model) else []
    if drops_prefix_cache:
        notes.append(_PREFIX_CACHE_NOTE.format(spec.engine.pools.states_with_prefix_cache))
    words = ["python", "-m", "sglang.launch_server", *flags(options)]
    environment = {"SGLANG_HOST_IP": internal_address(nodes)} | collectives_environment(nodes)
    if deployment.device.vendor == "amd":
        # The share already leaves room for AITER's workspace, and would be lowered a second time.
        environment["SGLANG_AITER_HONOR_EXPLICIT_MEM_FRACTION"] = "1"
    command = Command(words, _port(30000, role), notes=notes, environment=environment)
    command = replace(command, takes_named_ranks=takes_named_ranks)
    if role == "prefill":
        transfer = Transfer("SGLANG_HOST_IP", _SGLANG_BOOTSTRAP_PORT, "--disaggregation-bootstrap-port")
        command = replace(command, transfer=transfer)
    elif role == "decode":
        command = replace(command, transfer=Transfer("SGLANG_HOST_IP"))
    if nodes > 1:
        words = [
            *words,
            "--nnodes",
            str(nodes),
            "--dist-init-addr",
            HEAD_ADDRESS.followed_by(f":{_SGLANG_NODES_PORT}"),
        ]
        first, others = [*words, "--node-rank", "0"], [*words, "--node-rank", NODE_RANK]
        return replace(command, words=first, other_nodes=others)
    # The copies of --dp-size cannot be given a meeting file each, so each copy is a process of its own.
    return replace(
        command,
        # Under an expert split it takes a run of ports at a fixed distance from its own.
        port_step=20 if attention_groups > 1 else 1,
        meeting_file_variable="SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE",
    )


def _sglang_cache_options(deployment: Deployment, role: Role) -> dict[str, object]:
    """Where the KV cache goes beyond the devices: to the host's memory, and to or from the other pool."""
    options: dict[str, object] = {}
    if deployment.kv_offload_gib:
        # The size is each rank's, in whole gigabytes. A size of 0 would stand for twice the device's cache.
        rank_gb = max(math.floor(deployment.kv_offload_gib * GIB / 1e9 / deployment.ranks), 1)
        options |= {"--enable-hierarchical-cache": True, "--hicache-size": rank_gb}
    if role != "server":
        options["--disaggregation-mode"] = role
        # The default, Mooncake, needs an RDMA network, where NIXL makes do with any. It is built for CUDA.
        options["--disaggregation-transfer-backend"] = deployment.device.vendor == "nvidia" and "nixl"
    return options


def tensorrt_llm(spec: Specification, deployment: Deployment, source: str, role: Role = "server") -> Command:
    attention_groups, nodes = deployment.data_parallel, even_node_count(deployment)
    batch = math.ceil(deployment.batch / attention_groups)
    options_file = "trtllm-options.yaml" if role == "server" else f"trtllm-{role}-options.yaml"
    options: dict[str, object] = {
        "--host": LOOPBACK_ADDRESS,
        "--max_seq_len": spec.workload.context_tokens,
        "--max_batch_size": batch,
        "--max_num_tokens": max(spec.engine.pass_tokens(deployment), batch),
        "--tp_size": _several(max(attention_groups, deployment.tensor_parallel)),
        "--pp_size": _several(deployment.stages),
        "--ep_size": _several(attention_groups),
        "--extra_llm_api_options": options_file,
    }
    cache: dict[str, object] = {
        "dtype": "fp8" if deployment.kv_cache == "FP8" else "auto",
        "free_gpu_memory_fraction": memory_share(spec, deployment),
    }
    if deployment.kv_offload_gib:
        cache["host_cache_size"] = int(deployment.kv_offload_gib * GIB / deployment.ranks)
    settings = {
        "dtype": _dtype(spec, deployment),
        "enable_chunked_prefill": True,
        "enable_attention_dp": attention_groups > 1,
        "kv_cache_config": cache,
        **tensorrt_draft_settings(deployment.speculation),
    }
    if gathering_steps := _gathering_steps(spec, deployment, role):
        balance = {"enable_balance": True, "batching_wait_iters": 0, "timeout_iters": gathering_steps}
        settings["attention_dp_config"] = balance
    if role != "server":
        settings["cache_transceiver_config"] = {"backend": "NIXL"}
    if role == "prefill":
        settings["disable_overlap_scheduler"] = True
        cache["event_buffer_max_size"] = _TENSORRT_CACHE_EVENTS
    words = ["trtllm-serve", source, *flags(options)]
    environment = collectives_environment(nodes)
    notes = [
        "This command follows TensorRT-LLM's manual, and has not been run. Its memory share is one of what "
        "the weights leave free, so it keeps less in reserve than was priced."
    ]
    if spec.engine.loads_tower(spec.model):
        notes.append(_TOWER_NOTE.format("TensorRT-LLM"))
    if nodes > 1:
        tasks = {
            "--nodes": nodes,
            "--ntasks": deployment.ranks,
            "--ntasks-per-node": deployment.ranks // nodes,
        }
        words = ["srun", *flags({**tasks, "--mpi": "pmix"}), "trtllm-llmapi-launch", *words]
        environment["OMPI_MCA_btl_tcp_if_include"] = NODE_INTERFACE
        notes.append(
            f"It spans {nodes} machines, and is started on them through Slurm. Set NODE_INTERFACE to the "
            "interface of the private network between them."
        )
    files = {options_file: yaml.safe_dump(settings)}
    return Command(words, _port(8000, role), notes=notes, files=files, environment=environment, key_flag=None)


def _gathering_steps(spec: Specification, deployment: Deployment, role: Role) -> int | None:
    """For how many steps a prompt may wait for the other attention groups to have one, if it is to wait.

    The groups of an expert split step together, so one group's prompt holds up the replies of all.
    """
    if role != "server" or deployment.data_parallel == 1:
        return None
    return spec.engine.scheduler.gathering_steps or None


def _port(usual: int, role: Role) -> int:
    return usual + _PREFILL_PORT_OFFSET if role == "prefill" else usual


def _skips_tower(spec: Specification) -> bool:
    return spec.model.has_towers and not spec.engine.loads_tower(spec.model)


def _stretched_context(spec: Specification) -> str | None:
    """Both engines take the stated context to include YaRN's factor, and refuse a longer one."""
    if not spec.model.is_stretched:
        return None
    stated = {"max_position_embeddings": spec.model.max_context}
    return json.dumps({"text_config": stated} if spec.model.has_towers else stated)


def even_node_count(deployment: Deployment) -> int:
    """These engines put as many ranks on one machine as on another."""
    machines = deployment.fabric.size // deployment.fabric.machine_size
    counts = range(deployment.machines, machines + 1)
    if nodes := next((count for count in counts if deployment.ranks % count == 0), None):
        return nodes
    raise InputError(
        f"The engine needs as many devices in each machine, and {deployment.ranks} cannot be shared out "
        f"among {deployment.machines}. Choose another count of devices."
    )


def _several(count: int) -> int | None:
    return count if count > 1 else None


def _dtype(spec: Specification, deployment: Deployment) -> str:
    asks_for_half = any(fmt.name == "F16" for fmt in spec.plan.formats)
    return "bfloat16" if deployment.device.bf16 and not asks_for_half else "float16"
