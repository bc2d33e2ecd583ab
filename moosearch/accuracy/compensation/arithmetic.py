"""The precision and the threads that the large products run in."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from moosearch.inputs.extras import require


def work_device() -> Any:
    """The GPU if there is one, or else the CPU."""
    torch = require("torch", "profile")
    return (
        torch.accelerator.current_accelerator() if torch.accelerator.is_available() else torch.device("cpu")
    )


@cache
def product_precision(device_type: str) -> Any:
    """bfloat16 where the hardware multiplies in it, which is several times as fast, or else float32.

    It serves for products whose results are only statistics or small corrections.
    """
    torch = require("torch", "profile")
    if device_type == "cpu":
        # PyTorch has no public test for this, and emulates bfloat16 very slowly.
        is_native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    else:
        is_native = device_type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if is_native else torch.float32


def on_every_core(job: Callable[[slice], None], rows: int, multiple: int) -> None:
    """Share ``rows`` among PyTorch's number of threads, in slices of whole ``multiple``s.

    ``job`` must release the interpreter's lock to gain by it.
    """
    threads = require("torch", "profile").get_num_threads()
    share = multiple * -(-rows // (multiple * threads))
    slices = [slice(start, start + share) for start in range(0, rows, share)]
    if len(slices) == 1:
        job(slices[0])
    else:
        list(_pool(threads).map(job, slices))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)
