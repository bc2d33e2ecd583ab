"""A stored comparison of algorithms: its results, ranks, tests and fronts."""

from collections.abc import Mapping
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
# If the seeds are this share of a search's evaluations, a note says that algorithms may tie. It is a choice.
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
            #: Each algorithm's mean rank in each indicator. 1 is best.
            self.ranks = statistics.ranks
            #: For each indicator, Friedman's test of whether any algorithm differs.
            self.friedman = statistics.friedman
            #: For each indicator, Wilcoxon's test of each pair of algorithms.
            self.pairwise = statistics.pairwise
            #: The labels of the algorithms that started from the problem's seeds.
            self.seeded = _seeded_labels(self.info)
            #: What failed, how the results were judged, and what they assume.
            self.notes: list[str] = [
                *self._failure_notes(),
                *self._seed_notes(),
                *statistics.notes,
                *self.info["notes"],
            ]
            self._headline = self._describe_grid()

    def front(self, algorithm: str, hardware: str | None = None, seed: int | None = None) -> pd.DataFrame:
        """One cell's front, with a row for each design and a column for each objective.

        Args:
            algorithm: The algorithm's label.
            hardware: The target's name. Default: the first on which the algorithm has a result.
            seed: The seed. Default: the one with the median hypervolume.
        """
        scores = self._folder.read_cell(self._cell(algorithm, hardware, seed)).scores
        columns = {}
        for metric, column in zip(self.objectives, scores.T, strict=True):
            columns[metric.name] = metric.restored(column)
        return pd.DataFrame(columns)

    def summary(self) -> pd.DataFrame:
        """For each algorithm: its mean rank in hypervolume, and the medians of its cells.

        The seeded algorithms come first and then the others, each group with its best first.
        """
        summary = self.ranks[["algorithm"]].assign(
            seeded=self.ranks["algorithm"].isin(self.seeded), mean_rank=self.ranks["hypervolume"]
        )
        columns = ["hypervolume", "igd_plus", "regret", "evaluations", "seconds"]
        medians = self.results.groupby("algorithm")[columns].median()
        medians = medians.dropna().astype({"evaluations": int})
        summary = summary.join(medians, on="algorithm")
        # The ranks have the best first, and a stable sort keeps that order within each group.
        return summary.sort_values("seeded", ascending=False, kind="stable", ignore_index=True)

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
        all_are_seeded = self.results["algorithm"].isin(self.seeded).all()
        label_says_so = "seed" in algorithm.lower()
        if algorithm in self.seeded and not all_are_seeded and not label_says_so:
            return f"{algorithm} (seeded)"
        return algorithm

    def headline(self) -> str:
        """A sentence that gives the folder, the size of the grid and each cell's budget."""
        return self._headline

    def to_dict(self) -> dict[str, Any]:
        """What ``compare --json`` prints. An infinite IGD+ or regret becomes null."""
        content = {
            "folder": self.folder,
            "budget": self.info["grid"]["budget"],
            "seeded": self.seeded,
            "results": self.results.to_dict("records"),
            "ranks": self.ranks.to_dict("records"),
            "friedman": self.friedman.to_dict("records"),
            "pairwise": self.pairwise.to_dict("records"),
            "notes": self.notes,
        }
        return dict(plain(content))

    def _shown(self) -> tuple[list[str], pd.DataFrame, list[str]]:
        return [self._headline], self.summary(), self.notes

    def _finished_cells(self) -> pd.DataFrame:
        """The rows of `results` whose search did not fail."""
        return self.results.dropna(subset=["hypervolume"])

    def _cell(self, algorithm: str, hardware: str | None, seed: int | None) -> Cell:
        """The finished cell that the arguments of `front` name."""
        cells = self._finished_cells()
        algorithm = match(algorithm, cells["algorithm"], "algorithm")
        cells = cells[cells["algorithm"] == algorithm]

        if hardware is None:
            hardware = cells["hardware"].iloc[0]
        hardware = match(hardware, cells["hardware"], "hardware")
        cells = cells[cells["hardware"] == hardware]

        seeds = cells["seed"].tolist()
        if seed is None:
            by_hypervolume = cells.sort_values("hypervolume", kind="stable")
            lower_median = (len(cells) - 1) // 2
            seed = by_hypervolume["seed"].iloc[lower_median]
        elif seed not in seeds:
            raise InputError(f"No cell of these ended with seed {seed}. Choose from {seeds}.")
        return Cell(algorithm, hardware, int(seed))

    def _describe_grid(self) -> str:
        grid = self.info["grid"]
        amounts = []
        for kind, amount in grid["budget"].items():
            # A time is stored as text, with its unit.
            amounts.append(f"{amount:,} evaluations" if kind == "evaluations" else amount)
        sizes = " x ".join(f"{len(grid[key])} {key}" for key in ("algorithms", "hardware", "seeds"))
        return f"{self.folder}: {sizes}, each with {' or '.join(amounts)}."

    def _seed_notes(self) -> list[str]:
        """Sentences on how the problem's seeds bear on the comparison, if any algorithm used them."""
        finished = self._finished_cells()
        seeded_cells = finished[finished["algorithm"].isin(self.seeded)]
        # The results of format 1 lack this column.
        used_seeds = "seed_evaluations" in seeded_cells and seeded_cells["seed_evaluations"].median() > 0
        if not used_seeds:
            return []

        notes = []
        if not self.ranks["algorithm"].isin(self.seeded).all():
            notes.append("The seeded start from the problem's own good designs: compare like with like.")
        # The algorithm weighted-sum is the seeds alone, so its share of them says nothing.
        evolving = seeded_cells[seeded_cells["algorithm"] != "weighted-sum"]
        seeds = evolving["seed_evaluations"].median()
        spent = evolving["evaluations"].median()
        if seeds >= _SEED_SHARE_WORTH_A_NOTE * spent:
            notes.append(
                f"In a seeded search {seeds:,.0f} of the {spent:,.0f} evaluations are the same seeds, so "
                "those algorithms may tie. To tell them apart, raise the budget or set seeded: false."
            )
        return notes

    def _failure_notes(self) -> list[str]:
        """A sentence for each different error, which names the first cell that had it."""
        failed = self.results.dropna(subset=["error"])
        notes = []
        for error, cells in failed.groupby("error", sort=False):
            first = cells.iloc[0]
            subject = f"{first['algorithm']} on {first['hardware']} with seed {first['seed']}"
            if len(cells) > 1:
                subject += f" and {len(cells) - 1} more"
            notes.append(f"Failed: {subject}: {error}")
        if len(notes) > _MOST_ERRORS_LISTED:
            return [*notes[:_MOST_ERRORS_LISTED], "results.csv has the other failures."]
        return notes


def _seeded_labels(info: Mapping[str, Any]) -> list[str]:
    """The labels of the seeded algorithms. Format 1 does not list them, but its algorithms' keys tell."""
    if "seeded" in info:
        return list(info["seeded"])
    labels = []
    for label, keys in info["grid"]["algorithms"].items():
        was_seeded = keys.get("seeded") if keys.get("object") else is_seeded(keys)
        if was_seeded:
            labels.append(label)
    return labels
