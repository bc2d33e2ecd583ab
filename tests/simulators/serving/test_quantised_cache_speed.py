"""What llama.cpp pays to unpack a quantised KV cache, against its users' measurements."""

import pytest

from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import load_engine
from moosearch.hardware.catalogue import resolve_device
from moosearch.models.load import load_language_model
from moosearch.simulators.calibration.measurements import Measurement, Subject, ratios
from moosearch.simulators.serving.fitted import Calibration


def token_ms(model, device, kv_cache, depth, engine="llama.cpp", precision="Q4_0", **fields):
    model = load_language_model(model)
    subject = Subject(model, load_engine(engine), precision, (precision,) * len(model.tensors))
    deployment = Deployment(resolve_device(device), kv_cache=kv_cache, **fields)
    step = Measurement(subject, deployment, Workload(0, 2, cached_tokens=depth), "decode", 1.0)
    return ratios([step], Calibration.load())[0]


def test_sycl_widens_the_whole_cache_in_every_step():
    """ggml-org/llama.cpp#26581: 15.15 tokens a second with F16, and 9.66 with Q4_0."""
    wide, narrow = (token_ms("qwen3.5-27b", "arc-pro-b70", kv, 131_072) for kv in ("F16", "Q4_0"))
    assert wide / narrow == pytest.approx(9.66 / 15.15, rel=0.05)
    assert 1000 / narrow == pytest.approx(9.66, rel=0.2)


def test_on_rdna4_the_narrowest_cache_is_the_slowest():
    """ggml-org/llama.cpp#27796: 23.44, 22.43 and 18.56 tokens a second on an R9700."""
    f16, q8, q4 = (token_ms("qwen3.5-27b", "r9700", kv, 16_384) for kv in ("F16", "Q8_0", "Q4_0"))
    assert q8 - f16 == pytest.approx(1000 / 22.43 - 1000 / 23.44, rel=0.1)
    assert 0.5 < (q4 - f16) / (1000 / 18.56 - 1000 / 23.44) < 1


@pytest.mark.parametrize(
    ("model", "device", "kv_cache", "tokens_per_second"),
    [
        # The same issue, with a Q4_1 cache; and AesSedai's in discussion 357 of ik_llama.cpp.
        ("qwen3.5-27b", "rx-9070-xt", "Q4_0", {8192: 26.81, 106_496: 11.16}),
        ("qwen3-235b-a22b", "rtx-3090", "Q8_0", {2048: 12.11, 15_872: 9.02}),
    ],
)
def test_a_step_grows_with_the_depth_as_measured(model, device, kv_cache, tokens_per_second):
    shallow, deep = tokens_per_second
    growth_ms = token_ms(model, device, kv_cache, deep) - token_ms(model, device, kv_cache, shallow)
    assert growth_ms == pytest.approx(
        1000 / tokens_per_second[deep] - 1000 / tokens_per_second[shallow], rel=0.1
    )


def test_it_is_faster_where_no_query_heads_share_a_value_and_nothing_is_copied():
    def is_faster(model, device, **fields):
        return token_ms(model, device, "Q8_0", 4000, **fields) < token_ms(
            model, device, "F16", 4000, **fields
        )

    assert is_faster("llama-2-7b", "rtx-4090")
    assert not is_faster("qwen2.5-7b", "rtx-4090")
    assert not is_faster("llama-2-7b", "arc-b580")
    assert not is_faster("llama-2-7b", "rtx-4090", batch=4, unified_cache=True)


def test_a_bare_eight_bit_cache_on_another_engine_is_still_faster():
    wide, narrow = (token_ms("llama-3.1-8b", "h100-sxm", kv, 32768, "vllm", "BF16") for kv in ("F16", "FP8"))
    assert narrow < wide
