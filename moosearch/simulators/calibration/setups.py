"""What the readers of measurements share: finding the model, the device and the formats that a row names."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from moosearch.design.deployment import Offload
from moosearch.design.engines import Engine
from moosearch.design.presets import PURE, match_precision, precision_formats, preset_names
from moosearch.errors import InputError
from moosearch.hardware.catalogue import find_by_driver_name, resolve_device, resolve_hardware
from moosearch.hardware.device import Device
from moosearch.inputs.names import fold, match, quoted
from moosearch.inputs.tables import Table
from moosearch.models.catalogue import find_model
from moosearch.models.language import LanguageModel
from moosearch.models.load import load_language_model
from moosearch.models.readers.gguf_file import read_gguf
from moosearch.simulators.calibration.measurements import Measurement, Subject

_SIXTEEN_BITS = ("", "f16", "fp16", "bf16", "float16", "bfloat16", "auto", "16bit")


class UnusableRowError(Exception):
    """A row is sound, but of something that the simulator does not model. Its message says what."""


@dataclass(frozen=True)
class Row:
    place: str
    #: Blank where the cell is blank or the column absent.
    texts: dict[str, str]
    #: Only the numbers that are there.
    numbers: dict[str, float]


def rows_of(
    table: Table,
    texts: Sequence[str],
    numbers: Sequence[str],
    required: Sequence[str],
    signed: Sequence[str] = (),
    infinite: Sequence[str] = (),
) -> list[Row]:
    """The named columns, row by row. A ``required`` one holds numbers unless it is among ``texts``."""
    by_text = {name: table.texts(name, optional=name not in required) for name in texts}
    by_number = {
        name: table.numbers(
            name, optional=name not in required, signed=name in signed, infinite=name in infinite
        )
        for name in (*numbers, *required)
        if name not in texts
    }
    return [
        Row(
            table.place(row),
            {name: column[row] for name, column in by_text.items()},
            {name: column[row] for name, column in by_number.items() if not math.isnan(column[row])},
        )
        for row in range(len(table))
    ]


class Setups:
    """Resolves names once each. All but the table's ``folder`` stand in where a row says nothing."""

    def __init__(
        self,
        folder: Path,
        model: str | None = None,
        hardware: Sequence[str] = (),
        precision: str | None = None,
        devices: int | None = None,
    ) -> None:
        self.model_name, self.precision, self.devices = model, precision, devices
        self.given_devices = resolve_hardware(hardware)
        #: Why rows were passed over, with how many for each reason.
        self.skipped: Counter[str] = Counter()
        self._folder = folder
        self._models: dict[str, LanguageModel] = {}
        self._devices: dict[str, Device] = {}
        self._subjects: dict[tuple[str, ...], Subject] = {}

    def read_each(self, rows: Sequence[Row], read: Callable[[Row], list[Measurement]]) -> list[Measurement]:
        """What ``read`` makes of each row. Unusable ones are counted, and a fault gets its row's place."""
        measurements = []
        for row in rows:
            try:
                measurements += read(row)
            except UnusableRowError as reason:
                self.skipped[str(reason)] += 1
            except InputError as error:
                raise InputError(f"{row.place}: {error}") from None
        return measurements

    def path(self, name: str) -> Path | None:
        """The file or folder that a row names, beside the table or from here, if there is one."""
        try:
            return next((path for path in (self._folder / name, Path(name)) if name and path.exists()), None)
        except (OSError, ValueError):
            return None

    def model(self, name: str) -> LanguageModel:
        if not name:
            raise InputError("no model is named. Give one with --model.")
        if name not in self._models:
            self._models[name] = find_model(name) or load_language_model(self.path(name) or name)
        return self._models[name]

    def device(self, name: str) -> Device:
        """The device that a row or a driver calls ``name``. The user's own come before the catalogue's."""
        if not name and len(self.given_devices) != 1:
            raise InputError("no device is named. Give exactly one with --hardware.")
        if name not in self._devices:
            self._devices[name] = self._find_device(name) if name else self.given_devices[0]
        return self._devices[name]

    def placed(
        self, name: str, model: LanguageModel, gpu_layers: float, cpu_expert_layers: float = 0, host: str = ""
    ) -> tuple[Device, Offload | None]:
        """The device that ran a row, and what stayed on its host, from llama.cpp's two counts of layers."""
        # The head counts as a layer, and goes to the GPU first. A negative count means all.
        blocks = len(model.blocks)
        cpu_blocks = int(min(max(blocks + 1 - gpu_layers, 0), blocks)) if gpu_layers > 0 else 0
        cpus = [device for device in self.given_devices if device.vendor == "cpu"]
        others = [device for device in self.given_devices if device.vendor != "cpu"]
        device = others[0] if not name and len(others) == 1 and gpu_layers else self.device(name)
        if not gpu_layers and device.vendor != "cpu":
            raise UnusableRowError("it ran on the CPU, and --hardware names none")
        cpu_expert_blocks = int(min(cpu_expert_layers, blocks)) * model.has_experts
        if device.vendor == "cpu" or not (cpu_blocks or cpu_expert_blocks):
            return device, None
        if not host and not cpus:
            raise UnusableRowError(
                "part of the model ran on the CPU, and --hardware names none beside the GPU"
            )
        return device, Offload(self.device(host) if host else cpus[0], cpu_blocks, cpu_expert_blocks)

    def subject(self, model_name: str, engine: Engine, precision: str) -> Subject:
        """A model in a preset or one format. Without a precision, a GGUF file gives each tensor's own."""
        key = (model_name, engine.name, precision)
        if key not in self._subjects:
            model = self.model(model_name)
            if fold(precision) == "mxfp4" and model.has_experts:
                name, formats = "MXFP4", _only_experts_in("MXFP4", model, engine)
            elif precision or not model_name.lower().endswith(".gguf"):
                name = match_precision(engine, engine.uncompressed if precision == "16-bit" else precision)
                formats = [
                    fmt.name
                    for fmt in precision_formats(model, engine, name, imatrix=needs_imatrix(engine, name))
                ]
            else:
                name, formats = Path(model_name).name, self._stored_formats(model_name, model, engine)
            self._subjects[key] = Subject(model, engine, name, tuple(formats))
        return self._subjects[key]

    def _stored_formats(self, name: str, model: LanguageModel, engine: Engine) -> list[str]:
        tensors = read_gguf(self.path(name) or Path(name)).tensors
        formats = [tensors[f"{tensor.name}.weight"].type_name for tensor in model.tensors]
        if unknown := set(formats) - set(engine.formats):
            raise UnusableRowError(f"the format {min(unknown)} is not simulated")
        return formats

    def _find_device(self, name: str) -> Device:
        for device in self.given_devices:
            if fold(name) in (fold(device.id), fold(device.name)):
                return device
        try:
            return find_by_driver_name(name) or resolve_device(name)
        except InputError as error:
            raise InputError(f"{error} A device of your own needs --hardware FILE.") from None


def needs_imatrix(engine: Engine, precision: str) -> bool:
    """A file that was measured in such a precision must have been built with an importance matrix."""
    if precision in preset_names(engine):
        return precision not in preset_names(engine, imatrix=False)
    return engine.format(precision.removeprefix(PURE)).needs_imatrix


def _only_experts_in(fmt: str, model: LanguageModel, engine: Engine) -> list[str]:
    """Checkpoints in MXFP4 store only their experts so. llama.cpp's files have the rest in Q8_0."""
    rest = "Q8_0" if "Q8_0" in engine.formats else engine.uncompressed
    return [engine.format(fmt).name if tensor.shape.experts > 1 else rest for tensor in model.tensors]


def kv_format(name: str, engine: Engine) -> str:
    """The engine's name for a KV format that a benchmark reports."""
    if fold(name) in _SIXTEEN_BITS:
        return "F16"
    typed = "FP8" if fold(name).startswith("fp8") else name
    if fold(typed) == "int8" and "FP8" in engine.kv_bits:
        # The same bytes are read, and only they are simulated.
        return "FP8"
    if fold(typed) not in map(fold, engine.kv_bits):
        raise UnusableRowError(f"a {quoted(name)} KV cache is not simulated on {engine.name}")
    return match(typed, engine.kv_bits, "KV format")


def whole(number: float, name: str, least: int) -> int:
    """A count from a table's cell."""
    if number != int(number) or not least <= number <= 10**9:
        raise InputError(f"{name} must be a whole number from {least} to 1,000,000,000, not {number:g}.")
    return int(number)
