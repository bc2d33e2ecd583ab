"""Serving under traffic: the batch is a cap, the replicas are a gene, and times include queueing."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from moosearch.arrays import Floats, Genes, Values
from moosearch.design.traffic import Traffic
from moosearch.errors import InputError
from moosearch.inputs.schema import validate
from moosearch.runs.specification import Specification
from moosearch.runs.stored.traffic import stored_traffic
from moosearch.search.configurable import Choice, Inputs, Space
from moosearch.search.exact.additive import Additive, Within
from moosearch.search.focus import best_rank
from moosearch.search.need import Limit, Need
from moosearch.search.problem import VIOLATION, Bound, Description
from moosearch.simulators.confidence import Confidence
from moosearch.simulators.queueing.load import Service, is_long_trace
from moosearch.simulators.queueing.servers import Servers
from moosearch.simulators.queueing.simulation import MEANS, TIMES

from .candidate import Candidate
from .estimate import gather_estimate
from .inputs import gather_search, load_models_and_engines
from .notes import request_note
from .odds import TAIL_FACTOR
from .problem import ServingProblem
from .settings import ServingSettings, is_auto
from .traffic_inputs import allowed_caps, for_one_request, read_traffic, with_steps
from .traffic_metrics import REPLICAS_SEARCHED, SIMULATED, SPARE_OPTIONS, Fleet, Sized, traffic_metrics
from .traffic_search import BILLED, Search, top_caps

#: The metrics that a plan decides, whatever the load.
_OF_THE_PLAN = ("accuracy", "kl", "score", "size", "usd_per_hour")
#: Nearer capacity than this, the closed form's times are too rough, so a front leaves such designs out.
FULLEST_ON_A_FRONT = 0.85
_NEAR_CAPACITY = 0.9
_SEEDS_WANTED = 3000
#: A fleet that keeps up on average can still queue for hours at a peak. Proxies commonly give up after a
#: minute, so that is the limit on a trace whose rate swings, unless its user sets another.
_FLOOR_FOR_PEAKS = "ttft_p99_ms <= 60s"
#: A sample that missed a whole overload says nothing of how far it is off for a larger fleet.
_MOST_CORRECTION_FOR_OTHER_FLEETS = 1.25


class TrafficProblem(ServingProblem):
    """What `ServingProblem` makes of a config with ``traffic``.

    Its last gene is the replicas beyond those that keep up. It measures by a closed form, and its `exact`
    twin by a simulation of the scheduler.
    """

    variant_of = ServingProblem
    errorless = (*ServingProblem.errorless, *BILLED)

    def gather(self) -> Inputs:
        traffic = read_traffic(self.settings)
        return with_steps(gather_search(for_one_request(self.settings, traffic)), self.settings, traffic)

    def assemble(self) -> Space:
        space, base, settings = super().assemble(), self.additive, self.settings
        self.traffic = stored_traffic(self.inputs)
        self.additive = Additive(
            base.all_tables,
            base.finish,
            drivers={name: base.drivers[name] for name in _OF_THE_PLAN},
            loss=base.loss,
            grid=base.grid,
            loads=allowed_caps(settings, [own.engine for own in self.candidates]),
            relieved="resident",
        )
        inventory, given = self.stored.inventory, settings.replicas
        owned = [inventory[own.device.id] // own.devices if inventory else np.inf for own in self.deployments]
        replica_range = np.maximum([(given or 1, given or most) for most in owned], 1.0).T
        self.fleet = Fleet(self.candidates, self.additive, self.traffic, replica_range)
        self._services: dict[bytes, Service] = {}
        self._answers: dict[tuple[Need, bool], Genes] = {}
        #: Of a long trace, the designs that were played all of it, by their deployment's number.
        self._played_in_full: defaultdict[int, list[Service]] = defaultdict(list)
        options = [*self.additive.options, 1 if given else SPARE_OPTIONS]
        metrics = traffic_metrics(list(space.metrics))
        uncertain = {own.name: own for own in metrics if own.name not in self.errorless}
        self._odds = replace(self._odds, metrics=uncertain)
        floors = list(space.floors)
        if self.traffic.swings:
            floors.append(_FLOOR_FOR_PEAKS)
        return replace(space, options=options, metrics=metrics, floors=floors)

    @classmethod
    def for_estimate(cls, choice: Choice, keys: dict[str, Any]) -> tuple["TrafficProblem", Genes]:
        """Without a batch the cap is the engine's usual one, and without replicas there is one.

        With a host, as little stays there as lets the server start.
        """
        own = {key: value for key, value in keys.items() if key not in ("objectives", "constraints")}
        settings = validate(ServingSettings, own)
        usual: dict[str, Any] = {"replicas": settings.replicas or (None if settings.inventory else 1)}
        if is_auto(settings.batch):
            usual["batch"] = [load_models_and_engines(settings)[1][0].scheduler.usual_cap]
        settings, traffic = settings.model_copy(update=usual), read_traffic(settings)
        inputs, levels = gather_estimate(for_one_request(settings, traffic), choice)
        if len(set(settings.batch)) > 1:
            raise InputError("an estimate is of one design. Give a single value for batch.", "batch")
        problem = cls(inputs=with_steps(inputs, settings, traffic), **keys | usual).exact
        options = np.zeros(len(problem.candidates[0].choices.units), dtype=np.int16)
        layouts = np.arange(problem.additive.layout_counts[0])
        genes = _with_spare(problem.additive.join(0, options, levels, layout=layouts))
        starts = problem.fleet.servers(problem._sized(genes)).missing_bytes[:, 0] <= 0
        genes = genes[[starts.argmax() if starts.any() else -1]]
        if settings.inventory:
            genes[:, -1] = problem.fleet.measure(problem._sized(genes), wanted=np.array([np.inf]))["spare"]
        return problem, genes[0]

    @property
    def exact(self) -> "TrafficProblem":
        return self if self.answers_alone else self._twin

    @cached_property
    def _twin(self) -> "TrafficProblem":
        twin = copy.copy(self)
        twin.answers_alone = True
        return twin

    def measure(self, genes: Genes) -> Values:
        values = self.fleet.measure(self._sized(genes), spare=genes[:, -1])
        values[VIOLATION] += len(self.stored.refusals)
        if self.answers_alone:
            times = [self._simulated_times(row) for row in genes]
            values |= {name: np.array([own[name] for own in times]) for name in TIMES}
            return values | {"tokens_per_second": 1000 / values["tpot_ms"]}
        can_grow = values["replicas"] < self.fleet.replica_range[1, self.additive.grid.numbers(genes)]
        values[VIOLATION] += can_grow * np.maximum(values["utilization"] - FULLEST_ON_A_FRONT, 0.0)
        return values

    def measure_in_full(self, genes: Genes) -> bool:
        if not is_long_trace(self.traffic):
            return False
        service, played = self._service(genes), self._played_in_full[self._deployment_number(genes)]
        if service not in played:
            played.append(service)
        return True

    def canonical(self, genes: Genes) -> Genes:
        return np.hstack([self.additive.canonical(genes[:, :-1]), genes[:, -1:]])

    def tying_variants(self, genes: Genes) -> Genes:
        return genes[None]

    def seeds(self) -> Iterable[Genes]:
        asked = list(self._search.plans(self.limits, self.additive.everything))
        for plans, caps in asked:
            genes = np.unique(plans.spread()[0], axis=0)
            # One generator for each deployment keeps its seeds the same whatever comes before.
            seeds = np.random.default_rng(plans.deployment).permutation(self._at_usual_sizes(genes, caps))
            yield seeds[: max(_SEEDS_WANTED // len(asked), 24)]

    def baselines(self) -> Iterator[tuple[str, Genes]]:
        def everywhere(which: int, options: Genes, levels: Genes) -> Genes:
            genes = self.additive.join(np.flatnonzero(self.additive.tables_of == which), options, levels)
            caps = self.additive.loads[: self.additive.load_counts[which]]
            return self._at_usual_sizes(self.additive.fitted(genes), caps)

        return self._plain_plans(everywhere)

    # Answering one need

    def baselines_for(self, need: Need) -> list[tuple[str, Genes]]:
        if not len(best := self._answer(need, is_plain=True)):
            return []
        candidate, _, design = next(self._by_candidate(best))
        plain = candidate.plain_options(self.settings.imatrix)
        return [(next(label for label, own in plain if (own == design.options[0]).all()), best)]

    def bound(self, need: Need) -> Bound | None:
        within = self._within(need.conditions)
        found = np.vstack([self._answer(need, is_plain=True), self._answer(need, is_plain=False)])
        reached = need.rank(self.exact.measure(found)[need.metric.name]).min() if len(found) else np.inf
        if not len(found) and (nearest := self._search.nearest(need, within)) is not None:
            found = nearest[None]
        is_billed = need.metric.name in BILLED and not need.maximize
        least = self._search.bound(need, within, reached) if is_billed or reached == np.inf else -np.inf
        # Ranks are compared in single precision, which a gap must not show.
        least = reached if least >= reached * (1 - 1e-6) else least
        return Bound(least if abs(least) < 1e29 else np.nan, found, impossible=least == np.inf)

    def gap_remark(self, need: Need, gap: float | None) -> str:
        searched = (
            "It is the best of every preset and of the optimal trades of accuracy against time and bytes."
        )
        if gap is None:
            return f"A queue's percentiles are no sums over layers, so only the bill has a bound. {searched}"
        return "The bound leaves out queueing, so the true gap may well be none." * (gap > 0)

    def runners_up(self, need: Need, most: int | None) -> Genes:
        is_open, loads = self._within(need.conditions)
        group, found = self.additive.tables_of * len(self._hardware) + self._hardware, list[Genes]()
        answers = [*self._answer(need, is_plain=False), *self._answer(need, is_plain=True)]
        best = answers[0] if answers else None
        while best is not None:
            found.append(best)
            is_open = is_open & (group != group[self._deployment_number(best)])
            if len(found) == most or not is_open.any():
                break
            following = self._search.best(need, Within(is_open, loads), is_brief=bool(most))
            best = following.genes if following else None
        return np.array(found, dtype=np.int16).reshape(-1, self.n_var)

    def ranges_over(self, need: Need) -> str:
        return super().ranges_over(need) + "; any replicas" * (not self.settings.replicas)

    def margins(self, genes: Genes, limits: Sequence[Limit]) -> dict[str, Any]:
        """How much more traffic a design can take before it misses a limit or falls behind."""
        service = self._service(genes)
        on_load = [limit for limit in limits if limit.metric.name in (*SIMULATED, "utilization")]
        # Less traffic is no way to meet a limit such as a least utilisation.
        on_load = [limit for limit in on_load if limit.is_upper != limit.metric.maximize]

        def excesses(values: dict[str, float]) -> Floats:
            values = values | {"tokens_per_second": 1000 / values["tpot_ms"]}
            return np.array([limit.excess(np.array(values[limit.metric.name])) for limit in on_load])

        most, cause = service.capacity_per_s, "falls behind"
        if on_load:
            most = service.most_requests_per_second(lambda values: bool(excesses(values).max() <= 0))
            beyond = excesses(
                service.at(min(1.05 * most or 1e-3 * service.capacity_per_s, service.capacity_per_s))
            )
            cause = f"misses {on_load[int(beyond.argmax())]}" if beyond.max() > 0 else cause
        headroom = most / self.traffic.requests_per_second - 1
        if not most:
            note = f"It {cause} at any rate."
        else:
            share = f"{abs(headroom):.0%} {'more' if headroom >= 0 else 'less'} than the demand"
            note = f"It can take {most:.3g} requests a second, {share}, before it {cause}."
        if _NEAR_CAPACITY < self.traffic.requests_per_second / service.capacity_per_s < 1:
            note += ' So near capacity, a small error makes its queue grow without end: limit "utilization".'
        return {
            "headroom": headroom,
            "max_requests_per_second": most,
            "headroom_note": note,
            "load_limits": {limit.metric.name: limit.value for limit in on_load},
        }

    # Describing designs

    def describe(self, genes: Genes) -> Description:
        description, service = super().describe(genes), self._service(genes)
        server, parts = service.server, dict(description.details["memory_parts"])
        parts["kv_cache"] += server.added_cache_bytes(service.traffic).item() / 1e9
        parts["activations"] += server.working_bytes.item() / 1e9
        reasons, rate = list(description.reasons), self.traffic.requests_per_second
        if server.spare_bytes.item() >= 0 and server.missing_bytes.item() > 0:
            reasons.append(self._start_refusal(server))
        if rate >= service.capacity_per_s and server.missing_bytes.item() <= 0:
            enough = int(rate * server.replicas.item() / service.capacity_per_s) + 1
            reasons.append(
                f"It cannot keep up: {rate:.4g} requests arrive a second, and it serves "
                f"{service.capacity_per_s:.4g}, so its queue grows without end. It takes {enough:,} replicas."
            )
        details = description.details | {"memory_parts": parts} | self.margins(genes, self.limits)
        details["cached_prefix_tokens"] = service.traffic.cached_prefix_tokens
        warnings = [*description.warnings, *_prefix_warnings(service.traffic)]
        return replace(description, details=details, reasons=reasons, warnings=warnings)

    def _start_refusal(self, server: Servers) -> str:
        """Why a server that has room for one request would not start with its cap."""
        cap, missing_gb = int(server.cap.item()), server.missing_bytes.item() / 1e9
        if server.cache_blocks.item() < cap:
            return (
                f"It would not start: the engine needs a block of its cache for each of {cap:,} requests, "
                f"however few run, and has room for {server.cache_blocks.item():,.0f}. Try a smaller batch."
            )
        if server.reserved_bytes.item() > 0:
            held = "requests, with the recurrent states that are set aside for them,"
        elif server.scheduler.paged_cache:
            held = "requests"
        else:
            held = f"slots of {self._alone.context_tokens:,} tokens"
        return (
            f"It does not fit in memory: {cap} {held} need {missing_gb:.2g} GB more than there is. "
            "Try a smaller batch or context_tokens."
        )

    def specification(self, genes: Genes) -> Specification:
        return replace(
            super().specification(genes), workload=self._alone.workload, service=self._service(genes)
        )

    def notes(self) -> list[str]:
        sharing = "in turn" if self.traffic.trace else "evenly, each with the same pattern"
        own = [
            f"The traffic is {self.traffic.describe()}. Replicas share it {sharing}.",
            "A design's times come from a simulation of the scheduler, and a front's from its closed form, "
            f"with at most {FULLEST_ON_A_FRONT:.0%} utilisation and {REPLICAS_SEARCHED}."
            if not self.answers_alone
            else "Times include queueing, and come from a simulation of the scheduler.",
        ]
        own += ["The few prompts that pass context_tokens are cut to fit."] * bool(
            self.traffic.context_tokens
        )
        own += ["Under traffic only routed experts can stay on the host."] * bool(self.stored.host)
        return [*own, *(note for note in super().notes() if note != request_note(self.settings))]

    def _errors(self, candidate: Candidate, confidence: Confidence, kl: float) -> dict[str, float]:
        errors = super()._errors(candidate, confidence, kl)
        tails = {name: TAIL_FACTOR * errors[MEANS[name.split("_")[0]]] for name in TIMES if "_p" in name}
        errors |= tails | {"utilization": errors["throughput"]}
        # The bill is for whole replicas, whatever their speed.
        return {name: error for name, error in errors.items() if name not in BILLED}

    @cached_property
    def _alone(self) -> ServingSettings:
        return for_one_request(self.settings, self.traffic)

    @cached_property
    def _search(self) -> Search:
        def plain_plans(deployment: int, layout: int) -> Genes:
            own = self.candidates[self.additive.tables_of[deployment]]
            options = [options for _, options in own.plain_options(self.settings.imatrix)]
            unpruned = np.zeros(len(own.model.blocks), dtype=np.int16)
            return self.additive.join(
                deployment, np.array(options).reshape(-1, len(own.choices.units)), unpruned, layout=layout
            )

        return Search(
            self.fleet, plain_plans, lambda genes: self.exact.measure(genes[None]), self.uncertainties
        )

    def _answer(self, need: Need, *, is_plain: bool) -> Genes:
        """The best design as one row, or none."""
        known = self._answers.get((need, is_plain))
        # What was found on a sample of a trace may since have been played all of it.
        if known is None or (len(known) and best_rank(self.exact, need, known) == np.inf):
            to_beat = np.inf
            if is_long_trace(self.traffic) and not is_plain:
                # Each answer is played the whole trace, and a mix that only ties is not worth that wait.
                to_beat = float(np.float32(best_rank(self.exact, need, self._answer(need, is_plain=True))))
            best = self._search.best(need, self._within(need.conditions), is_plain=is_plain, to_beat=to_beat)
            known = best.genes[None] if best else np.zeros((0, self.n_var), np.int16)
            self._answers[need, is_plain] = known
        return known

    def _simulated_times(self, genes: Genes) -> dict[str, float]:
        """One design's times. Those on a sample are raised by as much as its like's proved too low."""
        service, played = self._service(genes), self._played_in_full[self._deployment_number(genes)]
        if service in played:
            return service.times
        times = dict(service.sampled_times)
        if played:
            last = played[-1]
            is_same_fleet = last.server.replicas.item() == service.server.replicas.item()
            most = np.inf if is_same_fleet else _MOST_CORRECTION_FOR_OTHER_FLEETS
            for name in times:
                times[name] *= float(np.clip(last.times[name] / last.sampled_times[name], 1.0, most))
        return times

    def _deployment_number(self, genes: Genes) -> int:
        return int(self.additive.grid.numbers(genes.reshape(1, -1))[0])

    def _sized(self, genes: Genes) -> Sized:
        deployment, load, _ = self.additive.points(genes)
        return Sized(deployment, self.additive.totals(genes[:, :-1]), self.additive.loads[load].astype(float))

    def _service(self, genes: Genes) -> Service:
        row = self.canonical(np.asarray(genes, dtype=np.int16).reshape(1, -1))
        if row.tobytes() not in self._services:
            replicas = self.fleet.measure(design := self._sized(row), spare=row[:, -1])["replicas"]
            self._services[row.tobytes()] = Service(
                self.fleet.servers(design).sized(replicas=replicas), self.fleet.traffic_of(design)
            )
        return self._services[row.tobytes()]

    def _at_usual_sizes(self, genes: Genes, caps: Genes) -> Genes:
        """One candidate's plans at their largest useful cap, each in fleets of several utilisations."""
        additive, designs = self.additive, self._sized(_with_spare(genes))
        top = top_caps(self.fleet, designs, caps)
        plans = additive.split(genes, additive.tables_of[designs.deployment[0]])
        layout = additive.points(genes).layout
        genes = additive.join(designs.deployment, *plans, np.searchsorted(additive.loads, top), layout)
        capacity_per_s = self.fleet.queue(designs._replace(cap=top.astype(float))).capacity_per_s
        load = self.traffic.requests_per_second / capacity_per_s
        spares = (
            np.ceil(load * self.traffic.peak_load / np.array([[FULLEST_ON_A_FRONT], [0.65], [0.4]]))
            - np.floor(load)
            - 1
        )
        sized = [_with_spare(genes, np.clip(own, 0, self.options[-1] - 1)) for own in spares]
        return np.unique(np.vstack(sized), axis=0)


def _prefix_warnings(traffic: Traffic) -> list[str]:
    """A sentence if the server computes most of the shared prefix again."""
    if traffic.lost_prefix_tokens <= traffic.cached_prefix_tokens:
        return []
    return [
        f"With this model the engine reuses {traffic.cached_prefix_tokens:,} of the "
        f"{traffic.shared_prefix_tokens:,} shared tokens, and computes the rest for every request."
    ]


def _with_spare(genes: Genes, spare: Any = 0) -> Genes:
    return np.column_stack([genes, np.broadcast_to(spare, len(genes))]).astype(np.int16)


ServingProblem.under_traffic = TrafficProblem
