"""A cluster: nodes of devices, the links inside a node, and the network between nodes."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from moosearch.arrays import Floats
from moosearch.hardware.cluster.links import NO_LINK, Link, LinkBehaviour, fitted_behaviours
from moosearch.hardware.device import DEVICES_PER_SERVER, NVLINK_GB_S, Device, DeviceLink

NetworkKind = Literal["fully-connected", "fat-tree", "torus", "none"]
#: The kind of link between two devices of a node, and its GB/s in one direction.
PairLink = tuple[str, float]

MAX_CLUSTER_DEVICES = 1024


@dataclass(frozen=True)
class Network:
    """What joins the nodes. The devices of a node share its ports."""

    kind: NetworkKind = "fully-connected"
    #: Of one port: gigabits, as networks are sold, in one direction.
    gbit_s: float = 200.0
    #: Between the nearest two nodes. Further ones wait longer, in proportion to their hops.
    latency_us: float = 25.0
    #: In a fat tree, the nodes under one switch.
    nodes_per_switch: int = 16
    #: In a torus, the length of each side. Empty means as square as the nodes allow.
    shape: tuple[int, ...] = ()
    #: Of each node. A device sends through one of them.
    ports: int = 1

    def senders_per_port(self, senders: int) -> float:
        """How many of a node's ``senders`` share each port."""
        return max(senders / self.ports, 1.0)

    def hops(self, first: int, second: int, nodes: int) -> int:
        """The cables on the way between two of ``nodes`` nodes.

        >>> Network("torus").hops(0, 15, nodes=16), Network("fat-tree", nodes_per_switch=4).hops(0, 5, 8)
        (2, 4)
        """
        if first == second:
            return 0
        if self.kind == "fat-tree":
            # Up to the lowest switch that both are under, and down again.
            height = 1
            while first // self.nodes_per_switch**height != second // self.nodes_per_switch**height:
                height += 1
            return 2 * height
        if self.kind != "torus":
            return 1
        rows = max(side for side in range(1, math.isqrt(nodes) + 1) if nodes % side == 0)
        hops = 0
        for side in reversed(self.shape or (rows, nodes // rows)):
            apart = abs(first % side - second % side)
            hops += min(apart, side - apart)
            first, second = first // side, second // side
        return hops


@dataclass(frozen=True)
class Cluster:
    """Ranks fill one node before the next. Links that are None are those of the device that is used."""

    nodes: int = 1
    devices_per_node: int = DEVICES_PER_SERVER
    link: DeviceLink | None = None
    #: GB/s in one direction.
    link_gb_s: float | None = None
    pcie_gb_s: float | None = None
    network: Network = Network()
    #: The link between each two devices of a node, where they differ, as `nvidia-smi topo -m` shows them.
    pairs: tuple[tuple[PairLink, ...], ...] = ()
    #: What it is built of, if it says.
    device: Device | None = None
    name: str = "cluster"
    behaviours: tuple[LinkBehaviour, ...] = field(default_factory=fitted_behaviours)
    #: The rate at which `pairs` counts one NVLink.
    nvlink_gb_s: float = NVLINK_GB_S
    #: Where a node is a rack whose link spans several machines, the devices of one machine.
    devices_per_machine: int | None = None

    @classmethod
    def usual(cls, device: Device, devices: int) -> "Cluster":
        """The servers or racks in which ``devices`` of ``device`` stand if no cluster is given."""
        per_node = device.rack_devices or device.server_devices
        network = Network()
        if device.network_gbit_s:
            network = Network(gbit_s=device.network_gbit_s, ports=per_node)
        return cls(
            nodes=math.ceil(devices / per_node),
            devices_per_node=per_node,
            network=network,
            devices_per_machine=device.server_devices if device.rack_devices else None,
        )

    @property
    def machine_size(self) -> int:
        """The devices under one operating system."""
        return self.devices_per_machine or self.devices_per_node

    @property
    def size(self) -> int:
        return self.nodes * self.devices_per_node

    def place(self, rank: int) -> tuple[int, int]:
        """The node of a rank, and its device in that node."""
        return divmod(rank, self.devices_per_node)

    def built_of(self, device: Device, devices: int) -> "Cluster":
        """This cluster as a job on ``devices`` of ``device`` sees it: each link known, a rank per die."""
        ranks_in_node = min(devices, self.devices_per_node) * device.dies
        pcie_gb_s = self.pcie_gb_s or device.pcie_gb_s
        link = self.link or device.link
        if link == "pcie":
            link_gb_s = pcie_gb_s if self.pcie_gb_s or device.link != "pcie" else device.link_gb_s
        elif device.pair_gb_s and ranks_in_node <= 2:
            link_gb_s = device.pair_gb_s
        else:
            link_gb_s = min(device.link_gb_s, (device.pair_gb_s or math.inf) * max(ranks_in_node - 1, 1))
        gain = device.nvlink_gb_s / self.nvlink_gb_s
        pairs = tuple(
            tuple((kind, pcie_gb_s if kind == "pcie" else gain * gb_s) for kind, gb_s in row)
            for row in self.pairs
        )
        return replace(
            self,
            devices_per_node=self.devices_per_node * device.dies,
            devices_per_machine=self.devices_per_machine and self.devices_per_machine * device.dies,
            link=link,
            link_gb_s=self.link_gb_s or link_gb_s,
            pcie_gb_s=pcie_gb_s,
            pairs=pairs if device.dies == 1 else (),
            device=device.die,
            nvlink_gb_s=device.nvlink_gb_s,
        )

    def behaviour(self, kind: str) -> LinkBehaviour:
        """Only NVLink and PCIe were measured. The other kinds are assumed to take after NVLink."""
        by_kind = {behaviour.kind: behaviour for behaviour in self.behaviours}
        return by_kind.get(kind, by_kind["nvlink"])

    def link_between(self, first: int, second: int) -> Link:
        """The link between two different ranks."""
        (first_node, first_device), (second_node, second_device) = self.place(first), self.place(second)
        if first_node != second_node:
            return self._network_link(self.network.hops(first_node, second_node, self.nodes))
        kind, gb_s = (
            self.pairs[first_device][second_device]
            if self.pairs
            else (self.link or "pcie", self.link_gb_s or self._host_gb_s)
        )
        if kind == "none":
            return NO_LINK
        behaviour = self.behaviour(kind)
        return Link(kind, gb_s * 1e9, gb_s * 1e9 * behaviour.bandwidth_share, behaviour.latency_us * 1e-6)

    @property
    def _host_gb_s(self) -> float:
        return self.pcie_gb_s or Device.pcie_gb_s

    def _network_link(self, hops: int) -> Link:
        if self.network.kind == "none":
            return NO_LINK
        distance = hops / (2 if self.network.kind == "fat-tree" else 1)
        # A message reaches the network card over PCIe. In a torus it also takes up each cable on its way.
        nominal = 1e9 * min(self.network.gbit_s / 8, self._host_gb_s)
        reached = nominal * self.behaviour("network").bandwidth_share
        reached /= hops if self.network.kind == "torus" else 1
        return Link("network", nominal, reached, self.network.latency_us * 1e-6 * distance)

    def matrices(self) -> tuple[Floats, Floats]:
        """Nominal GB/s in one direction, and latency in microseconds, between each two ranks.

        From a rank to itself both are 0.
        """
        gb_s, latency_us = np.zeros((2, self.size, self.size))
        for first in range(self.size):
            for second in range(first):
                link = self.link_between(first, second)
                gb_s[first, second], latency_us[first, second] = (
                    link.nominal_bytes_per_s / 1e9,
                    link.latency_s * 1e6,
                )
        return gb_s + gb_s.T, latency_us + latency_us.T

    def describe(self) -> str:
        """A sentence for a run's notes."""
        if self.pairs:
            kinds = {kind for row, links in enumerate(self.pairs) for kind, _ in links[:row]}
            inside = " and ".join(sorted(kinds))
        else:
            inside = self.link or "the hardware's own links"
            inside += (
                f" at {self.link_gb_s:g} GB/s each way" if self.link_gb_s and self.link != "none" else ""
            )
        text = f"{self.name}: {self.nodes} x {self.devices_per_node} devices"
        if self.devices_per_node > 1:
            text += f", joined in a node by {inside}"
        if self.nodes > 1 and self.network.kind != "none":
            text += (
                f"; between nodes a {self.network.kind} network of {self.network.gbit_s:g} Gb/s "
                f"({self.network.gbit_s / 8:g} GB/s) and {self.network.latency_us:g} microseconds"
            )
            if self.network.ports > 1:
                text += f", on each of a node's {self.network.ports} ports"
        return text + "."
