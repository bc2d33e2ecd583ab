"""Refit the built-in calibration and the links to published measurements, and write both into the package.

The errors that designs display are stored with the parameters. Each comes from fits that left out the device
or the model being predicted.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import asdict, replace
from statistics import mean

import published
from published import (
    CURRENT,
    OLD,
    ROOT,
    device_of,
    fit_built_in,
    held_out,
    median_error,
    model_series,
)

from moosearch.inputs.storage import write_json
from moosearch.simulators.calibration.measurements import Measurement, plain_roofline_ratios

SOURCE = "published measurements of llama.cpp, vLLM, TensorRT-LLM and QNN"


def mean_over(found: dict[Measurement, float], key: Callable[[Measurement], Hashable]) -> float:
    """The mean of each group's median error, so that a much measured device counts as one."""
    groups = defaultdict(list)
    for entry, ratio in found.items():
        groups[key(entry)].append(ratio)
    return round(mean(map(median_error, groups.values())), 3)


def speed_errors(rows: list[Measurement]) -> dict[str, dict[str, float]]:
    """One engine's errors. An unseen model stands for ``measured``, and an unseen device for ``inferred``."""
    errors: dict[str, dict[str, float]] = {"measured": {}, "inferred": {}}
    by_device, by_model = held_out(rows, rows, device_of), held_out(rows, rows, model_series)
    for quantity, kinds in (("decode", ("decode", "request")), ("prefill", ("prefill",))):
        of_kind = [entry for entry in rows if entry.quantity in kinds]
        current = [entry for entry in of_kind if entry.dataset in CURRENT] or of_kind
        # With one model in all current rows, leaving it out would leave only old releases.
        has_models = len(set(map(model_series, current))) > 1
        measured = median_error([(by_model if has_models else by_device)[entry] for entry in current])
        # Few devices have current rows, so those with only old ones count too, which errs on the wide side.
        up_to_date = set(map(device_of, current))
        widest = current + [entry for entry in of_kind if device_of(entry) not in up_to_date]
        inferred = mean_over({entry: by_device[entry] for entry in widest}, device_of)
        errors["measured"][quantity] = round(measured, 3)
        errors["inferred"][quantity] = round(max(measured, inferred), 3)
    return errors


def main() -> None:
    links = published.table("allreduce")
    behaviours = published.fit_links(links[links.implementation == "vllm_cuda_graph"])
    by_kind = {entry.kind: {k: v for k, v in asdict(entry).items() if k != "kind"} for entry in behaviours}
    write_json(ROOT / "moosearch/hardware/cluster/data/links.json", by_kind)
    # The links are read once, when the first deployment is made, so that must come after they are written.
    speeds, powers = published.speeds(), published.powers()
    fitted = [entry for entry in speeds + powers if entry.dataset in CURRENT + OLD]
    calibration, _ = fit_built_in(fitted)

    def plain_error(rows: list[Measurement]) -> float:
        return mean_over(
            dict(zip(rows, plain_roofline_ratios(rows), strict=True)), lambda entry: entry.dataset
        )

    # Where nothing like a design was measured, no better than the plain roofline is claimed.
    unknown = {
        "decode": plain_error([entry for entry in speeds if entry.quantity != "prefill"]),
        "prefill": plain_error([entry for entry in speeds if entry.quantity == "prefill"]),
        "power": plain_error([entry for entry in fitted if entry.quantity == "power"]),
        "memory": round(median_error(published.memory_ratios()), 3),
    }
    errors = {(): dict.fromkeys(("measured", "inferred", "uncalibrated"), unknown)}
    for engine in dict.fromkeys(entry.scope[0] for entry in fitted):
        rows = [entry for entry in fitted if entry.scope[0] == engine and entry.quantity != "power"]
        errors[engine,] = speed_errors(rows)
    powered = [entry for entry in fitted if entry.quantity == "power"]
    batched = [entry for entry in fitted if entry.scope[0] in {row.scope[0] for row in powered}]
    power = {"power": round(median_error(list(held_out(powered, batched, model_series).values())), 3)}
    errors |= {entry.scope[:3]: {"measured": power, "inferred": power} for entry in powered}

    calibration = replace(calibration, errors=errors, source=SOURCE)
    write_json(ROOT / "moosearch/simulators/serving/data/calibration.json", calibration.to_dict())
    print("| scope | level | stored errors |\n|---|---|---|")
    for scope, levels in errors.items():
        for level, figures in levels.items():
            listed = ", ".join(f"{name} {100 * error:.1f} %" for name, error in figures.items())
            print(f"| {'/'.join(scope) or 'any'} | {level} | {listed} |")


if __name__ == "__main__":
    main()
