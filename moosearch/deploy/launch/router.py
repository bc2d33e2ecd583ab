"""The router that stands before a design's servers.

It is the Shepherd Model Gateway (``pip install smg``), the successor of SGLang's router, which speaks to all
four engines. It remembers which server was sent which text, and sends a request where most of its prefix
went. With two pools, it picks a server of each and tells them of each other. TensorRT-LLM's pools have a
protocol of their own, and so are joined by its own program.
"""

import json
from dataclasses import dataclass, replace

import yaml

from moosearch.deploy.launch.command import Command, flags
from moosearch.deploy.launch.listening import LOOPBACK_ADDRESS
from moosearch.deploy.launch.pools import Role
from moosearch.deploy.launch.servers import PoolCommand
from moosearch.design.deployment import Deployment
from moosearch.runs.specification import Specification

ROUTER_PORT = 8800
#: How long a server may take to fetch and load its weights.
STARTUP_SECONDS = 3600
_WORKERS_FILE, _TENSORRT_CONFIG = "workers.json", "trtllm-router.yaml"


@dataclass(frozen=True)
class Endpoint:
    """Where one replica takes requests."""

    role: Role
    #: An address or a name of our own making, or a shell variable that holds one.
    host: str
    port: int
    #: For a prefill server of SGLang, where a decode server asks for its cache.
    bootstrap_port: int | None = None
    #: As in `Transfer`.
    connector: str | None = None

    @classmethod
    def of(cls, servers: PoolCommand, host: str, copy: int) -> "Endpoint":
        """The replica of the number ``copy`` on the machine ``host``."""
        endpoint = cls(servers.pool.role, host, servers.port(copy))
        transfer = servers.command.transfer
        if transfer is None:
            return endpoint
        if transfer.connector:
            # These servers name their port in their replies.
            return replace(endpoint, connector=transfer.connector)
        return replace(endpoint, bootstrap_port=servers.transfer_port(copy))


@dataclass(frozen=True)
class Routing:
    """What a router must do for a design. By default it only takes the servers in turn."""

    has_pools: bool = False
    #: Whether the hit rate assumes that a request goes where its prefix is.
    by_prefix: bool = False
    #: Whether it must name the attention group within a server too.
    names_ranks: bool = False

    @classmethod
    def of(cls, spec: Specification, pools: list[PoolCommand]) -> "Routing":
        computes_prompts = pools[0]
        command = computes_prompts.command
        has_a_choice = computes_prompts.pool.deployment.replicas > 1 or command.exposes_ranks
        repeats_history = spec.service is not None and spec.service.traffic.repeats_history
        return cls(len(pools) > 1, has_a_choice and repeats_history, command.takes_named_ranks)

    @property
    def is_needed(self) -> bool:
        return self.has_pools or self.by_prefix


def has_tensorrt_pools(spec: Specification, deployment: Deployment) -> bool:
    return deployment.prefill is not None and spec.engine.name == "tensorrt-llm"


def gateway(routing: Routing) -> Command:
    """The router, without the words that tell it where the servers are."""
    policy = "cache_aware" if routing.by_prefix else "round_robin"
    options: dict[str, object] = {
        "--host": LOOPBACK_ADDRESS,
        "--port": ROUTER_PORT,
        # Its metrics ask for no key, and would be offered on every interface.
        "--prometheus-host": LOOPBACK_ADDRESS,
        "--worker-startup-timeout-secs": STARTUP_SECONDS,
        # It compares prompts as text, so it need not fetch the model's tokenizer.
        "--disable-tokenizer-autoload": True,
        "--dp-aware": routing.names_ranks,
    }
    if routing.has_pools:
        options |= {"--pd-disaggregation": True, "--prefill-policy": policy, "--decode-policy": "round_robin"}
    else:
        options["--policy"] = policy
    return Command(["python", "-m", "smg.launch_router", *flags(options)], ROUTER_PORT)


def with_endpoints(router: Command, endpoints: list[Endpoint]) -> Command:
    """The `gateway` with a file that lists the servers. Its flags for URLs could not name a connector."""
    workers = []
    for endpoint in endpoints:
        worker = {
            "url": f"http://{endpoint.host}:{endpoint.port}",
            "worker_type": "regular" if endpoint.role == "server" else endpoint.role,
            "bootstrap_port": endpoint.bootstrap_port,
            "kv_connector": endpoint.connector,
        }
        workers.append({key: value for key, value in worker.items() if value is not None})
    files = {_WORKERS_FILE: json.dumps({"version": 1, "workers": workers}, indent=2)}
    router = router.with_words(["--discovery-provider", "file", "--discovery-file", _WORKERS_FILE])
    return replace(router, files=files)


def tensorrt_router(endpoints: list[Endpoint], host: str, routing: Routing) -> Command:
    """TensorRT-LLM's own router for two pools, on the address ``host``. It cannot ask for a key."""
    config: dict[str, object] = {"hostname": host, "port": ROUTER_PORT, "backend": "pytorch"}
    for role, section in (("prefill", "context_servers"), ("decode", "generation_servers")):
        urls = [f"{endpoint.host}:{endpoint.port}" for endpoint in endpoints if endpoint.role == role]
        policy = "kv_cache_aware" if routing.by_prefix and role == "prefill" else "round_robin"
        config[section] = {"num_instances": len(urls), "urls": urls, "router": {"type": policy}}
    files = {_TENSORRT_CONFIG: yaml.safe_dump(config, sort_keys=False)}
    words = ["trtllm-serve", "disaggregated", "-c", _TENSORRT_CONFIG]
    return Command(words, ROUTER_PORT, files=files, key_flag=None)
