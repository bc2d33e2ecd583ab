"""The helper behind problems whose metrics follow from sums over layers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask, Values
from moosearch.search.exact.deployment_genes import DeploymentGenes
from moosearch.search.exact.tables import Tables
from moosearch.search.problem import VIOLATION


class Points(NamedTuple):
    """Where designs run: the numbers of their deployments, and their options of load and of layout."""

    deployment: Indices
    load: Indices
    layout: Indices


class Within(NamedTuple):
    """The part of an additive problem that a need is about."""

    deployments: Mask
    #: The first and the last option of load.
    loads: tuple[int, int]


class Additive:
    """Measures designs from `Tables`. `weighted_seeds` and `relaxation_bound` work on it too.

    A row of genes is the deployment, its load and its layout where there is a choice of those, each layer's
    option, and each group's level. Several sets of tables, such as one for each model, share the genes: their
    deployments are numbered one after another. With a ``grid`` a deployment has a gene for each of its
    fields, and without one just its number.

    ``finish(deployment, totals)`` turns totals into every metric. ``drivers`` names, for each metric that on
    one deployment is a monotone function of a single total, that total; a metric that the deployment alone
    decides may name any. ``loss`` is the total that the others are traded against. ``loads`` are the values
    that a load can take, rising. Later layouts have less of the capped total ``relieved``.
    """

    def __init__(
        self,
        all_tables: Sequence[Tables],
        finish: Callable[[Indices, Values], Values],
        *,
        drivers: Mapping[str, str],
        loss: str,
        grid: DeploymentGenes | None = None,
        loads: Sequence[int] = (1,),
        relieved: str = "",
    ) -> None:
        self.all_tables = tuple(all_tables)
        self.finish, self.drivers, self.loss = finish, dict(drivers), loss
        self.loads, self._relieved = np.array(loads, dtype=np.intp), relieved
        counts = [tables.deployments for tables in all_tables]
        self.first_deployment = np.cumsum([0, *counts[:-1]])
        self.tables_of = np.repeat(np.arange(len(counts)), counts)
        self.grid = grid or DeploymentGenes([(number,) for number in range(sum(counts))])
        #: [tables]: how many options of load and of layout each has.
        self.load_counts = np.searchsorted(self.loads, [tables.knots[-1] for tables in all_tables], "right")
        self.layout_counts = np.array([len(tables.kinds_by_layout) for tables in all_tables])

        # A choice with one option has no gene, so each of these slices is one gene or none.
        after_load = len(self.grid.options) + int(self.load_counts.max() > 1)
        first_layer = after_load + int(self.layout_counts.max() > 1)
        self._load_gene, self._layout_gene = (
            slice(len(self.grid.options), after_load),
            slice(after_load, first_layer),
        )
        self._first_layer_gene = first_layer
        self._first_level_gene = first_layer + max(len(tables.options) for tables in all_tables)
        gene_count = self._first_level_gene + max(len(tables.levels) for tables in all_tables)
        self._options_by_tables = np.ones((len(counts), gene_count), dtype=np.int16)
        self._options_by_tables[:, : len(self.grid.options)] = self.grid.options
        self._options_by_tables[:, self._load_gene] = self.load_counts[:, None]
        self._options_by_tables[:, self._layout_gene] = self.layout_counts[:, None]
        for row, tables in zip(self._options_by_tables, all_tables, strict=True):
            row[self._first_layer_gene :][: len(tables.options)] = tables.options
            row[self._first_level_gene :][: len(tables.levels)] = tables.levels
        #: Each gene's number of options.
        self.options: Genes = self._options_by_tables.max(axis=0)
        #: total -> [deployment]: the most that can run.
        self.caps = {
            total: np.concatenate([t.caps.get(total, np.full(t.deployments, np.inf)) for t in all_tables])
            for total in dict.fromkeys(total for tables in all_tables for total in tables.caps)
        }
        self.everything = Within(np.ones(sum(counts), dtype=bool), (0, len(self.loads) - 1))

    def join(
        self,
        deployment: int | Indices,
        options: Genes,
        levels: Genes,
        load: int | Indices = 0,
        layout: int | Indices = 0,
    ) -> Genes:
        """Rows of genes from their parts, which broadcast against each other."""
        options, levels = np.atleast_2d(options), np.atleast_2d(levels)
        (count,) = np.broadcast_shapes(
            np.shape(deployment), np.shape(load), np.shape(layout), options.shape[:1]
        )
        genes = np.zeros((count, len(self.options)), dtype=np.int16)
        genes[:, : len(self.grid.options)] = self.grid.genes[deployment]
        genes[:, self._load_gene], genes[:, self._layout_gene] = (
            np.reshape(load, (-1, 1)),
            np.reshape(layout, (-1, 1)),
        )
        genes[:, self._first_layer_gene :][:, : options.shape[1]] = options
        genes[:, self._first_level_gene :][:, : levels.shape[1]] = levels
        return genes

    def no_designs(self) -> Genes:
        """An array of genes without a row."""
        return np.zeros((0, len(self.options)), dtype=np.int16)

    def points(self, genes: Genes) -> Points:
        deployment = self.grid.numbers(genes)
        which = self.tables_of[deployment]
        load, layout = (genes[:, gene].sum(axis=1) for gene in (self._load_gene, self._layout_gene))
        return Points(
            deployment,
            np.minimum(load, self.load_counts[which] - 1),
            np.minimum(layout, self.layout_counts[which] - 1),
        )

    def split(self, genes: Genes, which: int) -> tuple[Genes, Genes]:
        """The options and the levels in rows of genes that belong to the tables numbered ``which``."""
        tables = self.all_tables[which]
        levels = genes[..., self._first_level_gene :][..., : len(tables.levels)]
        return genes[..., self._first_layer_gene :][..., : len(tables.options)], levels

    def canonical(self, genes: Genes) -> Genes:
        """``genes`` on a deployment that exists and within its options, with option 0 for removed layers."""
        deployment = self.grid.numbers(genes)
        genes = self._within_tables(genes, deployment).copy()
        genes[:, : len(self.grid.options)] = self.grid.genes[deployment]
        for which, rows in self._rows_by_tables(deployment):
            tables = self.all_tables[which]
            if tables.removing_level >= 0:
                removes = (self.split(genes[rows], which)[1] == tables.removing_level).any(axis=1)
                affected = np.arange(len(genes))[rows][removes]
                options, levels = self.split(genes[affected], which)
                layers = slice(self._first_layer_gene, self._first_layer_gene + options.shape[1])
                genes[affected, layers] = options * (tables.layer_levels(levels) != tables.removing_level)
        return genes

    def variants(self, genes: Genes) -> Genes:
        """One design's plan at every load, and on every deployment of its tables at the knots."""
        deployment, _, layout = self.points(genes[None])
        plan = self.split(genes, which := int(self.tables_of[deployment[0]]))
        knots = np.searchsorted(self.loads, self.all_tables[which].knots)
        others, loads = (axis.ravel() for axis in np.meshgrid(np.flatnonzero(self.tables_of == which), knots))
        own = self.join(deployment, *plan, np.arange(self.load_counts[which]), layout)
        return np.vstack([own, self.fitted(self.join(others, *plan, loads))])

    def fitted(self, genes: Genes) -> Genes:
        """``genes``, each in the first layout that keeps the relieved total within its cap, or the last."""
        if self.layout_counts.max() == 1:
            return genes
        genes, deployment = genes.copy(), self.grid.numbers(genes)
        low, high = np.zeros(len(genes), dtype=np.intp), self.layout_counts[self.tables_of[deployment]] - 1
        while (low < high).any():
            genes[:, self._layout_gene] = (middle := (low + high) // 2)[:, None]
            fits = self.totals(genes)[self._relieved] <= self.caps[self._relieved][deployment]
            low, high = np.where(fits, low, np.minimum(middle + 1, high)), np.where(fits, middle, high)
        genes[:, self._layout_gene] = high[:, None]
        return genes

    def totals(self, genes: Genes) -> Values:
        """Each total of each design."""
        totals = {name: np.zeros(len(genes)) for tables in self.all_tables for name in tables.names}
        deployment, load, layout = self.points(genes)
        local, loads = deployment - self.first_deployment[self.tables_of[deployment]], self.loads[load]
        genes = self._within_tables(genes, deployment)
        for which, rows in self._rows_by_tables(deployment):
            plans = self.split(genes[rows], which)
            found = self.all_tables[which].totals(local[rows], *plans, loads[rows], layout[rows])
            for name, total in found.items():
                totals[name][rows] = total
        return totals

    def measure(self, genes: Genes) -> Values:
        """Every metric, and the violation of the caps."""
        deployment, totals = self.grid.numbers(genes), self.totals(genes)
        violation = sum(self.overflows(deployment, totals), np.zeros(len(genes)))
        return self.finish(deployment, totals) | {VIOLATION: violation}

    def overflows(self, deployment: Indices, totals: Values) -> Iterator[Floats]:
        """For each cap, the share by which each design passes it."""
        for total, caps in self.caps.items():
            if total in totals:
                cap = caps[deployment]
                yield np.maximum(totals[total] - cap, 0.0) / np.where(cap > 0, cap, 1.0)

    def _within_tables(self, genes: Genes, deployment: Indices) -> Genes:
        if len(self.all_tables) == 1:
            return genes
        return np.asarray(np.minimum(genes, self._options_by_tables[self.tables_of[deployment]] - 1))

    def _rows_by_tables(self, deployment: Indices) -> Iterator[tuple[int, slice | Indices]]:
        if len(self.all_tables) == 1:
            yield 0, slice(None)
            return
        which = self.tables_of[deployment]
        for index in np.unique(which):
            yield int(index), np.flatnonzero(which == index)
