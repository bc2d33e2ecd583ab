"""Serving a language model: precision for each layer, pruning for each block, and a deployment."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, wraps
from typing import Any, ClassVar

import numpy as np

from moosearch.accuracy.prior import quantizer_of
from moosearch.arrays import Genes, Indices, Mask, Values
from moosearch.errors import MoosearchError
from moosearch.inputs.documents import parse_yaml
from moosearch.inputs.names import fold
from moosearch.inputs.schema import validate
from moosearch.runs.specification import Specification
from moosearch.search.configurable import Choice, ConfigurableProblem, Inputs, Space
from moosearch.search.exact.additive import Additive, Within
from moosearch.search.exact.deployment_genes import DeploymentGenes
from moosearch.search.exact.fixed_plan import best_points
from moosearch.search.exact.relaxation import best_of_each, relaxation_bound
from moosearch.search.exact.seeds import weighted_seeds
from moosearch.search.focus import best_rank
from moosearch.search.metrics import SEVEN
from moosearch.search.need import Condition, Need
from moosearch.search.problem import VIOLATION, Bound, Description
from moosearch.simulators.confidence import Confidence
from moosearch.simulators.queueing.simulation import MEANS, TIMES
from moosearch.uncertainty import Uncertainty

from ..demand import WITHOUT_DEMAND
from ..describing import kl_errors, table_rows
from .candidate import Candidate, Designs
from .estimate import gather_estimate
from .hints import serving_hints
from .inputs import ServingInputs, gather_search, restore_candidates
from .metrics import Finish, drivers_of, hourly_usd, serving_metrics
from .notes import range_text, score_notes, serving_notes
from .odds import Odds, ratio_table
from .settings import AUTO, DESKTOP_HOST, ServingSettings, is_auto

#: The batches at which plain formats stand beside the front, where any is searched. Large runs have fewer.
_BASELINE_BATCHES = (1, 4, 16, 64, 256)
_MANY_DEPLOYMENTS = 100
#: What opens up each key whose default narrows the search.
_WIDEST = {"devices": AUTO, "kv_cache": AUTO, "split": AUTO, "engine": AUTO, "hardware": "all"}


class ServingProblem(ConfigurableProblem[ServingSettings]):
    """Language models on inference engines, costed by a calibrated roofline.

    A row of genes is the deployment's fields, then each layer's format, then each block's pruning level.
    The keywords are the config's keys: ``ServingProblem(model="llama-3.1-8b", hardware="rtx-4090")``.
    """

    settings_type = ServingSettings
    absent = WITHOUT_DEMAND | dict.fromkeys(
        (*TIMES[len(MEANS) :], "utilization"),
        'needs the key traffic, as in --set "traffic={requests_per_second: 20}".',
    )
    errorless: Sequence[str] = ("size", "usd_per_hour", "usd_per_month", "replicas")
    #: The subclass that takes this class's place where a config has traffic. Its module sets this.
    under_traffic: ClassVar[type["ServingProblem"]]

    @wraps(ConfigurableProblem.__init__, assigned=())  # type: ignore[misc]
    def __new__(cls, *_: Any, **keys: Any) -> "ServingProblem":
        problem: ServingProblem = super().__new__(cls._kind_for(keys))
        return problem

    @classmethod
    def _kind_for(cls, keys: Mapping[str, Any]) -> type["ServingProblem"]:
        has_traffic = any(fold(key) == "traffic" and value is not None for key, value in keys.items())
        return cls.under_traffic if has_traffic and cls is ServingProblem else cls

    def gather(self) -> Inputs:
        self.settings.refuse_changed(["traffic"], f"is not simulated by {type(self).__name__}.")
        return gather_search(self.settings)

    def assemble(self) -> Space:
        stored = self.stored = self.inputs.read(ServingInputs)
        # The basis follows from all the hardware together. Written out, it also holds for an estimate on one.
        settings = self.settings = self.settings.with_basis(stored.pricing.basis)
        self.candidates = restore_candidates(stored, settings, self.inputs.arrays)
        pairs = [(candidate, own) for candidate in self.candidates for own in candidate.deployments]
        self.deployments = [own for _, own in pairs]
        rows = [(c.model.name, c.engine.name, d.device.id, d.devices, d.kv_cache, d.split) for c, d in pairs]
        names = ("model", "engine", "hardware", "devices", "kv_cache", "split")
        #: Label -> [deployment].
        self._fields = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
        self._hardware = np.unique(self._fields["hardware"], return_inverse=True)[1]
        owned = [stored.inventory.get(own.device.id, 0) // own.devices for own in self.deployments]
        finish = Finish(
            batch=np.array([own.batch for own in self.deployments], dtype=float),
            usd_per_hour=np.array([hourly_usd(own, stored.pricing, stored.host) for own in self.deployments]),
            score=np.array([candidate.score for candidate, _ in pairs]),
            replicas=np.array([settings.replicas or count or 1 for count in owned], dtype=float),
            output_tokens=settings.output_tokens,
            requests_per_second=settings.requests_per_second,
            recovery=stored.recovery,
        )
        metrics = serving_metrics(settings, finish.score, is_version_1=stored.is_version_1)
        knots = sorted({knot for candidate in self.candidates for knot in candidate.tables.knots.tolist()})
        self.additive = Additive(
            [candidate.tables for candidate in self.candidates],
            finish,
            drivers=drivers_of(metrics, settings),
            loss="kl",
            grid=None if stored.is_version_1 else DeploymentGenes(rows),
            loads=range(1, knots[-1] + 1) if is_auto(settings.batch) else knots,
            relieved="resident",
        )
        self._odds = Odds(
            self.candidates,
            self.additive,
            {own.name: own for own in metrics},
            stored.recovery,
            bool(settings.requests_per_second),
        )
        self._best_plain: tuple[Need, list[tuple[str, Genes]]] | None = None
        compares_models = len(set(self._fields["model"])) > 1 and not np.isnan(finish.score).all()
        return Space(self.additive.options, metrics, ("score", *SEVEN[1:]) if compares_models else SEVEN)

    @classmethod
    def for_estimate(cls, choice: Choice, keys: dict[str, Any]) -> tuple["ServingProblem", Genes]:
        """With a host, as little stays there as lets the rest fit."""
        if (kind := cls._kind_for(keys)) is not cls:
            return kind.for_estimate(choice, keys)
        own = {key: value for key, value in keys.items() if key not in ("objectives", "constraints")}
        inputs, levels = gather_estimate(validate(ServingSettings, own), choice)
        problem = cls(inputs=inputs, **keys)
        options = np.zeros(len(problem.candidates[0].choices.units), dtype=np.int16)
        return problem, problem.additive.fitted(problem.additive.join(0, options, levels))[0]

    def measure(self, genes: Genes) -> Values:
        values = self.additive.measure(genes)
        values[VIOLATION] += len(self.stored.refusals)
        return values

    def canonical(self, genes: Genes) -> Genes:
        return self.additive.canonical(genes)

    def seeds(self) -> Iterable[Genes]:
        return weighted_seeds(self.additive, self.objectives, self.limits)

    def niches(self, genes: Genes) -> Indices:
        return self._hardware[self.additive.grid.numbers(genes)]

    def tying_variants(self, genes: Genes) -> Genes:
        return self.additive.variants(self.canonical(genes[None])[0])

    def baselines(self) -> Iterator[tuple[str, Genes]]:
        additive = self.additive
        shown = np.isin(
            additive.loads, _BASELINE_BATCHES[:: 1 + len(self.deployments) // _MANY_DEPLOYMENTS]
        ) | (not is_auto(self.settings.batch))

        def everywhere(which: int, options: Genes, levels: Genes) -> Genes:
            loads = np.flatnonzero(shown[: additive.load_counts[which]])
            deployment, load = np.meshgrid(np.flatnonzero(additive.tables_of == which), loads, indexing="ij")
            return additive.fitted(additive.join(deployment.ravel(), options, levels, load.ravel()))

        return self._plain_plans(everywhere)

    # Answering one need

    def fixable_labels(self) -> Mapping[str, Mapping[str, str] | None]:
        named = {
            label: {name: name for name in np.unique(cells).tolist()} for label, cells in self._fields.items()
        }
        named["hardware"] |= {device.name: device.id for device in self.stored.devices}
        for own in self.candidates:
            named["model"] |= dict.fromkeys((own.model.display_name, own.model.source), own.model.name)
            named["engine"] |= dict.fromkeys(own.engine.other_names, own.engine.name)
        named["hardware"] |= {device.id: device.id for device in self.stored.devices}
        return {**named, "devices": None, "batch": None}

    def meets_conditions(self, genes: Genes, conditions: Sequence[Condition]) -> Mask:
        (deployment, load, _), (is_open, (low, high)) = self.additive.points(genes), self._within(conditions)
        return np.asarray(is_open[deployment] & (low <= load) & (load <= high))

    def baselines_for(self, need: Need) -> list[tuple[str, Genes]]:
        if self._best_plain is None or self._best_plain[0] != need:
            within, readings = self._within(need.conditions), self._odds.readings(need)

            def best(which: int, options: Genes, levels: Genes) -> Genes:
                return np.vstack([best_points(*own, within, which, options, levels)[0] for own in readings])

            self._best_plain = need, list(self._plain_plans(best))
        return self._best_plain[1]

    def bound(self, need: Need) -> Bound | None:
        solver = partial(
            relaxation_bound, within=self._within(need.conditions), known=self._plain_designs(need)
        )
        return self._odds.bound(need, solver, partial(best_rank, self, need))

    def uncertainties(self, genes: Genes, values: Values) -> Mapping[str, Uncertainty]:
        ratios = np.empty((len(genes), 4, 2))
        for candidate, rows, designs in self._by_candidate(genes):
            ratios[rows] = ratio_table(candidate.confidences(designs))
        return self._odds.uncertainties(self.additive.grid.numbers(self.canonical(genes)), ratios, values)

    def runner_up_groups(self, genes: Genes) -> Mapping[str, Any]:
        return {
            key: self._fields[key][self.additive.grid.numbers(genes)]
            for key in ("model", "engine", "hardware")
        }

    def runners_up(self, need: Need, most: int | None) -> Genes:
        is_open, loads = self._within(need.conditions)
        group = self.additive.tables_of * len(self._hardware) + self._hardware
        parts = (Within(is_open & (group == number), loads) for number in np.unique(group[is_open]))
        return best_of_each(*self._odds.readings(need)[-1], parts, self._plain_designs(need), most)

    def ranges_over(self, need: Need) -> str:
        is_open, (low, high) = self._within(need.conditions)
        asked = {label: cells[is_open].tolist() for label, cells in self._fields.items()}
        batches = {own.batch for own in itertools.compress(self.deployments, is_open)}
        loads = self.additive.loads[low : high + 1].tolist()
        parts = [range_text(asked["model"], "models")] * (len(set(self._fields["model"])) > 1)
        parts += [range_text(asked["engine"], "engines"), range_text(asked["hardware"], "kinds of hardware")]
        parts += [range_text(asked["devices"], "devices")]
        parts += [range_text([batch * load for batch in batches for load in loads], "batch")]
        parts += [f"{range_text(asked['split'], 'splits')} split"] * (max(asked["devices"]) > 1)
        parts += [f"{range_text(asked['kv_cache'], 'kinds of')} KV cache"]
        return "; ".join(["every plan", *parts, *["offload"] * any(own.offloads for own in self.candidates)])

    def hints(self, need: Need, genes: Genes) -> Iterator[str]:
        memory_gb = float(self.measure(genes[None])["memory"][0])
        return serving_hints(self.settings, need, self.specification(genes), memory_gb)

    def widened(self) -> Iterator[tuple[str, "ServingProblem"]]:
        is_site_given = self.settings.inventory or self.settings.cluster
        keys = self.settings.model_dump(exclude_none=True, warnings=False)
        for key, widest in self._wider_settings():
            if key in self.stored.unset and not (is_site_given and key in ("hardware", "devices")):
                # The files that a stored run was built from may be gone, and a wider search too large.
                with contextlib.suppress(MoosearchError):
                    yield (
                        f"{key}: {widest}",
                        (self.variant_of or type(self))(**keys | {key: parse_yaml(widest, key).data}),
                    )

    def _wider_settings(self) -> list[tuple[str, str]]:
        """In the order in which to suggest them. Experts run well from the host, so try that first."""
        if not any(own.engine.places_layers for own in self.candidates):
            return list(_WIDEST.items())
        host = ("host", DESKTOP_HOST)
        has_experts = any(own.model.has_experts for own in self.candidates)
        return [host, *_WIDEST.items()] if has_experts else [*_WIDEST.items(), host]

    def _within(self, conditions: Sequence[Condition]) -> Within:
        is_open, allowed = (
            self.additive.everything.deployments.copy(),
            np.ones(len(self.additive.loads), bool),
        )
        for own in conditions:
            if own.label in self._fields:
                is_open &= own.holds(self._fields[own.label])
            elif self.stored.is_version_1:
                is_open &= own.holds([deployment.batch for deployment in self.deployments])
            else:
                allowed &= own.holds(self.additive.loads)
        loads = np.flatnonzero(allowed).tolist()
        return Within(is_open, (loads[0], loads[-1]) if loads else (1, 0))

    def _plain_designs(self, need: Need) -> Genes:
        nothing = np.zeros((0, self.n_var), dtype=np.int16)
        return np.vstack([nothing, *(genes for _, genes in self.baselines_for(need))])

    def _plain_plans(self, place: Callable[[int, Genes, Genes], Genes]) -> Iterator[tuple[str, Genes]]:
        """Each uniform format and preset, wherever ``place(candidate's number, options, levels)`` puts it."""
        batches: dict[str, list[Genes]] = {}
        for which, candidate in enumerate(self.candidates):
            unpruned = np.zeros(len(candidate.model.blocks), dtype=np.int16)
            for label, options in candidate.plain_options(self.settings.imatrix):
                batches.setdefault(label, []).append(place(which, options, unpruned))
        return ((label, np.vstack(rows)) for label, rows in batches.items())

    # Describing designs

    def labels(self, genes: Genes) -> Mapping[str, Sequence[Any]]:
        name_engine, has_host = len(set(self._fields["engine"])) > 1, self.stored.host is not None
        columns: dict[str, Any] = defaultdict(partial(np.empty, len(genes), dtype=object))
        for candidate, rows, designs in self._by_candidate(genes):
            for name, cells in candidate.labels(designs, name_engine=name_engine, has_host=has_host).items():
                columns[name][rows] = cells
        return {name: cells.tolist() for name, cells in columns.items()}

    def describe(self, genes: Genes) -> Description:
        candidate, _, design = next(self._by_candidate(genes := np.atleast_2d(genes)))
        (confidence,) = candidate.confidences(design)
        details: dict[str, Any] = {
            "memory_parts": {
                name: float(part[0]) / 1e9 for name, part in design.totals(candidate.memory_parts).items()
            },
            "pricing": self.stored.pricing.basis,
            "confidence_parts": dict(confidence.parts),
            "confidence_note": confidence.describe(),
        }
        if candidate.offloads:
            details["host_memory_gb"] = float(design.totals(candidate.tables)["host_bytes"][0]) / 1e9
        return Description(
            layers=candidate.layers(design),
            details=details,
            reasons=[*self.stored.refusals, *candidate.reasons(design)],
            errors=self._errors(candidate, confidence, self.measure(genes)["kl"][0]),
        )

    def outlines(self, genes: Genes) -> Iterator[Description]:
        kl, found = self.measure(genes)["kl"], dict[int, Any]()
        for candidate, rows, designs in self._by_candidate(genes):
            each = zip(designs.options, designs.levels, candidate.confidences(designs), strict=True)
            found |= {row: (candidate, *parts) for row, parts in zip(rows.tolist(), each, strict=True)}
        for row in range(len(genes)):
            candidate, options, levels, confidence = found[row]
            layers = table_rows(candidate.choices.plan(options, levels).columns())
            yield Description(layers, errors=self._errors(candidate, confidence, kl[row]))

    def specification(self, genes: Genes) -> Specification:
        own, _, designs = next(self._by_candidate(genes[None]))
        number, layout, load, options, levels = (part[0] for part in designs)
        replicas = int(self.measure(genes[None])["replicas"][0])
        deployment, settings = (
            replace(own.deployment(number, layout, int(load)), replicas=replicas),
            self.settings,
        )
        served = (deployment, settings.workload, own.calibration)
        return Specification(
            own.choices.plan(options, levels),
            own.engine,
            own.sensitivity,
            settings.imatrix,
            *served,
            quantizer=quantizer_of(own.choices, settings.quantizer),
        )

    def notes(self) -> list[str]:
        is_objective = "score" in [metric.name for metric in self.objectives]
        notes = serving_notes(self.settings, self.stored, self.candidates)
        return list(dict.fromkeys([*notes, *score_notes(self.candidates, is_objective=is_objective)]))

    def _errors(self, candidate: Candidate, confidence: Confidence, kl: float) -> dict[str, float]:
        errors = confidence.errors | kl_errors(candidate.sensitivity.error, kl)
        alike = {"score": "accuracy", "tokens_per_second": "tpot_ms", "usd_per_million_tokens": "cost"}
        errors |= {name: errors[like] for name, like in (alike | {"total_throughput": "throughput"}).items()}
        if not self.settings.requests_per_second:
            del errors["replicas"]
        return {name: error for name, error in errors.items() if name in self.metrics}

    def _by_candidate(self, genes: Genes) -> Iterator[tuple[Candidate, Indices, Designs]]:
        """Each candidate that has some of the designs, which rows those are, and their parts."""
        additive, genes = self.additive, self.canonical(genes)
        deployment, load, layout = additive.points(genes)
        for which in np.unique(additive.tables_of[deployment]).tolist() or [0]:
            rows = np.flatnonzero(additive.tables_of[deployment] == which)
            point = (
                deployment[rows] - additive.first_deployment[which],
                layout[rows],
                additive.loads[load[rows]],
            )
            yield self.candidates[which], rows, Designs(*point, *additive.split(genes[rows], which))
