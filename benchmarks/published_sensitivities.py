"""Reduce the published KL of particular models to ``moosearch/accuracy/data/published.json``, and print that.

Of a model's whole formats it keeps two numbers, the scale and the floor, and of its single tensors each one's
share of the whole, to two digits. Run it after the prior is refitted, since it uses the prior's noise for
each format.

Needs the published measurements in ../shared.
"""

import json
from collections import defaultdict

import numpy as np
from common import command_line
from prior_data import (
    SMALL_MODELS,
    cases,
    download_rows,
    downloads,
    maker_of,
    measured_shares,
    model_of,
    pure_rows,
    tensor_index,
)
from prior_fit import format_shares, robust, rounded
from scipy.optimize import least_squares

from moosearch.accuracy import prior
from moosearch.models.catalogue import find_model

THIREUS = "Thireus, GGUF Tool Suite and its contributors"
SOURCES = [
    f"{THIREUS}: github:Thireus/GGUF-Tool-Suite@384c1f85, models/*/kld_results.csv and models/*/group0.",
    "llama.cpp's authors: examples/perplexity/README.md. For the 70B models, the logarithm of the ratio of "
    "perplexities stands in for the KL.",
]
#: For the models whose only measurements are of downloadable files: each dataset, and who measured it.
DOWNLOADS_MEASURED_BY = {
    "daslab": "IST-DASLab (perplexities only)",
    "target_bpw": "Ed Addario",
}
#: Past this KL a model is ruined, and errors in its tensors no longer add up.
_MOST_KL = 0.5


def fitted_scale(name, all_cases):
    """A model's own scale, and its own floor unless its rows are too coarse to show one."""
    figures = prior.prior_figures()
    rows = [case for case in all_cases if case.model == name and case.kl < _MOST_KL]
    mixes, real = format_shares(rows, figures), np.array([case.kl for case in rows])
    usual_floor = prior.floor_noise(model_of(name), figures)
    has_floor = any("Q8_0" in case.precision for case in rows)

    def residuals(logs):
        scale, floor = np.exp(logs[0]), np.exp(logs[1]) if has_floor else usual_floor
        noise = [
            sum(
                share * prior.with_floor(prior.format_noise(fmt, case.imatrix, figures), floor)
                for fmt, share in mix
            )
            for case, mix in zip(rows, mixes, strict=True)
        ]
        return robust(np.log(real / scale / noise) / np.log(1.2))

    scale, floor = np.exp(least_squares(residuals, np.log([5.0, usual_floor])).x)
    return rounded({"kl_per_noise": scale, "floor_noise": floor} if has_floor else {"kl_per_noise": scale})


def reduced_shares(name):
    shares, by_role = measured_shares(name), defaultdict(list)
    for tensor in model_of(name).tensors:
        by_role[tensor.shape.role].append(round(float(f"{1e6 * shares[tensor.name]:.2g}")))
    return dict(by_role)


def identity(name, hub_id, credit):
    model, listed = model_of(name), find_model(hub_id)
    return {
        "hub_id": hub_id,
        "credit": credit,
        "name": listed.name if listed else None,
        "architecture": model.architecture,
        "parameters": model.parameters,
    }


def entries():
    index, pure = tensor_index(), pure_rows()
    for name in dict.fromkeys(case.model for case in cases() if case.model not in SMALL_MODELS):
        if maker_of(name) == "Meta":
            yield identity(name, f"meta-llama/{name}", "llama.cpp's authors") | fitted_scale(name, cases())
        else:
            yield (
                identity(name, index.model[name], THIREUS)
                | fitted_scale(name, cases())
                | {"shares": reduced_shares(name)}
            )
    files = download_rows()
    for dataset, credit in DOWNLOADS_MEASURED_BY.items():
        first = files[files.dataset == dataset].iloc[0]
        yield identity(first["name"], first.model, credit) | fitted_scale(first["name"], downloads())
    for name in index.index[index.is_anomalous]:
        at_eight_bits = pure[(pure.name == name) & (pure.format == "Q8_0")].kl_divergence.item()
        yield identity(name, index.model[name], THIREUS) | {"anomalous_kl": rounded(at_eight_bits)}


def main():
    command_line(__doc__, quick="the same").parse_args()
    files = download_rows().groupby("dataset").source.first()
    sources = SOURCES + [f"{credit}: {files[dataset]}" for dataset, credit in DOWNLOADS_MEASURED_BY.items()]
    models = ",\n".join(json.dumps(entry, separators=(",", ":")) for entry in entries())
    print(f'{{"sources": {json.dumps(sources, indent=1)},\n"models": [\n{models}\n]}}')


if __name__ == "__main__":
    main()
