"""Refit the built-in calibration and the links to published measurements, and write both into the package.

The errors that designs display are stored with the parameters. Each comes from fits that left out the device
or the model being predicted.

Needs the published measurements in ../shared.
"""

from dataclasses import asdict, replace

import published
from common import ROOT, command_line, print_table
from published import fit_built_in
from stored_errors import stored_errors

from moosearch.inputs.storage import write_json

SOURCE = "published measurements of llama.cpp, vLLM, SGLang, TensorRT-LLM and QNN"


def main() -> None:
    parser = command_line(__doc__, quick="a few rows of each dataset, and nothing is written")
    parser.add_argument("--links", action="store_true", help="refit the links first")
    arguments = parser.parse_args()
    if arguments.links:
        links = published.table("allreduce")
        behaviours = published.fit_links(links[links.implementation == "vllm_cuda_graph"])
        by_kind = {one.kind: {k: v for k, v in asdict(one).items() if k != "kind"} for one in behaviours}
        if not arguments.quick:
            write_json(ROOT / "moosearch/hardware/cluster/data/links.json", by_kind)
    # The links are read once, when the first deployment is made, so that must come after they are written.
    rows = published.everything()
    rows = published.thinned(rows) if arguments.quick else rows
    fit = fit_built_in(rows)
    found = published.left_out(fit, rows, arguments.quick)
    errors = stored_errors(*({entry: its[entry] for entry in its if entry.is_fitted} for its in found))
    calibration = replace(fit.calibration, errors=errors, source=SOURCE)
    document = calibration.to_dict()
    if not arguments.quick:
        write_json(ROOT / "moosearch/simulators/serving/data/calibration.json", document)
    print_table(
        ["scope", "case", "grade", "quantity", "typical", "10th", "90th"],
        [["/".join(key.scope) or "any", *key[1:], *misses] for key, misses in errors.items()],
    )


if __name__ == "__main__":
    main()
