"""The memory that an estimate gives SGLang's weights and pools is the share that its command sets."""

import pytest

import moosearch as ms
from moosearch.hardware.catalogue import resolve_device
from tests.deploy.launch.test_server_memory import exported, launched


@pytest.mark.parametrize(("hardware", "batch"), [("h100-sxm", 64), ("l40s", 8), ("mi300x", 256)])
def test_what_sglang_keeps_free_is_priced(hardware, batch):
    design, given = exported(model="llama-3.1-8b", hardware=hardware, batch=batch)
    kept_bytes = (design.memory_parts["activations"] + design.memory_parts["runtime"]) * 1e9
    priced_share = 1 - kept_bytes / resolve_device(hardware).usable_bytes
    assert 0 <= float(given["--mem-fraction-static"]) - priced_share < 0.001


def test_under_traffic_the_cache_is_what_the_share_leaves_beside_the_weights():
    design, given = exported(model="qwen3-8b", hardware="h100-sxm", traffic={"requests_per_second": 1})
    static_bytes = float(given["--mem-fraction-static"]) * resolve_device("h100-sxm").usable_bytes
    pool_bytes = design.specification.service.server.pool_bytes.item()
    assert pool_bytes == pytest.approx(static_bytes - design.memory_parts["weights"] * 1e9, rel=0.002)


def test_a_batch_that_fills_a_device_on_vllm_does_not_fit_on_sglang():
    keys = {"model": "llama-3.1-8b", "hardware": "h100-sxm", "batch": 600}
    assert [ms.estimate(**keys, engine=engine).feasible for engine in ("vllm", "sglang")] == [True, False]


def test_a_cap_above_vllms_blocks_is_named():
    keys = {"model": "qwen3.5-27b", "precision": "W4A16", "engine": "vllm", "hardware": "rtx-4090"}
    (reason,) = ms.estimate(**keys, traffic={"requests_per_second": 0.5}).reasons
    assert "a block of its cache for each of 256 requests" in reason


def test_an_engine_with_less_room_says_how_much_of_the_batch_it_holds():
    design = ms.estimate(model="llama-3.1-8b", engine="vllm", hardware="h100-sxm", batch=600)
    assert not any("holds only" in note for note in launched(design).notes)
    assert any("of the 600 requests" in note for note in launched(design, "sglang").notes)
