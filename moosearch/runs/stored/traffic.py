"""A run's traffic among its inputs. A trace's requests are kept whole, as arrays, with what they repeat."""

from dataclasses import replace

import numpy as np

from moosearch.arrays import NamedArrays
from moosearch.design.repeats import Repeats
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
    if trace.repeats is not None:
        arrays |= {
            "trace.repeats.request": trace.repeats.request.astype(np.int32),
            "trace.repeats.earlier_request": trace.repeats.earlier_request.astype(np.int32),
            "trace.repeats.tokens": trace.repeats.tokens.astype(np.int32),
            "trace.repeats.distance_tokens": trace.repeats.distance_tokens,
            "trace.repeats.block_tokens": np.array([trace.repeats.block_tokens]),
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
    trace = Trace(requests=requests, repeats=_stored_repeats(inputs.arrays), **document["trace"])
    return replace(traffic, trace=trace)


def _stored_repeats(arrays: NamedArrays) -> Repeats | None:
    if "trace.repeats.request" not in arrays:
        return None
    return Repeats(
        request=arrays["trace.repeats.request"].astype(np.intp),
        earlier_request=arrays["trace.repeats.earlier_request"].astype(np.intp),
        tokens=arrays["trace.repeats.tokens"].astype(float),
        distance_tokens=arrays["trace.repeats.distance_tokens"],
        block_tokens=int(arrays["trace.repeats.block_tokens"][0]),
    )
