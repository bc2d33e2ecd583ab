"""The pods that stand before the servers: the router, and TensorRT-LLM's own for its two pools."""

from moosearch.deploy.kubernetes.containers import EVERY_ADDRESS, Pod, from_pod
from moosearch.deploy.kubernetes.images import engine_image, tool_image
from moosearch.deploy.kubernetes.naming import Manifest, Names
from moosearch.deploy.kubernetes.workloads import SERVER_PORT, PoolWorkloads
from moosearch.deploy.launch.command import Variable
from moosearch.deploy.launch.listening import reachable
from moosearch.deploy.launch.router import ROUTER_PORT, Endpoint, Routing, gateway, tensorrt_router

ROUTER, POOL_ROUTER = "router", "pool-router"

_NAMESPACE = Variable("POD_NAMESPACE")
_RESOURCES = {"requests": {"cpu": 2, "memory": "4Gi"}}


def router_manifests(names: Names, components: list[str], routing: Routing) -> list[Manifest]:
    """The router before the pods of ``components``. It watches them, and so follows their scaling.

    It has one pod, since what it knows of the servers' caches is in its memory.
    """
    port = ROUTER_PORT if components == [POOL_ROUTER] else SERVER_PORT
    discovery = ["--service-discovery", "--service-discovery-namespace", _NAMESPACE]
    discovery += ["--service-discovery-port", str(port)]
    for component in components:
        discovery.append(f"--{component}-selector" if routing.has_pools else "--selector")
        discovery += [f"{label}={value}" for label, value in names.labels(component).items()]
    command = reachable(gateway(routing).with_words(discovery), EVERY_ADDRESS)
    pod = Pod.running(
        names, ROUTER, tool_image("router"), command, {_NAMESPACE: from_pod("metadata.namespace")}
    )
    pod.listen(ROUTER_PORT, alive="/liveness", ready="/readiness")
    pod.container["resources"] = _RESOURCES
    account = names.part(ROUTER)
    pod.fields |= {"serviceAccountName": account, "automountServiceAccountToken": True}
    watching = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}
    return [*names.account(account, [watching]), pod.workload("Deployment", 1)]


def tensorrt_router_manifests(names: Names, pools: list[PoolWorkloads], routing: Routing) -> list[Manifest]:
    """It is given each replica's name once, so the pools cannot be scaled beneath it."""
    endpoints = [
        Endpoint(pool.servers.pool.role, pool.host_name(ordinal), SERVER_PORT)
        for pool in pools
        for ordinal in range(pool.servers.pool.deployment.replicas)
    ]
    command = tensorrt_router(endpoints, EVERY_ADDRESS, routing)
    image = engine_image("tensorrt-llm", pools[0].servers.pool.deployment.device)
    pod = Pod.running(names, POOL_ROUTER, image, command, {})
    pod.listen(ROUTER_PORT)
    pod.container["resources"] = _RESOURCES
    config_map = names.part(POOL_ROUTER)
    pod.mount_files(config_map)
    return [names.manifest("v1", "ConfigMap", config_map, data=command.files), pod.workload("Deployment", 1)]
