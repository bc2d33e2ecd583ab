"""A model's weights on this machine: a folder that the user has, or a download from the Hub."""

import zlib
from pathlib import Path

from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.models.readers.hub import fetch_config
from moosearch.models.readers.safetensors_file import read_safetensors

# Safetensors only: pickled weights and a repository's code are never fetched.
_FILES = [
    "config.json",
    "generation_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
    "tokenizer*",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "vocab.json",
    "merges.txt",
]


def checkpoint_folder(source: str) -> Path:
    """The folder with the config, the tokenizer and the whole weights of a `LanguageModel.source`."""
    path = Path(source)
    if path.suffix.lower() == ".gguf":
        raise InputError(f"{source}: this needs the Hugging Face checkpoint, not a GGUF file.")
    if path.exists():
        folder = path if path.is_dir() else path.parent
    elif path.is_absolute():
        raise InputError(f"{source}: the model is no longer there. Give its folder or Hub id as --weights.")
    else:
        folder = _download(source)
    if not (folder / "config.json").is_file():
        raise InputError(f"{folder}: holds no config.json beside the weights.")
    read_safetensors(folder)
    return folder


def has_weights_at_hand(source: str) -> bool:
    """Whether the weights are in a folder, or at least in part in the Hub's cache."""
    from huggingface_hub import try_to_load_from_cache

    if Path(source).is_absolute():
        return True
    config = try_to_load_from_cache(source, "config.json")
    return isinstance(config, str) and any(Path(config).parent.glob("*.safetensors"))


def weights_checksum(folder: Path) -> int:
    """What tells two checkpoints of the same shapes apart. It reads only the start of each tensor."""
    checksum = 0
    for _, tensor in sorted(read_safetensors(folder).items()):
        with tensor.path.open("rb") as file:
            file.seek(tensor.offset)
            checksum = zlib.crc32(file.read(64), checksum)
    return checksum


def _download(hub_id: str) -> Path:
    from huggingface_hub import snapshot_download, utils

    # The config comes first, for its messages about gated and unknown models.
    fetch_config(hub_id)
    # One command may ask for the folder several times, and each would draw a bar for nothing.
    hides_bars = has_weights_at_hand(hub_id) and not utils.are_progress_bars_disabled()
    if hides_bars:
        utils.disable_progress_bars()
    try:
        return Path(snapshot_download(hub_id, allow_patterns=_FILES))
    except Exception as error:
        # Transport errors come from whichever HTTP library this release of huggingface_hub uses.
        raise InputError(
            f"the weights of {quoted(hub_id)} could not be downloaded: {quoted(error)}. "
            "Check the network and the free disk space; a second try goes on from here."
        ) from None
    finally:
        if hides_bars:
            utils.enable_progress_bars()
