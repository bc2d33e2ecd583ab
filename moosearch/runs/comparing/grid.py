"""The cells of a comparison: algorithms x hardware x seeds, from an experiment's keys."""

import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from moosearch.errors import InputError, MoosearchError, blame
from moosearch.hardware.catalogue import catalogue, resolve_hardware
from moosearch.inputs.names import quoted
from moosearch.inputs.schema import as_list
from moosearch.inputs.storage import plain
from moosearch.runs.config import Experiment, RunKeys
from moosearch.search.algorithms import algorithm_keys, is_seeded, own_object, strategy_for
from moosearch.search.configurable import ConfigurableProblem
from moosearch.search.problem import Problem

MOST_CELLS = 10_000
DEFAULT_ALGORITHMS = ("nsga3", "nsga2", "weighted-sum", "nsga2-stock", "random")
DEFAULT_SEEDS = (1, 2, 3)
#: What the hardware is called where the config names none, or the problem has no such key.
DEFAULT_HARDWARE = "default"


@dataclass(frozen=True)
class Cell:
    algorithm: str
    hardware: str
    seed: int


@dataclass(frozen=True)
class Grid:
    #: Each label, with what `Search` takes.
    algorithms: dict[str, Any]
    #: Each hardware's problem, or the reason why it has none.
    targets: dict[str, Problem | MoosearchError]
    seeds: list[int]
    #: The keys that all cells share: the budget and the workers.
    keys: RunKeys

    @property
    def cells(self) -> list[Cell]:
        return list(itertools.starmap(Cell, itertools.product(self.algorithms, self.targets, self.seeds)))

    @property
    def problems(self) -> dict[str, Problem]:
        return {name: target for name, target in self.targets.items() if isinstance(target, Problem)}

    @property
    def has_own_code(self) -> bool:
        """Whether a change of code could alter the results without showing in `identity`."""
        has_object = any(algorithm_keys(each).get("object") for each in self.algorithms.values())
        return has_object or not all(isinstance(each, ConfigurableProblem) for each in self.problems.values())

    @property
    def seeded(self) -> list[str]:
        """The labels of the algorithms that start from the problem's seeds."""
        return [label for label, algorithm in self.algorithms.items() if is_seeded(algorithm)]

    def identity(self) -> dict[str, Any]:
        """All that decides the cells' results, as a folder stores it."""
        return {
            "budget": self.keys.budget.to_config(),
            "algorithms": {label: _algorithm_identity(each) for label, each in self.algorithms.items()},
            "hardware": {name: _fingerprint(each) for name, each in self.targets.items()},
            "seeds": self.seeds,
        }


def read_grid(experiment: Experiment) -> Grid:
    """Check every key and build every problem, so that a typing mistake never waits behind an hour's work."""
    shared = experiment.replacing(algorithm=None, seed=None)
    keys = shared.run_keys()
    with experiment.locating():
        if keys.stall is not None:
            raise InputError(
                "stall would give the algorithms unequal budgets, so compare takes none.", "stall"
            )
        algorithms = _entries(experiment, "algorithm", DEFAULT_ALGORITHMS)
        seeds = _entries(experiment, "seed", DEFAULT_SEEDS)
        with blame("hardware"):
            hardware = _hardware(experiment)
        if (count := len(algorithms) * len(hardware) * len(seeds)) > MOST_CELLS:
            raise InputError(f"The grid has {count:,} cells, more than the limit of {MOST_CELLS:,}.", "seed")
        labels = _algorithm_labels(algorithms)
    seeds = [shared.replacing(seed=seed).run_keys().seed for seed in seeds]
    with experiment.locating():
        _refuse_repeats(seeds, "seed")
    targets = {name: _built(shared.replacing(**own), algorithms) for name, own in hardware.items()}
    grid = Grid(dict(zip(labels, algorithms, strict=True)), targets, seeds, keys)
    if not grid.problems:
        raise next(error for error in targets.values() if isinstance(error, MoosearchError))
    for algorithm in algorithms:
        # This is where a missing extra shows, or an algorithm that cannot run on the problem.
        strategy_for(algorithm, next(iter(grid.problems.values())))
    return grid


def _entries(experiment: Experiment, key: str, default: Sequence[Any]) -> list[Any]:
    value = experiment.keys.get(key)
    if isinstance(value, range):
        value = value[: MOST_CELLS + 1]
    entries = list(default) if value is None else as_list(value)
    if not entries or any(entry is None for entry in entries):
        raise InputError(f"{key}: must not be empty.", key)
    return entries


def _refuse_repeats(labels: Sequence[Any], key: str) -> None:
    seen = set()
    for label in labels:
        if label in seen:
            raise InputError(f"the {key} {quoted(label)} appears twice.", key)
        seen.add(label)


def _algorithm_labels(algorithms: Sequence[Any]) -> list[str]:
    labels: list[str] = []
    for algorithm in algorithms:
        keys = algorithm_keys(algorithm)
        name = keys.pop("name")
        if "label" in keys:
            labels.append(keys["label"])
        elif keys.get("object"):
            name += " seeded" * keys.get("seeded", False)
            numbered = (name + f"-{number}" * (number > 1) for number in itertools.count(1))
            labels.append(next(label for label in numbered if label not in labels))
        else:
            start = {True: ["seeded"], False: ["unseeded"], None: []}[keys.pop("seeded", None)]
            labels.append(" ".join([name, *start, *(f"{key}={value}" for key, value in keys.items())]))
    _refuse_repeats(labels, "algorithm")
    return labels


def _algorithm_identity(algorithm: Any) -> dict[str, Any]:
    keys = algorithm_keys(algorithm)
    if keys.get("object"):
        own = own_object(algorithm)
        keys = {key: getattr(own, key, None) for key in ("pop_size", "n_offsprings", "seeded")} | keys
    return dict(plain(keys))


def _hardware(experiment: Experiment) -> dict[str, dict[str, Any]]:
    """Each target's name and keys. Each member of a group is a target; a list or a file is one."""
    if experiment.keys.get("hardware") is None:
        return {DEFAULT_HARDWARE: {}}
    targets: dict[str, Any] = {}
    for entry in _entries(experiment, "hardware", ())[: MOST_CELLS + 1]:
        entry = str(entry) if isinstance(entry, Path | int | float) else entry
        if isinstance(entry, list | tuple):
            parts = [part if isinstance(part, Mapping) else str(part) for part in entry]
            name = " + ".join(device.id for part in parts for device in resolve_hardware(part))
            found = {name: parts}
        elif len(devices := resolve_hardware(entry)) == 1:
            found = {devices[0].id: [entry]}
        elif all(catalogue().get(device.id) == device for device in devices):
            found = {device.id: [device.id] for device in devices}
        else:
            found = {Path(entry).stem: [entry]}
        for name, value in found.items():
            if resolve_hardware(targets.setdefault(name, value)) != resolve_hardware(value):
                raise InputError(f"two different targets are both named {quoted(name)}. Rename one.")
    return {name: {"hardware": value} for name, value in targets.items()}


def _built(experiment: Experiment, algorithms: Sequence[Any]) -> Problem | MoosearchError:
    try:
        return experiment.build_problem(algorithms)
    except MoosearchError as error:
        return error


def _fingerprint(problem: Problem | MoosearchError) -> str | None:
    """A digest of a problem's genes, goals and tables. Where its files lie is left out."""
    if isinstance(problem, MoosearchError):
        return None
    base = getattr(problem, "base", problem)
    facts: list[Any] = [
        type(getattr(base, "own", base)).__name__,
        problem.options,
        [asdict(metric) for metric in problem.objectives],
        [str(limit) for limit in problem.limits],
    ]
    digest = hashlib.blake2b(digest_size=12)
    if isinstance(base, ConfigurableProblem):
        facts += [base.settings.model_dump(mode="json", exclude=set(base.settings.path_keys)), base.notes()]
        for name, array in sorted(base.inputs.arrays.items()):
            digest.update(name.encode() + np.ascontiguousarray(array).tobytes())
    digest.update(json.dumps(plain(facts), sort_keys=True).encode())
    return digest.hexdigest()
