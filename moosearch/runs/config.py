"""An experiment's keys, from a config file and from the caller, and the problem that they describe."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from moosearch.errors import InputError, blame
from moosearch.inputs.documents import Document, read_document
from moosearch.inputs.names import fold, lookup, quoted
from moosearch.inputs.schema import Many, Schema, Text, as_list, located, spell_keys, validate
from moosearch.inputs.text import PathLike
from moosearch.runs.functions import with_functions
from moosearch.search.algorithms import own_object
from moosearch.search.budget import Budget, parse_budget
from moosearch.search.configurable import ConfigurableProblem
from moosearch.search.evolution.adapters import as_problem
from moosearch.search.problem import Problem
from moosearch.search.workers import Workers

MOST_JOBS = 256

_FILE_SUFFIXES = {
    ".yaml",
    ".yml",
    ".json",
    ".jsonl",
    ".csv",
    ".tsv",
    ".txt",
    ".onnx",
    ".gguf",
    ".safetensors",
}


def _single(value: Any) -> Any:
    """A list of one as its value. Longer lists make a grid, which is another verb's work."""
    if not isinstance(value, list | tuple):
        return value
    if len(value) != 1:
        raise InputError("takes one value here. To try several, use `moosearch compare`.")
    return value[0]


def _cores(value: Any) -> Any:
    return (os.cpu_count() or 1) if value == -1 else value


class RunKeys(Schema):
    """The keys that every problem has."""

    problem: Any = Field("serving", description="serving, htp, tiers or placement")
    objectives: Many[Any] | None = Field(None, description="any reported numbers; default: the seven")
    constraints: Annotated[list[Text], BeforeValidator(as_list)] = Field(
        [], description='limits such as "latency <= 5s"; accuracy >= 80 holds unless you set your own floor'
    )
    simulator: Any = Field(None, description="from Python only: a function of a design that replaces numbers")
    algorithm: Annotated[Any, BeforeValidator(_single)] = Field(
        "nsga3", description="see `moosearch list algorithms`; or {name: nsga3, pop_size: 200}"
    )
    budget: Annotated[Budget, PlainValidator(parse_budget)] = Field(
        Budget(seconds=20), description="a duration, 1000000evals, or {time: 2h, evaluations: 1000000}"
    )
    stall: Annotated[Budget, PlainValidator(parse_budget)] | None = Field(
        None, description="stop early after this long, or this many evals, without progress"
    )
    seed: Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_single)] = Field(
        1, description="a whole number"
    )
    jobs: Annotated[int, Field(ge=1, le=MOST_JOBS), BeforeValidator(_cores)] = Field(
        1, description="worker processes; -1 is one for each core"
    )
    backend: Annotated[Literal["loky", "dask"], BeforeValidator(lambda name: str(name).lower())] = Field(
        "loky", description="loky for this machine, or dask"
    )
    scheduler: Text | None = Field(
        None, description="with dask, the scheduler's address; default: a local cluster"
    )

    @model_validator(mode="after")
    def _scheduler_needs_dask(self) -> "RunKeys":
        if self.scheduler and self.backend != "dask":
            raise InputError("a scheduler needs `backend: dask`.", "scheduler")
        return self

    def workers(self) -> Workers:
        return Workers(self.jobs, self.backend, self.scheduler)


@dataclass(frozen=True)
class Experiment:
    """Keys under their proper names and with their paths resolved, but with their values not yet checked."""

    keys: dict[str, Any]
    #: None if the problem is the user's own object.
    problem_type: type[ConfigurableProblem[Any]] | None
    document: Document | None = None
    #: The keys whose values did not come from the file.
    given: frozenset[str] = frozenset()

    def replacing(self, **keys: Any) -> "Experiment":
        """The same experiment with other values, such as one cell of a grid."""
        return Experiment(self.keys | keys, self.problem_type, self.document, self.given)

    @property
    def problem_keys(self) -> dict[str, Any]:
        return {key: value for key, value in self.keys.items() if key not in RunKeys.model_fields}

    def run_keys(self) -> RunKeys:
        with self.locating():
            return validate(
                RunKeys, {key: self.keys[key] for key in self.keys if key in RunKeys.model_fields}
            )

    def build_problem(self, algorithms: Sequence[Any] = (), **constructor_keys: Any) -> Problem:
        """``algorithms`` are those of a comparison, which all search the one problem."""
        keys = self.run_keys()

        def build(objectives: list[str] | None, constraints: list[str] | None) -> Problem:
            if self.problem_type is None:
                objects = filter(None, map(own_object, algorithms or [keys.algorithm]))
                return as_problem(keys.problem, objectives, constraints, list(objects))
            return self.problem_type(
                objectives=objectives, constraints=constraints, **self.problem_keys, **constructor_keys
            )

        with self.locating():
            return with_functions(build, keys.objectives, keys.constraints, keys.simulator)

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Put the config file and the line in front of any error about one of its keys."""
        with _locating(self.document, self.given):
            yield


def problem_types() -> dict[str, Any]:
    """The entry point of each installed problem."""
    return {point.name: point for point in entry_points(group="moosearch.problems")}


def problem_type(name: str) -> type[ConfigurableProblem[Any]]:
    with blame("problem"):
        found: type[ConfigurableProblem[Any]] = lookup(name, problem_types(), "problem").load()
    return found


def read_experiment(config: PathLike | Mapping[str, Any] | None, keys: Mapping[str, Any]) -> Experiment:
    """The experiment in a config file, or a mapping, with ``keys`` taking precedence."""
    if config is not None and not isinstance(config, str | os.PathLike):
        first = config if isinstance(config, Mapping) else {"problem": config}
        config, keys = None, {**first, **keys}
    document = None if config is None else read_document(config)
    in_file = document.mapping() if document else {}
    keys = {key: value for key, value in keys.items() if value is not None}
    given = frozenset(map(fold, keys))
    with _locating(document, given):
        named = {fold(key): value for key, value in (in_file | keys).items()}.get("problem") or "serving"
        if isinstance(named, type) and issubclass(named, ConfigurableProblem):
            kind = named
        elif isinstance(named, str | int | float | list | dict):
            kind = problem_type(str(named))
        else:
            kind = None
        known = [*RunKeys.model_fields, *(kind.settings_type.model_fields if kind else ())]
        try:
            in_file, keys = spell_keys(in_file, known), spell_keys(keys, known)
        except InputError as error:
            raise _with_owner(error, known) from None
    if config is None and "model" in known and "model" not in keys:
        raise InputError("Name a model, as in --model llama-3.1-8b, or give a config file.", "model")
    # Absolute paths also keep the config that a run stores usable from its own folder.
    folder = Path(config).expanduser().absolute().parent if config else Path.cwd()
    path_keys = kind.settings_type.path_keys if kind else ()
    in_file |= {key: _resolved(in_file[key], folder) for key in path_keys if key in in_file}
    keys |= {key: _resolved(keys[key], Path.cwd()) for key in path_keys if key in keys}
    return Experiment(in_file | keys, kind, document, given)


def _with_owner(error: InputError, known: list[str]) -> InputError:
    """An error about an unknown key, but naming the problems that do have that key, if any has."""
    key = fold(str(error.key))
    owners = [
        name for name in problem_types() if key in map(fold, problem_type(name).settings_type.model_fields)
    ]
    if not owners or key in map(fold, known):
        return error
    return InputError(
        f"unknown key {quoted(error.key)}: it belongs to problem: {' or '.join(owners)}.", error.key
    )


def _resolved(value: Any, folder: Path) -> Any:
    """``value`` with each path in it taken from ``folder``. Names, such as those of models, stay."""
    if isinstance(value, list | tuple):
        return [_resolved(item, folder) for item in value]
    if isinstance(value, Mapping):
        return {
            key: _resolved(own, folder) if fold(str(key)) == "trace" else own for key, own in value.items()
        }
    if not isinstance(value, str | os.PathLike) or not (text := os.fspath(value).strip()):
        return value
    try:
        path = folder / Path(text).expanduser()
        # A bare word is a folder only if that holds a model, so a run or export may share a model's name.
        is_there = path.exists() if "/" in text else path.is_file() or (path / "config.json").is_file()
    except (OSError, RuntimeError, ValueError):
        return value
    looks_like_path = path.suffix.lower() in _FILE_SUFFIXES or text.startswith((".", "~"))
    return os.path.normpath(path) if is_there or looks_like_path else value


@contextmanager
def _locating(document: Document | None, given: frozenset[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if document is None or error.key is None or fold(error.key) in given:
            raise
        raise located(error, document) from None
