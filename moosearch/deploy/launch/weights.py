"""Which weights a server loads."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Weights:
    #: What the engine is given: a Hub id, an absolute path, or a path in the export's folder.
    path: str
    #: The Hub id or the path of the checkpoint that they are, or that they are built from.
    checkpoint: str

    @property
    def is_built(self) -> bool:
        return self.path != self.checkpoint
