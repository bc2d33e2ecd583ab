"""The sensitivities for a search: a profile where there is one, and the prior for all the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from moosearch.accuracy.narrowing_cost import with_narrowing
from moosearch.accuracy.originals import counted_from_release
from moosearch.accuracy.prior import prior_sensitivity
from moosearch.accuracy.profile_file import read_profile
from moosearch.accuracy.rounding_methods import PLAIN_ROUNDING, with_importance, with_quantizer
from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.design.choices import LayerChoices
from moosearch.design.engines import Engine
from moosearch.design.formats import Format
from moosearch.errors import InputError
from moosearch.inputs.text import PathLike
from moosearch.models.language import LanguageModel


def load_sensitivity(
    model: LanguageModel,
    engine: Engine,
    profile: PathLike | None = None,
    *,
    imatrix: bool = False,
    formats: Sequence[Format] | None = None,
) -> Sensitivity:
    """A figure for all that ``engine`` can do to ``model``: from ``profile``, or else the prior.

    ``formats`` narrows that to the ones in use. A narrowed model has its original's figures, and the cost of
    its narrowing on top.
    """
    if profile is None:
        prior = prior_sensitivity(model.unpruned, engine, imatrix=imatrix, formats=formats)
        return with_narrowing(prior, model.narrowing)
    measured = read_profile(profile, model)
    if not any(key.startswith(f"{engine.family}/") for row in measured.tensors.values() for key in row):
        raise InputError(
            f"{profile}: this profile has none of the formats of {engine.name}. "
            f"Measure them with `moosearch profile --engine {engine.name}`."
        )
    stored = {
        shape: [fmt.stored_as(shape) for fmt in formats or engine.formats.values()]
        for shape in model.tensor_shapes
    }
    needed = {t.name: [fmt.key for fmt in stored[t.shape] if not fmt.is_lossless] for t in model.tensors}
    completed = measured.completed(prior_sensitivity(model.unpruned, engine, imatrix=imatrix), needed)
    return with_narrowing(completed, model.narrowing)


def choices_sensitivity(
    choices: LayerChoices,
    profile: str | None,
    kv_formats: Iterable[str] = (),
    *,
    imatrix: bool = False,
    quantizer: str = PLAIN_ROUNDING,
) -> Sensitivity:
    """The figures for just these choices, so that a profile is not said to lack what nobody asked for."""
    kv_bits = {name: choices.engine.kv_bits[name] for name in kv_formats}
    engine = replace(choices.engine, pruning=choices.levels, kv_bits=kv_bits)
    # What compensated rounding wins back is counted from llama-quantize with an importance matrix.
    imatrix = imatrix or quantizer == "gptq"
    sensitivity = load_sensitivity(choices.model, engine, profile, imatrix=imatrix, formats=choices.formats)
    sensitivity = with_importance(sensitivity, engine, imatrix=imatrix)
    sensitivity = with_quantizer(sensitivity, choices.model, engine, quantizer)
    return counted_from_release(sensitivity, choices.model, engine)
