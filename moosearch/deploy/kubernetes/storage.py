"""Where a pod finds its weights: on the Hub, or on a volume that the user fills.

The claim of that volume is not among the manifests, so that deleting them never deletes a built model.
"""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from moosearch.deploy.launch.drafting import converted_draft_file, draft_source
from moosearch.deploy.launch.weights import Weights
from moosearch.design.deployment import Deployment
from moosearch.runs.specification import Specification

VOLUME_FOLDER = "/weights"
#: A draft may have the name of its model, so it has a folder of its own on the volume.
_DRAFT_FOLDER = "draft"


@dataclass(frozen=True)
class Storage:
    """A design as its pods see it."""

    weights: Weights
    #: With the place of its draft.
    deployment: Deployment
    #: Each file or folder that the user must put on the volume, with its path there.
    copies: dict[str, str]
    fetches_model: bool
    fetches_draft: bool

    @classmethod
    def of(cls, spec: Specification, deployment: Deployment, weights: Weights) -> "Storage":
        copies = {}
        is_local = weights.is_built or Path(weights.path).is_absolute()
        if is_local:
            path = Path(weights.path)
            copies[str(path)] = path.name
            weights = replace(weights, path=_in_pod(path.name))
        draft = _draft_of(spec, deployment)
        # A Hub id has an owner, and a file of the export's own folder has none.
        has_local_draft = draft is not None and (Path(draft).is_absolute() or "/" not in draft)
        if draft and deployment.speculation and has_local_draft:
            copies[draft] = f"{_DRAFT_FOLDER}/{Path(draft).name}"
            speculation = replace(deployment.speculation, draft_source=_in_pod(copies[draft]))
            deployment = replace(deployment, speculation=speculation)
        return cls(weights, deployment, copies, not is_local, draft is not None and not has_local_draft)

    @property
    def uses_hub(self) -> bool:
        return self.fetches_model or self.fetches_draft


def _draft_of(spec: Specification, deployment: Deployment) -> str | None:
    if deployment.speculation is None:
        return None
    converted = converted_draft_file(deployment.speculation) if spec.engine.name == "llama.cpp" else None
    return converted or draft_source(deployment.speculation)


def _in_pod(path_on_volume: str) -> str:
    return str(PurePosixPath(VOLUME_FOLDER, path_on_volume))
