"""What is done to a model: a format for each tensor, and a pruning level for each block."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from moosearch.design.formats import Format
from moosearch.design.pruning import DROP, NONE, pruned_shape
from moosearch.models.language import LanguageModel
from moosearch.models.tensors import Tensor


@dataclass(frozen=True)
class Plan:
    model: LanguageModel
    #: In the order of the model's tensors. Those of dropped blocks do not count.
    formats: tuple[Format, ...]
    levels: tuple[str, ...]

    @classmethod
    def unpruned(cls, model: LanguageModel, formats: Iterable[Format]) -> "Plan":
        return cls(model, tuple(formats), (NONE,) * len(model.blocks))

    @cached_property
    def new_numbers(self) -> dict[int, int]:
        """The place of each block that stays, once the dropped ones are gone."""
        kept = [index for index, level in enumerate(self.levels) if level != DROP]
        return {index: place for place, index in enumerate(kept)}

    @property
    def dropped(self) -> list[int]:
        return [index for index, level in enumerate(self.levels) if level == DROP]

    @property
    def is_published(self) -> bool:
        """Whether it is the model's quantised checkpoint as it is stored, so that nothing need be built."""
        published = self.model.published
        if published is None or self.model.is_narrowed or set(self.levels) != {NONE}:
            return False
        scheme = "gguf" if published.container == "gguf" else "compressed-tensors"
        return all(
            fmt.scheme == scheme and (fmt.name == name if name else fmt.bits == 16)
            for tensor, fmt in zip(self.model.tensors, self.formats, strict=True)
            for name in [published.format_names.get(tensor.name)]
        )

    def level(self, tensor: Tensor) -> str:
        return NONE if tensor.block is None else self.levels[tensor.block]

    def stored(self) -> list[tuple[Tensor, Format]]:
        """Each tensor that stays, with the format that it really gets."""
        return [
            (tensor, fmt.stored_as(shape))
            for tensor, fmt in zip(self.model.tensors, self.formats, strict=True)
            if (shape := pruned_shape(tensor.shape, self.level(tensor)))
        ]

    def columns(self) -> dict[str, list[str]]:
        """The columns of its plan file. A narrowed model has one more for each share below 1."""
        rows = len(self.formats)
        return {
            "layer": [tensor.name for tensor in self.model.tensors],
            "precision": [fmt.name for fmt in self.formats],
            "pruning": list(map(self.level, self.model.tensors)),
            **{key: [f"{share:g}"] * rows for key, share in self.model.narrowing.cuts.items()},
        }
