"""A user's own hardware, from a YAML or JSON file."""

import re
from typing import Annotated, Any, get_args

from pydantic import Field, ValidationInfo, field_validator, model_validator

from moosearch.errors import InputError
from moosearch.hardware.device import DEVICES_PER_SERVER, Device, DeviceLink, Vendor
from moosearch.hardware.plausible import check_architecture, check_figures
from moosearch.inputs.documents import read_document, read_package_data
from moosearch.inputs.names import match, quoted, slug
from moosearch.inputs.schema import Count, Positive, Schema, Text, validate, validate_document
from moosearch.inputs.text import PathLike

MAX_DEVICES_IN_FILE = 1000

_MOST_LINKED_DEVICES = 1024
_WITHOUT_INT8_UNITS = ("sm60", "sm61", "sm70")

#: Wide enough for any figure of a device or a link. `check_figures` knows what each is likely to be.
Figure = Annotated[Positive, Field(ge=1e-6, le=1e7)]


class DeviceKeys(Schema):
    """The keys of a hardware file. They mean what the fields of `Device` do."""

    name: Annotated[Text, Field(max_length=100)]
    vendor: Vendor
    memory_gib: Figure
    bandwidth_gb_s: Figure
    fp16_tflops: Figure
    tdp_w: Figure
    usd_per_hour: Figure | None = None
    purchase_usd: Positive | None = None
    architecture: Text | None = None
    fp32_tflops: Figure | None = None
    fp8_tflops: Figure | None = None
    fp4_tflops: Figure | None = None
    int8_tops: Figure | None = None
    int4_tops: Figure | None = None
    bf16: bool | None = None
    idle_w: Figure | None = None
    visible_gib: Figure | None = None
    shared_memory: bool | None = None
    hbm: bool | None = None
    dies: Annotated[Count, Field(le=16)] = 1
    link: DeviceLink | None = None
    link_gb_s: Figure | None = None
    pair_gb_s: Figure | None = None
    server_devices: Annotated[Count, Field(le=_MOST_LINKED_DEVICES)] = DEVICES_PER_SERVER
    rack_devices: Annotated[Count, Field(le=_MOST_LINKED_DEVICES)] | None = None
    network_gbit_s: Figure | None = None
    pcie_gb_s: Figure = 32.0
    source: Text | None = None
    notes: Text | None = None

    @field_validator("vendor", "link", mode="before")
    @classmethod
    def _any_case(cls, value: Any, info: ValidationInfo) -> str:
        known = get_args(Vendor if info.field_name == "vendor" else DeviceLink)
        return match(str(value), known, str(info.field_name))

    @field_validator("architecture")
    @classmethod
    def _plain_architecture(cls, value: str) -> str:
        return re.sub(r"^(?:sm[_ ]?)?(\d+)\.?(\d)[af]?$", r"sm\1\2", value.lower())

    @model_validator(mode="after")
    def _consistent(self) -> "DeviceKeys":
        check_figures(self.vendor, self.model_dump())
        if self.architecture:
            check_architecture(self.vendor, self.architecture)
        if (self.visible_gib or 0) > self.memory_gib:
            raise InputError("visible_gib cannot be more than memory_gib.", "visible_gib")
        if (self.idle_w or 0) > self.tdp_w:
            raise InputError("idle_w cannot be more than tdp_w.", "idle_w")
        if self.link in ("nvlink", "infinity-fabric") and self.link_gb_s is None:
            raise InputError(f"link: {self.link} needs link_gb_s, its GB/s in one direction.", "link")
        if self.rack_devices and self.rack_devices % self.server_devices:
            raise InputError(f"rack_devices must be whole servers of {self.server_devices}.", "rack_devices")
        return self

    def device(self) -> Device:
        shared = (
            self.vendor in ("apple", "qualcomm", "cpu") if self.shared_memory is None else self.shared_memory
        )
        built_in = read_package_data(__package__, "devices.yaml")
        defaults: dict[str, Any] = {
            "id": self.name,
            "short_name": slug(self.name),
            "shared_memory": shared,
            "link": "none" if shared else "pcie",
            "link_gb_s": self.pcie_gb_s,
            "bf16": self.architecture not in (*_WITHOUT_INT8_UNITS, "sm75"),
            "flat_price": self.purchase_usd is None,
            "source": "given by the user",
            "is_namesake": self.name in built_in["devices"] | built_in["unlisted"],
        }
        if self.vendor == "nvidia" and self.architecture not in _WITHOUT_INT8_UNITS:
            # The least that any of its tensor cores since Turing reach; GeForce cards reach twice as much.
            defaults["int8_tops"] = 2 * self.fp16_tflops
        return Device(**defaults | self.model_dump(exclude_none=True))


def read_devices(path: PathLike) -> list[Device]:
    """The device that a file describes, or the several that it lists."""
    document = read_document(path)
    if not isinstance(document.data, list) or not document.data:
        return [validate_document(DeviceKeys, document).device()]
    if len(document.data) > MAX_DEVICES_IN_FILE:
        raise InputError(f"{path}: more than the limit of {MAX_DEVICES_IN_FILE:,} devices.")
    devices: dict[str, Device] = {}
    for number, keys in enumerate(document.data, start=1):
        try:
            device = validate(DeviceKeys, keys).device()
            if devices.setdefault(device.id, device) is not device:
                raise InputError(f"the name {quoted(device.id)} appears twice.")
        except InputError as error:
            raise InputError(f"{path}, device {number}: {error}") from None
    return list(devices.values())
