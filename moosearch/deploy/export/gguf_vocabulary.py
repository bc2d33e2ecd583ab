"""A Hugging Face tokenizer as the metadata of a GGUF file."""

from pathlib import Path
from typing import Any

from moosearch.deploy.export.llama_converter import CONVERTER_ADVICE
from moosearch.errors import InputError
from moosearch.inputs.documents import read_document
from moosearch.inputs.extras import require
from moosearch.inputs.text import read_text

_MAX_TEMPLATE_BYTES = 1_000_000
_LLAMA_3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|"
    r"\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp knows each way of splitting text into words by a name. Another way would give other tokens.
_SPLITTERS = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (_LLAMA_3_SPLIT, "ByteLevel"): "llama-bpe",
}


def add_vocabulary(writer: Any, folder: Path, config: dict[str, Any], size: int) -> None:
    """Give a ``gguf.GGUFWriter`` the tokenizer in ``folder``, padded to the ``size`` of the embedding."""
    path = folder / "tokenizer.json"
    if not path.is_file():
        raise InputError(f"{folder}: holds no tokenizer.json. {CONVERTER_ADVICE}")
    tokenizer = read_document(path).mapping()
    try:
        _add_tokens(writer, tokenizer, size, path)
        writer.add_add_bos_token(_starts_with_special_token(tokenizer.get("post_processor") or {}))
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise InputError(f"{path}: not a tokenizer that fits this model ({error!r}).") from None
    for key, add in (("bos_token_id", writer.add_bos_token_id), ("eos_token_id", writer.add_eos_token_id)):
        ids = config.get(key)
        if isinstance(token := ids[-1] if isinstance(ids, list) and ids else ids, int) and 0 <= token < size:
            add(token)
    if template := _chat_template(folder):
        writer.add_chat_template(template)


def _add_tokens(writer: Any, tokenizer: dict[str, Any], size: int, path: Path) -> None:
    kinds = require("gguf", "gguf").TokenType
    model = tokenizer["model"]
    if "merges" not in model:
        raise InputError(f"{path}: only byte-pair tokenizers are converted. {CONVERTER_ADVICE}")
    has_byte_tokens = bool(model.get("byte_fallback"))
    tokens, types = [f"[PAD{index}]" for index in range(size)], [kinds.UNUSED] * size
    for token, index in model["vocab"].items():
        is_byte = has_byte_tokens and len(token) == 6 and token.startswith("<0x")
        tokens[index], types[index] = token, kinds.BYTE if is_byte else kinds.NORMAL
    for added in tokenizer.get("added_tokens", []):
        tokens[added["id"]] = added["content"]
        types[added["id"]] = kinds.CONTROL if added["special"] else kinds.USER_DEFINED
    merges = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    if has_byte_tokens:
        # SentencePiece joins the pair whose result scores highest, which is the one that merges first.
        ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(ranks.get(token, len(merges))) for token in tokens])
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(_splitter(tokenizer["pre_tokenizer"] or {}, path))
        writer.add_token_merges([" ".join(pair) for pair in merges])


def _splitter(pre_tokenizer: dict[str, Any], path: Path) -> str:
    steps = pre_tokenizer.get("pretokenizers", [pre_tokenizer])
    key = tuple(step.get("pattern", {}).get("Regex", step.get("type")) for step in steps)
    if key not in _SPLITTERS:
        raise InputError(
            f"{path}: its way of splitting text into words is not known here. {CONVERTER_ADVICE}"
        )
    return _SPLITTERS[key]


def _starts_with_special_token(post_processor: dict[str, Any]) -> bool:
    steps = post_processor.get("processors", [post_processor])
    return any("SpecialToken" in first for step in steps for first in step.get("single", [])[:1])


def _chat_template(folder: Path) -> Any:
    if (template := folder / "chat_template.jinja").is_file():
        return read_text(template, _MAX_TEMPLATE_BYTES)
    settings = folder / "tokenizer_config.json"
    return read_document(settings).mapping().get("chat_template") if settings.is_file() else None
