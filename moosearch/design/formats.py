"""Number formats for weights, and the exact bytes that a tensor takes in each."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Literal

from pydantic import ConfigDict, PlainSerializer, PlainValidator

from moosearch.inputs.documents import read_package_data
from moosearch.inputs.schema import from_plain
from moosearch.models.tensors import TensorShape


@dataclass(frozen=True, kw_only=True)
class Format:
    """One way to store a matrix: a row of ``data/formats.yaml``.

    A name such as W4A16 means different things in different families.
    """

    __pydantic_config__ = ConfigDict(extra="forbid")

    family: str
    name: str
    #: The bits of one weight's code, without its share of the scales.
    bits: int
    #: Whether a code is an ``int`` or a ``float``.
    number: Literal["int", "float"] = "int"
    #: How many weights of a row share their scales, or 0 for the whole row.
    group: int = 0
    #: How many rows share them, where the groups are square blocks.
    group_rows: int = 1
    #: The bytes of one group's scales and offsets.
    scale_bytes: float = 0
    #: What is stored in its place when the group does not divide the row.
    fallback: str | None = None
    #: What rounds weights to it. ``affine`` is symmetric, and ``affine-full`` uses the lowest code too.
    #: ``affine-offset`` has a zero point. ``nvfp4`` scales by 8-bit floats, and ``mx`` by powers of 2.
    quantiser: Literal["none", "ggml", "affine", "affine-full", "affine-offset", "fp8", "nvfp4", "mx"]
    #: The squared error of that rounding, over the squared weight.
    noise: float
    #: What its matrix products run in, on a device that has it.
    arithmetic: Literal["fp32", "fp16", "fp8", "fp4", "int8"]
    #: How much dearer than usual they are, before any fit, where a code must be pieced together or looked up.
    arithmetic_cost: float = 1.0
    #: What the layer's input is rounded to, if it is, and what shares one scale in it.
    activations: Literal["int8", "int16", "fp8", "nvfp4", "mxfp4"] | None = None
    activation_scope: Literal["token", "tensor"] = "token"
    #: How an export states it, or None if no engine loads it.
    scheme: Literal["gguf", "compressed-tensors", "encodings"] | None
    #: The preset of compressed-tensors that a recipe names for it.
    preset: str | None = None
    needs_imatrix: bool = False
    #: For one that cannot be rounded to without an importance matrix, which leaves out embeddings and the
    #: output head: what those are stored in.
    fallback_for_ends: str | None = None
    #: Whether it is here only to size checkpoints that come in it. Nothing searches, profiles or builds it.
    published_only: bool = False

    def __post_init__(self) -> None:
        suits = {
            "none": self.is_lossless,
            "ggml": self.group > 0,
            "fp8": (self.number, self.bits) == ("float", 8),
            "nvfp4": (self.number, self.bits) == ("float", 4) and self.group > 0,
            "mx": self.number == "float" and self.bits in (4, 8) and self.group > 0,
        }
        if not suits.get(self.quantiser, self.number == "int") or self.is_lossless != (self.noise == 0):
            raise ValueError(f"{self.bits}-bit {self.number}s do not go with its quantiser or its noise")

    def __hash__(self) -> int:
        return hash((self.family, self.name))

    @property
    def key(self) -> str:
        """Its name across families, as profiles store it: ``ggml/Q4_K``."""
        return f"{self.family}/{self.name}"

    @property
    def is_lossless(self) -> bool:
        """Whether it holds a 16-bit checkpoint as it is."""
        return self.bits >= 16

    def stored_as(self, shape: TensorShape) -> "Format":
        """The format that a tensor really gets when it is asked for in this one.

        >>> family_formats("ggml")["Q4_K"].stored_as(TensorShape("attn_k", 1024, 2688)).name
        'Q5_0'
        """
        if self.fallback_for_ends and shape.purpose.part == "ends":
            return family_formats(self.family)[self.fallback_for_ends].stored_as(shape)
        if self.fallback is None or shape.columns % (self.group or 1) == 0:
            return self
        return family_formats(self.family)[self.fallback].stored_as(shape)

    def stored_bytes(self, shape: TensorShape) -> int:
        """The bytes of all experts, with scales, after any fallback.

        >>> family_formats("ggml")["Q4_K"].stored_bytes(TensorShape("attn_k", 1024, 2688))
        1892352
        """
        stored = self.stored_as(shape)
        groups = -(-shape.columns // stored.group) if stored.group else 1
        scales = math.ceil(groups * -(-shape.rows // stored.group_rows) * stored.scale_bytes)
        return shape.experts * (shape.rows * -(-shape.columns * stored.bits // 8) + scales)


@cache
def family_formats(family: str) -> dict[str, Format]:
    """A family's formats by name, from the widest to the narrowest."""
    entries = read_package_data(__package__, "formats.yaml")[family]
    return {name: from_plain(Format, {"family": family, "name": name} | row) for name, row in entries.items()}


@cache
def _formats_by_key(keys: str) -> tuple[Format, ...]:
    return tuple(family_formats(family)[name] for family, name in (key.split("/") for key in keys.split()))


#: Formats among other stored values, where they stand as their keys.
StoredFormats = Annotated[
    tuple[Format, ...],
    PlainValidator(_formats_by_key),
    PlainSerializer(lambda formats: " ".join(fmt.key for fmt in formats)),
]
