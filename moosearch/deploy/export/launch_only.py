"""A design that is a checkpoint as it is stored."""

from moosearch.deploy.checkpoints import checkpoint_note
from moosearch.deploy.export.bundle import Bundle
from moosearch.deploy.launch.weights import Weights


def launch_only(source: str) -> Bundle:
    notes = [checkpoint_note(source), "The design is that checkpoint as it is, so there is nothing to build."]
    return Bundle({}, notes=notes, served=Weights(source, checkpoint=source))
