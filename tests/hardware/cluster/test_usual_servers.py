"""Where devices stand if no cluster is given: servers with a port for each device, and NVL72 racks."""

from dataclasses import replace

import numpy as np
import pytest

from moosearch.design.deployment import Deployment
from moosearch.errors import InputError
from moosearch.hardware.catalogue import resolve_device
from moosearch.hardware.cluster.cluster_file import resolve_cluster
from moosearch.hardware.device_file import read_devices

GIGABYTE = np.array([1e9])


def test_nvlink_joins_a_rack_of_72_that_has_four_to_a_machine():
    wide = Deployment(resolve_device("gb200"), 80, split="expert")
    assert [wide.fabric.link_between(0, rank).kind for rank in (4, 71, 72)] == ["nvlink", "nvlink", "network"]
    assert replace(wide, devices=32).machines == 8


def test_a_port_for_each_device_carries_only_that_devices_bytes():
    deployment = Deployment(resolve_device("h200"), 16, split="expert")
    link = deployment.fabric.link_between(0, 15)
    assert link.nominal_bytes_per_s == 400e9 / 8
    # Nearly every token visits the other node, and comes back.
    port_s = 2 * 1e9 / link.bytes_per_s
    assert port_s < deployment.all_to_all_seconds(GIGABYTE, 8)[0] < 1.8 * port_s


def test_a_cluster_with_eight_ports_is_as_fast_as_the_usual_servers():
    usual = Deployment(resolve_device("h200"), 16)
    keys = {"nodes": 2, "devices_per_node": 8, "network_gbit_s": 400}
    one, eight = (replace(usual, cluster=resolve_cluster(keys | {"network_ports": n})) for n in (1, 8))
    assert eight.allreduce_seconds(GIGABYTE) == pytest.approx(usual.allreduce_seconds(GIGABYTE))
    assert one.allreduce_seconds(GIGABYTE) > 2 * usual.allreduce_seconds(GIGABYTE)


def test_a_rack_of_a_users_device_is_whole_servers(tmp_path):
    path = tmp_path / "device.yaml"
    figures = (
        "name: mine\nvendor: nvidia\nmemory_gib: 80\nbandwidth_gb_s: 3000\nfp16_tflops: 900\ntdp_w: 700\n"
    )
    path.write_text(figures + "server_devices: 4\nrack_devices: 36\n")
    assert Deployment(read_devices(path)[0], 40).fabric.nodes == 2
    path.write_text(figures + "rack_devices: 36\n")
    with pytest.raises(InputError, match="whole servers of 8"):
        read_devices(path)
