"""The pods that run a pool's servers.

A replica on one machine is a pod of a Deployment. A replica that spans machines has a pod in each of several
StatefulSets, one for each of its nodes: the pods with one ordinal belong together, and find the first of them
by its name in DNS. All of a pool's workloads therefore have the pool's count of replicas.
"""

import math
from dataclasses import dataclass, replace

from moosearch.deploy.kubernetes.containers import EVERY_ADDRESS, HUB_TOKEN_ENTRY, Pod, from_pod, from_secret
from moosearch.deploy.kubernetes.images import engine_image
from moosearch.deploy.kubernetes.naming import Manifest, Names
from moosearch.deploy.kubernetes.storage import VOLUME_FOLDER, Storage
from moosearch.deploy.launch.command import HEAD_ADDRESS, NODE_RANK, Command
from moosearch.deploy.launch.listening import NODE_INTERFACE, reachable
from moosearch.deploy.launch.prompt_cache import PromptCache
from moosearch.deploy.launch.router import STARTUP_SECONDS, Endpoint
from moosearch.deploy.launch.servers import PoolCommand
from moosearch.errors import InputError
from moosearch.hardware.device import GIB
from moosearch.runs.specification import Specification

#: Every pod has its own address, so all servers have one port.
SERVER_PORT = 8000
#: What the vendors' device plug-ins call one device, as software sees it.
GPU_RESOURCES = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu"}

_POD_INTERFACE = "eth0"
_CACHE_FOLDER = "/cache"
_ORDINAL_LABEL = "apps.kubernetes.io/pod-index"
#: Allowances for an engine's processes, of which there is one for each device and a few more. They only steer
#: the scheduler, since no limit is set.
_HOST_GIB_FOR_A_PROCESS, _MORE_PROCESSES = 4, 2
#: The engines' processes talk through shared memory, of which a container has only 64 MiB by default.
_SHARED_GIB_FOR_A_DEVICE = 4


@dataclass(frozen=True)
class PoolWorkloads:
    names: Names
    spec: Specification
    servers: PoolCommand
    storage: Storage
    #: Whether a router must be able to call each replica by name.
    has_named_replicas: bool = False

    @property
    def kind(self) -> str:
        return "StatefulSet" if self.has_named_replicas or self.servers.nodes > 1 else "Deployment"

    @property
    def components(self) -> list[str]:
        """The kind of pod on each node of a replica. The first takes the requests."""
        role = self.servers.pool.role
        return [role, *(f"{role}-node{rank}" for rank in range(1, self.servers.nodes))]

    def host_name(self, ordinal: int | str) -> str:
        """The name in DNS of a replica's first pod."""
        return f"{self.names.part(self.servers.pool.role)}-{ordinal}.{self.names.peers_service}"

    def manifests(self) -> list[Manifest]:
        """
        Raises:
            InputError: No published image can run these servers.
        """
        command = self.servers.command
        if self.servers.nodes > 1 and not command.other_nodes:
            raise InputError(
                f"One copy of this design spans {self.servers.nodes} machines, which {self.spec.engine.name} "
                "joins through programs that these manifests cannot start. Export it without --to "
                "kubernetes, or search with engine: vllm or sglang."
            )
        manifests = [self._workload(self._pod(rank)) for rank in range(self.servers.nodes)]
        if command.files:
            manifests.insert(0, self.names.manifest("v1", "ConfigMap", self._config_map, data=command.files))
        return manifests

    @property
    def _config_map(self) -> str:
        return self.names.part(self.servers.pool.role)

    def _workload(self, pod: Pod) -> Manifest:
        replicas = self.servers.pool.deployment.replicas
        if self.kind == "Deployment":
            # An update must not wait for a spare GPU.
            strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
            return pod.workload(
                self.kind, replicas, strategy=strategy, progressDeadlineSeconds=STARTUP_SECONDS
            )
        # Each StatefulSet would roll at its own pace, and so break every replica that spans them at once.
        updates = "OnDelete" if self.servers.nodes > 1 else "RollingUpdate"
        return pod.workload(
            self.kind,
            replicas,
            serviceName=self.names.peers_service,
            podManagementPolicy="Parallel",
            updateStrategy={"type": updates},
        )

    def _pod(self, node_rank: int) -> Pod:
        image = engine_image(self.spec.engine.name, self.servers.pool.deployment.device)
        command, variables = self._command(node_rank), self._node_variables(node_rank)
        if self.storage.uses_hub:
            command = command.with_environment({"HF_HOME": _CACHE_FOLDER, "LLAMA_CACHE": _CACHE_FOLDER})
            variables["HF_TOKEN"] = from_secret(self.names, HUB_TOKEN_ENTRY, optional=True)
        pod = Pod.running(self.names, self.components[node_rank], image, command, variables)
        self._add_resources(pod)
        self._add_volumes(pod)
        # The other nodes take no requests. The first one's probes fail when they do.
        if node_rank == 0:
            pod.listen(SERVER_PORT, ready="/ready" if self.spec.engine.name == "sglang" else "/health")
            pod.annotations |= self._annotations()
        return pod

    def _annotations(self) -> dict[str, str]:
        """From these the router learns a pod's ports, and how it passes a KV cache."""
        annotations = {}
        endpoint = Endpoint.of(self.servers, EVERY_ADDRESS, copy=0)
        if endpoint.bootstrap_port:
            annotations["sglang.ai/bootstrap-port"] = str(endpoint.bootstrap_port)
        if endpoint.connector:
            annotations["smg.ai/kv-connector"] = endpoint.connector
        ports = range(SERVER_PORT, SERVER_PORT + self.servers.command.request_ports)
        if len(ports) > 1:
            annotations["smg.ai/worker-ports"] = ",".join(map(str, ports))
        return annotations

    def _command(self, node_rank: int) -> Command:
        command = reachable(self.servers.with_private_ports(0), EVERY_ADDRESS)
        command = command.with_option("--port", str(SERVER_PORT))
        if node_rank > 0 and command.other_nodes:
            return replace(command, words=command.other_nodes)
        return command

    def _node_variables(self, node_rank: int) -> dict[str, Manifest]:
        """What the user of a script would set on each machine of a replica."""
        if self.servers.nodes == 1:
            return {}
        variables: dict[str, Manifest] = {NODE_INTERFACE: {"value": _POD_INTERFACE}}
        if node_rank == 0:
            return variables | {HEAD_ADDRESS: from_pod("status.podIP")}
        return variables | {
            NODE_RANK: {"value": str(node_rank)},
            "REPLICA": from_pod(f"metadata.labels['{_ORDINAL_LABEL}']"),
            HEAD_ADDRESS: {"value": self.host_name("$(REPLICA)")},
        }

    @property
    def _devices_in_a_pod(self) -> int:
        deployment = self.servers.pool.deployment
        return 0 if deployment.device.vendor == "cpu" else deployment.ranks // self.servers.nodes

    @property
    def _host_cache_gib(self) -> float:
        deployment = self.servers.pool.deployment
        if self.spec.engine.name == "llama.cpp":
            cache = PromptCache.of(self.spec, deployment)
            return (cache.cache_bytes + cache.checkpoint_bytes) / GIB
        return (deployment.kv_offload_gib or 0) / self.servers.nodes

    def _add_resources(self, pod: Pod) -> None:
        deployment, devices = self.servers.pool.deployment, self._devices_in_a_pod
        weights_gib = self.spec.predicted_bytes() / GIB
        processes = devices + _MORE_PROCESSES
        memory_gib = processes * _HOST_GIB_FOR_A_PROCESS + self._host_cache_gib
        if not devices or deployment.offload:
            # llama.cpp maps the whole file.
            memory_gib += weights_gib
        requests: Manifest = {"cpu": processes, "memory": _quantity(memory_gib)}
        if self.storage.fetches_model:
            requests["ephemeral-storage"] = _quantity(weights_gib)
        pod.container["resources"] = {"requests": requests}
        if devices:
            resource = GPU_RESOURCES[deployment.device.vendor]
            requests[resource] = devices
            pod.container["resources"]["limits"] = {resource: devices}
            pod.fields["tolerations"] = [{"key": resource, "operator": "Exists", "effect": "NoSchedule"}]

    def _add_volumes(self, pod: Pod) -> None:
        if self._devices_in_a_pod:
            # vLLM keeps the host's prefix cache there too.
            shared_gib = self._devices_in_a_pod * _SHARED_GIB_FOR_A_DEVICE + self._host_cache_gib
            memory = {"emptyDir": {"medium": "Memory", "sizeLimit": _quantity(shared_gib)}}
            pod.mount("shared-memory", "/dev/shm", memory)
        if self.storage.uses_hub:
            pod.mount("cache", _CACHE_FOLDER, {"emptyDir": {}})
        if self.storage.copies:
            claim = {"persistentVolumeClaim": {"claimName": self.names.volume_claim, "readOnly": True}}
            pod.mount("weights", VOLUME_FOLDER, claim, read_only=True)
        if self.servers.command.files:
            pod.mount_files(self._config_map)


def _quantity(gib: float) -> str:
    return f"{math.ceil(gib)}Gi"
