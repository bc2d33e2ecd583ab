"""Accuracy is counted from the weights that a model's maker released, even where those are quantised."""

from dataclasses import replace

from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.design.engines import Engine
from moosearch.design.published import is_served_as_published, published_notes
from moosearch.models.language import LanguageModel


def counted_from_release(sensitivity: Sensitivity, model: LanguageModel, engine: Engine) -> Sensitivity:
    """``sensitivity``, in which a tensor costs nothing in the format that its maker released it in."""
    if model.published is None:
        return sensitivity
    originals = model.published.original_formats if is_served_as_published(model, engine) else {}
    free = {
        name: sensitivity.tensors[name] | {engine.formats[fmt].key: 0.0} for name, fmt in originals.items()
    }
    notes = [*published_notes(model, engine), *sensitivity.notes]
    return replace(sensitivity, tensors=sensitivity.tensors | free, notes=notes)
