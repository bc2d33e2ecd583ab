"""Which weights and which attention an engine has kernels for, on which devices.

An engine lists its kernels. A quantised layer loads if one of them takes it, and 16-bit layers always do.
Each function that ends in ``_refusal`` returns the end of a sentence about the engine, or None if it loads.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import ConfigDict

from moosearch.design.formats import Format
from moosearch.hardware.device import Device
from moosearch.models.blocks import LatentAttention
from moosearch.models.language import LanguageModel

#: Where weights come from: one of our recipes, anyone's published checkpoint, or the model's own maker.
#: The last two may come in other files than a recipe writes, for which an engine has other loaders.
Origin = Literal["built", "published", "original"]


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """One way in which an engine multiplies by quantised weights."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    formats: Sequence[str]
    vendors: Sequence[str]
    #: Whether it serves routed ``experts``, the other, ``dense`` layers, or ``all``.
    layers: Literal["all", "dense", "experts"] = "all"
    origins: Sequence[Origin] = ("built", "published", "original")
    #: On NVIDIA, the compute capability from which it runs, and the one from which it no longer does.
    least_capability: float = 0.0
    below_capability: float | None = None
    #: Whether the device must have the format's own arithmetic, such as FP8.
    needs_arithmetic: bool = False
    #: Whether it multiplies at 16 bits even on a device that has the format's arithmetic.
    weight_only: bool = False

    def takes(self, fmt: Format, device: Device) -> bool:
        return fmt.name in self.formats and device.vendor in self.vendors

    def serves(self, *, experts: bool, origin: Origin) -> bool:
        return self.layers in ("all", "experts" if experts else "dense") and origin in self.origins

    def device_refusal(self, fmt: Format, device: Device, subject: str) -> str | None:
        """``subject`` names the layers in the sentence. A capability that is not known is let through."""
        if self.needs_arithmetic and not has_arithmetic(device, fmt):
            return f"needs {fmt.arithmetic.upper()} arithmetic for {subject}, and {device.name} has none."
        capability = device.compute_capability
        if capability is None:
            return None
        if capability < self.least_capability:
            least = self.least_capability
            return f"needs compute capability {least} for {subject}, and {device.name} has {capability}."
        if self.below_capability and capability >= self.below_capability:
            return (
                f"refuses {subject} from compute capability {self.below_capability} on, as on {device.name}."
            )
        return None


@dataclass(frozen=True)
class NarrowCache:
    """The compute capability that a KV cache of under 16 bits needs."""

    least: float = 0.0
    least_for_latent: float = 0.0
    #: For attention with a learnt sink in each head.
    least_for_sinks: float = 0.0

    def refusal(self, model: LanguageModel, kv_cache: str, device: Device) -> str | None:
        needs = {"": self.least}
        if any(isinstance(attention, LatentAttention) for attention in model.attentions):
            needs[" with latent attention"] = self.least_for_latent
        if any(attention.has_sinks for attention in model.attentions):
            needs[" with attention sinks"] = self.least_for_sinks
        cause = max(needs, key=needs.__getitem__)
        capability = device.compute_capability
        if capability is None or capability >= needs[cause]:
            return None
        return (
            f"needs compute capability {needs[cause]} for an {kv_cache} KV cache{cause}, "
            f"and {device.name} has {capability}."
        )


def has_arithmetic(device: Device, fmt: Format) -> bool:
    """Whether ``device`` multiplies in the type that ``fmt`` is meant for."""
    rates = {"fp8": device.fp8_tflops, "fp4": device.fp4_tflops, "int8": device.int8_tops}
    return bool(rates.get(fmt.arithmetic, True))


def origin_of(model: LanguageModel, fmt: Format) -> Origin:
    """Where the weights of ``model`` in ``fmt`` come from."""
    if model.published is None or fmt.name not in model.published.used_formats:
        return "built"
    return "original" if fmt.name in model.published.original_formats.values() else "published"


def is_weight_only(kernels: Iterable[Kernel], fmt: Format, device: Device) -> bool:
    """Whether the first kernel that runs ``fmt`` on ``device`` leaves its inputs at 16 bits."""
    for kernel in kernels:
        if kernel.takes(fmt, device) and not kernel.device_refusal(fmt, device, fmt.name):
            return kernel.weight_only
    return False


def weights_refusal(
    kernels: Iterable[Kernel], fmt: Format, device: Device, *, experts: bool, origin: Origin
) -> str | None:
    """Why none of ``kernels`` loads a layer in ``fmt`` on ``device``."""
    subject = f"routed experts in {fmt.name}" if experts else fmt.name
    reasons = [
        kernel.device_refusal(fmt, device, subject)
        for kernel in kernels
        if kernel.takes(fmt, device) and kernel.serves(experts=experts, origin=origin)
    ]
    if not reasons:
        return f"has no kernel for {subject} on {device.name}."
    # An engine lists its fallbacks last, and they ask the least of a device.
    return reasons[-1] if all(reasons) else None


def sparse_attention_refusal(generations: Sequence[int], model: LanguageModel, device: Device) -> str | None:
    """Why a model with sparse latent attention would not start.

    ``generations`` are the whole parts of the compute capabilities that have a kernel for it.
    """
    is_sparse = any(
        isinstance(attention, LatentAttention) and attention.index.picked_tokens
        for attention in model.attentions
    )
    capability = device.compute_capability
    if not is_sparse or capability is None or int(capability) in generations:
        return None
    known = ", ".join(f"{generation}.x" for generation in generations)
    return (
        f"runs the sparse attention of {model.name} only on compute capability {known}, "
        f"and {device.name} has {capability}."
    )
