"""The fleets of a prefill pool and of a decode pool."""

from dataclasses import replace

import numpy as np

from moosearch.arrays import Floats, Values
from moosearch.design.deployment import Deployment
from moosearch.design.scheduling import Scheduler
from moosearch.design.traffic import Traffic
from moosearch.simulators.queueing.closed_form import ClosedForm
from moosearch.simulators.queueing.prefix import with_cached_prefix
from moosearch.simulators.queueing.servers import Servers
from moosearch.simulators.queueing.two_pools import as_decode_pool, as_prefill_pool

from ...candidate import Candidate
from ..fleet import Fleet, Sized
from ..inputs import HANDED_STATE_BYTES, REPLY_JOULES

#: Beside its metrics, a pool's values have these, from which the link between two pools follows.
DEPLOYMENT, TOKEN_BYTES, STATE_BYTES = "deployment", "token_bytes", "state_bytes"


class PrefillFleet(Fleet):
    """Its traffic is the `prefill_traffic`. Each request also pays for the handover here."""

    def servers(self, designs: Sized) -> Servers:
        return as_prefill_pool(super().servers(designs))

    def _scheduler(self, candidate: Candidate) -> Scheduler:
        engine = candidate.engine
        return replace(engine.scheduler, request_ms=engine.scheduler.request_ms + engine.handover_ms)

    def _traffic_on(self, candidate: Candidate, deployment: Deployment) -> Traffic:
        model, engine = candidate.model, candidate.engine
        return with_cached_prefix(self.traffic, model, engine, deployment, is_prefill_pool=True)

    def _values(self, designs: Sized, queue: ClosedForm, replicas: Floats) -> Values:
        return super()._values(designs, queue, replicas) | {DEPLOYMENT: designs.deployment.astype(float)}


class DecodeFleet(Fleet):
    """Its traffic is the `decode_traffic`."""

    def servers(self, designs: Sized) -> Servers:
        joules = np.column_stack([designs.totals[name] for name in REPLY_JOULES])
        return as_decode_pool(super().servers(designs), joules)

    def _scheduler(self, candidate: Candidate) -> Scheduler:
        """The prefill pool has read the request and tokenised it."""
        return replace(candidate.engine.scheduler, request_ms=0.0, prompt_token_us=0.0)

    def _traffic_on(self, candidate: Candidate, deployment: Deployment) -> Traffic:
        """Whatever its own rules for reuse, it is handed all of each prompt."""
        return self.traffic

    def _values(self, designs: Sized, queue: ClosedForm, replicas: Floats) -> Values:
        steps = queue.servers.steps
        return super()._values(designs, queue, replicas) | {
            DEPLOYMENT: designs.deployment.astype(float),
            TOKEN_BYTES: steps.token_bytes[:, 0],
            STATE_BYTES: designs.totals[HANDED_STATE_BYTES],
        }
