"""The file in which `moosearch profile` keeps a model's measured sensitivities."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from pydantic import ConfigDict, Field

from moosearch.accuracy.sensitivity import MeasuredNarrowing, Sensitivity
from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.inputs.ownership import OutputFile
from moosearch.inputs.schema import NonNegative, Schema, Text, validate
from moosearch.inputs.storage import json_file, read_stamped, stamp
from moosearch.inputs.text import PathLike
from moosearch.models.catalogue import model_groups
from moosearch.models.language import LanguageModel
from moosearch.uncertainty import Ratio

PROFILE_VERSION = 3
#: The keys of a profile's details that say what pruning removes, each by the name of a down projection: the
#: channels of a narrowed model, its experts, and the channels of a block's pruning level.
CHANNEL_RANKINGS, EXPERT_RANKINGS, LEVEL_RANKINGS = "channel_tiers", "expert_saliences", "channels"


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
    #: Since version 3.
    compensated: dict[str, dict[str, NonNegative]] = Field(default_factory=dict)
    narrowings: list[MeasuredNarrowing] = Field(default_factory=list)


def shape_fingerprint(model: LanguageModel) -> str:
    """What a model's config, its checkpoint and its GGUF file have in common, and another size does not."""
    tensors = model.unpruned.tensors
    shapes = sorted((t.name, t.shape.experts, t.shape.rows, t.shape.columns) for t in tensors)
    return hashlib.sha256(repr(shapes).encode()).hexdigest()[:16]


def _is_of(model: LanguageModel, name: str, shapes: object) -> bool:
    # Files and folders are named freely, so only two names from the catalogue prove two different models.
    listed = model_groups()["all"]
    is_another = name != model.name and name in listed and model.name in listed
    return shapes == shape_fingerprint(model) and not is_another


def write_profile(path: PathLike, model: LanguageModel, sensitivity: Sensitivity) -> None:
    figures = {key: value for key, value in asdict(sensitivity).items() if key in _ProfileFile.model_fields}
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
    figures = (file.tensors, file.blocks, file.kv_cache, file.error)
    return Sensitivity(
        "profile",
        *figures,
        notes,
        file.details,
        file.ratio,
        compensated=file.compensated,
        narrowings=file.narrowings,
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
