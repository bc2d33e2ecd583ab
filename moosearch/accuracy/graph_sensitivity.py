"""What rounding each weight and activation of an ONNX graph costs, and the profile files that hold it.

A penalty is the error that reaches the outputs: its energy, as a percentage of the outputs' variance.
Rounding errors are close to independent, so penalties add.
"""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict

from moosearch.design.formats import Format
from moosearch.errors import InputError
from moosearch.inputs.documents import read_package_data
from moosearch.inputs.names import quoted
from moosearch.inputs.schema import NonNegative, Schema, Text, validate
from moosearch.inputs.storage import read_stamped, stamp
from moosearch.inputs.text import PathLike
from moosearch.models.readers.onnx_file import onnx_name, onnx_path

PROFILE_KIND = "graph-profile"
PROFILE_VERSION = 1
WEIGHT_BITS = (8, 4)
# The energy of a rounding error goes with the square of the step.
_SHARE_OF_INT8 = {None: 0.0, "int8": 1.0, "int16": (255 / 65535) ** 2}


@dataclass(frozen=True)
class GraphSensitivity:
    #: Bits -> matrix -> penalty.
    weights: dict[int, dict[str, float]]
    #: Activation -> penalty at 8 bits.
    activations: dict[str, float]
    #: Where the figures come from, as sentences.
    notes: list[str]

    def penalty(self, fmt: Format, matrices: Collection[str], activations: Collection[str]) -> float:
        """The cost of holding these tensors in ``fmt``. Sixteen-bit floats count as exact."""
        of_weights = 0.0 if fmt.is_lossless else sum(self.weights[fmt.bits][name] for name in matrices)
        return of_weights + _SHARE_OF_INT8[fmt.activations] * sum(
            self.activations[name] for name in activations
        )


def graph_prior(matrices: Collection[str], activations: Collection[str]) -> GraphSensitivity:
    """One measured network's totals, shared evenly. So a deeper network is not taken to lose more."""
    prior = read_package_data(__package__, "graph_prior.yaml")
    return GraphSensitivity(
        {
            bits: {name: prior["weights"][f"int{bits}"] / len(matrices) for name in matrices}
            for bits in WEIGHT_BITS
        },
        {name: prior["activations"] / len(activations) for name in activations},
        [prior["note"]],
    )


class _ProfileKeys(Schema):
    # Tensor names are exact, spaces and all.
    model_config = ConfigDict(str_strip_whitespace=False)

    model: Text
    model_sha256: Text
    weights: dict[int, dict[str, NonNegative]]
    activations: dict[str, NonNegative]
    notes: list[str]


def profile_header(model: str) -> dict[str, Any]:
    """The keys that open the profile of ``model`` and tie it to that file."""
    with onnx_path(model).open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return stamp(PROFILE_KIND, PROFILE_VERSION) | {"model": onnx_name(model), "model_sha256": digest}


def read_graph_profile(
    path: PathLike, model: str, matrices: Collection[str], activations: Collection[str]
) -> GraphSensitivity:
    """Read the profile of ``model``, which must have a figure for each of these tensors."""
    data = read_stamped(path, PROFILE_KIND, PROFILE_VERSION)
    try:
        keys = validate(_ProfileKeys, {key: data.get(key) for key in _ProfileKeys.model_fields})
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if keys.model_sha256 != profile_header(model)["model_sha256"]:
        raise InputError(
            f"{path}: this is the profile of another file, {quoted(keys.model)}, or of an earlier export. "
            f"Profile {model} itself."
        )
    missing = [name for bits in WEIGHT_BITS for name in matrices if name not in keys.weights.get(bits, {})]
    if missing := missing or [name for name in activations if name not in keys.activations]:
        raise InputError(f"{path}: damaged: it has no figure for {quoted(missing[0])}.")
    return GraphSensitivity(keys.weights, keys.activations, keys.notes)
