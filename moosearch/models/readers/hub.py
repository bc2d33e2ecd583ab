"""A model's config from the Hugging Face Hub. No weights and no code are fetched."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from moosearch.errors import InputError
from moosearch.inputs.names import quoted

_ADVICE = "Or give the path of its config.json, or a name from `moosearch list models`."
_OFFLINE = (
    "has to be read from the Hugging Face Hub, which cannot be reached in offline mode. "
    "Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE."
)


def fetch_config(hub_id: str) -> Path:
    """The cached ``config.json`` of a repository, downloaded if need be."""
    from huggingface_hub import errors, hf_hub_download

    with hub_errors(hub_id):
        config = Path(hf_hub_download(hub_id, "config.json"))
        if re.search(r"(?i)fp[48]", hub_id):
            # Older releases of ModelOpt state their formats only in this file, which lands beside the config.
            with suppress(errors.EntryNotFoundError):
                hf_hub_download(hub_id, "hf_quant_config.json")
        return config


@contextmanager
def hub_errors(hub_id: str) -> Iterator[None]:
    """Turns whatever goes wrong with a request to the Hub into one message."""
    from huggingface_hub import constants, errors

    try:
        yield
        return
    except InputError:
        raise
    except errors.OfflineModeIsEnabled:
        cause = _OFFLINE
    except errors.GatedRepoError:
        cause = "is gated on the Hugging Face Hub. Accept its licence there, and log in with `hf auth login`."
    except errors.RepositoryNotFoundError:
        cause = "is not a file here, and is unknown or private on the Hugging Face Hub. Check the spelling."
    except errors.LocalEntryNotFoundError as error:
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        why = f"answered with status {status}" if status else "cannot be reached"
        cause = f"is not in the cache, and the Hugging Face Hub {why}. Check the name and the network."
        if constants.HF_HUB_OFFLINE:
            cause = _OFFLINE
    except errors.EntryNotFoundError:
        cause = "has no config.json on the Hugging Face Hub. For a GGUF, add its format, such as :Q4_K_M."
    except errors.HFValidationError:
        cause = "is neither a file nor a valid Hub id. Check the spelling."
    except Exception as error:
        # Transport errors come from whichever HTTP library this release of huggingface_hub uses.
        cause = f"could not be fetched from the Hugging Face Hub: {quoted(error)}. Check the network."
    raise InputError(f"the model {quoted(hub_id)} {cause} {_ADVICE}")
