"""What each choice costs in accuracy, as KL divergence per token, and the profile files that hold it."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import median
from typing import Any

import numpy as np
from pydantic import ConfigDict

from moosearch.arrays import Floats
from moosearch.design.choices import LayerChoices
from moosearch.design.formats import Format
from moosearch.design.plan import Plan
from moosearch.design.pruning import NONE, pruned_shape
from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.inputs.ownership import OutputFile
from moosearch.inputs.schema import NonNegative, Schema, Text, validate
from moosearch.inputs.storage import json_file, read_stamped, stamp
from moosearch.inputs.text import PathLike
from moosearch.models.catalogue import model_groups
from moosearch.models.language import LanguageModel
from moosearch.models.tensors import Tensor
from moosearch.uncertainty import Ratio

PROFILE_VERSION = 2


@dataclass(frozen=True)
class Sensitivity:
    """A design's KL is the sum of these over its tensors, its blocks and its KV cache."""

    #: ``prior`` or ``profile``.
    basis: str
    #: Tensor name -> `Format.key` -> KL. A format counts as it is stored, after any fallback.
    tensors: dict[str, dict[str, float]]
    #: For each block, pruning level -> KL.
    blocks: list[dict[str, float]] = field(default_factory=list)
    #: KV format -> KL.
    kv_cache: dict[str, float] = field(default_factory=dict)
    #: The typical error of a predicted KL, as a share of it.
    error: float = 0.0
    #: Where the figures come from and which quantiser they assume, as sentences.
    notes: list[str] = field(default_factory=list)
    #: Whatever else a profile records, such as the fingerprint of its text.
    details: dict[str, Any] = field(default_factory=dict)
    #: The real KL over the predicted one. Older profiles and runs state only ``error``.
    ratio: Ratio | None = None

    @property
    def kl_ratio(self) -> Ratio:
        return self.ratio or Ratio.from_typical_error(self.error)

    def tensor_kl(self, tensor: Tensor, fmt: Format, level: str = NONE) -> float:
        """The cost of rounding what pruning leaves of ``tensor``."""
        shape = pruned_shape(tensor.shape, level)
        if shape is None or (stored := fmt.stored_as(shape)).is_lossless:
            return 0.0
        return self.tensors[tensor.name][stored.key] * shape.parameters / tensor.shape.parameters

    def block_kl(self, block: int, level: str) -> float:
        return 0.0 if level == NONE else self.blocks[block][level]

    def kv_kl(self, kv_format: str) -> float:
        return 0.0 if kv_format == "F16" else self.kv_cache[kv_format]

    def plan_kl(self, plan: Plan) -> float:
        rounding = sum(self.tensor_kl(tensor, fmt, plan.level(tensor)) for tensor, fmt in plan.stored())
        return rounding + sum(self.block_kl(block, level) for block, level in enumerate(plan.levels))

    def kl_table(self, choices: LayerChoices) -> Floats:
        """[unit, option, level], with the cost of pruning a block on its first unit."""
        kinds, kind_of_unit = choices.kinds
        table = np.zeros((len(choices.units), *choices.stored_bytes.shape[1:]))
        for index, (unit, options) in enumerate(zip(choices.units, choices.options, strict=True)):
            tensors = [choices.model.tensors[number] for number in unit]
            leads_block = kinds[kind_of_unit[index]].block is not None
            for column, level in zip(table[index].T, choices.levels, strict=True):
                pruning = self.block_kl(choices.block_of_unit[index], level) if leads_block else 0.0
                sums = [sum(self.tensor_kl(tensor, fmt, level) for tensor in tensors) for fmt in options]
                column[: len(sums)] = np.array(sums) + pruning
        return table

    def completed(
        self, prior: "Sensitivity", needed: Mapping[str, Iterable[str]] | None = None
    ) -> "Sensitivity":
        """This profile, with whatever ``prior`` has and it lacks filled in, and a note that says so.

        A missing format is scaled by how its tensor's measured formats compare with the prior. ``needed``
        narrows the formats to each tensor's own keys.
        """
        tensors, filled = {}, dict[str, None]()
        for name, expected in prior.tensors.items():
            measured = self.tensors.get(name, {})
            ratios = [kl / expected[key] for key, kl in measured.items() if expected.get(key)]
            scale = median(ratios) if ratios else 1.0
            missing = [key for key in (needed or prior.tensors)[name] if key not in measured]
            tensors[name] = measured | {key: scale * expected[key] for key in missing}
            filled |= dict.fromkeys(key.split("/")[1] for key in missing)
        blocks = self.blocks or [{} for _ in prior.blocks]
        pairs = list(zip(prior.blocks, blocks, strict=True))
        filled |= dict.fromkeys(
            f"pruning ({level})" for ours, theirs in pairs for level in ours if level not in theirs
        )
        filled |= dict.fromkeys(f"a {name} KV cache" for name in prior.kv_cache if name not in self.kv_cache)
        gaps = (
            [f"Where the profile has no figure, the prior stands in: {', '.join(filled)}."] if filled else []
        )
        return replace(
            self,
            tensors=tensors,
            blocks=[expected | measured for expected, measured in pairs],
            kv_cache=prior.kv_cache | self.kv_cache,
            notes=[*self.notes, *gaps],
        )


class _ProfileFile(Schema):
    model_config = ConfigDict(str_strip_whitespace=False)

    format: str
    format_version: int
    model: Text
    shapes: Text
    tensors: dict[str, dict[str, NonNegative]]
    blocks: list[dict[str, NonNegative]]
    kv_cache: dict[str, NonNegative]
    error: NonNegative
    notes: list[str]
    details: dict[str, Any]
    ratio: Ratio | None = None


def shape_fingerprint(model: LanguageModel) -> str:
    """What a model's config, its checkpoint and its GGUF file have in common, and another size does not."""
    shapes = sorted((t.name, t.shape.experts, t.shape.rows, t.shape.columns) for t in model.tensors)
    return hashlib.sha256(repr(shapes).encode()).hexdigest()[:16]


def _is_of(model: LanguageModel, name: str, shapes: object) -> bool:
    # Files and folders are named freely, so only two names from the catalogue prove two different models.
    listed = model_groups()["all"]
    is_another = name != model.name and name in listed and model.name in listed
    return shapes == shape_fingerprint(model) and not is_another


def write_profile(path: PathLike, model: LanguageModel, sensitivity: Sensitivity) -> None:
    figures = {key: value for key, value in asdict(sensitivity).items() if key != "basis"}
    identity = {"model": model.name, "shapes": shape_fingerprint(model)}
    OutputFile(path, "profile").write(json_file(stamp("profile", PROFILE_VERSION) | identity | figures))


def read_profile(path: PathLike, model: LanguageModel) -> Sensitivity:
    """A profile as it was written. One that was measured on another model is refused."""
    data = read_stamped(path, "profile", PROFILE_VERSION)
    try:
        file = validate(_ProfileFile, data)
    except InputError as error:
        raise InputError(f"{path}: damaged: {error}") from None
    if not _is_of(model, file.model, file.shapes):
        raise InputError(f"{path}: this profile is of {quoted(file.model)}, not of {quoted(model.name)}.")
    if file.blocks and len(file.blocks) != len(model.blocks):
        raise InputError(
            f"{path}: damaged: it has {len(file.blocks)} blocks, and the model {len(model.blocks)}."
        )
    notes = file.notes
    if file.model != model.name:
        notes = [*notes, f"The profile was measured on {file.model}, whose shapes are those of {model.name}."]
    return Sensitivity(
        "profile", file.tensors, file.blocks, file.kv_cache, file.error, notes, file.details, file.ratio
    )


def profiles_by_model(paths: Iterable[str], models: Sequence[LanguageModel]) -> dict[str, str]:
    """Model name -> the profile among ``paths`` that is of it. A profile of none of them is refused."""
    found: dict[str, str] = {}
    for path in dict.fromkeys(paths):
        data = read_stamped(path, "profile", PROFILE_VERSION)
        alike = [model for model in models if _is_of(model, str(data.get("model")), data.get("shapes"))]
        meant = [model for model in alike if model.name == data.get("model")] or alike
        if not meant:
            names = ", ".join(model.name for model in models)
            raise InputError(
                f"{path}: this profile is of {quoted(data.get('model'))}, not of {quoted(names)}."
            )
        for model in meant:
            if found.setdefault(model.name, path) != path:
                raise InputError(f"{found[model.name]} and {path} are both profiles of {quoted(model.name)}.")
    return found
