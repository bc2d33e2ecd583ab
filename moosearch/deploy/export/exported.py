"""What an export leaves behind."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from moosearch.inputs.names import printable


@dataclass(frozen=True, repr=False)
class Exported:
    files: list[Path]
    #: Shell commands, to be run in the folder of the files.
    commands: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: What else its target reports, such as the ``tensor_bytes`` of a built file.
    details: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        files = [str(path) for path in self.files]
        return {"files": files, "commands": self.commands, "notes": self.notes} | self.details

    def __repr__(self) -> str:
        return "\n".join(
            map(printable, [*(f"Wrote {path}" for path in self.files), *self.commands, *self.notes])
        )
