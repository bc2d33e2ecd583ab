"""A language model from whatever names it: the catalogue, a file, a folder or the Hub."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from moosearch.errors import InputError
from moosearch.inputs.documents import read_document
from moosearch.inputs.names import fold, quoted, suggestion
from moosearch.inputs.text import PathLike
from moosearch.models.catalogue import find_model, model_groups, model_spellings
from moosearch.models.language import LanguageModel
from moosearch.models.readers.config import UnlistedArchitectureError, language_model_from_config
from moosearch.models.readers.gguf_file import GgufHeader, read_gguf
from moosearch.models.readers.headers import language_model_from_gguf, language_model_from_safetensors
from moosearch.models.readers.hub import fetch_config
from moosearch.models.readers.hub_gguf import TAGGED_REPOSITORY, fetch_gguf_header
from moosearch.models.readers.meta_device import language_model_from_transformers
from moosearch.models.readers.onnx_file import is_onnx
from moosearch.models.readers.quantised import with_config_formats, with_gguf_formats
from moosearch.models.readers.safetensors_file import read_safetensors

_FILE_SUFFIXES = (".json", ".gguf", ".safetensors", ".onnx", ".csv")


def load_language_model(name_or_path: PathLike) -> LanguageModel:
    """The model in a file or a folder, of a catalogue name, or of a Hub id, tried in that order."""
    text = os.fspath(name_or_path)
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path's own raises for an unknown user)
    known = find_model(text)
    # A folder of results may well carry the name of its model, so only a checkpoint beats the catalogue.
    if os.path.exists(path / "config.json" if known else path):  # noqa: PTH110 (Path's own can raise)
        return _from_path(path)
    if known:
        return known
    if tagged := TAGGED_REPOSITORY.fullmatch(text):
        name = f"{re.sub(r'(?i)[-_.]gguf$', '', tagged[1].split('/')[1])}-{tagged[2]}"
        file, header = fetch_gguf_header(tagged[1], tagged[2])
        return replace(
            _from_gguf(Path(text), header), name=name, display_name=name, source=text, hub_file=file
        )
    if not text.lower().endswith(_FILE_SUFFIXES) and is_onnx(text):
        raise _not_a_language_model(text)
    if text.lower().endswith(_FILE_SUFFIXES) or not re.fullmatch(r"[^/\\]+|\w[\w.-]*/[\w.-]+", text):
        raise InputError(f"{text}: no such file or folder.")
    if "/" in text:
        return _from_config(fetch_config(text), name=text.split("/")[1], source=text, place=text)
    if fold(text) in model_groups():
        raise InputError(f"{quoted(text)} stands for several models, and one is needed here.")
    raise InputError(f"unknown model {quoted(text)}. {suggestion(text, model_spellings())}")


def load_language_models(entries: Iterable[str]) -> list[LanguageModel]:
    """Each model once, with the groups ``all`` and ``base`` spelled out."""
    models: dict[str, LanguageModel] = {}
    for entry in entries:
        for model in map(load_language_model, model_groups().get(fold(entry), [entry])):
            first = models.setdefault(model.name, model)
            if (first.tensors, first.blocks, first.published) != (
                model.tensors,
                model.blocks,
                model.published,
            ):
                raise InputError(
                    f"{first.source} and {model.source} differ, but would both be called "
                    f"{quoted(model.name)}. Rename one of them."
                )
    return list(models.values())


def _not_a_language_model(name: PathLike) -> InputError:
    return InputError(f'{name}: a graph or a layer table is not a language model. Set "problem: htp" for it.')


def _from_path(path: Path) -> LanguageModel:
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix in (".onnx", ".csv", ".tsv"):
        raise _not_a_language_model(path)
    if suffix == ".gguf":
        return _from_gguf(path, read_gguf(path))
    if suffix == ".safetensors":
        # The header is read even where the config would do, so that a truncated file is refused.
        read_safetensors(path)
        has_config = (path.parent / "config.json").is_file()
        return _from_path(path.parent) if has_config else language_model_from_safetensors(path)
    config = path / "config.json" if path.is_dir() else path
    folder, is_checkpoint = Path(os.path.normpath(config.absolute().parent)), config.name == "config.json"
    name = folder.name if is_checkpoint else config.stem
    if is_checkpoint and folder.parent.name == "snapshots":
        # The Hub's cache keeps a model in models--owner--name/snapshots/commit.
        name = folder.parent.parent.name.split("--")[-1]
    return _from_config(config, name=name or "model", source=str(path.absolute()), place=str(config))


def _from_gguf(path: Path, header: GgufHeader) -> LanguageModel:
    return with_gguf_formats(language_model_from_gguf(path, header), header)


def _from_config(config: Path, *, name: str, source: str, place: str) -> LanguageModel:
    """From the config alone if its architecture is listed, else through transformers or the weights."""
    keys = read_document(config, allow_infinity=True).mapping()
    folder = config.parent if config.name == "config.json" else None
    try:
        model = language_model_from_config(keys, name=name, source=source, place=place)
    except UnlistedArchitectureError:
        try:
            model = language_model_from_transformers(keys, name=name, source=source, place=place)
        except UnlistedArchitectureError:
            if folder is None or not any(folder.glob("*.safetensors")):
                raise
            model = replace(
                language_model_from_safetensors(folder), name=name, display_name=name, source=source
            )
    return with_config_formats(model, keys, place, folder)
