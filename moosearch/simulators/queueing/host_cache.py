"""What a server keeps in its host's memory for later prompts, and how long its steps wait for the copies."""

from dataclasses import dataclass

import numpy as np

from moosearch.arrays import Floats
from moosearch.design.prefix_cache import SHARE_TO_OVERWRITE
from moosearch.design.traffic import Requests

#: Each prompt makes so many checkpoints.
_NEW_CHECKPOINTS = 2


@dataclass(frozen=True)
class HostCache:
    """Each array is [design, 1], and is for one replica."""

    #: The size of the prefix cache.
    size_bytes: Floats
    #: The checkpoints of each slot, and the size of those of all slots.
    checkpoints: Floats
    checkpoint_bytes: Floats

    @classmethod
    def within(
        cls,
        room_bytes: Floats,
        wanted_bytes: Floats | float,
        checkpoints: Floats | float,
        states_bytes: Floats,
    ) -> "HostCache":
        """What there is room for. Checkpoints come first, and are off unless they all fit.

        ``states_bytes`` is the size of one checkpoint for every slot.
        """
        kept = np.where(checkpoints * states_bytes <= room_bytes, checkpoints, 0.0)
        checkpoint_bytes = kept * states_bytes
        return cls(np.clip(room_bytes - checkpoint_bytes, 0.0, wanted_bytes), kept, checkpoint_bytes)

    @property
    def total_bytes(self) -> Floats:
        return self.size_bytes + self.checkpoint_bytes

    def saved_bytes(self, displaced: Floats, token_bytes: Floats, state_bytes: Floats) -> Floats:
        """[design, place]: what is copied to the host for requests with these `displaced_tokens`.

        A slot is saved with its latest state and its checkpoints.
        """
        slot_bytes = displaced * token_bytes + (1 + self.checkpoints) * state_bytes * (displaced > 0)
        new_checkpoint_bytes = np.minimum(self.checkpoints, _NEW_CHECKPOINTS) * state_bytes
        return np.asarray(new_checkpoint_bytes + np.where(self.size_bytes > 0, slot_bytes, 0.0))


def displaced_tokens(requests: Requests, in_slot_tokens: Floats) -> Floats:
    """[request]: the tokens that each puts out of its slot, or 0 if it keeps enough of them to go on.

    The request that was there is taken to be as long as itself, which is so on average.
    """
    tokens = requests.prompt_tokens + requests.output_tokens
    return np.where(in_slot_tokens < SHARE_TO_OVERWRITE * tokens, tokens, 0.0)
