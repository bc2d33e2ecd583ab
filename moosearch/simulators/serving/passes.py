"""How a batch of requests is cut into passes through the model."""

import math
from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import Traits

#: Which of the three kinds of pass do.
HOLDS_PROMPT_TOKENS = (True, False, True)


@dataclass(frozen=True)
class Passes:
    """The three kinds of pass through the model, as arrays of three.

    They are a request's own prefill, a step that only decodes, and a step that also carries part of the
    other requests' prompts. The last is how their prefill is charged to the time per token.
    """

    tokens: Floats
    sampled_tokens: Floats
    #: How many of each come before the first token, and on average with each later one.
    in_ttft: Floats
    in_tpot: Floats
    #: The requests that share each step.
    batch: float
    #: The passes of one prompt, and the share of their time that is left when stages work on them at once.
    prompt_passes: int
    overlap: float


def plan_passes(deployment: Deployment, workload: Workload, traits: Traits) -> Passes:
    batch = deployment.batch / deployment.groups_in_flight
    steps = workload.output_tokens - 1
    prompt_passes = max(math.ceil(workload.prompt_tokens / traits.pass_tokens), 1)
    pass_tokens = traits.pass_tokens if traits.fixed_shapes else workload.prompt_tokens / prompt_passes
    waiting_passes = (batch - 1) * prompt_passes if workload.prompt_tokens else 0
    mixed_steps = min(waiting_passes, steps)
    # With more passes than steps to carry them, each step takes several, as few as can hold its tokens.
    carried_tokens = waiting_passes * pass_tokens / mixed_steps if mixed_steps else 0.0
    passes_per_step = max(carried_tokens / traits.pass_tokens, 1.0)
    stages = deployment.stages if deployment.groups_in_flight == 1 else 1
    mixed_share = mixed_steps / steps if steps else 0.0
    return Passes(
        tokens=np.array([pass_tokens, batch, (batch + carried_tokens) / passes_per_step]),
        sampled_tokens=np.array([1 / prompt_passes, batch, batch / passes_per_step]),
        # A request of one token has no later token to charge the wait to.
        in_ttft=np.array([prompt_passes * (1.0 if steps else batch), 0.0, 0.0]),
        in_tpot=np.array([0.0, 1 - mixed_share, mixed_share * passes_per_step]),
        batch=batch,
        prompt_passes=prompt_passes,
        overlap=(prompt_passes + stages - 1) / (prompt_passes * stages),
    )
