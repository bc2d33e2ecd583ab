"""A language model from a Hugging Face ``config.json``, without transformers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.models.architectures.assembly import assemble_model
from moosearch.models.architectures.keys import has_towers, text_keys
from moosearch.models.architectures.layout import read_layout
from moosearch.models.architectures.table import architectures
from moosearch.models.architectures.weights import listed_weights
from moosearch.models.language import LanguageModel


class UnlistedArchitectureError(InputError):
    """The config is sound, but this reader does not know the tensors of its ``model_type``."""


def language_model_from_config(
    config: Mapping[str, Any], *, name: str, source: str, place: str
) -> LanguageModel:
    """The text model that ``config`` describes. ``place`` starts each message."""
    keys = text_keys(config, place)
    if keys.model_type not in architectures():
        raise UnlistedArchitectureError(f"{place}: the architecture {quoted(keys.model_type)} is not listed.")
    layout = read_layout(keys, has_towers=has_towers(config))
    stored = listed_weights(keys, architectures()[keys.model_type], layout)
    # Here it is known which blocks have experts, even if none has.
    layout = replace(layout, has_experts=False)
    return assemble_model(stored, layout, name=name, source=source, place=place)
