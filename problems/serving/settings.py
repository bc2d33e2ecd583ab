"""The config keys of ``problem: serving``."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, model_validator

from moosearch.design.deployment import Workload
from moosearch.errors import InputError
from moosearch.hardware.cluster.cluster import MAX_CLUSTER_DEVICES
from moosearch.hardware.cluster.cluster_file import ClusterKeys
from moosearch.hardware.pricing import PricingKeys
from moosearch.inputs.schema import Count, Many, NonNegative, Schema, Text

from ..demand import Demand
from ..dropping import DEFAULT_DROPPED_SHARE, DroppedShare


def check_context(prompt_tokens: int, output_tokens: int, context_tokens: int | None) -> None:
    request = prompt_tokens + output_tokens
    if context_tokens is not None and context_tokens < request:
        raise InputError(
            f"context_tokens: {context_tokens:,} cannot hold a request of {request:,} tokens "
            "(prompt_tokens plus output_tokens).",
            "context_tokens",
        )


class ServingSettings(Schema):
    path_keys: ClassVar[tuple[str, ...]] = ("model", "hardware", "cluster", "sensitivity", "calibration")

    model: Many[Text] = Field(
        description="A catalogue name, Hub id, config.json, folder or .gguf; a list of them; base; or all."
    )
    engine: Many[Text] = Field(
        ["llama.cpp"], description="llama.cpp, vllm, tensorrt-llm, qnn or generic; or a list."
    )
    hardware: Many[Text | dict[str, Any]] | None = Field(
        None, description="Ids, names, groups, files, or all. Default: the targets, or the cluster's device."
    )
    devices: Many[Annotated[Count, Field(le=MAX_CLUSTER_DEVICES)]] | None = Field(
        None,
        description="How many serve one copy of the model. Default: 1, or 1, 2, 4 ... up to the cluster.",
    )
    batch: Many[Count] = Field([1, 4, 16, 64], description="Concurrent requests.")
    prompt_tokens: Count = Field(512, description="The length of a request.")
    output_tokens: Count = Field(256, description="The length of a reply.")
    context_tokens: Count | None = Field(
        None, description="KV cache to set aside for each request. Default: prompt plus output."
    )
    kv_cache: Many[Text] = Field(["F16"], description="KV cache formats. Fewer bits cost some accuracy.")
    split: Many[Text] | None = Field(
        None, description="tensor, pipeline, tensor+pipeline or layer. Default: the engine's usual one."
    )
    cluster: Text | ClusterKeys | None = Field(
        None, description="The nodes and links: a file, keys, or example."
    )
    reserve_gib: NonNegative = Field(0.0, description="Kept free on each device, such as for a desktop.")
    requests_per_second: Demand = None
    pricing: PricingKeys | None = Field(
        None,
        description="own, rent, or keys that override prices. Default: rent if every device can be rented.",
    )
    precisions: Many[Text] | None = Field(
        None, description="The formats to choose from. Default: the engine's."
    )
    pruning: Many[Text] | None = Field(None, description="The levels to choose from. Default: the engine's.")
    max_dropped_share: DroppedShare = DEFAULT_DROPPED_SHARE
    imatrix: bool = Field(False, description="Whether llama.cpp will quantise with an importance matrix.")
    scores: dict[str, NonNegative] = Field(
        {}, description="Each model's score on your own task, in place of its published MMLU."
    )
    sensitivity: Many[Text] | None = Field(
        None,
        description="A file from `moosearch profile`, or one for each model. Default: the built-in prior.",
    )
    calibration: Text | None = Field(
        None, description="A file from `moosearch calibrate`. Default: built in."
    )

    @model_validator(mode="after")
    def _context_holds_a_request(self) -> "ServingSettings":
        check_context(self.prompt_tokens, self.output_tokens, self.context_tokens)
        return self

    def with_basis(self, basis: str) -> "ServingSettings":
        """These settings with the price basis written out."""
        pricing = (self.pricing or PricingKeys()).model_copy(update={"basis": basis})
        return self.model_copy(update={"pricing": pricing})

    @property
    def workload(self) -> Workload:
        return Workload(self.prompt_tokens, self.output_tokens, self.context_tokens, self.reserve_gib)
