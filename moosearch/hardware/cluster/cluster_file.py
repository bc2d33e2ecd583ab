"""A user's cluster: a YAML file, keys in a config, pasted ``nvidia-smi topo -m`` output, or the example."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import Field, ValidationInfo, field_validator, model_validator

from moosearch.errors import InputError, blame
from moosearch.hardware.catalogue import FILE_SUFFIXES, resolve_device
from moosearch.hardware.cluster.cluster import MAX_CLUSTER_DEVICES, Cluster, Network, NetworkKind, PairLink
from moosearch.hardware.cluster.nvidia_smi import is_topology_matrix, parse_topology_matrix
from moosearch.hardware.device import Device, DeviceLink
from moosearch.hardware.device_file import DeviceKeys, Figure
from moosearch.inputs.documents import MAX_YAML_BYTES, read_document, read_package_data
from moosearch.inputs.names import fold, match
from moosearch.inputs.schema import Count, Many, Schema, Text, located, validate, validate_document
from moosearch.inputs.text import PathLike, read_text

EXAMPLE = "example"


class ClusterKeys(Schema):
    """The keys of a cluster file. Each rate names its unit, because GB/s and Gb/s differ eightfold."""

    name: Annotated[Text, Field(max_length=100)] = "cluster"
    hardware: Text | DeviceKeys | None = None
    nodes: Count = 1
    devices_per_node: Count | None = None
    link: DeviceLink | None = None
    link_gb_s: Figure | None = None
    link_gb_s_both_directions: Figure | None = None
    pcie_gb_s: Figure | None = None
    #: One node's ``nvidia-smi topo -m``: the text itself, or a file that holds it.
    nvidia_smi: Annotated[str, Field(min_length=1, max_length=MAX_YAML_BYTES)] | None = None
    network: NetworkKind = Network.kind
    network_gbit_s: Figure = Network.gbit_s
    network_ports: Count = Network.ports
    network_latency_us: Figure = Network.latency_us
    nodes_per_switch: Annotated[Count, Field(ge=2)] = Network.nodes_per_switch
    torus_shape: Many[Count] | None = None

    @field_validator("link", "network", mode="before")
    @classmethod
    def _any_case(cls, value: Any, info: ValidationInfo) -> str:
        known = get_args(DeviceLink if info.field_name == "link" else NetworkKind)
        return match(str(value), known, str(info.field_name))

    @model_validator(mode="after")
    def _consistent(self) -> "ClusterKeys":
        if self.link_gb_s and self.link_gb_s_both_directions:
            raise InputError("give link_gb_s or link_gb_s_both_directions, not both.", "link_gb_s")
        if self.nvidia_smi and (self.link or self.link_gb_s or self.link_gb_s_both_directions):
            raise InputError("nvidia_smi gives the links, so leave out link and its rate.", "nvidia_smi")
        if self.link in ("nvlink", "infinity-fabric") and not (
            self.link_gb_s or self.link_gb_s_both_directions
        ):
            raise InputError(f"link: {self.link} needs link_gb_s, its GB/s in one direction.", "link")
        if not self.devices_per_node and not self.nvidia_smi:
            raise InputError('the key "devices_per_node" is missing.')
        if self.torus_shape and (self.network != "torus" or math.prod(self.torus_shape) != self.nodes):
            raise InputError(
                f"torus_shape needs network: torus, and sides whose product is {self.nodes}.", "torus_shape"
            )
        return self

    def cluster(self, folder: Path) -> Cluster:
        """The cluster. The files that it names are looked for in ``folder``."""
        hardware = self.hardware
        if isinstance(hardware, str) and hardware.lower().endswith(FILE_SUFFIXES):
            hardware = str(folder / hardware)
        with blame("hardware"):
            device = resolve_device(hardware) if hardware else None
        with blame("nvidia_smi"):
            pairs = self._pairs(folder, self.pcie_gb_s or (device or Device).pcie_gb_s)
        per_node = self.devices_per_node or len(pairs)
        if pairs and per_node != len(pairs):
            raise InputError(
                f"devices_per_node is {per_node}, but nvidia_smi shows {len(pairs)}.", "devices_per_node"
            )
        if self.nodes * per_node > MAX_CLUSTER_DEVICES:
            raise InputError(f"more than the limit of {MAX_CLUSTER_DEVICES:,} devices in a cluster.", "nodes")
        network = Network(
            kind=self.network,
            gbit_s=self.network_gbit_s,
            latency_us=self.network_latency_us,
            nodes_per_switch=self.nodes_per_switch,
            shape=tuple(self.torus_shape or ()),
            ports=self.network_ports,
        )
        both = self.link_gb_s_both_directions
        link_gb_s = both / 2 if both else self.link_gb_s
        return Cluster(
            self.nodes, per_node, self.link, link_gb_s, self.pcie_gb_s, network, pairs, device, self.name
        )

    def _pairs(self, folder: Path, pcie_gb_s: float) -> tuple[tuple[PairLink, ...], ...]:
        if not self.nvidia_smi:
            return ()
        if "\n" in self.nvidia_smi:
            return parse_topology_matrix(self.nvidia_smi, "nvidia_smi", pcie_gb_s)
        path = folder / self.nvidia_smi
        return parse_topology_matrix(read_text(path, MAX_YAML_BYTES), str(path), pcie_gb_s)


def resolve_cluster(value: PathLike | Mapping[str, Any] | ClusterKeys) -> Cluster:
    """The cluster that ``example``, a file, or the keys of such a file stand for."""
    if isinstance(value, str) and fold(value) == EXAMPLE:
        value = read_package_data(__package__, "example_cluster.yaml")
    if isinstance(value, Mapping | ClusterKeys):
        return validate(ClusterKeys, value).cluster(Path())
    text = read_text(value, MAX_YAML_BYTES)
    if is_topology_matrix(text) and not str(value).lower().endswith(FILE_SUFFIXES):
        pairs = parse_topology_matrix(text, str(value), Device.pcie_gb_s)
        return Cluster(devices_per_node=len(pairs), pairs=pairs, name=Path(value).stem)
    document = read_document(value)
    keys = validate_document(ClusterKeys, document)
    try:
        cluster = keys.cluster(Path(value).parent)
    except InputError as error:
        raise located(error, document) from None
    return cluster if "name" in keys.model_fields_set else replace(cluster, name=Path(value).stem)
