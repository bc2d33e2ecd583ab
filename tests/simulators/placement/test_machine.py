import json
from dataclasses import replace

import numpy as np
import pytest

from moosearch.errors import InputError
from moosearch.hardware.catalogue import resolve_device
from moosearch.hardware.device import Device
from moosearch.hardware.pricing import PricingKeys, choose_pricing
from moosearch.inputs.schema import from_plain, to_plain
from moosearch.inputs.storage import to_json
from moosearch.simulators.placement.machine import Machine, build_machine

CPU = Device("desktop", "Desktop", "CPU", "cpu", 64, 80, 1, 100, shared_memory=True, link="none")


def machine(*names, host=CPU, basis="own", link_gb_s=None, link_latency_us=None):
    devices = [*map(resolve_device, names), host]
    built = build_machine(devices, choose_pricing(devices, PricingKeys(basis=basis)))
    return built.with_link(link_gb_s, link_latency_us)


def test_the_host_comes_first_and_like_devices_are_numbered():
    built = machine("rtx-4090", "rtx-3090", "rtx-4090", "mi250x")
    assert built.names == ["desktop", "rtx-4090:0", "rtx-3090", "rtx-4090:1", "mi250x:0", "mi250x:1"]
    assert [built.find(name) for name in ("CPU", "host", "gpu", "gpu2", "RTX 3090", "rtx-4090:1")] == [
        0,
        0,
        1,
        3,
        2,
        3,
    ]


def test_the_host_is_paid_for_once():
    hours = 3 * 8760
    assert machine("rtx-4090").column("usd_per_hour") == pytest.approx(
        [1000 / hours + 0.015, 1599 / hours + 0.0675]
    )
    priced = machine("rtx-4090", host=replace(CPU, purchase_usd=2000))
    assert priced.units[0].usd_per_hour == pytest.approx(2000 / hours + 0.015)


def test_an_unknown_price_stays_unknown_when_stored():
    restored = from_plain(Machine, json.loads(to_json(to_plain(machine("rtx-4090", basis="rent")))))
    assert np.isnan(restored.units[0].usd_per_hour)
    assert restored.units[1].usd_per_hour == 0.34


def test_a_copy_pays_for_each_link_that_it_crosses():
    seconds = machine("rtx-4090", "t4", link_latency_us=100).copy_seconds(np.array([24e9]))[0]
    assert seconds == pytest.approx(np.array([[0, 1.0001, 2.0001], [1.0001, 0, 3.0002], [2.0001, 3.0002, 0]]))
    assert machine("t4", link_gb_s=2, link_latency_us=0).copy_seconds(np.array([1e9]))[0, 0, 1] == 0.5


@pytest.mark.parametrize(("names", "cause"), [((), "needs a GPU or an NPU"), (("t4",) * 9, "limit of 8")])
def test_too_few_or_too_many_devices_are_refused(names, cause):
    with pytest.raises(InputError, match=cause):
        machine(*names)
