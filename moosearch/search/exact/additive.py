"""Problems whose metrics follow from sums over layers.

An *additive* problem measures a design in two steps. It first adds up a few *totals*, such as bytes, time and
loss, from `Tables`. A formula of the problem's then turns the totals into metrics, such as cost or accuracy.
The first step is the same for every problem, and is what the seeds and the bounds of this package rest on.

A design is a row of genes in this order::

    deployment's fields | load | layout | each layer's option | each group's level | carried genes

The load and the layout have a gene only if there is more than one of them. The options and the levels
together are the design's *plan*.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Mask, Values
from moosearch.search.estimate import VIOLATION
from moosearch.search.exact.deployment_genes import DeploymentGenes
from moosearch.search.exact.tables import Tables


class Points(NamedTuple):
    """Where designs run. Each field is [design]."""

    #: The number of the deployment.
    deployment: Indices
    #: The option of load, which is an index into `Additive.loads`.
    load: Indices
    layout: Indices


class Within(NamedTuple):
    """The part of an additive problem that a need is about."""

    #: [deployment]: which may be chosen.
    deployments: Mask
    #: The first and the last option of load, both included.
    loads: tuple[int, int]


class Additive:
    """Measures designs from `Tables`, and knows which gene stands for what.

    Args:
        all_tables: One or more sets of tables, such as one for each model. They share the genes, and their
            deployments are numbered one after another. A set's position here is called ``which``.
        finish: Given each design's deployment and its totals, every metric of each design.
        drivers: For each metric that on one deployment is a monotone function of a single total, that total.
            A metric that the deployment alone decides may name any. Only metrics with a driver have bounds.
        loss: The total that the others are traded against, such as the KL.
        grid: Gives a deployment a gene for each of its fields. Without it, its one gene is its number.
        loads: The values that a load can take, rising.
        relieved: The capped total of which each layout has less than the one before, such as device memory.
        carried: The options of further genes, on which no total depends. They are 0 in what `join` makes.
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
        carried: Sequence[int] = (),
    ) -> None:
        self.all_tables = tuple(all_tables)
        self.finish = finish
        self.drivers = dict(drivers)
        self.loss = loss
        self.loads = np.array(loads, dtype=np.intp)
        self._relieved = relieved

        deployment_counts = [tables.deployments for tables in all_tables]
        deployment_count = sum(deployment_counts)
        #: [tables]: the number of each set's first deployment.
        self.first_deployment = np.cumsum([0, *deployment_counts[:-1]])
        #: [deployment]: the set of tables that it belongs to.
        self.tables_of = np.repeat(np.arange(len(all_tables)), deployment_counts)
        self.grid = grid or DeploymentGenes([(number,) for number in range(deployment_count)])
        #: [tables]: how many options of load each set has. Its loads end at its last knot.
        self.load_counts = np.searchsorted(self.loads, [tables.knots[-1] for tables in all_tables], "right")
        #: [tables]: how many layouts each set has.
        self.layout_counts = np.array([len(tables.kinds_by_layout) for tables in all_tables])

        # The slices of the load and the layout hold one gene or none, so that no later code needs to ask.
        self._deployment_genes = slice(0, len(self.grid.options))
        self._load_gene = _genes_after(self._deployment_genes, 1 if self.load_counts.max() > 1 else 0)
        self._layout_gene = _genes_after(self._load_gene, 1 if self.layout_counts.max() > 1 else 0)
        self._layer_genes = _genes_after(self._layout_gene, max(len(tables.options) for tables in all_tables))
        self._level_genes = _genes_after(self._layer_genes, max(len(tables.levels) for tables in all_tables))
        #: The place of the plan in a row.
        self.plan_genes = slice(self._layer_genes.start, self._level_genes.stop)
        #: The place of the carried genes in a row.
        self.carried = _genes_after(self._level_genes, len(carried))
        self._options_by_tables = self._count_options(carried)
        #: [gene]: its number of options, in the set of tables that has the most.
        self.options: Genes = self._options_by_tables.max(axis=0)

        #: total -> [deployment]: a design with more than this cannot run.
        self.caps = _joined_caps(all_tables)
        #: Every deployment at every load.
        self.everything = Within(np.ones(deployment_count, dtype=bool), (0, len(self.loads) - 1))

    def join(
        self,
        deployment: int | Indices,
        options: Genes,
        levels: Genes,
        load: int | Indices = 0,
        layout: int | Indices = 0,
    ) -> Genes:
        """[design, gene]: designs made from their parts.

        ``options`` is [design, layer], ``levels`` is [design, group], and the others are [design]. A part
        without the first axis is the same for all designs. ``load`` is an index into `loads`.
        """
        options = np.atleast_2d(options)
        levels = np.atleast_2d(levels)
        (count,) = np.broadcast_shapes(
            np.shape(deployment), np.shape(load), np.shape(layout), options.shape[:1]
        )
        genes = np.zeros((count, len(self.options)), dtype=np.int16)
        genes[:, self._deployment_genes] = self.grid.genes[deployment]
        genes[:, self._load_gene] = np.reshape(load, (-1, 1))
        genes[:, self._layout_gene] = np.reshape(layout, (-1, 1))
        genes[:, _first(self._layer_genes, options.shape[1])] = options
        genes[:, _first(self._level_genes, levels.shape[1])] = levels
        return genes

    def no_designs(self) -> Genes:
        """An array of genes without a row."""
        return np.zeros((0, len(self.options)), dtype=np.int16)

    def points(self, genes: Genes) -> Points:
        """Where each design runs. A load or a layout past the last that its tables have means that last."""
        deployment = self.grid.numbers(genes)
        which = self.tables_of[deployment]
        # The sum is the gene if there is one, and 0 if there is none.
        load = genes[:, self._load_gene].sum(axis=1)
        layout = genes[:, self._layout_gene].sum(axis=1)
        return Points(
            deployment,
            np.minimum(load, self.load_counts[which] - 1),
            np.minimum(layout, self.layout_counts[which] - 1),
        )

    def split(self, genes: Genes, which: int) -> tuple[Genes, Genes]:
        """The options and the levels of one design or of many, which belong to the tables ``which``."""
        tables = self.all_tables[which]
        options = genes[..., _first(self._layer_genes, len(tables.options))]
        levels = genes[..., _first(self._level_genes, len(tables.levels))]
        return options, levels

    def canonical(self, genes: Genes) -> Genes:
        """One spelling for all genes that mean the same design.

        Its deployment exists, each gene is within its tables' options, and a removed layer has option 0.
        """
        deployment = self.grid.numbers(genes)
        genes = self._clipped_to_tables(genes, deployment).copy()
        genes[:, self._deployment_genes] = self.grid.genes[deployment]
        for which, rows in self._rows_by_tables(deployment):
            tables = self.all_tables[which]
            if tables.removing_level < 0:
                continue
            _, levels = self.split(genes[rows], which)
            removes_a_group = (levels == tables.removing_level).any(axis=1)
            affected = np.arange(len(genes))[rows][removes_a_group]
            options, levels = self.split(genes[affected], which)
            is_removed = tables.layer_levels(levels) == tables.removing_level
            genes[affected, _first(self._layer_genes, options.shape[1])] = np.where(is_removed, 0, options)
        return genes

    def variants(self, genes: Genes) -> Genes:
        """One design's plan at every load of its deployment, and on all its tables' deployments at the knots.

        ``genes`` is a single row.
        """
        point = self.points(genes[None])
        which = int(self.tables_of[point.deployment[0]])
        options, levels = self.split(genes, which)
        every_load = np.arange(self.load_counts[which])
        here = self.join(point.deployment, options, levels, every_load, point.layout)

        loads_at_knots = np.searchsorted(self.loads, self.all_tables[which].knots)
        deployments, loads = np.meshgrid(np.flatnonzero(self.tables_of == which), loads_at_knots)
        everywhere = self.join(deployments.ravel(), options, levels, loads.ravel())
        variants = np.vstack([here, self.fitted(everywhere)])
        variants[:, self.carried] = genes[self.carried]
        return variants

    def at_loads(self, genes: Genes, loads: Indices) -> Genes:
        """``genes`` with other options of load, one for each design."""
        moved = genes.copy()
        moved[:, self._load_gene] = loads[:, None]
        return moved

    def fitted(self, genes: Genes) -> Genes:
        """``genes``, each in the first layout that keeps the relieved total within its cap, or in the last.

        The relieved total falls from layout to layout, so that layout is found by bisection.
        """
        if self.layout_counts.max() == 1:
            return genes
        genes = genes.copy()
        deployment = self.grid.numbers(genes)
        low = np.zeros(len(genes), dtype=np.intp)
        high = self.layout_counts[self.tables_of[deployment]] - 1
        while (low < high).any():
            middle = (low + high) // 2
            genes[:, self._layout_gene] = middle[:, None]
            fits = self.totals(genes)[self._relieved] <= self.caps[self._relieved][deployment]
            low = np.where(fits, low, np.minimum(middle + 1, high))
            high = np.where(fits, middle, high)
        genes[:, self._layout_gene] = high[:, None]
        return genes

    def totals(self, genes: Genes) -> Values:
        """Each total of each design. A total that a design's tables lack is 0."""
        totals = {name: np.zeros(len(genes)) for tables in self.all_tables for name in tables.names}
        deployment, load, layout = self.points(genes)
        deployment_in_tables = deployment - self.first_deployment[self.tables_of[deployment]]
        loads = self.loads[load]
        genes = self._clipped_to_tables(genes, deployment)
        for which, rows in self._rows_by_tables(deployment):
            options, levels = self.split(genes[rows], which)
            found = self.all_tables[which].totals(
                deployment_in_tables[rows], options, levels, loads[rows], layout[rows]
            )
            for name, total in found.items():
                totals[name][rows] = total
        return totals

    def measure(self, genes: Genes) -> Values:
        """Every metric of each design, and its violation, which is the sum of its `overflows`."""
        deployment = self.grid.numbers(genes)
        totals = self.totals(genes)
        violation = sum(self.overflows(deployment, totals), np.zeros(len(genes)))
        return self.finish(deployment, totals) | {VIOLATION: violation}

    def overflows(self, deployment: Indices, totals: Values) -> Iterator[Floats]:
        """For each cap on one of the ``totals``, the share of it by which each design passes it, or 0."""
        for total, caps in self.caps.items():
            if total in totals:
                cap = caps[deployment]
                yield np.maximum(totals[total] - cap, 0.0) / np.where(cap > 0, cap, 1.0)

    def _count_options(self, carried: Sequence[int]) -> Genes:
        """[tables, gene]: each gene's number of options. It is 1 for a layer or a group that a set lacks."""
        counts = np.ones((len(self.all_tables), self.carried.stop), dtype=np.int16)
        counts[:, self.carried] = carried
        counts[:, self._deployment_genes] = self.grid.options
        counts[:, self._load_gene] = self.load_counts[:, None]
        counts[:, self._layout_gene] = self.layout_counts[:, None]
        for which, tables in enumerate(self.all_tables):
            counts[which, _first(self._layer_genes, len(tables.options))] = tables.options
            counts[which, _first(self._level_genes, len(tables.levels))] = tables.levels
        return counts

    def _clipped_to_tables(self, genes: Genes, deployment: Indices) -> Genes:
        """``genes``, with none past the last option that its design's tables have."""
        if len(self.all_tables) == 1:
            return genes
        return np.asarray(np.minimum(genes, self._options_by_tables[self.tables_of[deployment]] - 1))

    def _rows_by_tables(self, deployment: Indices) -> Iterator[tuple[int, slice | Indices]]:
        """Each set of tables that some design belongs to, and the rows of those designs."""
        if len(self.all_tables) == 1:
            # A slice spares copying the genes.
            yield 0, slice(None)
            return
        tables_of_design = self.tables_of[deployment]
        for which in np.unique(tables_of_design):
            yield int(which), np.flatnonzero(tables_of_design == which)


def _genes_after(previous: slice, count: int) -> slice:
    return slice(previous.stop, previous.stop + count)


def _first(genes: slice, count: int) -> slice:
    return slice(genes.start, genes.start + count)


def _joined_caps(all_tables: Sequence[Tables]) -> dict[str, Floats]:
    """total -> [deployment], over all sets of tables. A set without a cap on a total has an infinite one."""
    capped = dict.fromkeys(total for tables in all_tables for total in tables.caps)
    caps = {}
    for total in capped:
        by_tables = [tables.caps.get(total, np.full(tables.deployments, np.inf)) for tables in all_tables]
        caps[total] = np.concatenate(by_tables)
    return caps
