"""How a batch of requests is cut into passes through the model."""

import math
from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import Engine
from moosearch.design.speculation import Speculation, decoding_steps
from moosearch.simulators.serving.gathering import Gathering, gathering


def by_pass(prefill: Floats | float, decode: Floats | float, mixed: Floats | float, like: Floats) -> Floats:
    """One figure for each kind of pass, as [batch, pass, 1]. ``like`` has an entry for each batch."""
    table = np.empty((len(like), 3, 1))
    table[:, :1], table[:, 1:2], table[:, 2:] = prefill, decode, mixed
    return table


#: Which of the three kinds of pass do.
HOLDS_PROMPT_TOKENS = by_pass(1, 0, 1, np.ones(1))


@dataclass(frozen=True)
class Passes:
    """The three kinds of pass through the model, as arrays [batch, pass, 1].

    They are a request's own prefill, a step that only decodes, and a step that also carries part of the
    other requests' prompts. The last is how their prefill is charged to the time per token.

    With speculation a step holds several tokens of each request, all of which go through the output head, and
    a reply takes fewer steps than it has tokens.
    """

    tokens: Floats
    sampled_tokens: Floats
    #: The same on the busiest device. They are fewer only where each device serves requests of its own.
    own_tokens: Floats
    own_sampled_tokens: Floats
    #: How many of each come before the first token, and on average with each later one.
    in_ttft: Floats
    in_tpot: Floats
    #: How many of each an engine joins into one. Only a batch of nothing but prompts has more than one.
    joined: Floats
    #: [batch, 1, 1], as are those after it: the requests in flight, those that share each step, and those of
    #: the busiest device.
    requests: Floats
    batch: Floats
    own_batch: Floats
    #: The other requests' prompts that the busiest device takes with each step.
    waiting_prompts: Floats
    #: The parts into which the requests are cut, and the share of a prompt's time that is left when stages
    #: work on its passes at once.
    groups: Floats
    overlap: Floats
    prompt_passes: int
    #: The tokens that a request puts into a step, and the steps for each later token of its reply.
    verified_tokens: float = 1.0
    steps_per_token: float = 1.0

    @property
    def once_in_ttft(self) -> Floats:
        """`in_ttft` for what a prompt does only once, in however many passes."""
        return self.in_ttft / by_pass(self.prompt_passes, 1.0, 1.0, self.batch)


def steps_per_token(speculation: Speculation | None, output_tokens: int) -> float:
    """How many passes through the model each token of a reply takes, after the first."""
    if speculation is None:
        return 1.0
    tokens = max(output_tokens - 1, 1)
    steps = float(decoding_steps(tokens, speculation.accepted_length))
    return steps * (1 + speculation.replayed_share) / tokens


def plan_passes(deployment: Deployment, batches: Floats, workload: Workload, engine: Engine) -> Passes:
    """The passes of ``deployment`` with each of ``batches`` in place of its own batch."""
    requests, most, peers = (
        batches.reshape(-1, 1, 1),
        engine.pass_tokens(deployment),
        deployment.data_parallel,
    )
    groups = np.minimum(requests, 1 if deployment.split == "layer" else deployment.stages)
    batch = requests / groups
    own_batch = batch if peers == 1 else np.ceil(batch / peers)
    verified = deployment.speculation.mean_verified_tokens if deployment.speculation else 1.0
    decoded, own_decoded = batch * verified, own_batch * verified
    unmixed = deployment.speculation.unmixed_share if deployment.speculation else 0.0
    beside_prompts, own_beside_prompts = (1 - unmixed) * decoded, (1 - unmixed) * own_decoded
    per_token = steps_per_token(deployment.speculation, workload.output_tokens)
    steps = (workload.output_tokens - 1) * per_token
    prompt_passes = max(math.ceil(workload.prompt_tokens / most), 1)
    pass_tokens = most if engine.traits.fixed_shapes else workload.prompt_tokens / prompt_passes
    waiting_passes = (batch - 1) * (prompt_passes if workload.prompt_tokens else 0)
    if peers == 1 or not workload.prompt_tokens:
        gathered = Gathering(np.ones_like(batch), np.zeros_like(batch))
    elif steps:
        gathered = gathering(batch - 1, steps, peers, engine.scheduler.gathering_steps)
    else:
        # In a batch of nothing but prompts, each device takes its share of them.
        gathered = Gathering(batch / own_batch, np.zeros_like(batch))
    held_steps = gathered.held_steps * (prompt_passes if engine.scheduler.gathers_each_pass else 1)
    mixed_steps = np.minimum(waiting_passes / gathered.devices, steps)
    # With more passes than steps to carry them, each step takes several, as few as can hold its tokens.
    carried_tokens = waiting_passes * pass_tokens / np.maximum(mixed_steps, 1e-9) * bool(steps)
    # Devices that serve their own requests step together, so all wait for the one that holds a prompt.
    own_carried_tokens = np.maximum(carried_tokens / peers, np.minimum(carried_tokens, pass_tokens))
    passes_per_step = np.maximum(own_carried_tokens / most, 1.0)
    stages = np.where(groups == 1, deployment.stages, 1)
    mixed_share = mixed_steps / max(steps, 1)
    joined_passes = np.maximum(np.ceil(own_batch * workload.prompt_tokens / most), 1.0)
    joined = 1.0 if steps else own_batch * prompt_passes / joined_passes
    return Passes(
        tokens=by_pass(
            pass_tokens * gathered.devices,
            decoded,
            (beside_prompts + carried_tokens) / passes_per_step,
            batch,
        ),
        sampled_tokens=by_pass(1 / prompt_passes, decoded, beside_prompts / passes_per_step, batch),
        own_tokens=by_pass(
            pass_tokens, own_decoded, (own_beside_prompts + own_carried_tokens) / passes_per_step, batch
        ),
        own_sampled_tokens=by_pass(
            1 / prompt_passes, own_decoded, own_beside_prompts / passes_per_step, batch
        ),
        # A request of one token has no later token to charge the wait to.
        in_ttft=by_pass(prompt_passes * (1.0 if steps else own_batch), held_steps, 0.0, batch),
        in_tpot=per_token
        * by_pass(0.0, 1 - (1 - unmixed) * mixed_share, mixed_share * passes_per_step, batch),
        joined=by_pass(joined, 1.0, 1.0, batch),
        requests=requests,
        batch=batch,
        own_batch=own_batch,
        waiting_prompts=per_token * mixed_share * own_carried_tokens / max(pass_tokens * prompt_passes, 1),
        groups=groups,
        overlap=(prompt_passes + stages - 1) / (prompt_passes * stages),
        prompt_passes=prompt_passes,
        verified_tokens=verified,
        steps_per_token=per_token,
    )
