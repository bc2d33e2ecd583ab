"""The parsers with which a server returns a model's tool calls and its reasoning apart from its answer.

A wrong parser garbles replies, so only the releases in ``data/parsers.yaml`` get any.
"""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePath

from moosearch.deploy.launch.command import flags
from moosearch.inputs.documents import read_package_data
from moosearch.models.language import LanguageModel

#: What the name of a quantised copy adds to its release's, such as ``-FP8-dynamic`` or ``-quantized.w4a16``.
_FORMAT_SUFFIXES = r"([-._](bf16|(nv|mx)?fp[48]|int[48]|w\d+a\d+|awq|gptq|quantized|dynamic|block))*"
#: Each engine's flags for the two parsers.
_FLAGS = {
    "vllm": ("--tool-call-parser", "--reasoning-parser"),
    "sglang": ("--tool-call-parser", "--reasoning-parser"),
    "tensorrt-llm": ("--tool_parser", "--reasoning_parser"),
}


@dataclass(frozen=True)
class Release:
    """Checkpoints that share one format of output."""

    architectures: list[str]
    #: A regular expression for their names.
    name: str
    #: The name of the parser in each engine that has one.
    tools: dict[str, str] = field(default_factory=dict)
    reasoning: dict[str, str] = field(default_factory=dict)


@cache
def releases() -> list[Release]:
    return [Release(**entry) for entry in read_package_data(__package__, "parsers.yaml")]


def parser_flags(engine: str, model: LanguageModel, checkpoint: str) -> list[str]:
    """``checkpoint`` is the Hub id or the folder of the release of ``model`` that is served."""
    release = _release_of(model, checkpoint)
    if release is None or engine not in _FLAGS:
        return []
    tool_flag, reasoning_flag = _FLAGS[engine]
    tools = release.tools.get(engine)
    return flags(
        {
            # Without this, vLLM refuses a request that leaves the choice of a tool to the model.
            "--enable-auto-tool-choice": engine == "vllm" and tools is not None,
            tool_flag: tools,
            reasoning_flag: release.reasoning.get(engine),
        }
    )


def parser_notes(engine: str, model: LanguageModel, checkpoint: str) -> list[str]:
    """Says that tool calls are not parsed, where they would be for another release of the architecture."""
    if engine not in _FLAGS or _release_of(model, checkpoint):
        return []
    if not any(model.architecture in release.architectures for release in releases()):
        return []
    return [
        f"No parser of tool calls is known for this checkpoint. If it calls tools, add {_FLAGS[engine][0]}."
    ]


def _release_of(model: LanguageModel, checkpoint: str) -> Release | None:
    name = _name_of(checkpoint).lower()
    for release in releases():
        is_named = re.fullmatch(f"({release.name}){_FORMAT_SUFFIXES}", name)
        if is_named and model.architecture in release.architectures:
            return release
    return None


def _name_of(checkpoint: str) -> str:
    """The last part of a Hub id or of a folder's path. The Hub's cache has the name further up.

    >>> _name_of("Qwen/Qwen3-8B"), _name_of("/cache/models--Qwen--Qwen3-8B/snapshots/9c925d64")
    ('Qwen3-8B', 'Qwen3-8B')
    """
    path = PurePath(checkpoint)
    if path.parent.name == "snapshots":
        return path.parent.parent.name.rpartition("--")[2]
    return path.name
