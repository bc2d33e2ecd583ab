"""Variation on arrays of genes.

How a gene is treated follows from its number of options. A few are unrelated choices, and nearby genes with
equally few are taken to be *alike*, as layers are. Many options are a scale, on which small steps matter.
Very many are a real number.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask
from moosearch.search.batch import Batch

MOST_UNORDERED_OPTIONS = 32
FEWEST_CONTINUOUS_OPTIONS = 2**16

# Tuned from a random start, on the problems of benchmarks/search_unseeded.py.
# For choices, and for real numbers.
_ARCHIVE_SHARE = (0.7, 0.1)
_MUTATED_SHARE_OF_CROSSED = (0.4, 0.15)
# In a full generation, and in the smallest.
_END_SHARE = (0.1, 0.4)
_SPREAD_SHARE = (0.05, 0.5)
_YOUNG_GENERATION = 600
_CROSSOVER_SHARE = 0.85
_FARTHEST_MATE_SHARE = 0.1
_FARTHEST_MATE_IN_A_SMALL_GENERATION = 12
_SWAP_SHARE = 0.25
_MEAN_MUTATIONS = 1.2
_STEP_SHARE = 0.2
_COPY_SHARE = 0.6
_SCALE_STEP_SHARE = 0.8
# Genes without a like, such as the hardware and the batch, are few among hundreds of layers but decide much.
_LEAST_SHARE_OF_LONE_GENES = 0.15
_MOST_ALTERNATIVES_WEIGHED = 16
_WIDEST_GAP_IN_A_FAMILY = 16
_DISTRIBUTION_INDEX = 15
_DIFFERENCE_SHARE = 0.2
_DECADES_OF_A_REAL_STEP = 4
# A large generation is crossed in slices that stay in the processor's cache.
_CELLS_PER_SLICE = 80_000


@dataclass(frozen=True)
class _Genome:
    """What the operators need to know of the genes, worked out once."""

    #: A number that like genes share.
    family: Indices
    #: The genes by family, and for each gene where its family starts and stops in that order.
    by_family: Indices
    start: Indices
    stop: Indices
    #: The running sum of each gene's chance to be mutated.
    odds: Floats
    continuous: Indices


def _genome(options: Indices) -> _Genome:
    return _genome_of(np.asarray(options, dtype=np.int64).tobytes())


@lru_cache(maxsize=8)
def _genome_of(packed: bytes) -> _Genome:
    options = np.frombuffer(packed, dtype=np.int64)
    labels = np.where(options > MOST_UNORDERED_OPTIONS, -1 - np.arange(len(options)), options)
    by_family = np.argsort(labels, kind="stable")
    # Genes far apart, such as layers' devices and blocks' pruning, have equally many options only by chance.
    is_apart = np.diff(by_family) > max(_WIDEST_GAP_IN_A_FAMILY, len(options) // 8)
    family = np.zeros(len(options), dtype=np.intp)
    family[by_family[1:]] = np.cumsum((np.diff(labels[by_family]) != 0) | is_apart)
    start, stop = (np.searchsorted(family[by_family], family, side) for side in ("left", "right"))
    weights = np.minimum(options - 1, _MOST_ALTERNATIVES_WEIGHED).astype(float)
    is_lone = stop - start == 1
    if lone := weights[is_lone].sum():
        wanted = weights[~is_lone].sum() * _LEAST_SHARE_OF_LONE_GENES / (1 - _LEAST_SHARE_OF_LONE_GENES)
        weights[is_lone] *= max(1.0, wanted / lone)
    continuous = np.flatnonzero(options >= FEWEST_CONTINUOUS_OPTIONS)
    return _Genome(family, by_family, start, stop, np.cumsum(weights), continuous)


def random_genes(options: Indices, count: int, random: np.random.Generator) -> Genes:
    return random.integers(options, size=(count, len(options)))


def varied_genes(options: Indices, count: int, random: np.random.Generator) -> Genes:
    """Random rows in which anything from none to all of the like genes agree.

    Sums over many independent genes are all near their mean, so uniform rows would be one point of the front.
    """
    genome, genes = _genome(options), random_genes(options, count, random)
    agreement = np.clip(1.6 * random.random((count, 1)), 0, 1)
    return np.where(random.random(genes.shape) < agreement, genes[:, genome.by_family[genome.start]], genes)


def breed(
    population: Batch, archive: Batch, options: Indices, count: int, random: np.random.Generator
) -> Genes:
    """``count`` children. Many parents come from the archive: without that, a search stalls early."""
    real_share = len(_genome(options).continuous) / len(options)
    archive_share, mutated_share = (
        np.interp(real_share, (0, 1), each) for each in (_ARCHIVE_SHARE, _MUTATED_SHARE_OF_CROSSED)
    )
    # Small generations are those of a young search, which is far from the front and gains by long moves.
    youth = max(0.0, 1 - count / _YOUNG_GENERATION) * (1 - real_share)
    end_share, spread_share = (np.interp(youth, (0, 1), each) for each in (_END_SHARE, _SPREAD_SHARE))
    from_archive = int(count * archive_share * (1 - youth / 2)) if len(archive) > 1 else 0
    rows = random.integers(len(population), size=count - from_archive)
    # The ends of a front move outward only through their own children.
    ends = int(len(rows) * end_share + random.random())
    rows[:ends] = random.choice(np.argsort(population.scores, axis=0, kind="stable")[:2].ravel(), size=ends)
    archived = random.integers(max(len(archive), 1), size=from_archive)
    first_scores = np.append(population.scores[rows, 0], archive.scores[archived, 0])
    pool = np.concatenate([population.genes, archive.genes])
    chosen = np.append(rows, len(population) + archived)
    is_crossed = random.random(count) < _CROSSOVER_SHARE
    mated = np.where(is_crossed, chosen[neighbours(first_scores, random)], chosen)
    children, is_copy = np.empty((count, len(options)), dtype=pool.dtype), np.empty(count, dtype=bool)
    step = max(64, _CELLS_PER_SLICE // len(options))
    for part in (slice(start, start + step) for start in range(0, count, step)):
        parents, mates = pool.take(chosen[part], axis=0), pool.take(mated[part], axis=0)
        children[part] = crossed = cross(parents, mates, options, random)
        is_copy[part] = _are_equal(crossed, parents) | _are_equal(crossed, mates)
    # Most mutations do harm, so a child that is new already gets one less often.
    changed = np.flatnonzero(is_copy | (random.random(count) < mutated_share))
    vary(children, changed, options, random)
    spread(children, np.flatnonzero(random.random(count) < spread_share), options, random)
    return children


def _are_equal(first: Genes, second: Genes) -> Mask:
    return np.asarray((first == second).all(axis=1))


def neighbours(scores: Floats, random: np.random.Generator) -> Indices:
    """A mate for each row, near it in the order of ``scores``.

    Distances are even in the logarithm: near mates refine a trade-off, and far ones bring in new genes.
    """
    count, order = len(scores), np.argsort(scores, kind="stable")
    farthest = max(count * _FARTHEST_MATE_SHARE, min(count / 2, _FARTHEST_MATE_IN_A_SMALL_GENERATION))
    distance = np.rint(farthest ** random.random(count)).astype(np.intp)
    places = np.abs(np.arange(count) + np.where(random.random(count) < 0.5, distance, -distance))
    mates = np.empty(count, dtype=np.intp)
    mates[order] = order[np.clip(np.minimum(places, 2 * (count - 1) - places), 0, count - 1)]
    return mates


def cross(first: Genes, second: Genes, options: Indices, random: np.random.Generator) -> Genes:
    """A child of each pair of rows: uniform crossover, and for real numbers a blend."""
    children = uniform_crossover(first, second, random)
    if len(real := _genome(options).continuous):
        blended = _blend(first[:, real].astype(float), second[:, real].astype(float), random)
        children[:, real] = np.clip(np.rint(blended), 0, options[real] - 1)
    return children


def uniform_crossover(first: Genes, second: Genes, random: np.random.Generator) -> Genes:
    """Each gene from either parent, with even odds."""
    bits = np.unpackbits(np.frombuffer(random.bytes(first.size // 8 + 1), dtype=np.uint8), count=first.size)
    child = second - first
    child *= bits.reshape(first.shape).view(np.int8)
    child += first
    return child


def _blend(first: Floats, second: Floats, random: np.random.Generator) -> Floats:
    """Simulated binary crossover (Deb and Agrawal, 1995), or for some rows a step between two others.

    That step, from differential evolution, follows a valley that lies across the axes.
    """
    draw = random.random(first.shape)
    width = np.where(draw < 0.5, 2 * draw, 0.5 / (1 - draw)) ** (1 / (_DISTRIBUTION_INDEX + 1))
    side = np.where(random.random(first.shape) < 0.5, 1.0, -1.0)
    crossed = (first + second + side * width * (first - second)) / 2
    stepped = first + random.random((len(first), 1)) * (second - random.permutation(first))
    return np.where(random.random((len(first), 1)) < _DIFFERENCE_SHARE, stepped, crossed)


def vary(genes: Genes, rows: Indices, options: Indices, random: np.random.Generator) -> None:
    """Make one small change, or a few, to each of ``rows``, in place: a `swap`, or what `mutate` does."""
    genome = _genome(options)
    share_with_likes = (genome.stop - genome.start > 1).mean()
    is_swapped = random.random(len(rows)) < _SWAP_SHARE * share_with_likes
    swap(genes, rows[is_swapped], options, random)
    mutations = random.geometric(1 / _MEAN_MUTATIONS, size=len(rows)) - is_swapped
    mutate(genes, np.repeat(rows, mutations), options, random)


def mutate(genes: Genes, rows: Indices, options: Indices, random: np.random.Generator) -> None:
    """Give one gene in each of ``rows`` another option, in place: a near one, that of a like gene, or any."""
    genome = _genome(options)
    if not genome.odds[-1]:
        return
    gene = np.searchsorted(genome.odds, genome.odds[-1] * random.random(len(rows)), side="right")
    current, count = genes[rows, gene], options[gene]
    is_scale = count > MOST_UNORDERED_OPTIONS
    reach = random.random(len(rows))
    distance = np.where(is_scale, (count / 2) ** reach, 1)
    if len(genome.continuous):
        real_distance = count * 10 ** (-_DECADES_OF_A_REAL_STEP * reach**2) / 2
        distance = np.where(count >= FEWEST_CONTINUOUS_OPTIONS, real_distance, distance)
    goes_up = (current == 0) | ((random.random(len(rows)) < 0.5) & (current < count - 1))
    stepped = np.clip(current + np.where(goes_up, distance, -distance).astype(np.int64), 0, count - 1)
    jump = (current + random.integers(1, count)) % count
    copied = genes[rows, _like_genes(gene, genome, random)]
    draw = random.random(len(rows))
    moved = np.where(draw < np.where(is_scale, _SCALE_STEP_SHARE, _STEP_SHARE), stepped, jump)
    genes[rows, gene] = np.where((1 - draw < _COPY_SHARE) & (copied != current), copied, moved)


def swap(genes: Genes, rows: Indices, options: Indices, random: np.random.Generator) -> None:
    """Exchange two like genes in each of ``rows``, in place. Between like layers this keeps the budget."""
    first = random.integers(len(options), size=len(rows))
    second = _like_genes(first, _genome(options), random)
    genes[rows, first], genes[rows, second] = genes[rows, second], genes[rows, first]


def spread(genes: Genes, rows: Indices, options: Indices, random: np.random.Generator) -> None:
    """In each of ``rows``, give one gene's option to anything from a few to all like genes, in place.

    They are scattered, or they lie around it, or they are those that share some other option.
    """
    if not len(rows):
        return
    family, count, own = _genome(options).family, len(options), genes[rows]
    source = random.integers(count, size=len(rows))
    share = (float(count) ** -random.random((len(rows), 1))).astype(np.float32)
    manner = random.random((len(rows), 1))
    away = np.abs(np.arange(count, dtype=np.float32) - source[:, None].astype(np.float32)) / count
    taking = np.where(manner < 1 / 3, away, random.random(own.shape, dtype=np.float32)) < share
    replaced = genes[rows, _like_genes(source, _genome(options), random)][:, None]
    taking = np.where(manner > 2 / 3, own == replaced, taking) & (family == family[source, None])
    genes[rows] = np.where(taking, genes[rows, source][:, None], own)


def _like_genes(genes: Indices, genome: _Genome, random: np.random.Generator) -> Indices:
    """For each gene, a random one of its family."""
    start = genome.start[genes]
    return genome.by_family[
        start + ((genome.stop[genes] - start) * random.random(len(genes))).astype(np.intp)
    ]
