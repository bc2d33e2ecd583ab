"""A device, a precision and a pruning level for each layer, among the unlike devices of one machine."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from moosearch.arrays import Genes, Indices, Mask, Values
from moosearch.design.deployment import Deployment
from moosearch.design.engines import load_engine
from moosearch.design.plan import Plan
from moosearch.inputs.schema import validate
from moosearch.runs.specification import Placement, Specification
from moosearch.search.configurable import Choice, ConfigurableProblem, Inputs, Space
from moosearch.search.metrics import Metric, standard_metrics
from moosearch.search.need import Need
from moosearch.search.problem import VIOLATION, Bound, Description
from moosearch.simulators.metrics import accuracy_from_kl, accuracy_from_penalty, objectives
from moosearch.simulators.placement.constructions import constructed, device_sets
from moosearch.simulators.placement.costs import Costs
from moosearch.simulators.placement.ledger import Task
from moosearch.simulators.placement.machine import HOST
from moosearch.simulators.placement.simulator import Simulator

from ..demand import WITHOUT_DEMAND, demand_metrics, with_demand
from ..describing import kl_errors, table_rows
from .inputs import gather_inputs
from .placeable import PlacementInputs
from .relaxation import Relaxation
from .report import Described, design_labels, device_report, layer_choices, layer_rows, reasons
from .settings import PlacementSettings, strategy_name

# Seeds are placed in batches, each about this many cells of layers x devices x plans x sets of devices.
_SEED_CELLS, _SEED_BATCHES, _MOST_PLANS_IN_BATCH = 100_000, 3, 64


class PlacementProblem(ConfigurableProblem[PlacementSettings]):
    """A row of genes is each layer's device, then each layer's format, then each group's pruning level.

    The keywords are the config's keys: ``PlacementProblem(model="llama-3.1-70b", hardware="rtx-4090")``.
    """

    settings_type = PlacementSettings
    absent = WITHOUT_DEMAND

    def gather(self) -> Inputs:
        return gather_inputs(self.settings)

    def assemble(self) -> Space:
        # A user's strategies have placed their baselines by now, and functions cannot be stored or pickled.
        names = self.settings.strategy and list(map(strategy_name, self.settings.strategy))
        self.settings = self.settings.model_copy(update={"strategy": names})
        self.stored, costs = self.inputs.read(PlacementInputs), Costs.from_arrays(self.inputs.arrays)
        self.study, self.simulator = (
            self.stored.study,
            Simulator(costs, self.stored.machine, self.stored.pipeline),
        )
        self._described = Described(
            self.stored, self.settings, self.simulator, self.inputs.arrays["parameters"]
        )
        self._device_of_gene = _nearest_allowed(np.any(costs.allowed, axis=2))
        self._form_of_gene = _nearest_allowed(np.any(costs.allowed, axis=1))
        layers, devices, formats = costs.allowed.shape
        metrics = standard_metrics(self.study.loss)
        if len(costs.repeats) > 1:
            metrics += [Metric("ttft_ms", "ms"), Metric("tpot_ms", "ms")]
        metrics += demand_metrics(self.settings.requests_per_second)
        return Space([*[devices] * layers, *[formats] * layers, *costs.levels], metrics)

    @classmethod
    def for_estimate(cls, choice: Choice, keys: dict[str, Any]) -> tuple["PlacementProblem", Genes]:
        """Layers to which a plan gives no ``device`` are placed by the key ``strategy``."""
        own = {key: value for key, value in keys.items() if key not in ("objectives", "constraints")}
        problem = cls(inputs=gather_inputs(validate(PlacementSettings, own), choice), **keys)
        return problem, next(problem.baselines())[1][0]

    def split(self, genes: Genes) -> tuple[Genes, Genes, Genes]:
        """Devices, formats and levels. A gene that a layer cannot take stands for the nearest that it can."""
        layers = self.simulator.costs.layer_count
        device, form = genes[:, :layers], genes[:, layers : 2 * layers]
        return (
            _mapped(device, self._device_of_gene),
            _mapped(form, self._form_of_gene),
            genes[:, 2 * layers :],
        )

    def measure(self, genes: Genes) -> Values:
        outcome = self.simulator.evaluate(*self.split(genes))
        totals = {"first_s": outcome.phase_s[:, 0], "step_s": outcome.phase_s[:, -1]}
        values = self._report(vars(outcome) | totals | {"memory_bytes": outcome.memory_bytes.sum(axis=1)})
        return values | {VIOLATION: outcome.violation + len(self.study.refusals)}

    def canonical(self, genes: Genes) -> Genes:
        costs, layers = self.simulator.costs, self.simulator.costs.layer_count
        level = genes[:, 2 * layers :]
        if costs.removing_level >= 0:
            kept = self.simulator.site_levels(level)[:, :layers] != costs.removing_level
            genes = np.hstack([genes[:, :layers] * kept, genes[:, layers : 2 * layers] * kept, level])
        return np.hstack(self.split(genes))

    def baselines(self) -> Iterator[tuple[str, Genes]]:
        """Each strategy, with every uniform format and preset."""
        arrays = self.inputs.arrays
        level = np.tile(arrays["level"], (len(arrays["forms"]), 1))
        for name, device in zip(self.stored.strategies, arrays["placements"], strict=True):
            yield name, np.hstack([device, arrays["forms"], level]).astype(self.gene_type)

    def seeds(self) -> Iterator[Genes]:
        """Formats and pruning from weighted sums, each placed in several ways; then the front's corners."""
        layers, devices, _ = self.simulator.costs.allowed.shape
        count = min(
            _SEED_CELLS // (layers * devices * (len(device_sets(self.simulator.machine)) - 1)) + 1,
            _MOST_PLANS_IN_BATCH,
        )
        plans = self._relaxation().plans(self.objectives, self.limits, _SEED_BATCHES * count)
        for start in range(min(_SEED_BATCHES, len(plans))):
            yield self._placed_anew(plans[start::_SEED_BATCHES])
        # Weighted sums do not land on a limit, which is where the smallest and the fastest design lie.
        for name in ("size", "latency"):
            if (bound := self.bound(Need(self.metrics[name], False, self.limits))) and len(bound.candidates):
                yield bound.candidates

    def bound(self, need: Need) -> Bound | None:
        bound = self._relaxation().bound(need)
        if bound is None or not len(bound.candidates):
            return bound
        # The relaxation does not see copies, and so scatters like layers over the devices.
        return Bound(
            bound.value, np.vstack([bound.candidates, self._placed_anew(bound.candidates)]), bound.impossible
        )

    def niches(self, genes: Genes) -> Indices:
        """The set of devices in use."""
        device, _, level = self.split(genes)
        return np.asarray(
            np.bitwise_or.reduce(1 << self.simulator.site_devices(device, level), axis=1) >> 1, np.intp
        )

    def labels(self, genes: Genes) -> Mapping[str, Sequence[Any]]:
        return design_labels(self._described, *self.split(genes), self.niches(genes))

    def describe(self, genes: Genes) -> Description:
        choices = self.split(self.canonical(np.atleast_2d(genes)))
        outcome = self.simulator.evaluate(*choices)
        return Description(
            layers=layer_rows(self._described, *choices),
            details=device_report(self._described, outcome, choices[0], choices[2]),
            reasons=reasons(self._described, outcome, choices[2][0]),
            errors=kl_errors(self.study.loss_error, outcome.loss[0]),
            warnings=list(self.study.warnings),
        )

    def outlines(self, genes: Genes) -> Iterator[Description]:
        choices = self.split(self.canonical(genes))
        losses = self.simulator.evaluate(*choices).loss
        for columns, loss in zip(layer_choices(self._described, *choices), losses.tolist(), strict=True):
            yield Description(table_rows(columns), errors=kl_errors(self.study.loss_error, loss))

    def specification(self, genes: Genes) -> Specification | None:
        if (language := self.stored.language) is None:
            return None
        device, form, level = self.split(self.canonical(genes[None]))
        engine, settings = load_engine(self.study.engine), self.settings
        formats = tuple(engine.formats[self.study.formats[at]] for at in form[0])
        plan = Plan(language.model, formats, tuple(self.study.levels[at] for at in level[0]))
        devices = tuple(unit.device for unit in self.stored.machine.units)
        sites = tuple(self.simulator.site_devices(device, level)[0].tolist())
        deployment = Deployment(devices[HOST + 1], 1, settings.batch, self.study.kv_cache or "F16")
        placement = Placement(devices, sites[: len(formats)], sites[len(formats) : -1])
        served = (deployment, settings.workload, language.calibration, placement)
        return Specification(plan, engine, language.sensitivity, settings.imatrix, *served)

    def notes(self) -> list[str]:
        return list(self.study.notes)

    def _report(self, totals: Values) -> Values:
        """Every metric, from the simulator's totals or the relaxation's."""
        values = objectives(
            (accuracy_from_kl if self.stored.language else accuracy_from_penalty)(totals["loss"]),
            stored_bytes=totals["stored_bytes"],
            memory_bytes=totals["memory_bytes"],
            latency_ms=1000 * totals["latency_s"],
            requests_per_s=self.settings.batch / totals["interval_s"],
            joules_per_request=totals["joules"] / self.settings.batch,
            usd_per_hour=totals["usd_per_hour"],
        ) | {self.study.loss: totals["loss"]}
        if len(self.simulator.costs.repeats) > 1:
            values |= {"ttft_ms": 1000 * totals["first_s"], "tpot_ms": 1000 * totals["step_s"]}
        return with_demand(values, self.settings.requests_per_second)

    def _relaxation(self) -> Relaxation:
        return Relaxation(self.simulator, self._report, self.study.loss)

    def _placed_anew(self, genes: Genes) -> Genes:
        """The formats and pruning of ``genes`` on the host alone, and as each construction places them."""
        _, form, level = self.split(genes)
        found = constructed(Task.of(self.simulator, form, level), energy_shares=(0.0, 1.0))
        devices = [np.full_like(form, HOST), *found]
        placed = self.canonical(np.vstack([np.hstack([device, form, level]) for device in devices]))
        return np.array(list({row.tobytes(): row for row in placed}.values()), dtype=self.gene_type)


def _nearest_allowed(allowed: Mask) -> Indices:
    """[layer, gene]: the option that each value of a gene stands for.

    >>> _nearest_allowed(np.array([[False, True, False, False, True]])).tolist()
    [[1, 1, 1, 4, 4]]
    """
    options = np.arange(allowed.shape[1])
    return np.asarray(
        np.where(allowed[:, None, :], abs(options[:, None] - options), len(options)).argmin(axis=2)
    )


def _mapped(genes: Genes, option_of_gene: Indices) -> Genes:
    layers = np.flatnonzero((option_of_gene != np.arange(option_of_gene.shape[1])).any(axis=1))
    if len(layers):
        genes = genes.copy()
        genes[:, layers] = option_of_gene[layers, genes[:, layers]]
    return genes
