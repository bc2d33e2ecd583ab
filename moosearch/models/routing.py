"""How a mixture's router picks its experts, as far as that decides which of them can be removed."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Routing:
    """The same for every block that has routed experts."""

    #: The experts lie in this many groups of equal size. A token first picks `active_groups` of them.
    groups: int = 1
    active_groups: int = 1
    #: What a block's router holds for each expert: its row with any bias, and any correction of its score.
    parameters_per_expert: int = 0
    buffer_values_per_expert: int = 0
