"""How the weights of a quantised checkpoint are stored."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

Quantizer = Literal["awq", "gptq", "imatrix"]


@dataclass(frozen=True)
class Published:
    """The formats of a checkpoint as it comes, under the names that the engines which load it use."""

    container: Literal["gguf", "safetensors"]
    #: The name and the format of each tensor that is not at 16 bits.
    formats: tuple[tuple[str, str], ...]
    #: The tensors that are stored as the model's maker released them. No more exact copy of these exists.
    originals: tuple[str, ...] = ()
    #: How its weights were chosen, if it says and that was not plain rounding.
    quantizer: Quantizer | None = None

    @property
    def is_original(self) -> bool:
        """Whether it is the maker's own release, and not a copy that someone rounded."""
        return len(self.originals) == len(self.formats)

    @cached_property
    def format_names(self) -> dict[str, str]:
        return dict(self.formats)

    @cached_property
    def used_formats(self) -> frozenset[str]:
        return frozenset(self.format_names.values())

    @cached_property
    def original_formats(self) -> dict[str, str]:
        return {name: self.format_names[name] for name in self.originals}
