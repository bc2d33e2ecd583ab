"""The Markdown table that ``llama-bench`` prints by default, put in the keys of its ``-o json``.

The table has a column only for each setting that was changed, so an absent one has its default. It names
neither the model's file nor the device, though the lines that llama.cpp logs above it may name the GPUs.
"""

import re

from moosearch.errors import InputError
from moosearch.inputs.names import quoted

#: How far the count of parameters and the size in bytes may be from the rounded figures that are printed.
PARAMETER_ROUNDING, SIZE_ROUNDING = "model_n_params_rounding", "model_size_rounding"

#: The headings that differ from their keys.
_KEYS = {
    "model": "model_type",
    "backend": "backends",
    "ngl": "n_gpu_layers",
    "threads": "n_threads",
    "sm": "split_mode",
    "nkvo": "no_kv_offload",
    "dev": "devices",
    "ts": "tensor_split",
    "ot": "tensor_buft_overrides",
    "fitt": "fit_target",
}
_DEFAULTS: dict[str, object] = {"type_k": "f16", "type_v": "f16", "n_ubatch": 512}
_MULTIPLES = {"M": 1e6, "B": 1e9, "MiB": 2**20, "GiB": 2**30}
#: Releases before 2024's put a space after "pp" and "tg".
_TEST = re.compile(r"(?=pp|tg)(?:pp ?(\d+))?\+?(?:tg ?(\d+))?(?: ?@ ?d(\d+))?")
#: The sign before the deviation comes out garbled on some consoles, so any sign will do.
_RATE = re.compile(r"(\d+(?:[.,]\d+)?)( *[^\d\s.,]+ *\d+(?:[.,]\d+)?)?")
#: CUDA and ROCm log "Device 0: NAME, ...", and Vulkan "ggml_vulkan: 0 = NAME (DRIVER) | ...".
_LOGGED_GPU = re.compile(r"\s*Device (\d+): ([^,]+),|ggml_vulkan: (\d+) = (.+?) \([^|]*\| ")


def printed_records(text: str, source: str) -> dict[int, dict[str, object]]:
    """The rows of every such table in ``text``, by their line. A table copied from a web page has tabs."""
    records: dict[int, dict[str, object]] = {}
    headings: list[str] = []
    gpus: list[str] = []
    for number, line in enumerate(text.split("\n"), start=1):
        separator = "|" if "|" in line else "\t"
        cells = [" ".join(cell.split()) for cell in line.strip().strip("|").split(separator)]
        logged = _LOGGED_GPU.match(line)
        if logged:
            index, name = filter(None, logged.groups())
            gpus = [name] if index == "0" else [*gpus, name]
        elif {"model", "test", "t/s"} <= set(map(str.lower, cells)):
            headings = [cell.lower() for cell in cells]
        elif headings and any(_TEST.fullmatch(cell) for cell in cells):
            try:
                if len(cells) != len(headings):
                    raise InputError(f"the row has {len(cells)} cells under {len(headings)} headings.")
                is_closed = line.rstrip().endswith("|")
                records[number] = _record(dict(zip(headings, cells, strict=True)), gpus, is_closed)
            except InputError as error:
                raise InputError(f"{source}, line {number}: {error}") from None
    if headings and not records:
        raise InputError(f"{source}: llama-bench's table has no rows.")
    return records


def _record(cells: dict[str, str], gpus: list[str], is_closed: bool) -> dict[str, object]:
    test, rate = _TEST.fullmatch(cells["test"]), _RATE.fullmatch(cells["t/s"])
    if not test:
        raise InputError(f"{quoted(cells['test'])} is not a test such as pp512 or tg128 @ d4096.")
    # Without its deviation or the bar after it, a rate may have been cut short.
    if not rate or not (rate[2] or is_closed):
        raise InputError(f"{quoted(cells['t/s'])} is not a whole rate such as 189.20 ± 0.35.")
    record = _DEFAULTS | {_KEYS.get(heading, heading): cell for heading, cell in cells.items()}
    record |= dict(zip(("n_prompt", "n_gen", "n_depth"), test.groups("0"), strict=True))
    record |= {"avg_ts": rate[1].replace(",", "."), "gpu_info": ", ".join(gpus)}
    if "params" in cells:
        record["model_n_params"], record[PARAMETER_ROUNDING] = _amount(cells["params"])
    if "size" in cells:
        record["model_size"], record[SIZE_ROUNDING] = _amount(cells["size"])
    return record


def _amount(cell: str) -> tuple[float, float]:
    """A figure with two decimals and a multiple, and the most by which it was rounded.

    >>> _amount("8.50 B")
    (8500000000.0, 5000000.0)
    """
    found = re.fullmatch(r"(\d+(?:[.,]\d+)?) ?(M|B|MiB|GiB)", cell)
    if not found:
        raise InputError(f"{quoted(cell)} is not an amount such as 8.03 B or 4.58 GiB.")
    multiple = _MULTIPLES[found[2]]
    return float(found[1].replace(",", ".")) * multiple, 0.005 * multiple
