"""Which of the models that a server lists is the design's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from moosearch.errors import InputError
from moosearch.inputs.names import fold, quoted

_MOST_NAMES_SHOWN = 20
#: An export that builds the weights serves them as ``./model`` or ``model.gguf``.
_EXPORTED_NAME = "model"


@dataclass(frozen=True)
class Listed:
    """An entry of ``/v1/models``."""

    name: str
    #: Where its weights were loaded from, if the server tells. An adapter has its own.
    root: str = ""


def choose_model(listed: Sequence[Listed], *, design_names: Sequence[str], wanted: str | None) -> str:
    """The name to ask for: ``wanted``, or the only one, or the only one that is named like the design's.

    >>> listed = [Listed("embedder"), Listed("chat", root="/weights/Qwen3-8B")]
    >>> choose_model(listed, design_names=["Qwen/Qwen3-8B"], wanted=None)
    'chat'
    """
    names = list(dict.fromkeys(model.name for model in listed))
    if wanted is not None:
        if wanted not in names:
            raise InputError(f"served_model: the server has no {quoted(wanted)}. It lists {_shown(names)}.")
        return wanted
    # Several names for the same weights are aliases, and any of them will do.
    if _are_one_model(listed):
        return names[0]
    stems = {_stem(name) for name in design_names if name} | {_EXPORTED_NAME}
    alike = [model for model in listed if stems & {_stem(model.name), _stem(model.root)}]
    if _are_one_model(alike):
        return alike[0].name
    raise InputError(
        f"The server lists {_shown(names)}, and their names do not tell which is the design's model. "
        "Name it with --served-model."
    )


def _are_one_model(models: Sequence[Listed]) -> bool:
    return len({model.root or model.name for model in models}) == 1


def _stem(name: str) -> str:
    """A model's name without its owner, its folder or the marks of a GGUF file.

    >>> _stem("unsloth/Qwen3-8B-GGUF:Q4_K_M"), _stem("/weights/Qwen3-8B/"), _stem("model.gguf")
    ('qwen38b', 'qwen38b', 'model')
    """
    last_part = re.split(r"[/\\]", name.rstrip("/\\"))[-1]
    return fold(re.sub(r"[.-]gguf(:.*)?$", "", last_part, flags=re.IGNORECASE))


def _shown(names: Sequence[str]) -> str:
    shown = ", ".join(map(quoted, names[:_MOST_NAMES_SHOWN]))
    if len(names) > _MOST_NAMES_SHOWN:
        shown += f" and {len(names) - _MOST_NAMES_SHOWN} more"
    return shown
