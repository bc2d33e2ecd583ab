"""What `refine` found. Each function takes the ``refinement`` of a design or of a run."""

from collections.abc import Mapping
from typing import Any

NOT_MEASURED = (
    "This design was not measured: its accuracy comes from the tables, as the measurements correct them. "
    "`moosearch refine` with its name measures it."
)


def design_verdict(summary: Mapping[str, Any]) -> str:
    """For one design, in a sentence or two."""
    gain, error, start = summary["gain"], summary["gain_standard_error"], summary["start"]
    if not gain and not error:
        return (
            f"None of {summary['plans']} measured plans beat {start}, whose KL is {summary['kl_before']:.4g}."
        )
    direction = "less" if gain > 0 else "more"
    comparison = (
        f"On {summary['held_out_tokens']:,} held-out tokens the KL is {summary['kl_after']:.4g}, against "
        f"{summary['kl_before']:.4g} for {start}: {abs(gain):.1%} {direction} (standard error {error:.1%})."
    )
    if gain <= 0:
        return f"{comparison} Keep {start}."
    if gain < 2 * error:
        return f"{comparison} That is within chance."
    return comparison


def front_headline(folder: object, summary: Mapping[str, Any]) -> list[str]:
    """For a whole front: what it gained, what that took, and any warnings."""
    measured = (
        f"{folder}: {summary['front_size']:,} designs on the measured front, with the KL of their "
        f"{summary['front_plans']} plans on {summary['held_out_tokens']:,} held-out tokens."
    )
    gain, count = summary["gain"], len(summary["comparisons"])
    if gain is None:
        compared = "The budget was too short to compare them with the designs that the tables chose."
    else:
        sizes = "at the one size that was compared" if count == 1 else f"at the median of {count} sizes"
        direction = "less" if gain >= 0 else "more"
        compared = (
            f"It is {abs(gain):.1%} {direction} than that of the designs that the tables chose, {sizes}."
        )
    effort = (
        f"They were chosen by {summary['measurements']:,} measurements of {summary['plans']:,} plans in "
        f"{summary['seconds']:.0f} s ({summary['algorithm']}, seed {summary['seed']})."
    )
    return [f"{measured} {compared} {effort}", *summary["warnings"]]


def front_note(summary: Mapping[str, Any]) -> str:
    """What the columns of a refined run mean."""
    return (
        f"measured_kl is the real model's KL on a held-out part of {summary['text']}, and accuracy "
        "follows from it. kl is the tables' prediction. A quantised cache adds its predicted KL to both."
    )


def measuring_note(text_name: str, window_tokens: int) -> str:
    """What the numbers of a comparison on the real model mean."""
    return (
        f"An evaluation measures one plan on {window_tokens} tokens of {text_name}. Each final front has "
        "its KL on the same held-out part of that text. Earlier fronts have the KL that their search expects."
    )
