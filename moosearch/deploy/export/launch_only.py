"""A design that is a checkpoint as it is stored."""

from moosearch.deploy.checkpoints import checkpoint_note
from moosearch.deploy.export.bundle import Bundle
from moosearch.deploy.launch.scripts import launch
from moosearch.design.deployment import Deployment
from moosearch.runs.specification import Specification


def launch_only(spec: Specification, deployment: Deployment, source: str) -> Bundle:
    started = launch(spec, deployment, source)
    notes = [checkpoint_note(source), "The design is that checkpoint as it is, so there is nothing to build."]
    return Bundle(started.files, started.commands, [*notes, *started.notes])
