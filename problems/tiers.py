"""The back-of-envelope baseline: the size of the weights alone chooses the hardware."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from moosearch.accuracy.prior import choices_sensitivity
from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.arrays import Floats, Genes, Indices, Mask, Values
from moosearch.design.choices import LayerChoices, searched_choices, single_choice
from moosearch.design.engines import load_engine
from moosearch.errors import blame
from moosearch.inputs.schema import Many, One, Schema, Text
from moosearch.models.load import load_language_model
from moosearch.runs.specification import Specification
from moosearch.search.configurable import Choice, ConfigurableProblem, Inputs, Space
from moosearch.search.exact.additive import Additive
from moosearch.search.exact.relaxation import relaxation_bound
from moosearch.search.exact.seeds import weighted_seeds
from moosearch.search.exact.tables import Tables
from moosearch.search.metrics import standard_metrics
from moosearch.search.need import Need
from moosearch.search.problem import VIOLATION, Bound, Description
from moosearch.simulators.tiers import MIXED_SPEEDUP, SPEEDUPS, TIERS, choose_tier, size_limits_gb, tier_costs

from .demand import WITHOUT_DEMAND, Demand, demand_metrics, with_demand
from .describing import design_names, kl_errors, plan_rows
from .dropping import DEFAULT_DROPPED_SHARE, DroppedShare, dropped_reasons, dropping_notes, most_dropped

_BASELINE_NOTE = (
    "This is a back-of-envelope baseline: size alone chooses the hardware, and its speeds and prices are "
    "round numbers, not measurements. Use the problem serving for figures to rent by."
)


class TierSettings(Schema):
    path_keys: ClassVar[tuple[str, ...]] = ("model", "sensitivity")

    model: One[Text] = Field(description="a catalogue name, Hub id, config.json, folder or .gguf")
    requests_per_second: Demand = None
    precisions: Many[Text] | None = Field(None, description="default: FP32, FP16, INT8, INT4")
    pruning: Many[Text] | None = Field(None, description="default: none, low, medium, high, drop")
    max_dropped_share: DroppedShare = DEFAULT_DROPPED_SHARE
    sensitivity: Text | None = Field(None, description="from `moosearch profile`; default: a prior")


@dataclass(frozen=True)
class TierInputs:
    choices: LayerChoices
    sensitivity: Sensitivity


class TierProblem(ConfigurableProblem[TierSettings]):
    """A row of genes is the format of each layer, then the pruning level of each block.

    Norms and biases take the format of the first layer of their block, or else of the embedding. So a uniform
    model has exactly its parameters times the format's bits.
    """

    settings_type = TierSettings
    absent = WITHOUT_DEMAND

    def gather(self) -> Inputs:
        settings, engine = self.settings, load_engine("generic")
        with blame("model"):
            model = load_language_model(settings.model)
        choices = searched_choices(model, engine, settings.precisions or list(SPEEDUPS), settings.pruning)
        with blame("sensitivity"):
            sensitivity = choices_sensitivity(choices, settings.sensitivity)
        return Inputs.of(TierInputs(choices, sensitivity), {"kl": sensitivity.kl_table(choices)})

    def assemble(self) -> Space:
        stored = self.inputs.read(TierInputs)
        choices = self.choices = stored.choices
        self.model, self.sensitivity = choices.model, stored.sensitivity
        self._speedups = np.array([SPEEDUPS.get(fmt.name, MIXED_SPEEDUP) for fmt in choices.formats])
        self._most_dropped = most_dropped(self.settings.max_dropped_share, len(self.model.blocks))
        self._parameters = choices.parameters[choices.kinds[1]]
        self._parameters[0] += self.model.unquantized_parameters
        parts = {
            "bytes": self._parameters * np.array([[fmt.bits / 8] for fmt in choices.formats]),
            "kl": self.inputs.arrays["kl"],
            "dropped": choices.dropped_blocks[choices.kinds[1]],
        }
        self.tables = Tables(
            options=np.full(len(choices.units), len(choices.formats)),
            levels=choices.level_counts,
            group=choices.block_of_unit,
            kind=choices.kinds[1],
            fixed={total: np.zeros(1) for total in parts},
            by_layer=parts,
            removing_level=choices.removing_level,
        )
        metrics = standard_metrics("kl") + demand_metrics(self.settings.requests_per_second)
        return Space([*self.tables.options, *self.tables.levels], metrics)

    @classmethod
    def for_estimate(cls, choice: Choice, keys: dict[str, Any]) -> tuple["TierProblem", Genes]:
        widest: dict[str, Any] = {"precisions": list(load_engine("generic").formats), "pruning": None}
        problem = cls(**keys | widest)
        choices = problem.choices
        plan = single_choice(problem.model, choices.engine, **choice.selection)
        return problem, np.array(
            [*map(choices.formats.index, plan.formats), *map(choices.levels.index, plan.levels)]
        )

    def measure(self, genes: Genes) -> Values:
        options, levels = self._split(genes)
        totals = self.tables.totals(np.zeros(len(genes), dtype=np.intp), options, levels)
        # The embedding is never removed, so any other format beside its own makes a mix.
        is_uniform = ((options == options[:, :1]) | self._removed(levels)).all(axis=1)
        speedup = np.where(is_uniform, self._speedups[options[:, 0]], MIXED_SPEEDUP)
        violation = np.maximum(totals["dropped"] - self._most_dropped, 0.0) / len(self.model.blocks)
        return self._report(totals, totals["bytes"] / 1e9, speedup) | {VIOLATION: violation}

    def canonical(self, genes: Genes) -> Genes:
        options, levels = self._split(genes)
        return np.hstack([options * ~self._removed(levels), levels])

    def baselines(self) -> Iterator[tuple[str, Genes]]:
        for name, options in self.choices.baselines():
            yield name, np.append(options, np.zeros(len(self.model.blocks), dtype=options.dtype))[None]

    def seeds(self) -> Iterator[Genes]:
        additive, to_genes = self._relaxation()
        return map(to_genes, weighted_seeds(additive, self.objectives, self.limits))

    def bound(self, need: Need) -> Bound | None:
        additive, to_genes = self._relaxation()
        bound = relaxation_bound(additive, need)
        return bound and replace(bound, candidates=to_genes(bound.candidates))

    def fixable_labels(self) -> Mapping[str, Mapping[str, str] | None]:
        return {"hardware": {tier.id: tier.id for tier in TIERS}, "devices": None}

    def niches(self, genes: Genes) -> Indices:
        return choose_tier(self.measure(genes)["size"])[0]

    def labels(self, genes: Genes) -> Mapping[str, Sequence[Any]]:
        options, levels = self._split(genes)
        size_gb, count = self.measure(genes)["size"], len(genes)
        tier, devices = (part.astype(int).tolist() for part in choose_tier(size_gb))
        summaries = self.choices.summaries(options, levels)
        summaries["bits"] = (8e9 * size_gb / summaries["parameters"]).tolist()
        places = [f"{n}x" * (n > 1) + TIERS[index].name for index, n in zip(tier, devices, strict=True)]
        return {
            "name": design_names(
                self.model.display_name, summaries["bits"], self.choices.levels, levels, places
            ),
            "model": [self.model.name] * count,
            "engine": [self.choices.engine.name] * count,
            "hardware": [TIERS[index].id for index in tier],
            "devices": devices,
            "batch": [1] * count,
            **summaries,
            "confidence": ["uncalibrated"] * count,
            "sensitivity": [self.sensitivity.basis] * count,
        }

    def describe(self, genes: Genes) -> Description:
        options, levels = self._split(self.canonical(np.atleast_2d(genes)))
        cell = np.arange(options.shape[1]), options[0], self.tables.layer_levels(levels)[0]
        size, kl, dropped = (self.tables.by_layer[total][cell] for total in ("bytes", "kl", "dropped"))
        return Description(
            layers=plan_rows(
                self.choices.plan(options[0], levels[0]).columns(), self._parameters[cell], size=size, kl=kl
            ),
            reasons=dropped_reasons(int(dropped.sum()), self._most_dropped, len(self.model.blocks)),
            errors=kl_errors(self.sensitivity.error, kl.sum()),
        )

    def specification(self, genes: Genes) -> Specification:
        options, levels = self._split(self.canonical(genes[None]))
        return Specification(self.choices.plan(options[0], levels[0]), self.choices.engine, self.sensitivity)

    def notes(self) -> list[str]:
        dropping = dropping_notes(self.settings.max_dropped_share, self.choices.levels)
        return [_BASELINE_NOTE, *self.sensitivity.notes, *dropping]

    def _split(self, genes: Genes) -> tuple[Genes, Genes]:
        return genes[:, : len(self.choices.units)], genes[:, len(self.choices.units) :]

    def _removed(self, levels: Genes) -> Mask:
        return np.asarray(self.tables.layer_levels(levels) == self.tables.removing_level)

    def _relaxation(self) -> tuple[Additive, Callable[[Genes], Genes]]:
        """Each speed-up on each tier as a deployment, open to every design that is no larger than the tier.

        Each design is in it with its real numbers, so its bounds hold. The function gives our genes for its.
        """
        tables = self.tables
        limits_gb = size_limits_gb(tables.by_layer["bytes"].max(axis=(1, 2)).sum() / 1e9)
        caps = {"bytes": 1e9 * limits_gb, "dropped": np.full(len(limits_gb), float(self._most_dropped))}
        mixed = replace(tables, fixed={total: np.zeros(len(limits_gb)) for total in tables.fixed}, caps=caps)
        uniform = [
            replace(
                mixed,
                options=np.ones_like(tables.options),
                by_layer={total: parts[:, [option]] for total, parts in tables.by_layer.items()},
            )
            for option in range(len(self._speedups))
        ]
        speedups = np.append(self._speedups, MIXED_SPEEDUP)

        def finish(deployment: Indices, totals: Values) -> Values:
            variant, tier = np.divmod(deployment, len(limits_gb))
            return self._report(totals, limits_gb[tier], speedups[variant])

        def to_genes(relaxed: Genes) -> Genes:
            variant, (options, levels) = relaxed[:, :1] // len(limits_gb), self._split(relaxed[:, 1:])
            return np.hstack([np.where(variant < len(uniform), variant, options), levels])

        drivers = {name: "kl" if name in ("accuracy", "kl") else "bytes" for name in self.metrics}
        return Additive([*uniform, mixed], finish, drivers=drivers, loss="kl"), to_genes

    def _report(self, totals: Values, tier_size_gb: Floats, speedup: Floats) -> Values:
        values = tier_costs(totals["bytes"], totals["kl"], speedup, hardware_for_gb=tier_size_gb)
        return with_demand(values | {"kl": totals["kl"]}, self.settings.requests_per_second)
