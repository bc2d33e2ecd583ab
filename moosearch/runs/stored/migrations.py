"""The inputs of a run of an earlier format version, in the form that the problems read today.

A field that was added since needs nothing here if its default gives the earlier numbers.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from moosearch.models.blocks import by_part
from moosearch.models.tensors import Tensor, TensorShape
from moosearch.runs.stored.engine_migration import upgraded_engine
from moosearch.search.configurable import Inputs

Documents = dict[str, Any]


def migrated(stored: Inputs, info: Mapping[str, Any]) -> Inputs:
    """``stored`` is what the run wrote whose ``run.json`` is ``info``."""
    problem, version = info["config"]["problem"], info["format_version"]
    if version == 1:
        stored = Inputs(_from_version_1(problem, stored.documents), stored.arrays)
    if version <= 2:
        stored = _from_version_2(problem, stored)
    if problem == "serving":
        # Its tables of designs have no column for a metric that was added since.
        stored.documents["problem"]["metric_names"] = [metric["name"] for metric in info["metrics"]]
    return stored


def has_outdated_names(info: Mapping[str, Any]) -> bool:
    """Whether the run whose ``run.json`` is ``info`` named its designs by another rule than today's."""
    return bool(info["format_version"] == 1)


def _from_version_2(problem: str, old: Inputs) -> Inputs:
    documents = old.documents
    if problem == "serving":
        for candidate in documents["problem"]["candidates"]:
            candidate["choices"]["engine"] = upgraded_engine(candidate["choices"]["engine"])
    elif problem == "tiers":
        choices = documents["problem"]["choices"]
        choices["engine"] = upgraded_engine(choices["engine"])
    if problem == "serving" and documents.get("traffic", {}).get("trace"):
        return _with_trace_in_arrays(old)
    return old


def _with_trace_in_arrays(old: Inputs) -> Inputs:
    """Version 2 kept at most 16,000 requests, with their times in units of the mean gap."""
    traffic = old.documents["traffic"]
    trace = traffic["trace"]
    arrays = {
        "trace.arrival_s": np.array(trace["arrivals"]) / traffic["requests_per_second"],
        "trace.prompt_tokens": np.array(trace["prompt_tokens"]),
        "trace.output_tokens": np.array(trace["output_tokens"]),
    }
    traffic["trace"] = {"name": trace["name"]}
    if len(trace["arrivals"]) < trace["rows"]:
        old.documents["problem"]["notes"].append(
            f"This run holds only {len(trace['arrivals']):,} of the {trace['rows']:,} requests in "
            f"{trace['name']}, and may lack its peaks. Run it again to use the whole file."
        )
    return Inputs(old.documents, old.arrays | arrays)


def _from_version_1(problem: str, old: Documents) -> Documents:
    upgrade = {"serving": _serving, "tiers": _tiers, "htp": _htp, "placement": _placement}.get(problem)
    return {"problem": upgrade(old)} if upgrade else old


def _serving(old: Documents) -> Documents:
    serving = old["serving"]
    candidates = [
        {"choices": _choices(entry, old), "sensitivity": sensitivity, "deployments": entry["deployments"]}
        for entry, sensitivity in zip(serving["families"], old["sensitivities"], strict=True)
    ]
    # One gene numbered the deployments, and each batch was a deployment of its own.
    return {**old, **serving, "candidates": candidates, "deployment_genes": ["number"]}


def _tiers(old: Documents) -> Documents:
    return {"choices": _choices(old["choices"], old), "sensitivity": old["sensitivities"][0]}


def _htp(old: Documents) -> Documents:
    return {**old["study"], **old["hardware"], "table": old["layer_table"], "graph": old.get("htp_graph")}


def _placement(old: Documents) -> Documents:
    language = "models" in old and old | {
        "model": _model(old["models"][0]),
        "sensitivity": old["sensitivities"][0],
    }
    return {**old["placement"], "machine": old["machine"], "language": language or None}


def _choices(choices: Documents, old: Documents) -> Documents:
    engine = choices["engine"]
    lists = [" ".join(f"{engine['family']}/{name}" for name in names) for names in choices["option_lists"]]
    model = _model({entry["name"]: entry for entry in old["models"]}[choices["model"]])
    return choices | {"model": model, "options": [lists[at] for at in choices["options"]]}


def _model(old: Documents) -> Documents:
    shapes = [TensorShape(**shape) for shape in old["shapes"]]
    tensors = [Tensor(name, module, block, shapes[at]) for name, module, block, at in old["tensors"]]
    blocks = []
    for index, flat in enumerate(old["blocks"]):
        mixing, feeding = by_part([tensor.shape for tensor in tensors if tensor.block == index])
        kind = "latent" if flat["latent"] else "attention" if flat["kv_values_per_token"] else "none"
        mixer = flat | {"kind": kind, "tensors": mixing}
        blocks.append(flat | {"mixer": mixer, "feed_forward": flat | {"tensors": feeding}})
    return old | {"tensors": tensors, "blocks": blocks}
