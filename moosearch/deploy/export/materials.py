"""What a user gives a build, beside the design."""

from dataclasses import dataclass
from pathlib import Path

from moosearch.deploy.text.samples import read_sample
from moosearch.errors import InputError
from moosearch.inputs.text import PathLike


@dataclass(frozen=True)
class Materials:
    #: The model as a 16-bit GGUF file.
    gguf: Path | None = None
    #: The checkpoint's folder or Hub id, if not the one that the run or its profile named.
    weights: PathLike | None = None
    imatrix: Path | None = None
    #: The content of the user's text, which is mixed with the model's own to calibrate on.
    text: str = ""

    @classmethod
    def read(
        cls, gguf: PathLike | None, weights: PathLike | None, imatrix: PathLike | None, text: PathLike | None
    ) -> "Materials":
        if imatrix and text:
            raise InputError("Give either --imatrix or the text to make one from.")
        return cls(
            gguf=Path(gguf).expanduser().absolute() if gguf else None,
            weights=weights,
            imatrix=Path(imatrix).expanduser().absolute() if imatrix else None,
            text=read_sample(text) if text else "",
        )
