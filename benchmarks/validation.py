"""How well the simulator predicts published measurements that its fit did not see, beside a plain roofline.

With ``--plots`` it also draws docs/images/validation-*.png.
"""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import published
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from published import AIC_UNFITTED, CURRENT, OLD, ROOT, device_of, held_out, model_series

from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import load_engine
from moosearch.hardware.catalogue import resolve_device
from moosearch.hardware.cluster.links import LinkBehaviour, fitted_behaviours
from moosearch.simulators.calibration.fit import cross_validate, fit
from moosearch.simulators.calibration.measurements import Measurement, plain_roofline_ratios, ratios
from moosearch.simulators.calibration.setups import Setups
from moosearch.simulators.serving.fitted import Calibration

#: Okabe and Ito's palette, with a marker for each colour.
STYLES = [("#0072B2", "o"), ("#E69F00", "s"), ("#009E73", "^"), ("#CC79A7", "D"), ("#56B4E9", "v")]


@dataclass(frozen=True)
class Result:
    title: str
    unit: str
    target: str
    #: For each row: the group that it is drawn in, its value, and each prediction over that value.
    groups: Sequence[str]
    measured: np.ndarray
    ours: np.ndarray
    plain: np.ndarray


def result_of(title: str, unit: str, target: str, found: dict[Measurement, float]) -> Result:
    rows = list(found)
    return Result(
        title,
        unit,
        target,
        [
            entry.scope[0] + " " + entry.dataset if entry.scope[0] != "llama.cpp" else entry.dataset
            for entry in rows
        ],
        np.array([entry.value for entry in rows]),
        np.array(list(found.values())),
        plain_roofline_ratios(rows),
    )


def errors(predicted_over_measured: Iterable[float]) -> list[str]:
    """The median and the 90th percentile, in percent."""
    misses = np.abs(np.array(list(predicted_over_measured)) - 1)
    return [f"{100 * value:.1f}" for value in np.quantile(misses, [0.5, 0.9])]


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")


def llama_cpp(speeds: list[Measurement]) -> list[Result]:
    """Each dataset has its own fit from the starting values, with one device left out at a time."""
    found: dict[Measurement, float] = {}
    for dataset in dict.fromkeys(entry.dataset for entry in speeds if entry.scope[0] == "llama.cpp"):
        rows = [entry for entry in speeds if entry.dataset == dataset]
        predicted = cross_validate(rows, device_of, lambda seen: fit(seen, Calibration.unfitted()))
        found |= dict(zip(rows, predicted, strict=True))
    return [
        result_of(
            f"llama.cpp {quantity}, unseen device",
            unit,
            target,
            {entry: ratio for entry, ratio in found.items() if entry.quantity == quantity},
        )
        for quantity, unit, target in (
            ("decode", "ms a token", "8, and 25"),
            ("prefill", "ms a prompt", "20"),
        )
    ]


def batched(speeds: list[Measurement], powers: list[Measurement]) -> list[Result]:
    """The built-in fit, with every row of one model left out at a time."""
    rows = [entry for entry in speeds + powers if entry.scope[0] in ("vllm", "tensorrt-llm")]
    timed = [entry for entry in rows if entry.dataset in ("aic_silicon", AIC_UNFITTED)]
    powered = [entry for entry in powers if entry.dataset in ("mlenergy_v3", "argonne")]
    as_stated = [
        entry for entry in published.speeds(infer_kv_format=False) if entry.dataset.startswith("aic")
    ]
    # Older datasets hold every format, so only a fit without them leaves a format unseen too.
    alone = cross_validate(
        timed,
        model_series,
        lambda seen: fit([one for one in seen if one.dataset in CURRENT], Calibration.unfitted()),
    )
    title = "vLLM and TensorRT-LLM time per token, unseen model"
    return [
        result_of(title, "ms a token", "10", held_out(timed, rows, model_series)),
        result_of("power, unseen model", "W", "12", held_out(powered, rows, model_series)),
        result_of(
            f"{title}, fitted to aic_silicon alone", "ms a token", "10", dict(zip(timed, alone, strict=True))
        ),
        result_of(f"{title}, all KV at 16 bits", "ms a token", "", held_out(as_stated, rows, model_series)),
    ]


def allreduce() -> Result:
    rows = published.table("allreduce").query("implementation == 'vllm_cuda_graph' and link == 'nvlink'")
    predicted = rows.time_us * 0.0
    for device, unseen in rows.groupby("device"):
        behaviours = published.fit_links(rows[rows.device != device])
        predicted[unseen.index] = published.predict_allreduce_us(unseen, behaviours)
    plain = published.predict_allreduce_us(rows, (LinkBehaviour("nvlink", 1.0, 0.0, 0.0, 0.0),))
    measured = rows.time_us.to_numpy()
    ours = predicted.to_numpy() / measured
    return Result(
        "all-reduce, unseen device", "microseconds", "20", list(rows.device), measured, ours, plain / measured
    )


def print_fits() -> None:
    """Nothing here is fitted. The plain rule is that weights and KV cache fit the nominal memory."""
    setups, engine, rows = Setups(published.MEASUREMENTS), load_engine("llama.cpp"), published.table("fits")
    ours, plain = [], []
    for row in rows.itertuples():
        subject = setups.subject(row.config, engine, row.format)
        deployment = Deployment(resolve_device(row.device), row.device_count, split="layer")
        workload = Workload(row.context_tokens // 2, row.context_tokens // 2)
        parts = subject.memory_bytes(deployment, workload)
        ours.append(subject.spare_bytes(deployment, workload) >= 0)
        plain.append(parts["weights"] + parts["kv_cache"] <= row.device_count * row.memory_gb_each * 2**30)
    is_boundary = rows.note.str.contains("boundary")
    table = []
    for name, verdicts in (("simulator", ours), ("weights and KV cache against the nominal memory", plain)):
        right = rows.fits.astype(bool) == verdicts
        table.append(
            [name, f"{right.sum()} of {len(rows)}", f"{right[is_boundary].sum()} of {is_boundary.sum()}"]
        )
    print_table("Fits or not", ["rule", "right", "boundary rows right"], table)


def print_every_dataset(measurements: list[Measurement]) -> None:
    def key(entry: Measurement) -> tuple[str, ...]:
        return entry.scope[0], entry.scope[1], entry.dataset, entry.quantity

    table = []
    for group in sorted(set(map(key, measurements))):
        rows = [entry for entry in measurements if key(entry) == group]
        found = ratios(rows, Calibration.load())
        role = "fitted" if group[2] in CURRENT else "old release" if group[2] in OLD else "unseen"
        plain = errors(plain_roofline_ratios(rows))[0]
        table.append([*group, role, len(rows), *errors(found), f"{100 * (np.median(found) - 1):+.0f}", plain])
    header = ["engine", "vendor", "dataset", "quantity", "role", "rows", "median", "90th", "bias", "plain"]
    print_table("The built-in calibration on every dataset (%)", header, table)

    table = [
        [
            "all-reduce",
            f"{name}, {link}",
            len(rows),
            *errors(published.predict_allreduce_us(rows, fitted_behaviours()) / rows.time_us),
        ]
        for (name, link), rows in published.table("allreduce").groupby(["implementation", "link"])
    ]
    memory = published.memory_ratios()
    table.append(["peak memory", "Qwen2.5 in Transformers", len(memory), *errors(memory)])
    print_table("Links and memory (%)", ["quantity", "data", "rows", "median", "90th"], table)


def draw(results: Sequence[Result], name: str) -> None:
    figure = Figure(figsize=(4.2 * len(results), 4.2), layout="constrained")
    for axes, result in zip(figure.subplots(1, len(results)), results, strict=True):
        ends = np.array([result.measured.min() / 1.6, result.measured.max() * 1.6])
        axes.fill_between(ends, 0.8 * ends, 1.2 * ends, color="0.9", label="within 20 %", linewidth=0)
        axes.plot(ends, ends, color="0.4", linewidth=0.8)
        for (colour, marker), group in zip(STYLES, dict.fromkeys(result.groups), strict=False):
            chosen = np.array(result.groups) == group
            points = result.measured[chosen], (result.measured * result.ours)[chosen]
            axes.scatter(*points, s=12, color=colour, marker=marker, linewidths=0, label=group)
        axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
        axes.set(xlabel=f"measured ({result.unit})", ylabel=f"predicted ({result.unit})")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ends[1] / ends[0] < 300 else (1,)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
            axis.set_minor_formatter(NullFormatter())
        axes.set_title(result.title, fontsize=9)
        axes.legend(fontsize=7, frameon=False, loc="lower right")
    figure.savefig(ROOT / "docs" / "images" / f"validation-{name}.png", dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plots", action="store_true", help="also draw the pictures of the docs")
    plots = parser.parse_args().plots
    speeds, powers = published.speeds(), published.powers()
    decode, prefill = llama_cpp(speeds)
    per_token, power, *variants = batched(speeds, powers)
    results = [decode, prefill, per_token, power, allreduce()]
    print_table(
        "Error on data left out of the fit (%)",
        ["what", "rows", "median", "90th percentile", "target", "plain roofline: median", "90th"],
        [
            [one.title, len(one.ours), *errors(one.ours), one.target, *errors(one.plain)]
            for one in results + variants
        ],
    )
    parts = []
    for one in results:
        for group in dict.fromkeys(one.groups):
            chosen = np.array(one.groups) == group
            parts.append([one.title.partition(",")[0], group, chosen.sum(), *errors(one.ours[chosen])])
    print_table("The same, by source (%)", ["what", "data", "rows", "median", "90th percentile"], parts)
    print_fits()
    print_every_dataset(speeds + powers)
    if plots:
        draw(results[:2], "llama-cpp")
        draw(results[2:], "batched")


if __name__ == "__main__":
    main()
