"""The sentences about narrower MLPs and fewer experts."""

from collections.abc import Sequence

from moosearch.accuracy.sensitivity import NarrowingCost
from moosearch.models.language import LanguageModel
from moosearch.models.narrowing import main_width, routed_experts

PRIOR_NOTE = (
    "The KL of removing channels or experts is a prior from other models, which differ tenfold in it. "
    "`moosearch profile` measures it."
)


def kept_phrases(model: LanguageModel) -> list[str]:
    """What is left of a narrowed model, such as "24 of 32 experts". There is none for a whole one."""
    whole, phrases = model.unpruned, []
    if model.narrowing.experts_kept < 1:
        phrases.append(f"{routed_experts(model):,} of {routed_experts(whole):,} experts")
    if model.narrowing.mlp_kept < 1:
        phrases.append(f"{main_width(model):,} of {main_width(whole):,} MLP channels")
    return phrases


def name_words(model: LanguageModel) -> list[str]:
    """For a design's name: ``mlp75`` and ``experts50``, with the percentages that are kept."""
    return [f"{key.removesuffix('_kept')}{100 * share:.0f}" for key, share in model.narrowing.cuts.items()]


def narrowing_warnings(model: LanguageModel, cost: NarrowingCost | None) -> list[str]:
    """What to know before building a design of ``model``. ``cost`` is None for a whole one."""
    if cost is None:
        return []
    warnings = [_unlike_text_warning(cost)]
    if model.published:
        warnings.append(
            f"{model.name} was released quantised, so to remove its experts `moosearch export` needs a "
            "16-bit copy as --weights."
        )
    return warnings


def _unlike_text_warning(cost: NarrowingCost) -> str:
    source = "by the profile" if cost.is_measured else "going by other models"
    figures = (
        f"{source}, it adds a KL of {cost.kl:.2g} on text like that which it is fitted to, "
        f"and {cost.unlike_kl:.2g} on unlike text"
    )
    if cost.unlike_kl <= cost.kl:
        return f"Pruning usually loses far more on unlike text, although {figures}."
    return f"Pruning loses far more on unlike text: {figures}. The interval and the chance allow for that."


def left_whole_note(key: str, refusals: Sequence[str]) -> str:
    """For a search over several models, of which some cannot be narrowed."""
    return f"{key} stays 1 where it cannot apply: {' '.join(refusals)}"
