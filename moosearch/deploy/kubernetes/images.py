"""The published container images, from ``data/images.yaml``."""

from dataclasses import dataclass

from moosearch.errors import InputError
from moosearch.hardware.device import Device
from moosearch.inputs.documents import read_package_data


@dataclass(frozen=True)
class Image:
    #: With its tag.
    name: str
    #: What a command's first word is called in it. None if its entry point starts the whole command.
    program: str | None = None


def engine_image(engine: str, device: Device) -> Image:
    """
    Raises:
        InputError: No image is known that runs ``engine`` on ``device``.
    """
    entry = read_package_data(__package__, "images.yaml")["engines"][engine]
    name = entry["images"].get(device.architecture, entry["images"].get(device.vendor))
    if name is None:
        raise InputError(
            f"No container image is known that runs {engine} on {device.name}. Export it without "
            "--to kubernetes, for a script that starts it."
        )
    return Image(name, entry.get("program"))


def tool_image(tool: str) -> Image:
    """``router`` or ``kubectl``."""
    return Image(**read_package_data(__package__, "images.yaml")[tool])
