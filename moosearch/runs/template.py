"""A commented config to start from, written from the keys that the problem declares."""

import json
from typing import Any

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from moosearch.inputs.ownership import OutputFile
from moosearch.inputs.text import PathLike
from moosearch.runs.config import RunKeys, problem_type
from moosearch.search.budget import Budget

_EXAMPLE_MODEL = "llama-3.1-8b"
_COMMENT_COLUMN = 34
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
    for key in dict.fromkeys(["problem", *fields]):
        if key not in _ONLY_FROM_PYTHON:
            field = fields[key]
            example = field.examples[0] if field.is_required() and field.examples else None
            value = chosen.get(key, example)
            setting = (
                f"# {key}: {_as_yaml(_default(field))}" if value is None else f"{key}: {_as_yaml(value)}"
            )
            lines.append(
                f"{setting:<{_COMMENT_COLUMN}} # {field.description}" if field.description else setting
            )
    text = "\n".join(lines) + "\n"
    if out is not None:
        OutputFile(out, "init").write(text)
    return text


def _default(field: FieldInfo) -> Any:
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    return default.to_config()["time"] if isinstance(default, Budget) else to_jsonable_python(default)


def _as_yaml(value: Any) -> str:
    if isinstance(value, list):
        return _as_yaml(value[0]) if len(value) == 1 else f"[{', '.join(map(_as_yaml, value))}]"
    is_word = isinstance(value, str) and value.translate(str.maketrans("", "", "-._/")).isalnum()
    return value if is_word else "" if value is None else json.dumps(value, ensure_ascii=False)
