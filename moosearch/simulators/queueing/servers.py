"""Designs as a queue sees them."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import Engine
from moosearch.design.scheduling import Scheduler
from moosearch.design.traffic import Traffic
from moosearch.simulators.queueing.steps import (
    RUNNING_KNOTS,
    StepCosts,
    between_knots,
    lanes_of,
    step_parts,
)
from moosearch.simulators.serving.cells import Parts
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.parameters import parameters, scope_of
from moosearch.simulators.serving.simulator import ServingSimulator


@dataclass(frozen=True)
class Servers:
    """Designs on one engine. Each array is [design, 1]."""

    scheduler: Scheduler
    steps: StepCosts
    #: The most requests that run at once on a replica, and the most tokens in a step.
    cap: Floats
    step_tokens: Floats
    replicas: Floats
    stages_in_flight: Floats
    #: The memory that is left with one request of the whole context running.
    spare_bytes: Floats
    idle_w: Floats

    def __len__(self) -> int:
        return len(self.cap)

    def take(self, designs: Any) -> "Servers":
        arrays = (getattr(self, own.name)[designs] for own in fields(self)[2:])
        return Servers(self.scheduler, self.steps.take(designs), *arrays)

    def sized(self, *, cap: Any = None, replicas: Any = None) -> "Servers":
        """The same with other caps or numbers of replicas."""
        cap, replicas = (
            old if new is None else np.broadcast_to(np.reshape(new, (-1, 1)), old.shape).astype(float)
            for old, new in ((self.cap, cap), (self.replicas, replicas))
        )
        return replace(self, cap=cap, replicas=replicas)

    @property
    def lanes(self) -> Floats:
        return np.minimum(self.stages_in_flight, self.cap)

    @property
    def working_bytes(self) -> Floats:
        return between_knots(RUNNING_KNOTS, self.steps.working_bytes, self.cap)

    @property
    def reserved_bytes(self) -> Floats:
        """The pool of recurrent states that is set aside for the cap, on an engine that keeps one."""
        return self.cap * self.steps.reserved_bytes

    @property
    def pool_bytes(self) -> Floats:
        """The size of a paged cache. One of slots never fills, since each request has its own."""
        if not self.scheduler.paged_cache:
            return np.full_like(self.cap, np.inf)
        free_bytes = self.spare_bytes - self.working_bytes - self.reserved_bytes
        return np.maximum(free_bytes, 0.0) + self.steps.slot_bytes

    @property
    def cache_blocks(self) -> Floats:
        """The blocks in the cache, on an engine that needs one for each request of the cap. Else infinite."""
        has_blocks = self.steps.block_bytes > 0
        blocks = self.pool_bytes / np.where(has_blocks, self.steps.block_bytes, 1.0)
        return np.where(has_blocks, np.floor(blocks), np.inf)

    def request_bytes(self, traffic: Traffic) -> Floats:
        """What a running request holds in a paged cache on average, beside the shared prefix."""
        own_tokens = traffic.running_context_tokens - traffic.mean_cached_tokens
        return np.maximum(self.steps.state_bytes + self.steps.token_bytes * own_tokens, 1.0)

    def seats(self, traffic: Traffic) -> Floats:
        """How many requests run at once in a lane that is kept full: the cap, or fewer if the cache fills."""
        free_bytes = self.pool_bytes - self.steps.token_bytes * traffic.cached_prefix_tokens
        # The request at the head of the queue waits for all of its pages, so some stay empty.
        most = np.minimum(self.cap, free_bytes / self.request_bytes(traffic) - self.lanes / 2)
        return np.maximum(np.floor(most / self.lanes), 1.0)

    def added_cache_bytes(self, traffic: Traffic) -> Floats:
        """How much more cache a replica uses at its cap than for one request of the whole context."""
        if not self.scheduler.paged_cache:
            return (self.cap - 1) * self.steps.slot_bytes
        wanted = (
            self.cap * self.request_bytes(traffic) + self.steps.token_bytes * traffic.cached_prefix_tokens
        )
        pages_bytes = np.maximum(np.minimum(wanted, self.pool_bytes) - self.steps.slot_bytes, 0.0)
        return pages_bytes + self.reserved_bytes

    @property
    def missing_bytes(self) -> Floats:
        """Above 0 for a server that would not start.

        Every slot must fit. A paged cache must hold the longest request, beside any pool of states, and on
        some engines a block for each request of the cap.
        """
        if self.scheduler.paged_cache:
            beyond_one_request = np.maximum(self.cap * self.steps.block_bytes - self.steps.slot_bytes, 0.0)
        else:
            beyond_one_request = (self.cap - 1) * self.steps.slot_bytes
        return self.working_bytes + self.reserved_bytes + beyond_one_request - self.spare_bytes


def step_tokens(engine: Engine, deployment: Deployment) -> int:
    return max(engine.pass_tokens(deployment), engine.scheduler.least_step_tokens)


def idle_watts(engine: Engine, deployment: Deployment, calibration: Calibration) -> float:
    share = calibration.values(scope_of(engine.name, deployment.device))[parameters().column["idle_power"]]
    return float(share * deployment.ranks * deployment.device.die.tdp_w)


def one_server(
    simulator: ServingSimulator,
    uses: Parts,
    deployment: Deployment,
    traffic: Traffic,
    workload: Workload,
    calibration: Calibration,
) -> Servers:
    """The plan that ``uses`` those cells of the simulator, with the deployment's batch as its cap."""
    engine, alone = simulator.work.engine, replace(deployment, batch=1)
    parts = step_parts(simulator, alone, traffic, workload)
    costs = simulator.costs(alone, workload)
    figures = (
        deployment.batch,
        step_tokens(engine, deployment),
        deployment.replicas,
        lanes_of(deployment),
        costs.cap_bytes - costs.parts["resident"].total(uses),
        idle_watts(engine, deployment, calibration),
    )
    steps = StepCosts.from_totals({name: [part.total(uses)] for name, part in parts.items()})
    return Servers(engine.scheduler, steps, *np.array(figures, dtype=float)[:, None, None])
