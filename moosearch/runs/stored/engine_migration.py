"""An engine as a run of format version 1 or 2 stored it, in the form that is read today."""

from typing import Any

from moosearch.design.engines import load_engine
from moosearch.inputs.schema import to_plain


def upgraded_engine(stored: dict[str, Any]) -> dict[str, Any]:
    """The stored rules, and today's for those that were added since."""
    today: dict[str, Any] = to_plain(load_engine(stored["name"]))
    return today | stored
