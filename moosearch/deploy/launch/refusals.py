"""The check that a GPU server would start a design.

A search leaves such designs out. An export may still be asked for one: the design may have been found for
another engine, be an infeasible estimate, or come from a run that was stored under earlier rules.
"""

from moosearch.deploy.launch.pools import Pool
from moosearch.deploy.launch.server_memory import ServerMemory
from moosearch.design.choices import plan_refusals
from moosearch.errors import InputError
from moosearch.runs.specification import Specification


def check_start(spec: Specification, pool: Pool) -> list[str]:
    """Returns a note if the server would start but could not hold the whole batch.

    Raises:
        InputError: ``spec.engine`` would not start the design. The message gives the first reason.
    """
    engine, model, deployment = spec.engine, spec.model, pool.deployment
    advice = f"Search again with engine: {engine.name}."
    reasons: list[str | None] = [*engine.deployment_refusals(model, deployment)]
    for shape, fmt in dict.fromkeys((tensor.shape, fmt) for tensor, fmt in spec.plan.stored()):
        reasons.append(engine.load_refusal(model, deployment, shape, fmt))
    reasons += plan_refusals(spec.plan, engine)
    for reason in reasons:
        if reason:
            raise InputError(f"This design would not start. {reason} {advice}")
    memory = ServerMemory(spec, deployment, pool.role)
    missing_bytes = memory.missing_bytes
    if missing_bytes > 0:
        raise InputError(
            f"This design would not fit. With a batch of {deployment.batch:,}, {engine.name} needs "
            f"{missing_bytes / 1e9:.3g} GB more memory than there is. {advice}"
        )
    if not memory.waiting_requests or pool.role == "prefill":
        return []
    running = deployment.batch - memory.waiting_requests
    return [f"The cache of {engine.name} holds only about {running:,} of the {deployment.batch:,} requests."]
