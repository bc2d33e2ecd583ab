"""How well the simulator predicts published measurements that its fit did not see, beside a plain roofline.

The predictions are those that ``refit.py`` keeps in ``data/held_out.json``. With ``--plots`` it
also draws docs/images/validation-*.png.

Needs the published measurements in ../shared.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from operator import attrgetter

import held_out
import numpy as np
import published
import published_load
from common import ROOT, command_line
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from published import AIC_UNFITTED, CURRENT, OLD, SERVERS
from published_fleet import KERNELS, estimated_ratios

from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import load_engine
from moosearch.hardware.catalogue import resolve_device
from moosearch.hardware.cluster.links import LinkBehaviour, fitted_behaviours
from moosearch.simulators.calibration.measurements import Measurement, plain_roofline_ratios
from moosearch.simulators.calibration.setups import Setups
from moosearch.simulators.serving.fitted import Calibration

#: Each prediction over its measurement.
Ratios = dict[Measurement, float]
#: Okabe and Ito's palette, with a marker for each colour.
STYLES = [
    ("#0072B2", "o"),
    ("#E69F00", "s"),
    ("#009E73", "^"),
    ("#CC79A7", "D"),
    ("#56B4E9", "v"),
    ("#D55E00", "P"),
    ("#000000", "X"),
    ("#999999", "<"),
    ("#F0E442", ">"),
]
TRAITS = {
    "engine": lambda entry: entry.scope[0],
    "vendor": lambda entry: entry.scope[1],
    "batch": lambda entry: entry.deployment.batch,
    "is_deep": lambda entry: entry.workload.cached_tokens >= 4096,
    "has_experts": lambda entry: entry.subject.model.has_experts,
    "has_pools": lambda entry: entry.deployment.prefill is not None,
    "has_experts_on_host": lambda entry: (
        entry.case == "offloaded" and entry.deployment.offload.cpu_expert_blocks > 0
    ),
} | {name: attrgetter(name) for name in ("dataset", "quantity", "case", "is_whole_model")}
SCOREBOARDS = ("scoreboard_cuda", "scoreboard_rocm", "scoreboard_apple_2026")


@dataclass(frozen=True)
class Result:
    title: str
    unit: str
    #: For each row: the group that it is drawn in, its value, and each prediction over that value.
    groups: Sequence[str]
    measured: np.ndarray
    ours: np.ndarray
    plain: np.ndarray


def result_of(title: str, unit: str, found: Ratios, **wanted: object) -> Result:
    """The rows of ``found`` that have one of the ``wanted`` values of each trait."""
    rows = [entry for entry in found if all(TRAITS[name](entry) in among for name, among in wanted.items())]
    groups = [
        entry.dataset if entry.scope[0] == "llama.cpp" else f"{entry.scope[0]} {entry.dataset}"
        for entry in rows
    ]
    measured, ours = np.array([(entry.value, found[entry]) for entry in rows]).T
    return Result(title, unit, groups, measured, ours, plain_roofline_ratios(rows))


def errors(predicted_over_measured: Iterable[float]) -> list[str]:
    """The median and the 90th percentile, in percent."""
    misses = np.abs(np.array(list(predicted_over_measured)) - 1)
    return [f"{100 * value:.1f}" for value in np.quantile(misses, [0.5, 0.9])]


def mean_error(predicted_over_measured: np.ndarray) -> str:
    """In percent."""
    return f"{100 * np.abs(predicted_over_measured - 1).mean():.1f}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")


def headlines(by_model: Ratios, by_device: Ratios) -> dict[str, Result]:
    token, prompt = {"quantity": ["decode"]}, {"quantity": ["prefill"]}
    llama = {"engine": ["llama.cpp"], "case": ["dense", "experts", "hybrid"]}
    mixtures = token | {"engine": SERVERS, "has_experts": [True], "is_whole_model": [True]}
    table = {
        "llama.cpp decode, unseen device": (by_device, token | {"dataset": SCOREBOARDS}),
        "llama.cpp prefill, unseen device": (by_device, prompt | {"dataset": SCOREBOARDS}),
        "llama.cpp decode at batch 2 to 32": (by_model, token | llama | {"batch": range(2, 33)}),
        "llama.cpp decode at depth": (by_model, token | llama | {"batch": [1], "is_deep": [True]}),
        "decode with offloaded experts": (by_model, token | {"has_experts_on_host": [True]}),
        "prefill with offload": (by_model, prompt | {"case": ["offloaded"]}),
        "decode on a CPU": (by_model, token | {"vendor": ["cpu"]}),
        "prefill on a CPU": (by_model, prompt | {"vendor": ["cpu"]}),
        "servers' time per token, dense": (by_model, {"dataset": ["aic_silicon", AIC_UNFITTED]}),
        "servers' time per token, experts": (by_model, mixtures | {"has_pools": [False]}),
        "time per token with separate pools, unseen device": (by_device, mixtures | {"has_pools": [True]}),
        "the experts' kernels": (by_model, {"dataset": [KERNELS]}),
        "power": (by_model, {"quantity": ["power"], "dataset": CURRENT + OLD}),
    }
    units = {"prefill": "ms a prompt", "power": "W", "kernels": "ms a block"}
    return {
        title: result_of(
            title,
            next((units[word] for word in units if word in title), "ms a token"),
            found,
            **wanted,
        )
        for title, (found, wanted) in table.items()
    }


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
        "all-reduce, unseen device", "microseconds", list(rows.device), measured, ours, plain / measured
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
        found = estimated_ratios(rows, Calibration.load())
        role = "fitted" if group[2] in (*CURRENT, KERNELS) else "old release" if group[2] in OLD else "unseen"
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
        for (colour, marker), group in zip(cycle(STYLES), dict.fromkeys(result.groups)):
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
        axes.legend(fontsize=6, frameon=False, loc="upper left")
    figure.savefig(ROOT / "docs" / "images" / f"validation-{name}.png", dpi=90)


def main() -> None:
    parser = command_line(__doc__, quick="a few rows of each dataset for the built-in fit")
    parser.add_argument("--plots", action="store_true", help="also draw the pictures of the docs")
    arguments, rows = parser.parse_args(), published.everything()
    predictions = held_out.load(rows)
    by_model, by_device = (dict(zip(rows, predictions[unit], strict=True)) for unit in ("model", "device"))
    by_title = headlines(by_model, by_device)
    results = [*by_title.values(), allreduce()]
    print_table(
        "Error on data left out of the fit (%)",
        ["what", "rows", "median", "90th percentile", "mean", "plain roofline: median", "90th"],
        [
            [one.title, len(one.ours), *errors(one.ours), mean_error(one.ours), *errors(one.plain)]
            for one in results
        ],
    )
    mixtures = by_title["servers' time per token, experts"]
    is_earlier = np.array([not group.endswith(" inferencex") for group in mixtures.groups])
    earlier = mixtures.ours[is_earlier]
    median, mean = errors(earlier)[0], mean_error(earlier)
    print(f"\nWithout inferencex, the {len(earlier)} mixtures' median is {median} % and their mean {mean} %.")
    parts = []
    for one in results:
        for group in dict.fromkeys(one.groups):
            chosen = np.array(one.groups) == group
            parts.append([one.title, group, chosen.sum(), *errors(one.ours[chosen])])
    print_table("The same, by source (%)", ["what", "data", "rows", "median", "90th percentile"], parts)
    print_fits()
    print_every_dataset(published.thinned(rows) if arguments.quick else rows)
    print_table("Rows left out", ["reason", "rows"], published_load.SKIPPED.items())
    if arguments.plots and not arguments.quick:
        draw([*results[:3]], "llama-cpp")
        drawn = ("servers' time per token", "time per token with separate pools", "power")
        draw([one for one in results if one.title.startswith(drawn)], "batched")


if __name__ == "__main__":
    main()
