"""The weights of a model, as a reader lists them."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Stored:
    """One tensor. A matrix is [outputs, inputs], after the experts if it has any."""

    #: Its GGUF name without the block and ``.weight``.
    role: str
    module: str
    block: int | None
    shape: tuple[int, ...]
    is_quantisable: bool

    @property
    def values(self) -> int:
        return math.prod(self.shape)

    @property
    def is_buffer(self) -> bool:
        """Whether it is stored without being a parameter: rotary factors, and the routers' corrections."""
        return self.role.startswith(("rope_", "exp_probs_b", "ffn_gate_tid2eid", "layer_output_scale"))
