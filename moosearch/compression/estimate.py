"""What a build will take on this machine, from the model's shapes and two timed products."""

import time
from dataclasses import dataclass
from functools import cache
from typing import Any

from moosearch.accuracy.compensation.arithmetic import product_precision, work_device
from moosearch.accuracy.compensation.moments import panel_spans
from moosearch.accuracy.compensation.statistics import calibration_tokens
from moosearch.accuracy.profiling.compensated_costs import EXPERTS_SAMPLED
from moosearch.inputs.extras import require
from moosearch.models.language import LanguageModel
from moosearch.models.tensors import TensorShape

# The next four are fitted to the builds of ``benchmarks/compensation_gain.py``, on one core of an AMD EPYC.
#: The whole sweep takes this many times as long as its large products.
_SWEEP_OVER_PRODUCTS = 1.5
#: Choosing the scales and the codes, packing and writing, on one thread.
_SECONDS_A_WEIGHT = 30e-9
#: Python, PyTorch and numba themselves.
_PROGRAM_BYTES = 600_000_000
#: The allocator holds on to as much again as is in use, up to about this.
_MOST_UNRETURNED_BYTES = 1_100_000_000
#: The rounded tensors are kept beside the statistics. Few plans need more than Q6_K's bytes.
_ROUNDED_BYTES_A_WEIGHT = 0.82
#: A profile rounds a sample of each tensor to every format, in both ways. ggml's part of that varies with its
#: build.
_PROFILE_SECONDS_A_TENSOR = 0.6
_PROFILE_TOKENS = 2048
_TIMED_WIDTH = 1024


@dataclass(frozen=True)
class BuildEstimate:
    #: The wall time of the sweep over the calibration text, which a profile shares.
    statistics_seconds: float
    rounding_seconds: float
    #: What a profile of llama.cpp's formats adds to the sweep, on 2,048 tokens and without pruning.
    profile_seconds: float
    #: Of the work folder, without the 16-bit file and the result.
    disk_bytes: int
    memory_bytes: int


def estimate_build(model: LanguageModel, tokens: int | None = None) -> BuildEstimate:
    """For a build on ``tokens`` tokens of text. IQ2 and IQ3, which search a codebook, take longer."""
    torch = require("torch", "profile")
    tokens = tokens or calibration_tokens(model)
    fast_rate = operations_a_second(product_precision(work_device().type))
    single_rate = operations_a_second(torch.float32)
    inputs = _distinct_inputs(model)
    shapes = [tensor.shape for tensor in model.tensors]
    weights = sum(shape.parameters for shape in shapes)

    forward = sum(tensor.shape.flops_per_token for tensor in model.tensors if tensor.block is not None)
    moments = sum(2 * shape.active_experts * _kept_moments(shape) for _, shape in inputs)
    factorising = sum(shape.experts * shape.columns**3 / 3 for _, shape in inputs)
    sampled_factorising = sum(
        min(shape.experts, EXPERTS_SAMPLED) * shape.columns**3 / 3 for _, shape in inputs
    )
    passing_on = sum(shape.parameters * shape.columns for shape in shapes)
    choosing_seconds = weights * _SECONDS_A_WEIGHT / torch.get_num_threads()

    states_bytes = 4 * tokens * model.hidden_size
    moments_bytes = sum(2 * shape.experts * _kept_moments(shape) for _, shape in inputs)
    peak_bytes = _peak_bytes(model, inputs, states_bytes)
    return BuildEstimate(
        statistics_seconds=_SWEEP_OVER_PRODUCTS * tokens * (forward + moments) / fast_rate,
        rounding_seconds=2 * factorising / single_rate + passing_on / fast_rate + choosing_seconds,
        profile_seconds=_SWEEP_OVER_PRODUCTS * _PROFILE_TOKENS * 2 * forward / fast_rate
        + 2 * sampled_factorising / single_rate
        + len(shapes) * _PROFILE_SECONDS_A_TENSOR / torch.get_num_threads(),
        disk_bytes=int(moments_bytes + 2 * states_bytes + _ROUNDED_BYTES_A_WEIGHT * weights),
        memory_bytes=_PROGRAM_BYTES + peak_bytes + min(peak_bytes, _MOST_UNRETURNED_BYTES),
    )


def _distinct_inputs(model: LanguageModel) -> list[tuple[int | None, TensorShape]]:
    """A block and a shape for each input that has moments of its own. q, k and v have one between them."""
    distinct = {}
    for tensor in model.tensors:
        shape = tensor.shape
        if shape.multiplied:
            key = (tensor.block, shape.purpose.part, shape.is_split_by_input, shape.experts, shape.columns)
            distinct[key] = (tensor.block, shape)
    return list(distinct.values())


def _kept_moments(shape: TensorShape) -> int:
    return sum((end - start) * end for start, end in panel_spans(shape.columns))


def _peak_bytes(model: LanguageModel, inputs: list[tuple[int | None, TensorShape]], states_bytes: int) -> int:
    """The larger of the two stages' needs, in the block that needs most."""
    end_weights = sum(tensor.shape.parameters for tensor in model.tensors if tensor.block is None)
    peaks = []
    for index in range(len(model.blocks)):
        weights = sum(tensor.shape.parameters for tensor in model.tensors if tensor.block == index)
        shapes = [shape for block, shape in inputs if block == index]
        moments = sum(shape.experts * _kept_moments(shape) for shape in shapes)
        widest = max((shape.columns for shape in shapes), default=0)
        # The sweep holds weights and moments in single precision, with a copy of each in 16 bits.
        peaks.append(4 * end_weights + 2 * states_bytes + 6 * (weights + moments))
        # Factorising holds the widest H twice in single precision, and half of it in 16 bits.
        peaks.append(4 * weights + 2 * moments + 9 * widest**2)
    return max(peaks)


@cache
def operations_a_second(precision: Any) -> float:
    """The best of a few small products, on every core or on the GPU."""
    square = require("torch", "profile").ones(
        _TIMED_WIDTH, _TIMED_WIDTH, dtype=precision, device=work_device()
    )
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        # Reading an element waits for a GPU to finish.
        float((square @ square)[0, 0])
        seconds.append(time.perf_counter() - started)
    return 2 * _TIMED_WIDTH**3 / min(seconds)
