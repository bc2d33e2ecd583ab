"""What the operators infer about a problem's genes from their numbers of options alone.

A gene is one of three kinds:

- A *choice* has at most `MOST_UNORDERED_OPTIONS` options, such as a layer's format.
- A *scale* has more options, such as the batch. They are in order, and steps of every size matter.
- A *real* gene is a scale with at least `FEWEST_CONTINUOUS_OPTIONS` options. It stands for a real number.

Choices that lie near each other in the row and have the same number of options are taken to be *alike*, as
the layers of a network are. They form a *family*, in which an option that suits one gene probably suits
another. Every other gene is a *lone* gene, and is a family by itself.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from moosearch.arrays import Floats, Indices, Mask

# These two limits are conventions. A real variable, with its 2**40 steps, is far above the second.
MOST_UNORDERED_OPTIONS = 32
FEWEST_CONTINUOUS_OPTIONS = 2**16

# The constants below were tuned together with those in `operators.py`.

# Neighbours in a family are at most this many genes apart, or this share of the row if that is more. Without
# the limit, the layers' devices and the blocks' pruning, which both have two options, became one family.
_WIDEST_GAP_IN_A_FAMILY = 16
_WIDEST_GAP_SHARE = 1 / 8
# A gene is mutated in proportion to its other options, up to this many, so that no scale takes all mutations.
_MOST_ALTERNATIVES_WEIGHED = 16
# Lone genes, such as the hardware and the batch, are few among hundreds of layers but decide much. Together
# they get at least this share of the mutations.
_LEAST_SHARE_OF_LONE_GENES = 0.15


@dataclass(frozen=True)
class Genome:
    """The families of a problem's genes, and how often each gene is mutated."""

    #: [gene]: the number of the gene's family.
    family: Indices
    #: The positions of all genes, sorted by family.
    by_family: Indices
    #: [gene]: the gene's family is ``by_family[family_start[gene] : family_stop[gene]]``.
    family_start: Indices
    family_stop: Indices
    #: [gene]: the running sum of the weights with which genes are drawn for mutation.
    cumulative_weights: Floats
    #: The positions of the real genes.
    real_genes: Indices

    def draw_like_genes(self, positions: Indices, random: np.random.Generator) -> Indices:
        """For each gene in ``positions``, a random gene of its family, which may be the gene itself."""
        start = self.family_start[positions]
        size = self.family_stop[positions] - start
        offset = (size * random.random(len(positions))).astype(np.intp)
        return np.asarray(self.by_family[start + offset])


def genome_of(options: Indices) -> Genome:
    """The genome of a problem whose genes have these numbers of options.

    Three like layers are followed here by a lone choice and by a scale:

    >>> genome_of(np.array([3, 3, 3, 5, 100])).family.tolist()
    [1, 1, 1, 2, 0]
    """
    # An array cannot be the key of a cache, but its bytes can.
    return _cached_genome(np.asarray(options, dtype=np.int64).tobytes())


@lru_cache(maxsize=8)
def _cached_genome(packed_options: bytes) -> Genome:
    options = np.frombuffer(packed_options, dtype=np.int64)
    family = _families(options)
    by_family = np.argsort(family, kind="stable")
    family_start = np.searchsorted(family[by_family], family, side="left")
    family_stop = np.searchsorted(family[by_family], family, side="right")
    weights = _mutation_weights(options, is_lone=family_stop - family_start == 1)
    return Genome(
        family=family,
        by_family=by_family,
        family_start=family_start,
        family_stop=family_stop,
        cumulative_weights=np.cumsum(weights),
        real_genes=np.flatnonzero(options >= FEWEST_CONTINUOUS_OPTIONS),
    )


def _families(options: Indices) -> Indices:
    """The number of each gene's family."""
    # Choices are labelled with their number of options. Each scale gets a negative label that no other has.
    unique_labels = -1 - np.arange(len(options))
    labels = np.where(options > MOST_UNORDERED_OPTIONS, unique_labels, options)
    by_label = np.argsort(labels, kind="stable")

    widest_gap = max(_WIDEST_GAP_IN_A_FAMILY, int(len(options) * _WIDEST_GAP_SHARE))
    has_new_label = np.diff(labels[by_label]) != 0
    is_far_from_previous = np.diff(by_label) > widest_gap
    family = np.zeros(len(options), dtype=np.intp)
    family[by_label[1:]] = np.cumsum(has_new_label | is_far_from_previous)
    return family


def _mutation_weights(options: Indices, is_lone: Mask) -> Floats:
    """The relative chance that a mutation falls on each gene."""
    weights = np.minimum(options - 1, _MOST_ALTERNATIVES_WEIGHED).astype(float)
    lone_weight = weights[is_lone].sum()
    if lone_weight > 0:
        other_weight = weights[~is_lone].sum()
        least_lone_weight = other_weight * _LEAST_SHARE_OF_LONE_GENES / (1 - _LEAST_SHARE_OF_LONE_GENES)
        weights[is_lone] *= max(1.0, least_lone_weight / lone_weight)
    return weights
