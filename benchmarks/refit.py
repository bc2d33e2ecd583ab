"""Refit the built-in calibration and the links to published measurements, and write both into the package.

The errors that designs display are stored with the parameters. Each comes from fits that left out the device
or the model being predicted.
"""

import argparse
from dataclasses import asdict, replace

import published
from common import print_table
from published import ROOT, device_of, fit_built_in, model_series
from stored_errors import stored_errors

from moosearch.inputs.storage import write_json

SOURCE = "published measurements of llama.cpp, vLLM, SGLang, TensorRT-LLM and QNN"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--links", action="store_true", help="refit the links first")
    if parser.parse_args().links:
        links = published.table("allreduce")
        behaviours = published.fit_links(links[links.implementation == "vllm_cuda_graph"])
        by_kind = {one.kind: {k: v for k, v in asdict(one).items() if k != "kind"} for one in behaviours}
        write_json(ROOT / "moosearch/hardware/cluster/data/links.json", by_kind)
    # The links are read once, when the first deployment is made, so that must come after they are written.
    rows = [entry for entry in published.everything() if entry.is_fitted]
    fit = fit_built_in(rows)
    errors = stored_errors(fit.held_out(rows, model_series), fit.held_out(rows, device_of))
    calibration = replace(fit.calibration, errors=errors, source=SOURCE)
    write_json(ROOT / "moosearch/simulators/serving/data/calibration.json", calibration.to_dict())
    print_table(
        ["scope", "case", "grade", "quantity", "typical", "10th", "90th"],
        [["/".join(key.scope) or "any", *key[1:], *misses] for key, misses in errors.items()],
    )


if __name__ == "__main__":
    main()
