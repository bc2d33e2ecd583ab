"""A stored comparison of algorithms: its results, ranks, tests and fronts."""

from typing import Any

import pandas as pd

from moosearch.errors import InputError
from moosearch.inputs.names import match
from moosearch.inputs.storage import plain
from moosearch.inputs.text import PathLike
from moosearch.runs.comparing.folder import ComparisonFolder
from moosearch.runs.comparing.grid import Cell
from moosearch.runs.comparing.latex import latex_table
from moosearch.runs.comparing.statistics import INDICATORS, statistics_of
from moosearch.runs.run import Run, load
from moosearch.runs.shown import Shown
from moosearch.runs.stored.folder import reading
from moosearch.search.algorithms import is_seeded
from moosearch.search.metrics import Metric

_MOST_ERRORS_LISTED = 5
_SEED_SHARE_WORTH_A_NOTE = 0.25


def load_comparison(folder: PathLike) -> "Comparison":
    """Open a comparison.

    Args:
        folder: What `compare` wrote.

    Example::

        ms.load_comparison("runs/algorithms").summary()
    """
    return Comparison(ComparisonFolder(folder))


def load_either(folder: PathLike) -> "Run | Comparison":
    """Open a run or a comparison, whichever the folder holds."""
    return load_comparison(folder) if ComparisonFolder(folder).is_comparison else load(folder)


class Comparison(Shown):
    """What a grid of searches found. `compare` and `load_comparison` return one."""

    def __init__(self, folder: ComparisonFolder) -> None:
        self._folder = folder
        self.folder = folder.path
        #: ``comparison.json``: the grid, the objectives, the limits and the package versions.
        self.info = folder.read_info()
        with reading(folder.path, "comparison"):
            #: A row for each cell, and each cell's hypervolume over time.
            self.results, self.curves = folder.read_scores()
            self.objectives = tuple(Metric(**metric) for metric in self.info["objectives"])
            statistics = statistics_of(self.results)
            self.ranks, self.friedman, self.pairwise = (
                statistics.ranks,
                statistics.friedman,
                statistics.pairwise,
            )
            #: The labels of the algorithms that started from the problem's seeds.
            self.seeded: list[str] = self.info.get("seeded") or self._seeded_in_format_1()
            own_notes = [*self._failures(), *self._seed_notes(), *statistics.notes]
            self.notes: list[str] = [*own_notes, *self.info["notes"]]
            self._headline = self._describe_grid()

    def front(self, algorithm: str, hardware: str | None = None, seed: int | None = None) -> pd.DataFrame:
        """The objectives of one cell's front: by default on the first hardware, and of the median seed."""
        cells = self.results.dropna(subset=["hypervolume"])
        cells = cells[cells["algorithm"] == match(algorithm, cells["algorithm"], "algorithm")]
        hardware = cells["hardware"].iloc[0] if hardware is None else hardware
        cells = cells[cells["hardware"] == match(hardware, cells["hardware"], "hardware")]
        if seed is not None:
            if seed not in cells["seed"].tolist():
                raise InputError(
                    f"No cell of these ended with seed {seed}. Choose from {cells['seed'].tolist()}."
                )
            cells = cells[cells["seed"] == seed]
        row = cells.sort_values("hypervolume", kind="stable").iloc[(len(cells) - 1) // 2]
        scores = self._folder.read_cell(Cell(row["algorithm"], row["hardware"], int(row["seed"]))).scores
        return pd.DataFrame(
            {m.name: m.restored(column) for m, column in zip(self.objectives, scores.T, strict=True)}
        )

    def summary(self) -> pd.DataFrame:
        """For each algorithm: its mean rank in hypervolume, and the medians of its cells.

        The seeded come first and then the others, each with the best first.
        """
        columns = ["hypervolume", "igd_plus", "regret", "evaluations", "seconds"]
        medians = self.results.groupby("algorithm")[columns].median().dropna().astype({"evaluations": int})
        labels = self.ranks["algorithm"]
        return (
            self.ranks[["algorithm"]]
            .assign(seeded=labels.isin(self.seeded), mean_rank=self.ranks["hypervolume"])
            .join(medians, on="algorithm")
            .sort_values("seeded", ascending=False, kind="stable", ignore_index=True)
        )

    def to_latex(self, indicator: str = "hypervolume") -> str:
        """A table for a paper: each algorithm's median and interquartile range on each hardware.

        It needs the package booktabs.

        Args:
            indicator: ``hypervolume``, ``igd_plus`` or ``regret``.
        """
        indicator = match(indicator, INDICATORS, "indicator")
        return latex_table(self.results, self.ranks, indicator, self.seeded)

    def titled(self, algorithm: str) -> str:
        """An algorithm's label, which says that it is seeded where others are not."""
        is_mixed = not self.results["algorithm"].isin(self.seeded).all()
        is_marked = is_mixed and algorithm in self.seeded and "seed" not in algorithm.lower()
        return algorithm + " (seeded)" * is_marked

    def headline(self) -> str:
        return self._headline

    def to_dict(self) -> dict[str, Any]:
        """What ``compare --json`` prints. An infinite IGD+ or regret becomes null."""
        tables = {
            name: getattr(self, name).to_dict("records")
            for name in ("results", "ranks", "friedman", "pairwise")
        }
        return dict(
            plain(
                {"folder": self.folder, "budget": self.info["grid"]["budget"], "seeded": self.seeded}
                | tables
                | {"notes": self.notes}
            )
        )

    def _shown(self) -> tuple[list[str], pd.DataFrame, list[str]]:
        return [self._headline], self.summary(), self.notes

    def _describe_grid(self) -> str:
        grid = self.info["grid"]
        budget = [
            f"{value:,} {key}" if key == "evaluations" else value for key, value in grid["budget"].items()
        ]
        sizes = " x ".join(f"{len(grid[key])} {key}" for key in ("algorithms", "hardware", "seeds"))
        return f"{self.folder}: {sizes}, each with {' or '.join(budget)}."

    def _seeded_in_format_1(self) -> list[str]:
        algorithms = {} if "seeded" in self.info else self.info["grid"]["algorithms"]
        return [
            label
            for label, keys in algorithms.items()
            if (keys.get("seeded") if keys.get("object") else is_seeded(keys))
        ]

    def _seed_notes(self) -> list[str]:
        cells = self.results[self.results["algorithm"].isin(self.seeded)].dropna(subset=["hypervolume"])
        if "seed_evaluations" not in cells or not cells["seed_evaluations"].median() > 0:
            return []
        notes = []
        if not self.ranks["algorithm"].isin(self.seeded).all():
            notes.append("The seeded start from the problem's own good designs: compare like with like.")
        evolving = cells[cells["algorithm"] != "weighted-sum"]
        seeds, spent = evolving["seed_evaluations"].median(), evolving["evaluations"].median()
        if seeds >= _SEED_SHARE_WORTH_A_NOTE * spent:
            notes.append(
                f"In a seeded search {seeds:,.0f} of the {spent:,.0f} evaluations are the same seeds, so "
                "those algorithms may tie. To tell them apart, raise the budget or set seeded: false."
            )
        return notes

    def _failures(self) -> list[str]:
        failed = self.results.dropna(subset=["error"]).groupby("error", sort=False)
        sentences = [
            "Failed: {algorithm} on {hardware} with seed {seed}".format_map(cells.iloc[0])
            + f" and {len(cells) - 1} more" * (len(cells) > 1)
            + f": {error}"
            for error, cells in failed
        ]
        more = ["results.csv has the other failures."] * (len(sentences) > _MOST_ERRORS_LISTED)
        return sentences[:_MOST_ERRORS_LISTED] + more
