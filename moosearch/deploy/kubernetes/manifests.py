"""``kubernetes.yaml``: all the objects that serve a design, and what the user must do to apply them."""

import json

import yaml

from moosearch.deploy.kubernetes import network
from moosearch.deploy.kubernetes.containers import HUB_TOKEN_ENTRY, KEY_ENTRY
from moosearch.deploy.kubernetes.naming import Manifest, Names
from moosearch.deploy.kubernetes.routing import (
    POOL_ROUTER,
    ROUTER,
    router_manifests,
    tensorrt_router_manifests,
)
from moosearch.deploy.kubernetes.schedule import LEAD_MINUTES, TIME_ZONE, schedule_manifests
from moosearch.deploy.kubernetes.storage import Storage
from moosearch.deploy.kubernetes.workloads import GPU_RESOURCES, PoolWorkloads
from moosearch.deploy.launch.router import Routing, has_tensorrt_pools
from moosearch.deploy.launch.scripts import Launch
from moosearch.deploy.launch.servers import servers_of
from moosearch.deploy.launch.weights import Weights
from moosearch.design.deployment import Deployment
from moosearch.errors import InputError
from moosearch.runs.specification import Specification

MANIFESTS_FILE = "kubernetes.yaml"


def kubernetes_launch(spec: Specification, deployment: Deployment, weights: Weights) -> Launch:
    """How to serve ``weights`` on a cluster as they were priced.

    Raises:
        InputError: A server would not start the design, or it cannot be run from a published image.
    """
    if spec.placement:
        raise InputError(
            "This design places each layer on a certain device of one machine, which a pod cannot ask for. "
            "Export it without --to kubernetes."
        )
    names, storage = Names.of(spec), Storage.of(spec, deployment, weights)
    has_named_replicas = has_tensorrt_pools(spec, deployment)
    pools = [
        PoolWorkloads(names, spec, servers, storage, has_named_replicas)
        for servers in servers_of(spec, storage.deployment, storage.weights)
    ]
    workloads = [manifest for pool in pools for manifest in pool.manifests()]
    routers = _routers(names, spec, deployment, pools)
    front = ROUTER if routers else pools[0].components[0]
    # The policies come first, so that no pod is ever without them.
    manifests = [*network.network_policies(names, front), network.service(names, front)]
    if any(pool.kind == "StatefulSet" for pool in pools):
        manifests.append(network.peers_service(names))
    scaling, scaling_notes = _scaling(names, spec, pools)
    notes = [
        *(note for pool in pools for note in pool.servers.command.notes),
        *_hardware_notes(pools),
        *_storage_notes(names, spec, storage),
        *scaling_notes,
    ]
    sizes = " ".join(f"{pool.servers.pool.size_in_words}." for pool in pools)
    commands = [
        f"od -An -N32 -tx1 /dev/urandom | tr -d ' \\n' | kubectl create secret generic {names.secret} "
        f"--from-file={KEY_ENTRY}=/dev/stdin",
        f"kubectl apply -f {MANIFESTS_FILE}",
    ]
    text = _as_yaml([*manifests, *workloads, *routers, *scaling])
    return Launch(
        {MANIFESTS_FILE: text},
        commands,
        list(dict.fromkeys(notes)),
        network.SERVICE_PORT,
        [sizes, _access_note(names)],
    )


def _routers(
    names: Names, spec: Specification, deployment: Deployment, pools: list[PoolWorkloads]
) -> list[Manifest]:
    """The router also asks for the key on behalf of an engine that cannot."""
    servers = [pool.servers for pool in pools]
    routing = Routing.of(spec, servers)
    if has_tensorrt_pools(spec, deployment):
        joining = tensorrt_router_manifests(names, pools, routing)
        return [*joining, *router_manifests(names, [POOL_ROUTER], Routing())]
    if routing.is_needed or servers[0].command.key_flag is None:
        return router_manifests(names, [pool.components[0] for pool in pools], routing)
    return []


def _scaling(
    names: Names, spec: Specification, pools: list[PoolWorkloads]
) -> tuple[list[Manifest], list[str]]:
    """The objects that scale the pools with the hour, and what to say of them."""
    autoscaling = spec.autoscaling
    peaks = [pool.servers.pool.deployment.replicas for pool in pools]
    if autoscaling is None or all(autoscaling.replicas_by_hour(peak).min() == peak for peak in peaks):
        return [], []
    unscaled = (
        "The bill assumes that the replicas follow the load, and these manifests keep the busiest hour's."
    )
    if pools[0].has_named_replicas:
        return [], [
            f"{unscaled} TensorRT-LLM's router has a fixed list of them, so it must change with them."
        ]
    if autoscaling.is_daily:
        note = (
            f"CronJobs set each hour's replicas, and start new ones {LEAD_MINUTES} minutes early, which the "
            f"bill leaves out. Their timeZone is {TIME_ZONE}: change it to that of your hourly profile."
        )
        return schedule_manifests(names, pools, autoscaling), [note]
    assert spec.service is not None
    rate = spec.service.traffic.requests_per_second
    targets = " and ".join(
        f"{rate / peak:.3g} for each pod of {names.part(pool.components[0])}"
        for pool, peak in zip(pools, peaks, strict=True)
    )
    return [], [f"{unscaled} A trace is no timetable, so add an autoscaler on requests a second: {targets}."]


def _hardware_notes(pools: list[PoolWorkloads]) -> list[str]:
    resource = GPU_RESOURCES.get(pools[0].servers.pool.deployment.device.vendor)
    if resource is None:
        return []
    note = f"The pods ask for {resource}, so add a nodeSelector if your cluster has several kinds of GPU."
    if len(pools) > 1 or any(pool.servers.nodes > 1 for pool in pools):
        note += " For the priced speed between them, add its RDMA resources too."
    return [note]


def _storage_notes(names: Names, spec: Specification, storage: Storage) -> list[str]:
    notes = []
    if storage.copies:
        copies = ", and ".join(
            source if source == target else f"{source} as {target}"
            for source, target in storage.copies.items()
        )
        notes.append(
            f"The pods wait for a PersistentVolumeClaim named {names.volume_claim}, which you create. Every "
            f"node must be able to read it. Copy to it: {copies}."
        )
        if not storage.fetches_model:
            notes[-1] += f" The model has about {spec.predicted_bytes() / 1e9:.3g} GB."
    if storage.uses_hub:
        what = "the model" if storage.fetches_model else "the draft"
        notes.append(
            f"Each pod fetches {what} from the Hub. For a gated one, add your token to the Secret "
            f"{names.secret} as {HUB_TOKEN_ENTRY}."
        )
    return notes


def _access_note(names: Names) -> str:
    return (
        f"Requests go to http://{names.service}:{network.SERVICE_PORT}, with the key in the Secret "
        f"{names.secret}. Only pods of its namespace with the label {names.client_label}=true may send "
        "them, if your cluster enforces NetworkPolicies."
    )


def _as_yaml(manifests: list[Manifest]) -> str:
    # Through JSON, every string becomes a plain one, and no part is written as an alias of another.
    return yaml.safe_dump_all(json.loads(json.dumps(manifests)), sort_keys=False, width=1000)
