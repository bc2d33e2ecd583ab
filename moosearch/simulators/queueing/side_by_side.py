"""What prompts cost under an expert split, where several devices compute one each in the same step.

A step's prompts take as long as the longest of them takes alone, plus the time that the others' tokens add
at the experts. `simulators.serving.gathering` says how many share a step. Neither the simulation nor the
closed form holds prompts back. Both charge each prompt its share of a gathered step where it arrives, and add
the rest of that step, and the wait for it, to the time to the first token.
"""

from typing import NamedTuple

import numpy as np

from moosearch.arrays import Floats
from moosearch.simulators.queueing.servers import Servers
from moosearch.simulators.serving.gathering import Gathering, gathering


class SideBySide(NamedTuple):
    """Designs under one traffic. Arguments and results are [design or 1, place]."""

    servers: Servers
    #: The steps of the mean reply.
    reply_steps: Floats
    #: The variance of the tokens that a prompt computes, over their squared mean.
    variability: Floats | float

    def gathered(self, others: Floats) -> Gathering:
        """How prompts gather while so many ``others`` decode."""
        devices, most_steps = self.servers.steps.attention_groups, self.servers.scheduler.gathering_steps
        return gathering(others, self.reply_steps, devices, most_steps)

    def longest_share(self, prompts: Floats) -> Floats:
        """The share of a step's prompt tokens that its busiest device has, with so many ``prompts`` in it.

        The longest of several lies about the root of the logarithm of their count in deviations above their
        mean.
        """
        devices = np.clip(prompts, 1.0, self.servers.steps.attention_groups)
        return np.asarray(np.minimum((1 + np.sqrt(self.variability * np.log(devices))) / devices, 1.0))

    def charged_ms(self, alone_ms: Floats, tokens: Floats, prompts: Floats) -> Floats:
        """The part of a step with so many ``prompts`` that falls to one, which would take ``alone_ms``."""
        at_experts_ms = np.minimum(tokens * self.servers.steps.expert_token_ms, alone_ms)
        return np.asarray(at_experts_ms + self.longest_share(prompts) * (alone_ms - at_experts_ms))

    def delay_ms(
        self, others: Floats, step_ms: Floats, alone_ms: Floats, tokens: Floats, mean_charged_ms: Floats
    ) -> Floats:
        """How much later a prompt's first token comes than its `charged_ms` says.

        Args:
            others: The requests that decode.
            step_ms: The time of a step that only decodes.
            alone_ms: The time that the prompt would add to those steps on its own.
            tokens: The tokens that it computes.
            mean_charged_ms: The `charged_ms` of the mean prompt.
        """
        servers, gathered = self.servers, self.gathered(others)
        holds = np.ones_like(tokens)
        if servers.scheduler.gathers_each_pass:
            holds = np.ceil(tokens * servers.steps.attention_groups / servers.step_tokens)
        # The step ends when the prompt itself is done, and when those beside it are.
        rest_of_itself_ms = alone_ms - self.charged_ms(alone_ms, tokens, gathered.devices)
        rest_of_step_ms = np.maximum(rest_of_itself_ms, (gathered.devices - 1) * mean_charged_ms)
        return np.asarray(holds * gathered.held_steps * step_ms + rest_of_step_ms)
