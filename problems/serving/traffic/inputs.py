"""What a serving problem with traffic stores: its tables at a batch of one, and the costs of its steps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from moosearch.arrays import Floats, NamedArrays
from moosearch.design.deployment import Deployment
from moosearch.design.engines import Engine
from moosearch.design.traffic import Traffic
from moosearch.errors import InputError, blame
from moosearch.runs.stored.traffic import traffic_as_inputs
from moosearch.search.configurable import Inputs
from moosearch.simulators.queueing.prefix import with_cached_prefix
from moosearch.simulators.queueing.steps import mean_workload, step_parts
from moosearch.simulators.serving.cells import Parts
from moosearch.simulators.serving.simulator import ServingSimulator

from ..inputs import ServingInputs, restore_candidates
from ..settings import ServingSettings, is_auto
from ..tables import cell_uses

#: A server refuses or cuts what passes its context. Past this share of the requests, that is a slip.
_MOST_CUT_SHARE = 0.01


def read_traffic(settings: ServingSettings) -> Traffic:
    assert settings.traffic is not None
    with blame("traffic"):
        traffic = settings.traffic.traffic(settings.prompt_tokens, settings.output_tokens)
    if (context := settings.context_tokens) is None or context >= traffic.longest_request_tokens:
        return traffic
    tokens = traffic.requests.prompt_tokens + traffic.requests.output_tokens
    if (share := (tokens > context).mean()) > _MOST_CUT_SHARE:
        raise InputError(
            f"context_tokens: {share:.0%} of the traffic's requests are longer than {context:,} tokens. "
            f"99% fit in {np.quantile(tokens, 0.99, method='higher'):,.0f}.",
            "context_tokens",
        )
    return replace(traffic, context_tokens=context)


def for_one_request(settings: ServingSettings, traffic: Traffic) -> ServingSettings:
    """The settings of the mean request alone on the server, in a context that holds the longest."""
    request = mean_workload(traffic, settings.context_tokens)
    lengths = {key: getattr(request, key) for key in ("prompt_tokens", "output_tokens", "context_tokens")}
    return settings.model_copy(update=lengths | {"batch": [1]})


def allowed_caps(settings: ServingSettings, engines: Sequence[Engine]) -> list[int]:
    largest = max(engine.largest_batch for engine in engines)
    return list(range(1, largest + 1)) if is_auto(settings.batch) else sorted(set(settings.batch))


def with_steps(inputs: Inputs, settings: ServingSettings, traffic: Traffic) -> Inputs:
    """``inputs`` of `for_one_request`, with the traffic and the totals of the steps.

    No total depends on the cap, so each table has one knot, at the largest cap.
    """
    stored, alone = inputs.read(ServingInputs), for_one_request(settings, traffic)
    arrays: NamedArrays = {}
    for index, own in enumerate(restore_candidates(stored, alone, inputs.arrays)):
        choices, uses = own.choices, cell_uses(own.choices)
        names = [fmt.name for fmt in choices.formats]
        simulator = ServingSimulator(own.model, own.engine, names, choices.levels, stored.calibration)
        deployments = [replace(where, offload=next(iter(own.offloads), None)) for where in own.deployments]
        # As in `build_tables`, each kind is on the device, and then with an offload each is on the host.
        places = [
            [_steps_on(simulator, where, traffic, alone, on_host=on_host) for where in deployments]
            for on_host in (False, True)[: 1 + bool(own.offloads)]
        ]
        for total in places[0][0]:
            arrays[f"{index}.search.fixed.{total}"] = np.array([parts[total].fixed for parts in places[0]])
            by_place = [uses @ np.array([_cells(parts[total]) for parts in place]) for place in places]
            if (table := np.hstack(by_place)).any():
                shape = len(deployments), -1, *choices.stored_bytes.shape[1:]
                arrays[f"{index}.search.by_kind.{total}"] = table.reshape(shape)
        caps = allowed_caps(settings, [own.engine])
        runnable = [cap for cap in caps if cap <= own.engine.largest_batch]
        if not runnable:
            raise InputError(
                f"batch: {own.engine.name} runs at most {own.engine.largest_batch} at once.", "batch"
            )
        for tables in ("search", "memory"):
            arrays[f"{index}.{tables}.knots"] = np.array(runnable[-1:])
    kept = traffic_as_inputs(traffic)
    return Inputs(inputs.documents | kept.documents, inputs.arrays | arrays | kept.arrays)


def _steps_on(
    simulator: ServingSimulator,
    deployment: Deployment,
    traffic: Traffic,
    alone: ServingSettings,
    on_host: bool,
) -> dict[str, Parts]:
    """The totals serve every cap, so a request's energy is taken with what several at once find cached."""
    work = simulator.work
    met = with_cached_prefix(traffic, work.model, work.engine, replace(deployment, batch=2))
    return step_parts(simulator, deployment, met, alone.workload, on_host=on_host)


def _cells(parts: Parts) -> Floats:
    """[cell, level]"""
    return np.vstack([parts.tensors.reshape(-1, parts.blocks.shape[-1]), parts.blocks])
