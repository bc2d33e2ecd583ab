"""A CPU build with BLAS converts the weights to floats in every pass of 32 tokens or more."""

import numpy as np
import pytest

from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import load_engine
from moosearch.hardware.catalogue import resolve_device
from moosearch.hardware.cpu import InstructionSet
from moosearch.hardware.discovery import cpu_device
from moosearch.models.load import load_language_model
from moosearch.simulators.calibration.adjust import adjust
from moosearch.simulators.calibration.measurements import Measurement, Subject, ratios
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.parameters import parameters, scope_of

CPU = cpu_device("one core", 1, 2.6, InstructionSet("avx512", 512, 1, 4), memory_gib=16)
#: For each prompt length and batch, llama-batched-bench's processor milliseconds for the prompts and for a
#: decode step, as medians of five. SmolLM2 135M's shapes in Q8_0 on one thread, on build 9222 with MKL.
RECORDED_MS = {
    (48, 1): (403, 38.6),
    (48, 2): (478, 63.0),
    (48, 3): (666, 93.1),
    (48, 4): (850, 112.0),
    (112, 1): (641, 44.5),
    (112, 2): (1104, 91.8),
    (112, 3): (1761, 128.4),
    (112, 4): (2048, 188.8),
}


def subject_of(name, precision="Q8_0"):
    model = load_language_model(name)
    return Subject(model, load_engine("llama.cpp"), precision, (precision,) * len(model.tensors))


def rows_of(subject, prompt_ms, decode_ms, device=CPU):
    deployment = Deployment(device)
    prompts = [
        Measurement(subject, deployment, Workload(tokens, 1), "prefill", milliseconds)
        for tokens, milliseconds in prompt_ms.items()
    ]
    return [*prompts, Measurement(subject, deployment, Workload(0, 12), "decode", decode_ms)]


def predicted_ms(subject, prompts, calibration, device=CPU):
    """Of each prompt, and last of a decode step."""
    return ratios(rows_of(subject, dict.fromkeys(prompts, 1.0), 1.0, device), calibration)


def convert_ns(calibration):
    return calibration.values(scope_of("llama.cpp", CPU))[parameters().column["convert_ns"]]


def block_weights(subject):
    return sum(tensor.shape.parameters for tensor in subject.model.tensors if tensor.block is not None)


def test_the_fixed_cost_of_a_real_build_is_found():
    subject, prompts, steps = subject_of("smollm2-135m"), [], []
    for (tokens, batch), (prompts_ms, step_ms) in RECORDED_MS.items():
        deployment = Deployment(CPU, batch=batch)
        prompts.append(Measurement(subject, deployment, Workload(tokens, 1), "prefill", prompts_ms))
        steps.append(
            Measurement(subject, deployment, Workload(0, 12, cached_tokens=tokens), "decode", step_ms)
        )
    fitted = adjust(prompts + steps, Calibration.load())
    # Other runs of this build, on a real server, showed 200 to 240 ms.
    assert convert_ns(fitted) * block_weights(subject) / 1e6 == pytest.approx(220, rel=0.2)
    # The shortest prompt is the one that a fit without the cost misses most, by 43 %.
    assert ratios(prompts, fitted)[0] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("true_ns", [0.0, 2.0])
def test_a_known_cost_is_recovered_and_none_is_invented(true_ns):
    subject, prompts = subject_of("llama-3.2-1b", "Q4_0"), [32, 64, 128, 512]
    *plain_ms, decode_ms = 1.5 * predicted_ms(subject, prompts, Calibration.load())
    prompt_ms = np.array(plain_ms) + true_ns * block_weights(subject) / 1e6
    rows = rows_of(subject, dict(zip(prompts, prompt_ms, strict=True)), decode_ms)
    assert convert_ns(adjust(rows, Calibration.load())) == pytest.approx(true_ns, rel=0.15)


def test_prompts_of_one_size_leave_it_off():
    rows = rows_of(subject_of("smollm2-135m"), {48: 403}, 38.6)
    assert convert_ns(adjust(rows, Calibration.load())) == 0


def test_only_large_passes_on_a_cpu_pay_it():
    subject, built_in = subject_of("smollm2-135m"), Calibration.load()
    with_blas = Calibration({**built_in.settings, (): {**built_in.settings[()], "convert_ns": 2.0}})
    prompts, pass_ms = [31, 32, 512, 1024], 2.0 * block_weights(subject) / 1e6
    for device, passes in ((CPU, [0, 1, 1, 2, 0]), (resolve_device("rtx-4090"), [0] * 5)):
        before, after = (predicted_ms(subject, prompts, fit, device) for fit in (built_in, with_blas))
        assert after - before == pytest.approx(pass_ms * np.array(passes))
    assert convert_ns(built_in) == convert_ns(Calibration.unfitted()) == 0
