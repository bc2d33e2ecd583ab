"""A design's bit widths as the encodings files that AIMET and the QNN converter read.

Scales and offsets come from calibration data, which a plan does not have. So these files are templates: they
say how wide each tensor is, and the tool works out its range.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from moosearch.deploy.export.bundle import Bundle
from moosearch.errors import InputError
from moosearch.inputs.storage import json_file
from moosearch.runs.design import Design
from moosearch.runs.specification import GraphSpecification
from moosearch.simulators.htp.kernels import activation_element_bytes

_TEMPLATE_NOTE = (
    "This is a template: it holds bit widths and no ranges, under the tensor names of the ONNX file that was "
    "searched. Nothing here has been run on a device."
)


@dataclass(frozen=True)
class _Encoding:
    tensor: str
    is_weight: bool
    bits: int
    is_float: bool

    def for_aimet(self) -> dict[str, Any]:
        """An entry of version 1.0.0."""
        entry = {"name": self.tensor, "bw": self.bits, "dtype": "FLOAT", "enc_type": "PER_TENSOR"}
        if self.is_float:
            return entry
        granularity = "PER_CHANNEL" if self.is_weight else "PER_TENSOR"
        return entry | {"dtype": "INT", "enc_type": granularity, "is_sym": self.is_weight}

    def for_qnn(self) -> list[dict[str, Any]]:
        """An entry of version 0.6.1, in which the symmetry is a string."""
        if self.is_float:
            return [{"bitwidth": self.bits, "dtype": "float"}]
        return [{"bitwidth": self.bits, "dtype": "int", "is_symmetric": str(self.is_weight)}]


def encodings_bundle(design: Design, target: str) -> Bundle:
    """The file for ``aimet`` or ``qnn``."""
    encodings = list(_encodings(design, target))
    sections = {
        "activation_encodings": [encoding for encoding in encodings if not encoding.is_weight],
        "param_encodings": [encoding for encoding in encodings if encoding.is_weight],
    }
    document: dict[str, Any]
    if target == "aimet":
        name = "encodings.json"
        document = {"version": "1.0.0"}
        document |= {key: [entry.for_aimet() for entry in entries] for key, entries in sections.items()}
        advice = (
            "In aimet-onnx, give each entry to QuantizationSimModel.set_tensor_precision, last first, and "
            "then compute the encodings on your own data."
        )
    else:
        name = "quantization_overrides.json"
        document = {"version": "0.6.1"}
        document |= {
            key: {entry.tensor: entry.for_qnn() for entry in entries} for key, entries in sections.items()
        }
        advice = (
            f"Give the converter --quantization_overrides {name}, --bias_bitwidth 32 and calibration "
            "inputs. That it accepts entries without a range is unchecked; if it does not, go through AIMET."
        )
    return Bundle({name: json_file(document)}, notes=[_TEMPLATE_NOTE, advice])


def _encodings(design: Design, target: str) -> Iterator[_Encoding]:
    spec = design.specification
    if not isinstance(spec, GraphSpecification):
        raise InputError(
            f'{target} encodings name the tensors of an ONNX graph, so they need a run of "problem: htp" on '
            'an ONNX model, with "costs: fitted" and not the factor table. This design can be exported as a '
            "plan."
        )
    for name, fmt in spec.weights.items():
        yield _Encoding(name, True, fmt.bits, fmt.number == "float")
    for name, fmt in spec.activations.items():
        yield _Encoding(name, False, 8 * activation_element_bytes(fmt), fmt.number == "float")
