"""A language model as transformers builds it on PyTorch's meta device, where weights have only shapes."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from moosearch.errors import MissingExtraError
from moosearch.inputs.extras import require
from moosearch.inputs.names import quoted
from moosearch.models.architectures.assembly import assemble_model
from moosearch.models.architectures.keys import Keys, encoder_error, has_towers, text_keys
from moosearch.models.architectures.layout import read_layout
from moosearch.models.architectures.names import named_weights
from moosearch.models.architectures.weights import rotary_factors
from moosearch.models.language import MAX_BLOCKS, LanguageModel
from moosearch.models.readers.config import UnlistedArchitectureError

#: Some architectures build a module for each expert.
MAX_BUILT_EXPERTS = 4096

_WEIGHTS_ADVICE = "give its .gguf file, or the folder that holds its .safetensors files."
# These would bring in code from elsewhere: the repository's own, a kernel from the Hub, or a quantiser's.
_NEVER_PASSED = ("auto_map", "custom_pipelines", "quantization_config", "_implementation", "kernel_config")
_STORED_BUFFERS = ("e_score_correction_bias", "expert_bias")


def language_model_from_transformers(
    config: Mapping[str, Any], *, name: str, source: str, place: str
) -> LanguageModel:
    """The text model that ``config`` describes. Only transformers' own code runs, never the model's."""
    given = text_keys(config, place)
    given.count("num_hidden_layers", 0, most=MAX_BLOCKS)
    given.of_block(0, "num_experts").count("num_experts", 0, least=0, most=MAX_BUILT_EXPERTS)
    unlisted = f"{place}: the architecture {quoted(given.model_type)} is not modelled"
    try:
        transformers, torch = require("transformers", "profile"), require("torch", "profile")
    except MissingExtraError:
        raise UnlistedArchitectureError(
            f'{unlisted} without transformers. In a clone of moosearch, run: pip install ".[profile]". '
            f"Or {_WEIGHTS_ADVICE}"
        ) from None
    if given.model_type not in transformers.CONFIG_MAPPING:
        raise UnlistedArchitectureError(
            f"{unlisted}: transformers {transformers.__version__} does not know it, and code that comes with "
            f"a model is never run. Upgrade transformers, or {_WEIGHTS_ADVICE}"
        )
    with _quietly(), torch.device("meta"):
        module, keys = _built(transformers, given, str(config.get("model_type")))
    shapes = {
        key: tuple(values.shape)[:: -1 if type(module.get_submodule(owner)).__name__ == "Conv1D" else 1]
        for key, values in module.named_parameters()
        for owner in [key.rpartition(".")[0]]
    }
    shapes |= {key: tuple(v.shape) for key, v in module.named_buffers() if key.endswith(_STORED_BUFFERS)}
    if module.get_output_embeddings() is None:
        # The text part of a larger model has no head of its own.
        shapes = {f"model.{key}": shape for key, shape in shapes.items()}
        shapes["lm_head.weight"] = tuple(module.get_input_embeddings().weight.shape)
    stored = named_weights(shapes, keys) + rotary_factors(keys)
    layout = read_layout(keys, has_towers=has_towers(config))
    return assemble_model(stored, layout, name=name, source=source, place=place)


def _built(transformers: Any, given: Keys, whole_type: str) -> tuple[Any, Keys]:
    """The module, and its config with every default filled in."""
    kind = transformers.CONFIG_MAPPING[given.model_type]
    if kind in transformers.MODEL_FOR_MASKED_LM_MAPPING and not given.flag("is_decoder"):
        raise encoder_error(given.place, given.model_type)
    wholes = [
        kind,
        *([transformers.CONFIG_MAPPING[whole_type]] if whole_type in transformers.CONFIG_MAPPING else []),
    ]
    generators = (transformers.MODEL_FOR_CAUSAL_LM_MAPPING, transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING)
    generates = any(whole in mapping for whole in wholes for mapping in generators)
    try:
        config = kind(**_passed(given.values))
        is_decoder, config = generates and not config.is_encoder_decoder, config.get_text_config()
        has_head = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        builder = transformers.AutoModelForCausalLM if has_head else transformers.AutoModel
        module = builder.from_config(config, trust_remote_code=False) if is_decoder else None
        values = config.to_dict()
        for key in (*config.attribute_map, "layer_types", "layers_block_type"):
            values[key] = values.get(config.attribute_map.get(key, key)) or getattr(config, key, None)
    except Exception as error:
        # A config that makes no sense fails wherever transformers first uses it.
        cause = f"transformers cannot build {quoted(given.model_type)}: {quoted(error)}."
        raise UnlistedArchitectureError(f"{given.place}: {cause}") from None
    if module is None:
        raise given.error(f"{quoted(given.model_type)} is not a decoder-only language model.")
    return module, given.overridden({key: value for key, value in values.items() if value is not None})


def _passed(values: Any) -> Any:
    """Config values with infinities as numbers, and with nothing that names code."""
    if isinstance(values, list):
        return [_passed(value) for value in values]
    if not isinstance(values, Mapping):
        return values
    if values.keys() == {"__float__"}:
        return float(values["__float__"])
    return {
        key: _passed(value)
        for key, value in values.items()
        if not any(word in str(key) for word in _NEVER_PASSED)
    }


@contextmanager
def _quietly() -> Iterator[None]:
    """Without transformers' advice on kernels and token ids, none of which bears on shapes."""
    logger = logging.getLogger("transformers")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)
