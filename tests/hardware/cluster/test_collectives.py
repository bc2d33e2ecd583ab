import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moosearch.errors import InputError
from moosearch.hardware.catalogue import resolve_device
from moosearch.hardware.cluster.cluster import Cluster, Network
from moosearch.hardware.cluster.cluster_file import resolve_cluster
from moosearch.hardware.cluster.collectives import allreduce_plans, allreduce_seconds
from moosearch.hardware.cluster.links import LinkBehaviour
from moosearch.inputs.schema import from_plain, to_plain

#: Links that reach their data sheets, with a latency of 1 microsecond, for sums that can be done by hand.
IDEAL = (LinkBehaviour("nvlink", 1.0, 1.0, 0.0, 0.0),)


def ideal(nodes, width, **network):
    network = Network(**{"gbit_s": 80, "latency_us": 100} | network)
    return Cluster(nodes, width, "nvlink", 100, network=network, behaviours=IDEAL)


def microseconds(cluster, message_bytes, route=()):
    plans = allreduce_plans(cluster, cluster.size, message_bytes, route)
    return {plan.algorithm: 1e6 * plan.seconds for plan in plans}


def test_one_node_by_hand():
    # 8 MB take 80 microseconds at 100 GB/s.
    expected = {"ring": 14 * (1 + 10), "tree": 6 * (1 + 80), "recursive-doubling": 3 * (1 + 80)}
    assert microseconds(ideal(1, 8), 8e6) == pytest.approx(expected)


def test_two_nodes_by_hand():
    # The network carries 10 GB/s, which the four devices of a node share when all send at once.
    assert microseconds(ideal(2, 4), 8e6, route=[0, 4, 1, 5, 2, 6, 3, 7]) == pytest.approx(
        {
            "ring": 14 * (100 + 100),
            "route": 14 * (100 + 400),
            "tree": 2 * (81 + 81 + 900),
            "recursive-doubling": 81 + 81 + (100 + 3200),
            "hierarchical": 6 * (1 + 20) + (100 + 800),
        }
    )


def test_the_cheapest_depends_on_the_size():
    assert allreduce_plans(ideal(1, 8), 8, 1e3)[0].algorithm == "recursive-doubling"
    assert allreduce_plans(ideal(1, 8), 8, 1e8)[0].algorithm == "ring"
    assert allreduce_seconds(ideal(1, 8), 1, 1e8) == 0


def test_buffers():
    buffers = {plan.algorithm: plan.buffer_bytes for plan in allreduce_plans(ideal(2, 4), 8, 800)}
    assert buffers == {"ring": 100, "hierarchical": 200, "tree": 800, "recursive-doubling": 800}


@given(st.integers(1, 5), st.integers(1, 6), st.data())
def test_every_rank_hears_from_every_other(nodes, width, data):
    ranks = data.draw(st.integers(1, nodes * width))
    route = data.draw(st.permutations(range(ranks)))
    for plan in allreduce_plans(ideal(nodes, width), ranks, 1e6, route):
        heard = [{rank} for rank in range(ranks)]
        for step in plan.steps:
            for _ in range(step.repeats):
                before = [set(sources) for sources in heard]
                for sender, receiver in step.transfers:
                    heard[receiver] |= before[sender]
        assert heard == [set(range(ranks))] * ranks
        stepped = sum(
            step.repeats * seconds for step, seconds in zip(plan.steps, plan.step_seconds, strict=True)
        )
        assert plan.seconds == pytest.approx(stepped)


def test_a_route_names_each_rank_once():
    with pytest.raises(InputError, match="each rank from 0 to 3 once"):
        allreduce_plans(ideal(1, 4), 4, 1e6, [0, 1, 1, 3])


def test_nodes_without_a_network_cannot_all_reduce():
    assert math.isinf(allreduce_seconds(ideal(2, 2, kind="none"), 4, 1e6))
    assert math.isfinite(allreduce_seconds(ideal(2, 2, kind="none"), 2, 1e6))


def test_hops():
    assert [Network("torus", shape=(8,)).hops(0, node, 8) for node in range(8)] == [0, 1, 2, 3, 4, 3, 2, 1]
    assert Network("torus").hops(0, 10, 16) == 4
    assert [Network("fat-tree", nodes_per_switch=2).hops(0, node, 8) for node in (1, 2, 4)] == [2, 4, 6]
    _, latency_us = ideal(4, 1, kind="fat-tree", nodes_per_switch=2).matrices()
    assert latency_us[0] == pytest.approx([0, 100, 200, 200])


def test_the_example_keeps_bits_from_bytes_and_one_direction_from_both():
    cluster = resolve_cluster("example")
    gb_s, latency_us = cluster.matrices()
    assert list(gb_s[0]) == [0, 300, 300, 300, 25, 25, 25, 25]
    assert latency_us[3, 4] == pytest.approx(150)
    assert (cluster.place(5), cluster.device.memory_gib, cluster.device.bandwidth_gb_s) == ((1, 1), 32, 2000)
    assert from_plain(Cluster, json.loads(json.dumps(to_plain(cluster)))) == cluster


def test_a_mesh_gives_two_devices_only_one_link():
    def gb_s(name, devices):
        return Cluster().built_of(resolve_device(name), devices).link_between(0, 1).nominal_bytes_per_s / 1e9

    assert [gb_s("mi300x", devices) for devices in (2, 4, 8)] == [64, 192, 448]
    assert [gb_s("mi250x", devices) for devices in (1, 2)] == [200, 100]


# Measured with vLLM's CUDA graphs, and published in NVIDIA's aiconfigurator.
@pytest.mark.parametrize(
    ("device", "ranks", "message_bytes", "measured_us"),
    [
        ("h100-sxm", 8, 16384, 5.2),
        ("h100-sxm", 4, 2**26, 321.9),
        ("a100-80-sxm", 2, 2**20, 10.7),
        ("l40s", 8, 2**24, 15806),
    ],
)
def test_published_times(device, ranks, message_bytes, measured_us):
    cluster = Cluster().built_of(resolve_device(device), ranks)
    assert 1e6 * allreduce_seconds(cluster, ranks, message_bytes) == pytest.approx(measured_us, rel=0.55)
