"""The weights of one block of a listed architecture, as they are gathered."""

import math

from moosearch.models.architectures.keys import Keys
from moosearch.models.architectures.layout import BlockLayout
from moosearch.models.architectures.stored import Stored
from moosearch.models.architectures.table import Architecture


class BlockWeights:
    def __init__(self, keys: Keys, architecture: Architecture, layout: BlockLayout, index: int) -> None:
        self.keys, self.architecture, self.layout, self.index = keys, architecture, layout, index
        self.hidden = keys.count("hidden_size")
        self.prefix = f"{architecture.block}.{index}"
        switched_on = (roles for key, roles in architecture.bias_keys.items() if keys.flag(key))
        #: The roles that have a bias.
        self.biased = set(architecture.biases).union(*switched_on)
        self.stored: list[Stored] = []

    def matrix(self, role: str, rows: int, columns: int, experts: int = 1) -> None:
        module = f"{self.prefix}.{self.architecture.modules[role]}"
        self.stored.append(Stored(role, module, self.index, (experts, rows, columns), True))
        self.small(f"{role}.bias", experts * rows * (role in self.biased))

    def small(self, role: str, *shape: int) -> None:
        """A weight that is never quantised. An empty one is left out."""
        if math.prod(shape):
            self.stored.append(Stored(role, "", self.index, shape, False))

    def vectors(self, count: int) -> None:
        """Norms, and other vectors of the hidden size."""
        self.small("norm", count, self.hidden)
