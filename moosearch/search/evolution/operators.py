"""Variation for genes that each choose among a few options."""

import numpy as np

from moosearch.arrays import Genes, Indices
from moosearch.search.batch import Batch

# Tuned for regret on the 226-layer HTP table, from a random start.
_ARCHIVE_SHARE = 0.7
_END_SHARE = 0.1
_CROSSOVER_SHARE = 0.85
_FARTHEST_MATE_SHARE = 0.1
_MUTATED_SHARE_OF_CROSSED = 0.4
_SWAP_SHARE = 0.25
_SPREAD_SHARE = 0.05
_MEAN_MUTATIONS = 1.2
_STEP_SHARE = 0.2
_COPY_SHARE = 0.6


def random_genes(options: Indices, count: int, random: np.random.Generator) -> Genes:
    return random.integers(options, size=(count, len(options)))


def breed(
    population: Batch, archive: Batch, options: Indices, count: int, random: np.random.Generator
) -> Genes:
    """``count`` children. Most parents come from the archive: without that, a search stalls early."""
    from_archive = int(count * _ARCHIVE_SHARE) if len(archive) > 1 else 0
    rows = random.integers(len(population), size=count - from_archive)
    # The ends of a front move outward only through their own children.
    ends = int(len(rows) * _END_SHARE)
    rows[:ends] = random.choice(np.argsort(population.scores, axis=0, kind="stable")[:2].ravel(), size=ends)
    archived = random.integers(max(len(archive), 1), size=from_archive)
    order = np.argsort(np.append(population.scores[rows, 0], archive.scores[archived, 0]), kind="stable")
    parents = np.concatenate([population.genes[rows], archive.genes[archived]])
    # Each parent's place among all, by the first objective.
    place = np.empty(count, dtype=np.intp)
    place[order] = np.arange(count)
    is_crossed = random.random(count) < _CROSSOVER_SHARE
    mates = parents[order[np.where(is_crossed, _mates(place, count, random), place)]]
    children = uniform_crossover(parents, mates, random)
    # Most mutations do harm, so a child that is new already gets one less often.
    is_copy = (children == parents).all(axis=1) | (children == mates).all(axis=1)
    changed = np.flatnonzero(is_copy | (random.random(count) < _MUTATED_SHARE_OF_CROSSED))
    is_swapped = random.random(len(changed)) < _SWAP_SHARE
    swap(children, changed[is_swapped], options, random)
    mutations = random.geometric(1 / _MEAN_MUTATIONS, size=len(changed)) - is_swapped
    mutate(children, np.repeat(changed, mutations), options, random)
    spread(children, np.flatnonzero(random.random(count) < _SPREAD_SHARE), options, random)
    return children


def _mates(rows: Indices, count: int, random: np.random.Generator) -> Indices:
    """A mate for each of ``rows``, among parents sorted by their first objective.

    Distances are even in the logarithm: near mates refine a trade-off, and far ones bring in new genes.
    """
    distance = np.rint((count * _FARTHEST_MATE_SHARE) ** random.random(len(rows))).astype(np.intp)
    mates = np.abs(rows + distance * random.choice([-1, 1], size=len(rows)))
    return np.asarray(np.clip(np.minimum(mates, 2 * (count - 1) - mates), 0, count - 1))


def uniform_crossover(first: Genes, second: Genes, random: np.random.Generator) -> Genes:
    """Each gene from either parent, with even odds."""
    bits = np.unpackbits(np.frombuffer(random.bytes(first.size // 8 + 1), dtype=np.uint8), count=first.size)
    child = second - first
    child *= bits.reshape(first.shape).view(np.int8)
    child += first
    return child


def mutate(genes: Genes, rows: Indices, options: Indices, random: np.random.Generator) -> None:
    """Give one gene in each of ``rows`` another option, in place: the next one, that of a like gene, or any.

    A gene is chosen in proportion to its alternatives, so one with many, such as a deployment, is tried
    often.
    """
    alternatives = np.cumsum(options - 1)
    if not alternatives[-1]:
        return
    gene = np.searchsorted(alternatives, random.integers(alternatives[-1], size=len(rows)), side="right")
    current, count = genes[rows, gene], options[gene]
    step = np.where((current == 0) | ((random.random(len(rows)) < 0.5) & (current < count - 1)), 1, -1)
    jump = (current + random.integers(1, count)) % count
    copied = genes[rows, _like_genes(gene, options, random)]
    draw = random.random(len(rows))
    moved = np.where(draw < _STEP_SHARE, current + step, jump)
    genes[rows, gene] = np.where((1 - draw < _COPY_SHARE) & (copied != current), copied, moved)


def swap(genes: Genes, rows: Indices, options: Indices, random: np.random.Generator) -> None:
    """Exchange two like genes in each of ``rows``, in place. Between like layers this keeps the budget."""
    first = random.integers(len(options), size=len(rows))
    second = _like_genes(first, options, random)
    genes[rows, first], genes[rows, second] = genes[rows, second], genes[rows, first]


def spread(genes: Genes, rows: Indices, options: Indices, random: np.random.Generator) -> None:
    """In each of ``rows``, give one gene's option to anything from a few to all like genes, in place."""
    source = random.integers(len(options), size=len(rows))
    share = float(len(options)) ** -random.random((len(rows), 1))
    taking = (random.random((len(rows), len(options))) < share) & (options == options[source, None])
    genes[rows] = np.where(taking, genes[rows, source][:, None], genes[rows])


def _like_genes(genes: Indices, options: Indices, random: np.random.Generator) -> Indices:
    """For each gene, a random one with as many options."""
    by_options = np.argsort(options, kind="stable")
    start, stop = (np.searchsorted(options[by_options], options[genes], side) for side in ("left", "right"))
    return by_options[random.integers(start, stop)]
