"""The documents of a run of format version 1, in the form that the problems read today.

A field that was added since needs nothing here if its default gives the earlier numbers.
"""

from typing import Any

from moosearch.design.engines import load_engine
from moosearch.inputs.schema import to_plain
from moosearch.models.blocks import by_part
from moosearch.models.tensors import Tensor, TensorShape

Documents = dict[str, Any]


def from_version_1(problem: str, old: Documents) -> Documents:
    upgrade = {"serving": _serving, "tiers": _tiers, "htp": _htp, "placement": _placement}.get(problem)
    return {"problem": upgrade(old)} if upgrade else old


def _serving(old: Documents) -> Documents:
    serving = old["serving"]
    candidates = [
        {"choices": _choices(entry, old), "sensitivity": sensitivity, "deployments": entry["deployments"]}
        for entry, sensitivity in zip(serving["families"], old["sensitivities"], strict=True)
    ]
    return {**old, **serving, "candidates": candidates, "is_version_1": True}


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
    engine = to_plain(load_engine(choices["engine"]["name"])) | choices["engine"]
    lists = [" ".join(f"{engine['family']}/{name}" for name in names) for names in choices["option_lists"]]
    model = _model({entry["name"]: entry for entry in old["models"]}[choices["model"]])
    return choices | {"model": model, "engine": engine, "options": [lists[at] for at in choices["options"]]}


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
