"""The closed form's numbers for the designs that searches have looked at, each worked out once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from moosearch.arrays import Floats, Genes, Indices, Values
from moosearch.search.estimate import Estimate
from moosearch.search.need import Limit
from moosearch.uncertainty import Uncertainty

from .cost_model import TrafficCostModel
from .fleet import Sized

#: Starts the name under which `DesignTable.traits` has each time of a request alone.
ALONE = "alone."
#: A cap is taken to be never reached if it passes this multiple of the mean occupancy by this many requests.
#: That is at least twelve standard deviations of a Poisson count, which leaves room for bursts.
_UNREACHED_FACTOR, _UNREACHED_COUNT = 3, 16


class DesignTable:
    """A row for each design, which is a plan on a deployment, a cap and a count of replicas."""

    def __init__(self, model: TrafficCostModel) -> None:
        self._model, self._space, self._fleet = model, model.space, model.space.fleet
        #: Each metric of each row.
        self.values: Values = {}
        #: What `evidence` compares rows by. See `_traits`.
        self.traits: Values = {}
        #: Each row's cap, and the number of its plan.
        self.caps, self.plans = np.zeros((2, 0), dtype=np.intp)
        self._spare = np.zeros(0, dtype=np.int16)
        #: By the plan, the cap and the replicas, both as they were asked for and as they came out.
        self._rows: dict[tuple[int, ...], int] = {}

        self._plan_numbers: dict[bytes, int] = {}
        self._plan_genes = self._space.additive.no_designs()
        self._plan_totals: Values = {}

        #: The errors take ten times as long as the numbers, so only some rows have them: at these places.
        self._errors: Estimate | None = None
        self._place_in_errors: dict[int, int] = {}

    def plan_numbers(self, plans: Genes) -> Indices:
        """A number for each plan, which is a row of genes without the last."""
        known_count = len(self._plan_numbers)
        numbers = np.array(
            [self._plan_numbers.setdefault(plan.tobytes(), len(self._plan_numbers)) for plan in plans],
            np.intp,
        )
        distinct, first_rows = np.unique(numbers, return_index=True)
        fresh = plans[first_rows[distinct >= known_count]]
        if len(fresh):
            self._plan_genes = np.vstack([self._plan_genes, fresh])
            self._plan_totals = _appended(self._plan_totals, self._space.additive.totals(fresh))
        return numbers

    def rows(self, plans: Indices | int, caps: Indices | int, replicas: Indices | int) -> Indices:
        """The rows of designs, in the shape to which the arguments broadcast.

        Each design gets the nearest count of replicas that it can have: see `Fleet.spare_genes`.
        """
        points = np.stack(np.broadcast_arrays(plans, caps, replicas), axis=-1)
        requests = list(map(tuple, points.reshape(-1, 3).tolist()))
        fresh = [request for request in dict.fromkeys(requests) if request not in self._rows]
        if fresh:
            self._add(fresh)
        return np.array([self._rows[request] for request in requests], np.intp).reshape(points.shape[:-1])

    def genes(self, rows: Indices) -> Genes:
        capped = self._space.with_caps(self._plan_genes[self.plans[rows]], self.caps[rows])
        return np.column_stack([capped, self._spare[rows]])

    def take(self, rows: Indices) -> Values:
        return {name: column[rows] for name, column in self.values.items()}

    def with_errors(self, rows: Indices, values: Values, limits: Sequence[Limit]) -> Estimate:
        """``values``, which are a reading of the rows, with the errors that bear on ``limits``."""
        fresh = np.array([row for row in np.unique(rows).tolist() if row not in self._place_in_errors])
        if len(fresh):
            added = self._model.estimate(self.genes(fresh), self.take(fresh))
            self._errors = added if self._errors is None else joined_estimates(self._errors, added)
            for row in fresh.tolist():
                self._place_in_errors[row] = len(self._place_in_errors)
        assert self._errors is not None
        places = np.array([self._place_in_errors[row] for row in rows.tolist()])
        # The estimate may have further values, on which its requirements are.
        further = {name: column[places] for name, column in self._errors.values.items() if name not in values}
        wanted = {limit.metric.name for limit in (*limits, *self._errors.requirements)}
        uncertainties = {
            name: each.for_designs(places)
            for name, each in self._errors.uncertainties.items()
            if name in wanted
        }
        return replace(self._errors, values=values | further, uncertainties=uncertainties)

    def _add(self, requests: Sequence[tuple[int, ...]]) -> None:
        plans, caps, wanted = np.array(requests).T
        totals = {name: of_each_plan[plans] for name, of_each_plan in self._plan_totals.items()}
        designs = Sized(self._space.deployment_numbers(self._plan_genes[plans]), totals, caps.astype(float))
        spare = self._fleet.spare_genes(designs, wanted.astype(float))
        values = self._fleet.measure(designs, spare)
        for place, (plan, cap, replicas) in enumerate(requests):
            as_it_is = (plan, cap, int(values["replicas"][place]))
            self._rows[plan, cap, replicas] = self._rows.setdefault(as_it_is, len(self.plans) + place)
        self.values = _appended(self.values, values)
        self.traits = _appended(self.traits, self._traits(designs, values))
        self.plans, self.caps = np.append(self.plans, plans), np.append(self.caps, caps)
        self._spare = np.append(self._spare, spare)

    def _traits(self, designs: Sized, values: Values) -> Values:
        """Each design's times `ALONE`, and what else its times under load follow from.

        ``kind``, ``step_tokens``, ``verified_tokens`` and ``checkpoints`` say how it is scheduled. ``rate``
        is the requests a second at each micro-batch, and ``reach`` the most that ever run in it at once.
        """
        traits = {"kind": self._fleet.kinds_of(designs).astype(float)}
        for rows, alike in self._fleet.by_kind(designs):
            queue = self._fleet.queue(alike, values["replicas"][rows])
            micro_batches = values["replicas"][rows] * queue.servers.micro_batches[:, 0]
            rate = self._fleet.traffic.requests_per_second / micro_batches
            running = rate * (values["latency"] - values["ttft_ms"])[rows] / 1e3
            unreached = _UNREACHED_FACTOR * self._fleet.traffic.peak_load * running + _UNREACHED_COUNT
            if queue.traffic.needs_cache_room and not queue.servers.scheduler.paged_cache:
                # A slot in which no request runs still holds an earlier one.
                unreached = np.full_like(unreached, np.inf)
            found = {ALONE + name: time_ms for name, time_ms in queue.least_times().items()}
            found |= {
                "step_tokens": queue.servers.step_tokens[:, 0],
                "verified_tokens": queue.servers.steps.verified_tokens[:, 0],
                "checkpoints": queue.servers.host_cache.checkpoints[:, 0],
                "rate": rate,
                "reach": np.minimum(queue.closed_loop.max_running[:, 0], unreached),
            }
            for name, column in found.items():
                traits.setdefault(name, np.empty(len(designs.cap)))[rows] = column
        return traits


def _appended(columns: Mapping[str, Floats], added: Mapping[str, Floats]) -> Values:
    return {name: np.append(columns.get(name, []), column) for name, column in added.items()}


def joined_estimates(first: Estimate, second: Estimate) -> Estimate:
    """The designs of both in one estimate."""

    def joined(before: Uncertainty, after: Uncertainty) -> Uncertainty:
        by_design = [name for name, field in vars(before).items() if np.ndim(field)]
        fields = {name: np.append(getattr(before, name), getattr(after, name), axis=-1) for name in by_design}
        return replace(before, **fields)

    uncertainties = {
        name: joined(each, second.uncertainties[name]) for name, each in first.uncertainties.items()
    }
    return replace(first, values=_appended(first.values, second.values), uncertainties=uncertainties)
