"""A checkpoint whose blocks stay on disk until one is asked for."""

import contextlib
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from moosearch.errors import InputError
from moosearch.inputs.extras import require
from moosearch.inputs.names import quoted
from moosearch.models.readers.safetensors_file import read_safetensors

_BLOCK_NUMBER = re.compile(r"(?:^|\.)(\d+)\.")


class StreamedCheckpoint:
    """A module without weights, and the means to fill in a part of it in single precision."""

    def __init__(self, folder: Path, config: Any) -> None:
        self._torch = torch = require("torch", "profile")
        transformers = require("transformers", "profile")
        self._folder = folder
        self._stored = read_safetensors(folder)
        self._names: dict[int | None, list[str]] = defaultdict(list)
        for name in self._stored:
            number = _BLOCK_NUMBER.search(name)
            self._names[int(number[1]) if number else None].append(name)
        # Unlike the meta device, this leaves real the buffers that no file holds, such as rotary tables.
        with torch.nn.modules.module.register_module_parameter_registration_hook(self._emptied):
            module = transformers.AutoModelForCausalLM.from_config(
                config, dtype=torch.float32, trust_remote_code=False
            )
        self.module = module.eval()

    def fill_ends(self, blocks: Any) -> None:
        """Load all that lies outside ``blocks``."""
        self._load(None)
        self.module.tie_weights()
        inside = {id(parameter) for parameter in blocks.parameters()}
        self._require_filled({n: p for n, p in self.module.named_parameters() if id(p) not in inside}, "")

    def fill(self, index: int, block: Any) -> None:
        self._load(index)
        self._require_filled(dict(block.named_parameters()), f" in block {index}")

    def empty(self, block: Any) -> None:
        for part in block.modules():
            for name, parameter in list(part.named_parameters(recurse=False)):
                setattr(part, name, self._emptied(part, name, parameter))

    def _emptied(self, _: Any, __: str, parameter: Any) -> Any:
        if parameter is None or parameter.is_meta:
            return parameter
        return self._torch.nn.Parameter(parameter.to("meta"), requires_grad=False)

    def _load(self, block: int | None) -> None:
        # transformers' own loader knows how each family's files are renamed, and how its experts are stacked.
        loading = require("transformers.modeling_utils", "profile")
        safetensors = require("safetensors", "profile")
        config = loading.LoadStateDictConfig(
            dtype=self._torch.float32, weight_mapping=loading.get_model_conversion_mapping(self.module)
        )
        names = self._names[block]
        with contextlib.ExitStack() as stack:
            files = {
                path: stack.enter_context(safetensors.safe_open(path, framework="pt"))
                for path in {self._stored[name].path for name in names}
            }
            slices = {name: files[self._stored[name].path].get_slice(name) for name in names}
            self.module._load_pretrained_model(self.module, slices, None, config)
        self.module.requires_grad_(False)

    def _require_filled(self, parameters: dict[str, Any], place: str) -> None:
        if missing := [name for name, parameter in parameters.items() if parameter.is_meta]:
            raise InputError(
                f"{self._folder}: the checkpoint has no weights for {quoted(missing[0])}{place}."
            )
