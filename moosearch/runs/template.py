"""A commented config to start from, written from the keys that the problem declares."""

import json
import re
from typing import Any

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from moosearch.inputs.ownership import OutputFile
from moosearch.inputs.text import PathLike
from moosearch.runs.config import RunKeys, problem_type
from moosearch.search.budget import Budget

_EXAMPLE_MODEL = "llama-3.1-8b"
# Each setting is padded to this width, so that the comments line up.
_SETTING_WIDTH = 34
_ONLY_FROM_PYTHON = ("simulator",)


def init(out: PathLike | None = None, *, problem: str = "serving", model: str | None = None) -> str:
    """The text of a config with every key of a problem.

    Args:
        out: A file to write it to. One that you wrote or changed is refused.
        problem: ``serving``, ``htp``, ``tiers`` or ``placement``.
        model: The model to fill in.

    Example::

        ms.init("study.yaml", model="qwen2.5-7b")
    """
    fields = problem_type(problem).settings_type.model_fields | RunKeys.model_fields
    chosen = {"problem": problem.lower(), "model": model or _EXAMPLE_MODEL}
    lines = [
        "# Run this with: moosearch run <this file>",
        "# A key that is commented out shows its default. Paths are relative to this file.",
        "",
    ]
    # The key ``problem`` comes first, since it decides which other keys there are.
    other_keys = [key for key in fields if key != "problem" and key not in _ONLY_FROM_PYTHON]
    for key in ["problem", *other_keys]:
        lines.append(_line(key, fields[key], chosen.get(key)))
    text = "\n".join(lines) + "\n"
    if out is not None:
        OutputFile(out, "init").write(text)
    return text


def _line(key: str, field: FieldInfo, value: Any) -> str:
    """The config's line for one key.

    A ``value`` of None means that the caller chose none. A required key then shows its example, and any other
    key is commented out and shows its default.
    """
    if value is None and field.is_required() and field.examples:
        value = field.examples[0]
    setting = f"# {key}: {_as_yaml(_default(field))}" if value is None else f"{key}: {_as_yaml(value)}"
    if not field.description:
        return setting
    return f"{setting:<{_SETTING_WIDTH}} # {field.description}"


def _default(field: FieldInfo) -> Any:
    """The field's default as plain data, or None if it has none."""
    if field.is_required():
        return None
    default = field.get_default(call_default_factory=True)
    if isinstance(default, Budget):
        return default.to_config()["time"]
    return to_jsonable_python(default)


def _as_yaml(value: Any) -> str:
    """A value on one line of YAML, as a user would write it.

    >>> _as_yaml(["a10"]), _as_yaml([1, 16]), _as_yaml("my model"), _as_yaml(None)
    ('a10', '[1, 16]', '"my model"', '')
    """
    if value is None:
        return ""
    if isinstance(value, list):
        items = [_as_yaml(item) for item in value]
        return items[0] if len(items) == 1 else f"[{', '.join(items)}]"
    if isinstance(value, str) and _needs_no_quotes(value):
        return value
    # JSON is also YAML.
    return json.dumps(value, ensure_ascii=False)


def _needs_no_quotes(text: str) -> bool:
    """Whether the text is letters and digits, with at most the punctuation of a name or a path."""
    return re.sub(r"[-._/]", "", text).isalnum()
