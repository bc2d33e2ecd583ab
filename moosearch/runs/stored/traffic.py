"""A run's traffic among its inputs. A trace's requests are kept whole, as arrays."""

from dataclasses import replace

import numpy as np

from moosearch.arrays import NamedArrays
from moosearch.design.traffic import Requests, Trace, Traffic
from moosearch.inputs.schema import from_plain, to_plain
from moosearch.search.configurable import Inputs


def traffic_as_inputs(traffic: Traffic) -> Inputs:
    document = to_plain(replace(traffic, trace=None))
    trace = traffic.trace
    if trace is None:
        return Inputs({"traffic": document})
    document["trace"] = {
        "name": trace.name,
        "skipped_rows": trace.skipped_rows,
        "shared_prefix_tokens": trace.shared_prefix_tokens,
    }
    arrays: NamedArrays = {
        "trace.arrival_s": trace.requests.arrival_s,
        "trace.prompt_tokens": trace.requests.prompt_tokens.astype(np.int32),
        "trace.output_tokens": trace.requests.output_tokens.astype(np.int32),
    }
    return Inputs({"traffic": document}, arrays)


def stored_traffic(inputs: Inputs) -> Traffic:
    document = inputs.documents["traffic"]
    traffic = from_plain(Traffic, document | {"trace": None})
    if document["trace"] is None:
        return traffic
    requests = Requests(
        inputs.arrays["trace.arrival_s"],
        inputs.arrays["trace.prompt_tokens"].astype(float),
        inputs.arrays["trace.output_tokens"].astype(float),
    )
    return replace(traffic, trace=Trace(requests=requests, **document["trace"]))
