"""What one would choose without a search: the checkpoint as it is, a uniform format, or a named mix."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from moosearch.design.engines import Engine
from moosearch.design.formats import Format
from moosearch.design.published import (
    BESIDE_PUBLISHED,
    PUBLISHED,
    means_release,
    published_formats,
    worthwhile_formats,
)
from moosearch.errors import InputError
from moosearch.inputs.documents import read_package_data
from moosearch.inputs.names import fold, lookup
from moosearch.models.language import LanguageModel

#: Put before a name that is both a preset and a format, it means the format.
PURE = "pure-"


def _family(engine: Engine) -> Mapping[str, Any]:
    families = read_package_data(__package__, "presets.yaml")
    return dict(families.get(engine.family, {"shared": [], "presets": {}}))


def preset_names(engine: Engine, *, imatrix: bool = True) -> list[str]:
    """The engine's presets; without ``imatrix``, those that can be built without one."""
    presets = _family(engine)["presets"]
    return [name for name, preset in presets.items() if imatrix or not preset.get("needs_imatrix")]


def uniform_name(engine: Engine, fmt: Format) -> str:
    """What to call ``fmt`` in every layer, so that it is not taken for a preset."""
    return PURE + fmt.name if fmt.name in preset_names(engine) else fmt.name


def match_precision(engine: Engine, name: str) -> str:
    """The proper spelling of a preset or a uniform format.

    >>> from moosearch.design.engines import load_engine
    >>> [match_precision(load_engine("llama.cpp"), name) for name in ("q4_0", "pure-q4_0", "pure-Q4_K")]
    ['Q4_0', 'pure-Q4_0', 'Q4_K']
    """
    if fold(name).startswith(BESIDE_PUBLISHED):
        return BESIDE_PUBLISHED + match_precision(engine, name.rpartition("+")[2])
    presets = {preset: preset for preset in (PUBLISHED, *preset_names(engine))}
    if name in presets:
        return name
    uniform = {typed: uniform_name(engine, fmt) for typed, fmt in engine.format_spellings.items()}
    pure = {PURE + typed: proper for typed, proper in uniform.items()}
    return lookup(name, uniform | presets | pure, f"{engine.name} precision")


def buildable(fmt: Format, *, imatrix: bool) -> Format:
    """``fmt``, unless it needs an importance matrix that is not there."""
    if fmt.needs_imatrix and not imatrix:
        raise _lacks_imatrix(fmt.name)
    return fmt


def _lacks_imatrix(name: str) -> InputError:
    return InputError(f'{name} needs an importance matrix. Set "imatrix: true".')


def precision_formats(
    model: LanguageModel, engine: Engine, precision: str, *, imatrix: bool = False
) -> list[Format]:
    """The format in which a preset or a uniform format stores each of the model's tensors."""
    name = match_precision(engine, precision)
    if name == PUBLISHED:
        return published_formats(model, engine)
    if name.startswith(BESIDE_PUBLISHED):
        published_formats(model, engine)  # It refuses a checkpoint that the engine cannot load.
        rest = precision_formats(model, engine, name.removeprefix(BESIDE_PUBLISHED), imatrix=imatrix)
        pairs = zip(model.tensors, rest, strict=True)
        return [worthwhile_formats(model, engine, tensor, [fmt])[0] for tensor, fmt in pairs]
    if name not in preset_names(engine):
        fmt = buildable(engine.format(name.removeprefix(PURE)), imatrix=imatrix)
        if means_release(model, engine, fmt):
            return published_formats(model, engine)
        kept = fmt if fmt.is_lossless else engine.format(engine.uncompressed)
        return [kept if engine.keeps(model, t.shape) else fmt.stored_as(t.shape) for t in model.tensors]
    if name not in preset_names(engine, imatrix=imatrix):
        raise _lacks_imatrix(name)
    family = _family(engine)
    preset, traits = family["presets"][name], _traits(model, imatrix)
    rules = [
        rule
        for rule in (*preset.get("rules", ()), *(family["shared"] if preset.get("shared", True) else ()))
        if rule.get("when", "") in traits and rule.get("unless") not in traits
    ]
    rules_of: dict[str | None, list[Mapping[str, Any]]] = {}
    for rule in rules:
        rules_of.setdefault(rule["tensors"], []).append(rule)
    kinds = [
        "head" if t.shape.looked_up and t.shape.multiplied else family["kinds"].get(t.shape.role)
        for t in model.tensors
    ]
    known, formats, seen, counts = engine.formats, [], Counter[str | None](), Counter(kinds)
    for tensor, kind in zip(model.tensors, kinds, strict=True):
        chosen, shape = preset["base"], tensor.shape
        # llama-quantize counts these as it meets them, which differs from the block where some have none.
        is_counted = kind == "value" or "experts" not in traits
        places = counts[kind] if kind == "value" else len(model.blocks)
        for rule in rules_of.get(kind, ()):
            place = seen[kind] if is_counted or rule.get("counted") else tensor.block or 0
            if _reaches(rule, place, places) and chosen in rule.get("from", [chosen]):
                chosen = rule["use"]
        seen[kind] += 1
        if kind == "head" and shape.columns % known[preset["base"]].group:
            chosen = family["ragged_head"]
        formats.append(known[chosen].stored_as(shape))
    return formats


def _traits(model: LanguageModel, imatrix: bool) -> set[str]:
    queries_a_key = next((own.heads / own.kv_heads for own in model.attentions), 1)
    experts = max(shape.experts for shape in model.tensor_shapes if shape.is_mlp or shape.looked_up)
    holds = {
        "": True,
        "imatrix": imatrix,
        "falcon": model.architecture == "falcon",
        "4_queries_a_key": queries_a_key >= 4,
        "8_experts": experts == 8,
        "4_experts": experts >= 4,
        "experts": experts > 1,
        "70b": len(model.blocks) == 80 and (model.architecture == "qwen2" or queries_a_key > 1),
    }
    return {trait for trait, has in holds.items() if has}


def _reaches(rule: Mapping[str, Any], block: int, blocks: int) -> bool:
    eighth = blocks // 8
    if rule.get("middle"):
        return eighth <= block < 7 * blocks // 8
    if rule.get("favoured"):
        return block < eighth or block >= 7 * blocks // 8 or (block - eighth) % 3 == 2
    return bool(block < rule.get("first", blocks // rule.get("first_of", 1)))
