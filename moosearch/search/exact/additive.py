"""The helper behind problems whose metrics follow from sums over layers."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Values
from moosearch.search.exact.deployment_genes import DeploymentGenes
from moosearch.search.exact.tables import Tables
from moosearch.search.problem import VIOLATION

# Large populations are measured in slices that stay in the processor's cache.
_CELLS_PER_SLICE = 60_000


class Additive:
    """Measures designs from `Tables`. `weighted_seeds` and `relaxation_bound` work on it too.

    A row of genes is the deployment, then each layer's option, then each group's level. Several sets of
    tables, such as one for each model, share the genes: their deployments are numbered one after another.
    With a ``grid`` a deployment has a gene for each of its fields, and without one just its number.

    ``finish(deployment, totals)`` turns totals into every metric. ``drivers`` names, for each metric that on
    one deployment is a monotone function of a single total, that total; a metric that the deployment alone
    decides may name any. ``loss`` is the total that the others are traded against.
    """

    def __init__(
        self,
        all_tables: Sequence[Tables],
        finish: Callable[[Indices, Values], Values],
        *,
        drivers: Mapping[str, str],
        loss: str,
        grid: DeploymentGenes | None = None,
    ) -> None:
        self.all_tables = tuple(all_tables)
        self.finish = finish
        self.drivers = dict(drivers)
        self.loss = loss
        counts = [tables.deployments for tables in all_tables]
        self.first_deployment = np.cumsum([0, *counts[:-1]])
        self.tables_of = np.repeat(np.arange(len(counts)), counts)
        self.grid = grid or DeploymentGenes([(number,) for number in range(sum(counts))])
        self._first_layer_gene = len(self.grid.options)
        self._first_level_gene = self._first_layer_gene + max(len(tables.options) for tables in all_tables)
        gene_count = self._first_level_gene + max(len(tables.levels) for tables in all_tables)
        self._options_by_tables = np.ones((len(counts), gene_count), dtype=np.int16)
        self._options_by_tables[:, : self._first_layer_gene] = self.grid.options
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

    def join(self, deployment: int | Indices, options: Genes, levels: Genes) -> Genes:
        """Rows of genes from their parts, which broadcast against each other."""
        options, levels = np.atleast_2d(options), np.atleast_2d(levels)
        genes = np.zeros((max(np.size(deployment), len(options)), len(self.options)), dtype=np.int16)
        genes[:, : self._first_layer_gene] = self.grid.genes[deployment]
        genes[:, self._first_layer_gene :][:, : options.shape[1]] = options
        genes[:, self._first_level_gene :][:, : levels.shape[1]] = levels
        return genes

    def split(self, genes: Genes, which: int) -> tuple[Genes, Genes]:
        """The options and the levels in rows of genes that belong to the tables numbered ``which``."""
        tables = self.all_tables[which]
        levels = genes[..., self._first_level_gene :][..., : len(tables.levels)]
        return genes[..., self._first_layer_gene :][..., : len(tables.options)], levels

    def canonical(self, genes: Genes) -> Genes:
        """``genes`` on a deployment that exists and within its options, with option 0 for removed layers."""
        genes = self._within_tables(genes).copy()
        genes[:, : self._first_layer_gene] = self.grid.genes[self.grid.numbers(genes)]
        for which, rows in self._rows_by_tables(genes):
            tables = self.all_tables[which]
            if tables.removing_level >= 0:
                removes = (self.split(genes[rows], which)[1] == tables.removing_level).any(axis=1)
                affected = np.arange(len(genes))[rows][removes]
                options, levels = self.split(genes[affected], which)
                kept = tables.layer_levels(levels) != tables.removing_level
                genes[affected, self._first_layer_gene + np.arange(kept.shape[1])[:, None]] = (
                    options * kept
                ).T
        return genes

    def variants(self, genes: Genes) -> Genes:
        """One design's choices for its layers, on every deployment of its tables."""
        which = self.tables_of[self.grid.numbers(genes[None])[0]]
        return self.join(np.flatnonzero(self.tables_of == which), *self.split(genes, which))

    def totals(self, genes: Genes) -> Values:
        """Each total of each design."""
        totals = {name: np.zeros(len(genes)) for tables in self.all_tables for name in tables.fixed}
        step = max(16, _CELLS_PER_SLICE // genes.shape[1])
        for start in range(0, len(genes), step):
            chunk = self._within_tables(genes[start : start + step])
            for which, rows in self._rows_by_tables(chunk):
                own = chunk[rows]
                deployment = self.grid.numbers(own) - self.first_deployment[which]
                for name, total in self.all_tables[which].totals(deployment, *self.split(own, which)).items():
                    totals[name][start : start + step][rows] = total
        return totals

    def measure(self, genes: Genes) -> Values:
        """Every metric, and the violation of the caps."""
        deployment = self.grid.numbers(genes)
        totals = self.totals(genes)
        return self.finish(deployment, totals) | {VIOLATION: self._violation(deployment, totals)}

    def _violation(self, deployment: Indices, totals: Values) -> Floats:
        violation = np.zeros(len(deployment))
        for total, caps in self.caps.items():
            cap = caps[deployment]
            violation += np.maximum(totals[total] - cap, 0.0) / np.where(cap > 0, cap, 1.0)
        return violation

    def _within_tables(self, genes: Genes) -> Genes:
        if len(self.all_tables) == 1:
            return genes
        return np.asarray(
            np.minimum(genes, self._options_by_tables[self.tables_of[self.grid.numbers(genes)]] - 1)
        )

    def _rows_by_tables(self, genes: Genes) -> Iterator[tuple[int, slice | Indices]]:
        if len(self.all_tables) == 1:
            yield 0, slice(None)
            return
        which = self.tables_of[self.grid.numbers(genes)]
        for index in np.unique(which):
            yield int(index), np.flatnonzero(which == index)
