"""The time to the first token and the throughput with two pools, against published closed-loop runs.

The second table has what the runs under light load take longer to their first token than the estimate does,
which sets its interval. The third has the same without the engine's ``handover_ms``, which is read
from it. The time per token is in ``held_out.py``.

Needs the published measurements in ../shared.
"""

import pandas as pd
from common import command_line, print_table
from published import MEASUREMENTS, table
from published_fleet import FleetReader, closed_loop_runs, lengths, ttft_ms

import moosearch as ms
from moosearch.design.disaggregation import DELAY_SHARES
from moosearch.design.engines import load_engine
from moosearch.errors import InputError

#: A run is under light load with at most so many requests in flight for each prefill worker.
LIGHT_LOAD = 8


def compared(stride, *, only_light):
    """A row for every so many runs."""
    runs = closed_loop_runs(table).query("mode == 'disaggregated' and config.notna()")
    runs = runs.assign(is_light=runs.concurrency <= LIGHT_LOAD * runs.prefill_workers)
    runs = (runs.query("is_light") if only_light else runs).iloc[::stride]
    reader, rows = FleetReader(MEASUREMENTS), []
    for run in runs.itertuples():
        try:
            (keys,) = [read.keys for read in reader.decode_worker(run)]
            design = ms.estimate(**keys)
        except InputError:
            continue
        low_ms, high_ms = design.intervals["ttft_ms"]
        rows.append(
            {
                "engine": keys["engine"],
                "split": keys["prefill"]["split"],
                "is_light": run.is_light,
                "first_token": design.ttft_ms / ttft_ms(run),
                "is_within": low_ms <= ttft_ms(run) <= high_ms,
                "delay_ms": ttft_ms(run) - design.ttft_ms,
                "gap_ms": ttft_ms(run) - design.ttft_ms + load_engine(keys["engine"]).handover_ms,
                "throughput": design.total_throughput * lengths(run)[1] / run.output_tps,
            }
        )
    return pd.DataFrame(rows).dropna(subset="first_token")


def main():
    parser = command_line(__doc__, quick="every 50th run")
    parser.add_argument("--stride", type=int, default=1, help="take every so many runs")
    parser.add_argument("--light", action="store_true", help="take only the runs under light load")
    options = parser.parse_args()
    runs = compared(50 if options.quick else options.stride, only_light=options.light)
    header = ["prefill split", "runs", "first token: median ratio", "within its interval, %"]
    print_table(
        [*header, "throughput: median ratio", "throughput: median error, %"],
        [
            [
                split,
                len(some),
                f"{some.first_token.median():.2f}",
                f"{100 * some.is_within.mean():.0f}",
                f"{some.throughput.median():.2f}",
                f"{100 * (some.throughput - 1).abs().median():.0f}",
            ]
            for split, some in [("all", runs), *runs.groupby("split")]
        ],
    )
    print()
    print_table(
        ["under light load", "runs", *(f"delay at {share:.0%}, ms" for share in DELAY_SHARES)],
        [
            [split, len(some), *(f"{delay_ms:.0f}" for delay_ms in some.delay_ms.quantile(DELAY_SHARES))]
            for split, some in runs.query("is_light").groupby("split")
        ],
    )
    print()
    light = runs.query("is_light and split == 'tensor'")
    print_table(
        ["engine", "runs", "median handover, ms"],
        [[engine, len(some), f"{some.gap_ms.median():.0f}"] for engine, some in light.groupby("engine")],
    )


if __name__ == "__main__":
    main()
