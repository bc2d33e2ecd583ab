"""The groups of like servers that make up a design, and how their copies are shared out among machines."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from moosearch.design.deployment import Deployment
from moosearch.hardware.cluster.cluster import Cluster

#: A ``server`` answers whole requests. The other two each do one phase, and the KV cache passes between them.
Role = Literal["server", "prefill", "decode"]

#: For each vendor, the variable that gives a process some of a machine's devices.
VISIBLE_DEVICES = {
    "nvidia": "CUDA_VISIBLE_DEVICES",
    "amd": "HIP_VISIBLE_DEVICES",
    "intel": "ZE_AFFINITY_MASK",
}


@dataclass(frozen=True)
class Pool:
    role: Role
    #: Its own hardware and replicas. It names no other pool.
    deployment: Deployment

    @property
    def size_in_words(self) -> str:
        """A sentence without its full stop."""
        deployment = self.deployment
        subject = "The design" if self.role == "server" else f"The {self.role} pool"
        replicas = "1 replica" if deployment.replicas == 1 else f"{deployment.replicas} replicas, each"
        return f"{subject} has {replicas} on {deployment.devices} x {deployment.device.name}"

    @property
    def ranks_per_machine(self) -> int:
        deployment, device = self.deployment, self.deployment.device
        # An offload was priced with a host's whole memory and bandwidth.
        if device.shared_memory or deployment.offload or device.vendor not in VISIBLE_DEVICES:
            return deployment.ranks
        cluster = deployment.cluster or Cluster.usual(device, deployment.devices)
        return cluster.machine_size * device.dies

    @property
    def copies_by_machine(self) -> list[int]:
        """The replicas on each machine, or on each group of machines that one copy spans.

        All have as many, but the last may have fewer.
        """
        replicas = self.deployment.replicas
        most = max(self.ranks_per_machine // self.deployment.ranks, 1)
        machines = math.ceil(replicas / most)
        copies = math.ceil(replicas / machines)
        return [*[copies] * (machines - 1), replicas - copies * (machines - 1)]


def pools_of(deployment: Deployment) -> list[Pool]:
    """One pool of whole servers, or the prefill pool and then the decode pool."""
    if deployment.prefill is None:
        return [Pool("server", deployment)]
    return [Pool("prefill", deployment.prefill), Pool("decode", replace(deployment, prefill=None))]


def fit_one_machine(pools: list[Pool]) -> bool:
    if len({pool.deployment.device.id for pool in pools}) > 1:
        return False
    if any(pool.deployment.machines > 1 for pool in pools):
        return False
    ranks = sum(pool.deployment.ranks * pool.deployment.replicas for pool in pools)
    return ranks <= min(pool.ranks_per_machine for pool in pools)
