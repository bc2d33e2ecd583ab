"""An engine as a run of format version 1 or 2 stored it, in the form that is read today."""

from typing import Any

from moosearch.design.engines import load_engine
from moosearch.inputs.schema import to_plain

#: The rules that `Engine.kernels` replaced. What they refused is in a run's tables, so its numbers stay.
_RETIRED = (
    "weight_only_fp8_vendors",
    "refused_from_compute_capability",
    "needs_compute_capability",
    "format_vendors",
)


def upgraded_engine(stored: dict[str, Any]) -> dict[str, Any]:
    """The stored rules, and today's for those that were added since."""
    today: dict[str, Any] = to_plain(load_engine(stored["name"]))
    return today | {rule: value for rule, value in stored.items() if rule not in _RETIRED}
