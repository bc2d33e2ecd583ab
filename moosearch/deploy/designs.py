"""From what a user names to the design that is to be built."""

from moosearch.design.deployment import Deployment
from moosearch.errors import InputError
from moosearch.inputs.names import quoted
from moosearch.inputs.text import PathLike
from moosearch.runs.design import Design
from moosearch.runs.run import Run, as_run
from moosearch.runs.specification import Specification


def open_design(run: Run | PathLike, design: Design | str) -> tuple[Run, Design]:
    run = as_run(run)
    return run, design if isinstance(design, Design) else run.design(design)


def specification_of(design: Design) -> Specification:
    if not isinstance(design.specification, Specification):
        raise InputError(
            f"{quoted(design.name)} is not a design of a language model on an engine, so it cannot be built. "
            "It can be exported as a plan, and a design of an ONNX graph to aimet or qnn."
        )
    return design.specification


def served_as(spec: Specification, scheme: str, target: str, engines: str) -> Deployment:
    """Where a design runs, which must be one whose formats ``target`` can state."""
    if spec.deployment is None or any(fmt.scheme != scheme for fmt in spec.plan.formats):
        raise InputError(
            f"This design is for the engine {spec.engine.name}, whose formats {target} does not have. "
            f'Search with "engine: {engines}", or export it to transformers or as a plan.'
        )
    return spec.deployment
