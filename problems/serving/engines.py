"""The engines of a serving config, and which of the config's names each of them knows.

A config has one list of precisions, of KV formats and so on for all its engines. Each engine takes the names
that it has from that list.
"""

from collections.abc import Iterable, Mapping, Sequence

from moosearch.accuracy.rounding_methods import require_quantizer
from moosearch.design.choices import precision_spellings
from moosearch.design.disaggregation import engine_refusal
from moosearch.design.engines import Engine, load_engine
from moosearch.design.engines import engines as all_engines
from moosearch.errors import InputError, blame
from moosearch.inputs.names import fold, lookup, quoted

from .settings import ServingSettings, is_auto


def load_engines(settings: ServingSettings) -> list[Engine]:
    """The engines that the config names, each once."""
    with blame("engine"):
        if is_auto(settings.engine):
            engines = _automatic_engines(settings)
        else:
            engines = list(dict.fromkeys(load_engine(name) for name in settings.engine))
    refusals = [engine_refusal(engine) for engine in engines]
    if settings.disaggregated is True and all(refusals):
        raise InputError(str(refusals[0]), "prefill" if settings.prefill else "disaggregated")
    with blame("quantizer"):
        require_quantizer(settings.quantizer, engines)
    return engines


def _automatic_engines(settings: ServingSettings) -> list[Engine]:
    """The real engines that suit the config. If none does, all are kept, and a later check says why."""
    # An engine that nobody can install has no format with a scheme. It is searched only when it is named.
    names = [
        name for name, engine in all_engines().items() if any(fmt.scheme for fmt in engine.formats.values())
    ]
    real = list(dict.fromkeys(load_engine(name) for name in names))
    return [engine for engine in real if _suits(engine, settings)] or real


def _suits(engine: Engine, settings: ServingSettings) -> bool:
    """Whether the engine has one of the names in each list that the config gives."""
    return (
        _knows_one(settings.precisions, precision_spellings(engine))
        and _knows_one(settings.kv_cache, engine.kv_spellings)
        and _knows_one(settings.split, [*engine.splits, "tensor+pipeline"])
        and (engine.disaggregates or settings.disaggregated is not True)
    )


def _knows_one(typed: Sequence[str] | None, known: Iterable[str]) -> bool:
    if not typed or is_auto(typed):
        return True
    folded = {fold(name) for name in known}
    return any(fold(name) in folded for name in typed)


def as_spellings(names: Iterable[str]) -> dict[str, str]:
    """Names that each have a single spelling, in the form that `names_by_engine` takes."""
    return {name: name for name in names}


def names_by_engine(
    typed: Sequence[str] | None, known: Mapping[str, Mapping[str, str]], key: str
) -> dict[str, list[str] | None]:
    """For each engine's name, the names in ``typed`` that it has, properly spelled.

    With several engines a name need only suit one of them, but each engine needs one name.

    Args:
        typed: The config's list. With ``auto`` each engine gets all its names, and with None it gets None.
        known: For each engine's name, a map from each spelling that it accepts to the proper name.
        key: The config's key, for messages.
    """
    if is_auto(typed):
        return {engine: _proper_names(spellings) for engine, spellings in known.items()}
    if typed is None:
        return dict.fromkeys(known)
    with blame(key):
        of_any_engine: dict[str, str] = {}
        for spellings in known.values():
            of_any_engine.update(spellings)
        noun = f"{' or '.join(known)} {key.removesuffix('s')}"
        for name in typed:
            # This refuses a name that no engine has, and suggests the nearest.
            lookup(name, of_any_engine, noun)

        chosen: dict[str, list[str] | None] = {}
        for engine, spellings in known.items():
            proper_of_folded = {fold(spelling): name for spelling, name in spellings.items()}
            names = [proper_of_folded[fold(name)] for name in typed if fold(name) in proper_of_folded]
            if not names:
                raise InputError(
                    f"{key}: {engine} has none of {quoted(', '.join(typed))}. "
                    f"Add one of {', '.join(_proper_names(spellings))}."
                )
            chosen[engine] = list(dict.fromkeys(names))
    return chosen


def _proper_names(spellings: Mapping[str, str]) -> list[str]:
    return list(dict.fromkeys(spellings.values()))
