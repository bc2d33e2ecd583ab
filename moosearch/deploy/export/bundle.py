"""What a target exports, and how that takes the place of an earlier export.

A target writes nothing itself. It gives a `Bundle`, so that every file in the way is refused before any work.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from moosearch.deploy.export.exported import Exported
from moosearch.deploy.launch.weights import Weights
from moosearch.deploy.scratch import remove_abandoned_scratch, scratch_folder
from moosearch.inputs.ownership import OutputFolder

PLAN_FILE = "plan.csv"

_MOST_REMOVED_NAMED = 8


@dataclass(frozen=True)
class Built:
    """What a build reports."""

    notes: list[str]
    details: dict[str, Any]


@dataclass(frozen=True)
class Bundle:
    #: The text of each file, by name.
    texts: dict[str, str]
    #: As in `Exported`.
    commands: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    #: The names, or glob patterns, of the files that its model is built into and loaded from.
    model_files: tuple[str, ...] = ()
    #: Those of ``texts`` from which the user builds the model. If they are unchanged, so is the model.
    recipe_files: tuple[str, ...] = ()
    #: Builds the model now, into the empty folder that it is given.
    build: Callable[[Path], Built] | None = None
    #: Files of the build that take long to make, and so are kept even if a later step fails.
    kept_on_failure: tuple[str, ...] = ()
    #: What a server is to load, if the target is for one. The export adds what starts it.
    served: Weights | None = None


def model_group(target: str) -> str:
    """The group under which the record lists a target's built files."""
    return f"{target} model"


def write_bundle(bundle: Bundle, target: str, folder: OutputFolder) -> Exported:
    """Write ``bundle``, and remove what it makes stale. A failed build leaves the earlier export whole."""
    kept_model = _model_of_same_recipe(bundle, target, folder)
    refuse_obstacles(bundle, folder, kept_model)
    remove_abandoned_scratch(folder.path)
    built_files: dict[str, Path] = {}
    if bundle.build is None:
        built = Built([], {})
        notes = _install(bundle, target, folder, built_files, kept_model)
    else:
        with scratch_folder(folder.path) as scratch:
            try:
                built = bundle.build(scratch)
            except BaseException:
                finished = [name for name in bundle.kept_on_failure if (scratch / name).exists()]
                folder.write({name: scratch / name for name in finished}, group=target)
                raise
            paths = sorted(path for path in scratch.rglob("*") if path.is_file())
            built_files = {path.relative_to(scratch).as_posix(): path for path in paths}
            # The user may have saved a file here during the build.
            refuse_obstacles(bundle, folder, kept_model)
            folder.require_writable(built_files)
            notes = _install(bundle, target, folder, built_files, kept_model)
    return Exported(
        [folder.path / name for name in (*built_files, *bundle.texts)],
        bundle.commands,
        [*notes, *built.notes, *bundle.notes],
        built.details | bundle.details,
    )


def _model_of_same_recipe(bundle: Bundle, target: str, folder: OutputFolder) -> set[str]:
    """The files of a model that was built here from the very recipe that is exported again."""
    if bundle.build or not bundle.recipe_files:
        return set()
    if not all(folder.holds(name, bundle.texts[name]) for name in bundle.recipe_files):
        return set()
    names = {entry.name for entry in folder.recorded() if entry.group == model_group(target)}
    return {name for name in names if (folder.path / name).exists()}


def refuse_obstacles(bundle: Bundle, folder: OutputFolder, kept_model: Collection[str] = ()) -> None:
    """Refuse a file of the user's where ``bundle`` has one, or where its model belongs."""
    folder.require_writable(bundle.texts)
    names = []
    for pattern in bundle.model_files:
        if "*" in pattern:
            names += sorted(path.relative_to(folder.path).as_posix() for path in folder.path.glob(pattern))
        else:
            names.append(pattern)
    folder.require_replaceable(
        [name for name in names if name not in kept_model],
        why="This design's model belongs there, and the two would be confused.",
    )


def _install(
    bundle: Bundle, target: str, folder: OutputFolder, built_files: dict[str, Path], kept_model: set[str]
) -> list[str]:
    """Put the files in place, and return notes on what became of the earlier export."""
    earlier = folder.recorded()
    if PLAN_FILE in bundle.texts and folder.holds(PLAN_FILE, bundle.texts[PLAN_FILE]):
        # It is the same plan, so what was exported for another target is not stale.
        earlier = [entry for entry in earlier if entry.group in (target, model_group(target))]
    earlier = sorted(earlier, key=lambda entry: not entry.group.endswith(model_group("")))
    names = dict.fromkeys(entry.name for entry in earlier if (folder.path / entry.name).exists())
    stale = [name for name in names if name not in bundle.texts and name not in kept_model]
    # The old model goes first and the new one comes last, so a kill never pairs one with other scripts.
    left = folder.remove(stale)
    folder.write(bundle.texts, group=target)
    folder.write(built_files, group=model_group(target))

    notes = []
    if removed := [name for name in stale if name not in left and name not in built_files]:
        notes.append(f"Removed from the earlier export: {_listed(removed)}.")
    if left:
        notes.append(f"Left from the earlier export, as changed by you or still needed: {_listed(left)}.")
    if kept_model:
        notes.append("The model that was built here is of this same recipe, so it need not be built again.")
    return notes


def _listed(names: list[str]) -> str:
    text = ", ".join(names[:_MOST_REMOVED_NAMED])
    if len(names) > _MOST_REMOVED_NAMED:
        text += f" and {len(names) - _MOST_REMOVED_NAMED:,} more"
    return text
