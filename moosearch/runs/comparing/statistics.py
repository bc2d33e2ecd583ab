"""Ranks and tests over blocks. A block is one hardware and one seed, on which every algorithm has run."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from moosearch.arrays import Floats

#: Each indicator, and whether more is better.
INDICATORS = {"hypervolume": True, "igd_plus": False, "regret": False}
SIGNIFICANCE = 0.05

_MOST_BLOCKS_FOR_EXACT_TEST = 100
_FEWEST_BLOCKS_FOR_FRIEDMAN = 10
_FRIEDMAN_COLUMNS = ["indicator", "blocks", "statistic", "p_value", "kendall_w"]
_PAIR_COLUMNS = ["indicator", "better", "worse", "wins", "ties", "losses", "effect_size", "p_value", "p_holm"]


@dataclass(frozen=True)
class Statistics:
    #: Each algorithm's mean rank in each indicator, the best in hypervolume first. 1 is best.
    ranks: pd.DataFrame
    friedman: pd.DataFrame
    pairwise: pd.DataFrame
    #: What the tests can and cannot show.
    notes: list[str]


def statistics_of(results: pd.DataFrame) -> Statistics:
    """From the table of ``results.csv``, in which a failed cell is blank."""
    done = results.dropna(subset=["hypervolume"])
    algorithms = list(dict.fromkeys(done["algorithm"]))
    ranks, friedman_rows, pairs = pd.DataFrame({"algorithm": algorithms}), [], []
    for indicator, maximize in INDICATORS.items():
        table = done.pivot(index=["hardware", "seed"], columns="algorithm", values=indicator)
        blocks = (-1.0 if maximize else 1.0) * table[algorithms].dropna().to_numpy(float)
        ranks[indicator] = _ranks(blocks).mean(axis=0) if len(blocks) else np.nan
        if len(blocks) and len(algorithms) > 1:
            friedman_rows.append([indicator, len(blocks), *friedman(blocks)])
            pairs += [[indicator, *pair] for pair in _pairs(blocks, algorithms)]
    pairwise = pd.DataFrame(pairs, columns=_PAIR_COLUMNS)
    return Statistics(
        ranks.sort_values(list(INDICATORS), ignore_index=True),
        pd.DataFrame(friedman_rows, columns=_FRIEDMAN_COLUMNS),
        pairwise.assign(significant=pairwise["p_holm"] < SIGNIFICANCE),
        _notes(len(blocks), len(results.groupby(["hardware", "seed"])), len(algorithms)),
    )


def _ranks(rows: Floats) -> Floats:
    """Ranks within each row, from 1 for the least. Equal values share the mean of theirs."""
    return pd.DataFrame(rows).rank(axis=1).to_numpy(float)


def friedman(blocks: Floats) -> tuple[float, float, float]:
    """Friedman's statistic for [block, algorithm], corrected for ties; its chi-squared p; and Kendall's W.

    SciPy's refuses two algorithms, and gives NaN where all tie.

    >>> [round(value, 4) for value in friedman(np.array([[1.0, 2.0, 3.0]] * 4))]
    [8.0, 0.0183, 1.0]
    """
    # Every command that prints a table imports this module, and SciPy is slow to import.
    from scipy import special

    count, algorithms = blocks.shape
    centred = _ranks(blocks) - (algorithms + 1) / 2
    statistic = float((algorithms - 1) * (centred.sum(axis=0) ** 2).sum() / ((centred**2).sum() or 1.0))
    return statistic, float(special.chdtrc(algorithms - 1, statistic)), statistic / count / (algorithms - 1)


def signed_rank_test(differences: Floats) -> tuple[float, float]:
    """Wilcoxon's two-sided p, and the rank-biserial correlation: 1 if every difference is positive.

    Zeros are left out. The p is exact even with ties, which are common here and slow in SciPy.

    >>> signed_rank_test(np.array([1.0, 2.0, 3.0, 4.0, 5.0]))
    (0.0625, 1.0)
    """
    differences = differences[differences != 0]
    if not len(differences):
        return 1.0, 0.0
    ranks = _ranks(np.abs(differences)[None])[0]
    balance = float(ranks @ np.sign(differences))
    if len(ranks) > _MOST_BLOCKS_FOR_EXACT_TEST:
        p_value = math.erfc(abs(balance) / math.sqrt(2 * (ranks**2).sum()))
    else:
        # The chance of each sum of doubled ranks, which are whole numbers, if every sign is a coin's toss.
        chances = np.ones(1)
        for step in (2 * ranks).astype(int):
            chances = (np.pad(chances, (0, step)) + np.pad(chances, (step, 0))) / 2
        p_value = min(1.0, 2 * float(chances[: round(ranks.sum() - abs(balance)) + 1].sum()))
    return p_value, balance / float(ranks.sum())


def holm(p_values: Floats) -> Floats:
    """Holm's step-down correction for testing several pairs at once.

    >>> holm(np.array([0.01, 0.04, 0.03])).round(9).tolist()
    [0.03, 0.06, 0.06]
    """
    order = p_values.argsort(kind="stable")
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(np.minimum(stepped, 1.0)[order.argsort()])


def _pairs(blocks: Floats, algorithms: list[str]) -> list[list[object]]:
    rows, p_values = [], []
    order = _ranks(blocks).mean(axis=0).argsort(kind="stable")
    for first, second in itertools.combinations(order, 2):
        # Two cells that found nothing tie, though infinity less infinity is not 0.
        differ = blocks[:, first] != blocks[:, second]
        gains = blocks[differ, second] - blocks[differ, first]
        p_value, effect = signed_rank_test(gains)
        if effect < 0:
            first, second, gains, effect = second, first, -gains, -effect
        counts = int((gains > 0).sum()), int((~differ).sum()), int((gains < 0).sum())
        rows.append([algorithms[first], algorithms[second], *counts, effect, p_value])
        p_values.append(p_value)
    return [[*row, float(corrected)] for row, corrected in zip(rows, holm(np.array(p_values)), strict=True)]


def critical_difference(algorithms: int, blocks: int) -> float:
    """The least difference of two mean ranks that Nemenyi's test finds significant.

    >>> round(critical_difference(4, 14), 2)
    1.25
    """
    from scipy.stats import studentized_range

    quantile = studentized_range.ppf(1 - SIGNIFICANCE, algorithms, np.inf) / math.sqrt(2)
    return float(quantile * math.sqrt(algorithms * (algorithms + 1) / (6 * blocks)))


def blocks_needed(algorithms: int) -> int:
    """The fewest blocks in which an algorithm that always wins is significantly better, after Holm.

    >>> blocks_needed(2), blocks_needed(5)
    (6, 9)
    """
    return math.floor(math.log2(2 * math.comb(algorithms, 2) / SIGNIFICANCE)) + 1


def _notes(blocks: int, planned: int, algorithms: int) -> list[str]:
    if algorithms < 2:
        return ["There is nothing to test: fewer than two algorithms have results."]
    notes = [f"Ranks and tests are over {blocks} blocks, each one hardware and one seed."]
    if blocks < planned:
        notes.append(f"Blocks left out of them because a cell failed: {planned - blocks}.")
    if blocks < (needed := blocks_needed(algorithms)):
        notes.append(
            f"Too few blocks: of {algorithms} algorithms no pair can reach p < {SIGNIFICANCE} in fewer than "
            f"{needed}, whatever the results. Add seeds."
        )
    if 0 < blocks < _FEWEST_BLOCKS_FOR_FRIEDMAN:
        notes.append(f"Friedman's p is a rough approximation below {_FEWEST_BLOCKS_FOR_FRIEDMAN} blocks.")
    return notes
