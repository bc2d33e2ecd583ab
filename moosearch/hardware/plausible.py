"""Slips in a user's description of a device: a figure in the wrong unit, or a marketing name for a chip."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import NamedTuple

from moosearch.errors import InputError
from moosearch.inputs.names import fold, quoted

#: The architectures that each name covers. Where there are several, the user must choose.
_FAMILIES = {
    "Pascal": "sm60 (P100) or sm61",
    "Volta": "sm70",
    "Turing": "sm75",
    "Ampere": "sm80 (A100, A30), sm86 (A10, RTX) or sm87 (Orin)",
    "Ada": "sm89",
    "Ada Lovelace": "sm89",
    "Hopper": "sm90",
    "Blackwell": "sm100 (B200), sm103 (B300), sm120 (RTX) or sm121 (GB10)",
    "CDNA": "gfx908",
    "CDNA 2": "gfx90a",
    "CDNA 3": "gfx942",
    "CDNA 4": "gfx950",
    "RDNA 2": "gfx1030",
    "RDNA 3": "gfx1100, gfx1101 or gfx1102",
    "RDNA 3.5": "gfx1151",
    "RDNA 4": "gfx1200 or gfx1201",
}
#: Engines' rules and calibrations go by these vendors' architectures, so they must be written exactly.
_FORMS = {
    "nvidia": (r"sm\d{2,3}", "a compute capability, such as sm89"),
    "amd": (r"gfx\d{2,3}[\da-f]", "an LLVM target, such as gfx1100"),
}


class _Range(NamedTuple):
    """What any real device stays within, and the units that give figures below and above that."""

    least: float
    most: float
    unit: str
    larger_unit: str
    smaller_unit: str
    step: float = 1000


_ARITHMETIC = _Range(0, 50_000, "TFLOPS", "PFLOPS", "GFLOPS")
_INTEGERS = _Range(0, 50_000, "TOPS", "POPS", "GOPS")
_RANGES = {
    "memory_gib": _Range(0.25, 2000, "GiB", "TiB", "MiB", 1024),
    "bandwidth_gb_s": _Range(10, 50_000, "GB/s", "TB/s", "MB/s"),
    "link_gb_s": _Range(0, 5000, "GB/s", "TB/s", "MB/s"),
    "pcie_gb_s": _Range(0, 2000, "GB/s", "TB/s", "MB/s"),
    "tdp_w": _Range(2, 20_000, "W", "kW", "mW"),
    **dict.fromkeys(("fp32_tflops", "fp16_tflops", "fp8_tflops", "fp4_tflops"), _ARITHMETIC),
    **dict.fromkeys(("int8_tops", "int4_tops"), _INTEGERS),
}
_MOST_HOST_GIB = 15_000
#: Ten times that of the most lopsided real device. It catches the GFLOPS of a small one.
_MOST_OPERATIONS_PER_BYTE = 10_000


def check_figures(vendor: str, figures: Mapping[str, float | None]) -> None:
    """Refuse a figure that no device has, and name the unit that it is likely to be in.

    A CPU or a phone's chip may be as small as a microcontroller, so only GPUs have least figures.
    """
    is_gpu = vendor not in ("cpu", "qualcomm")
    for key, (least, most, unit, larger, smaller, step) in _RANGES.items():
        if key == "memory_gib" and vendor == "cpu":
            most = _MOST_HOST_GIB
        if key == "fp16_tflops":
            most = min(most, max(500, _MOST_OPERATIONS_PER_BYTE * (figures["bandwidth_gb_s"] or 0) / 1000))
        value = figures.get(key)
        if value is not None and (value > most or (is_gpu and value < least)):
            likely, meant = (smaller, value / step) if value > most else (larger, value * step)
            raise InputError(
                f"{key} is in {unit}, and none has {value:g}. If that is {likely}, write {meant:.5g}.",
                key,
            )


def check_architecture(vendor: str, architecture: str) -> None:
    form, words = _FORMS.get(vendor, (".*", ""))
    if re.fullmatch(form, architecture):
        return
    families = {fold(name): name for name, codes in _FAMILIES.items() if re.match(form, codes)}
    nearest = [families[name] for name in get_close_matches(fold(architecture)[:40], families, n=1)]
    advice = f" For {nearest[0]}, write {_FAMILIES[nearest[0]]}." if nearest else ""
    raise InputError(f"architecture must be {words}, not {quoted(architecture)}.{advice}", "architecture")
