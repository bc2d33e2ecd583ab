"""Serving a language model: precision for each layer, pruning for each block, and a deployment."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Values
from moosearch.inputs.schema import validate
from moosearch.runs.specification import Specification
from moosearch.search.configurable import Choice, ConfigurableProblem, Inputs, Space
from moosearch.search.exact.additive import Additive
from moosearch.search.exact.deployment_genes import DeploymentGenes
from moosearch.search.exact.relaxation import relaxation_bound
from moosearch.search.exact.seeds import weighted_seeds
from moosearch.search.metrics import SEVEN, Metric, standard_metrics
from moosearch.search.need import Need
from moosearch.search.problem import VIOLATION, Bound, Description
from moosearch.simulators.confidence import Confidence
from moosearch.simulators.metrics import accuracy_from_kl, objectives

from ..demand import WITHOUT_DEMAND, demand_metrics, with_demand
from ..describing import kl_errors, table_rows, unpriced_notes
from .candidate import Candidate
from .estimate import gather_estimate
from .inputs import ServingInputs, gather_search, restore_candidates
from .settings import ServingSettings

# On one deployment each metric follows from a single total. Power is a ratio of two, and so has no bound.
_DRIVERS = {
    **dict.fromkeys(("accuracy", "kl", "score"), "kl"),
    **dict.fromkeys(("latency", "throughput", "cost", "replicas", "usd_per_month"), "latency"),
    **dict.fromkeys(("size", "usd_per_hour"), "size"),
    "memory": "memory",
    "energy": "joules",
    "ttft_ms": "ttft_ms",
    "tpot_ms": "tpot_ms",
}


@dataclass(frozen=True)
class _Finish:
    """Every metric from the totals. The arrays have an entry for each deployment."""

    batch: Floats
    usd_per_hour: Floats
    score: Floats
    requests_per_second: float | None

    def __call__(self, deployment: Indices, totals: Values) -> Values:
        values = objectives(
            accuracy_from_kl(totals["kl"]),
            stored_bytes=totals["size"],
            memory_bytes=totals["memory"],
            latency_ms=totals["latency"],
            requests_per_s=1000 * self.batch[deployment] / totals["latency"],
            joules_per_request=totals["joules"],
            usd_per_hour=self.usd_per_hour[deployment],
        )
        values |= {name: totals[name] for name in ("kl", "ttft_ms", "tpot_ms")}
        values["score"] = self.score[deployment] * values["accuracy"] / 100
        return with_demand(values, self.requests_per_second)


class ServingProblem(ConfigurableProblem[ServingSettings]):
    """Language models on inference engines, costed by a calibrated roofline.

    A row of genes is the deployment's fields, then each layer's format, then each block's pruning level.
    The keywords are the config's keys: ``ServingProblem(model="llama-3.1-8b", hardware="rtx-4090")``.
    """

    settings_type = ServingSettings
    absent = WITHOUT_DEMAND

    def gather(self) -> Inputs:
        return gather_search(self.settings)

    def assemble(self) -> Space:
        self.stored = self.inputs.read(ServingInputs)
        self.candidates, self.pricing = (
            restore_candidates(self.stored, self.inputs.arrays),
            self.stored.pricing,
        )
        # The basis follows from all the hardware together. Written out, it also holds for an estimate on one.
        self.settings = self.settings.with_basis(self.pricing.basis)
        self.deployments = [
            deployment for candidate in self.candidates for deployment in candidate.deployments
        ]
        self._hardware = np.unique([own.device.id for own in self.deployments], return_inverse=True)[1]
        finish = _Finish(
            batch=np.array([own.batch for own in self.deployments], dtype=float),
            usd_per_hour=np.array(
                [own.devices * self.pricing.usd_per_hour(own.device) for own in self.deployments]
            ),
            score=np.array([candidate.score for candidate in self.candidates for _ in candidate.deployments]),
            requests_per_second=self.settings.requests_per_second,
        )
        metrics = [*standard_metrics("kl"), Metric("score", maximize=True)]
        metrics += [Metric("ttft_ms", "ms"), Metric("tpot_ms", "ms")]
        metrics += demand_metrics(self.settings.requests_per_second)
        drivers = {metric.name: _DRIVERS[metric.name] for metric in metrics if metric.name in _DRIVERS}
        fields = [
            (own.choices.model.name, own.choices.engine.name, *row)
            for own in self.stored.candidates
            for row in own.deployments
        ]
        grid = None if self.stored.has_one_deployment_gene else DeploymentGenes(fields)
        all_tables = [candidate.tables for candidate in self.candidates]
        self.additive = Additive(all_tables, finish, drivers=drivers, loss="kl", grid=grid)
        compares_models = (
            len({own.model.name for own in self.candidates}) > 1 and not np.isnan(finish.score).all()
        )
        return Space(self.additive.options, metrics, ("score", *SEVEN[1:]) if compares_models else SEVEN)

    @classmethod
    def for_estimate(cls, choice: Choice, keys: dict[str, Any]) -> tuple["ServingProblem", Genes]:
        own = {key: value for key, value in keys.items() if key not in ("objectives", "constraints")}
        inputs, levels = gather_estimate(validate(ServingSettings, own), choice)
        problem = cls(inputs=inputs, **keys)
        options = np.zeros(len(problem.candidates[0].choices.units), dtype=np.int16)
        return problem, problem.additive.join(0, options, levels)[0]

    def measure(self, genes: Genes) -> Values:
        values = self.additive.measure(genes)
        values[VIOLATION] += len(self.stored.refusals)
        return values

    def canonical(self, genes: Genes) -> Genes:
        return self.additive.canonical(genes)

    def seeds(self) -> Iterable[Genes]:
        return weighted_seeds(self.additive, self.objectives, self.limits)

    def bound(self, need: Need) -> Bound | None:
        return relaxation_bound(self.additive, need)

    def niches(self, genes: Genes) -> Indices:
        return self._hardware[self.additive.grid.numbers(genes)]

    def variants(self, genes: Genes) -> Genes:
        return self.additive.variants(self.canonical(genes[None])[0])

    def specification(self, genes: Genes) -> Specification:
        genes = self.canonical(genes[None])
        number = self.additive.grid.numbers(genes)[0]
        own = self.candidates[which := self.additive.tables_of[number]]
        plan, settings = own.choices.plan(*self.additive.split(genes[0], which)), self.settings
        served = (self.deployments[number], settings.workload, own.calibration)
        return Specification(plan, own.engine, own.sensitivity, settings.imatrix, *served)

    def baselines(self) -> Iterator[tuple[str, Genes]]:
        batches: dict[str, list[Genes]] = {}
        for candidate, first in zip(self.candidates, self.additive.first_deployment, strict=True):
            deployments = first + np.arange(len(candidate.deployments))
            unpruned = np.zeros(len(candidate.model.blocks), dtype=np.int16)
            for label, options in candidate.choices.baselines(imatrix=self.settings.imatrix):
                batches.setdefault(label, []).append(self.additive.join(deployments, options, unpruned))
        return ((label, np.vstack(rows)) for label, rows in batches.items())

    def labels(self, genes: Genes) -> Mapping[str, Sequence[Any]]:
        genes = self.canonical(genes)
        name_engine = len({candidate.engine.name for candidate in self.candidates}) > 1
        tables_of = self.additive.tables_of[self.additive.grid.numbers(genes)]
        columns: dict[str, Any] = defaultdict(partial(np.empty, len(genes), dtype=object))
        for index in np.unique(tables_of).tolist() or [0]:
            parts = self._parts(genes[tables_of == index], index)
            for name, cells in self.candidates[index].labels(*parts, name_engine=name_engine).items():
                columns[name][tables_of == index] = cells
        return {name: cells.tolist() for name, cells in columns.items()}

    def describe(self, genes: Genes) -> Description:
        genes = self.canonical(np.atleast_2d(genes))
        index = int(self.additive.tables_of[self.additive.grid.numbers(genes)[0]])
        candidate, parts = self.candidates[index], self._parts(genes, index)
        deployment, options, levels = int(parts[0][0]), parts[1][0], parts[2][0]
        confidence = candidate.confidences(*parts)[0]
        memory_parts = {
            name: float(part[0]) / 1e9 for name, part in candidate.memory_parts.totals(*parts).items()
        }
        return Description(
            layers=candidate.layers(deployment, options, levels),
            details={
                "memory_parts": memory_parts,
                "pricing": self.pricing.basis,
                "confidence_parts": dict(confidence.parts),
                "confidence_note": confidence.describe(),
            },
            reasons=[*self.stored.refusals, *candidate.reasons(deployment, options, levels)],
            errors=self._errors(candidate, confidence, self.measure(genes)["kl"][0]),
        )

    def outlines(self, genes: Genes) -> Iterator[Description]:
        genes = self.canonical(genes)
        candidate_of = self.additive.tables_of[self.additive.grid.numbers(genes)]
        confidences = {
            index: iter(self.candidates[index].confidences(*self._parts(genes[candidate_of == index], index)))
            for index in np.unique(candidate_of).tolist()
        }
        for row, index, kl in zip(genes, candidate_of.tolist(), self.measure(genes)["kl"], strict=True):
            candidate = self.candidates[index]
            layers = table_rows(candidate.choices.plan(*self.additive.split(row, index)).columns())
            yield Description(layers, errors=self._errors(candidate, next(confidences[index]), kl))

    def _errors(self, candidate: Candidate, confidence: Confidence, kl: float) -> dict[str, float]:
        errors = confidence.errors | kl_errors(candidate.sensitivity.error, kl)
        errors["score"] = errors["accuracy"]
        return {name: error for name, error in errors.items() if name in self.metrics}

    def notes(self) -> list[str]:
        settings = self.settings
        notes = [note for candidate in self.candidates for note in candidate.sensitivity.notes]
        notes += [
            f"A request has {settings.prompt_tokens:,} prompt and {settings.output_tokens:,} output "
            "tokens, and times are means without queueing.",
            self.candidates[0].calibration.describe(),
            self.pricing.describe(),
        ]
        devices = {own.device.id: own.device for own in self.deployments}
        notes += unpriced_notes(
            [name for name, device in devices.items() if math.isnan(self.pricing.usd_per_hour(device))]
        )
        return list(dict.fromkeys([*notes, *self._score_notes(), *self.stored.notes]))

    def _score_notes(self) -> Iterator[str]:
        candidates = {candidate.model.name: candidate for candidate in self.candidates}
        if len(candidates) == 1 and "score" not in [metric.name for metric in self.objectives]:
            return
        published, own, unknown = [], [], []
        for name, candidate in candidates.items():
            mmlu = candidate.model.mmlu
            if math.isnan(candidate.score):
                unknown.append(name)
            elif mmlu and mmlu.value == candidate.score:
                published.append(f"{name} {mmlu.value:g} ({mmlu.variant}; {mmlu.source})")
            else:
                own.append(name)
        if published:
            yield f"Score is retention times the published MMLU: {', '.join(published)}."
        if own:
            yield f"Score is retention times your own figure for {', '.join(own)}."
        if unknown:
            yield f"Score is blank, and ranks last, for {', '.join(unknown)}: give it under the key scores."

    def _parts(self, genes: Genes, candidate: int) -> tuple[Indices, Genes, Genes]:
        """The deployment within ``candidate``, the options and the levels of rows that belong to it."""
        deployment = self.additive.grid.numbers(genes) - self.additive.first_deployment[candidate]
        return deployment, *self.additive.split(genes, candidate)
