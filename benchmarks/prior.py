"""Refit the accuracy prior to llama.cpp's published KL for Llama 3 8B, and test it on Llama 2 7B.

It prints the refitted figures, which belong in ``moosearch/accuracy/data/prior.yaml``, and then the errors
of the figures that are in that file now. It reads ``../shared/measurements/quality.csv``.
"""

import math

import numpy as np
import pandas as pd
from common import print_table, reference_file
from scipy.optimize import least_squares

from moosearch.accuracy.prior import prior_figures, prior_sensitivity
from moosearch.design.engines import load_engine
from moosearch.design.formats import family_formats
from moosearch.design.presets import precision_formats, preset_names
from moosearch.models.load import load_language_model

ENGINE = load_engine("llama.cpp")
HEADLINE = ("Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q5_0", "Q4_K_M", "Q4_K_S", "Q4_0", "Q3_K_M", "Q2_K")
# Each fitted figure's starting value, and the factor by which it may move for the price of a 10 % error.
# The roles' shares and the blocks' excesses start from what a profile of SmolLM2 135M showed.
STARTS = {
    "kl_per_noise": (7.5, 100.0),
    "noise_exponent": (1.0, 1.2),
    "imatrix_factor": (0.8, 2.0),
    "first_block_excess": (1.5, 3.0),
    "last_block_excess": (6.0, 2.0),
    "attn_v": (14.2, 2.0),
    "attn_output": (3.2, 2.0),
    "ffn_down": (25.0, 2.0),
}
# Presets of two small models, measured with llama-perplexity --kl-divergence on WikiText-2.
SMALL_MODELS = {
    "smollm2-135m": {"Q4_0": 0.239, "Q3_K_M": 0.162, "Q4_K_M": 0.047, "Q5_K_M": 0.029},
    "gpt2": {"Q3_K_M": 0.159, "Q4_K_M": 0.094, "Q5_K_M": 0.063},
}


def predictions(name, cases, figures):
    """The prior's KL for each (preset, imatrix)."""
    model = load_language_model(name)
    priors = {used: prior_sensitivity(model, ENGINE, imatrix=used, figures=figures) for used in (False, True)}
    return np.array(
        [
            sum(
                map(
                    priors[used].tensor_kl,
                    model.tensors,
                    precision_formats(model, ENGINE, preset, imatrix=used),
                )
            )
            for preset, used in cases
        ]
    )


def preset_rows(quality, hub_id):
    rows = quality[(quality.model == hub_id) & quality.format.isin(preset_names(ENGINE))]
    return rows, list(zip(rows.format, rows.method == "imatrix", strict=True))


def with_values(figures, values):
    roles = {role: values.get(role, weight) for role, weight in figures["role_weight"].items()}
    return figures | {key: value for key, value in values.items() if key in figures} | {"role_weight": roles}


def refit(quality):
    figures = prior_figures()
    rows, cases = preset_rows(quality, "meta-llama/Meta-Llama-3-8B")
    # The published logits were stored at 16 bits, so even the F16 file shows this much.
    floor = quality[
        (quality.model == "meta-llama/Meta-Llama-3-8B") & (quality.format == "F16")
    ].kl_divergence.item()
    start, spread = np.log(list(STARTS.values())).T

    def residuals(logs):
        trial = with_values(figures, dict(zip(STARTS, np.exp(logs), strict=True)))
        errors = np.log((predictions("llama-3-8b", cases, trial) + floor) / rows.kl_divergence)
        return np.append(errors / 0.1, (logs - start) / spread)

    fitted = dict(zip(STARTS, np.exp(least_squares(residuals, start, loss="soft_l1").x), strict=True))
    figures = with_values(figures, fitted) | {"size_exponent": 0.0}
    fitted["size_exponent"] = size_exponent(quality, figures)
    smoothed = quality[(quality.dataset == "smoothquant") & (quality.model == "meta-llama/Meta-Llama-3-8B")]
    kl = math.log(smoothed.perplexity.item() / smoothed.base_perplexity.item())
    fitted["activation_noise.int8"] = (kl / figures["kl_per_noise"]) ** (
        1 / figures["noise_exponent"]
    ) - family_formats("compressed-tensors")["W8A8"].noise
    return fitted


def size_exponent(quality, figures):
    """The slope, through Llama 3 8B, of each other model's median ratio to the prior against its size."""
    rows, cases = preset_rows(quality, "meta-llama/Meta-Llama-3-70B")
    # Llama 3 70B has the shapes of Llama 3.1 70B, and only perplexities.
    measured = {
        "llama-3.1-70b": (
            [(preset, True) for preset, _ in cases],
            np.log(rows.perplexity / rows.base_perplexity),
        )
    }
    measured |= {
        name: ([(p, False) for p in kl], np.array(list(kl.values()))) for name, kl in SMALL_MODELS.items()
    }
    sizes = np.log(
        [load_language_model(name).parameters / figures["reference_parameters"] for name in measured]
    )
    ratios = [np.median(np.log(kl / predictions(name, own, figures))) for name, (own, kl) in measured.items()]
    return -float(sizes @ ratios / (sizes @ sizes))


def report(quality, name, hub_id, presets):
    rows, _ = preset_rows(quality, hub_id)
    rows = rows[rows.method.isna() & rows.format.isin(presets)].sort_values("kl_divergence")
    predicted = predictions(name, [(preset, False) for preset in rows.format], prior_figures())
    factors = np.exp(np.abs(np.log(predicted / rows.kl_divergence)))
    cells = zip(rows.format, rows.kl_divergence, predicted, factors, strict=True)
    print()
    print_table(
        [name, "published KL", "prior", "off by a factor of"],
        [(preset, f"{kl:.3g}", f"{own:.3g}", f"{factor:.2f}") for preset, kl, own, factor in cells],
    )
    order = "the published order" if (np.diff(predicted) > 0).all() else "ANOTHER ORDER"
    print(f"\nMedian factor {np.median(factors):.2f}, in {order}.")


def main():
    quality = pd.read_csv(reference_file("measurements/quality.csv"))
    fitted = refit(quality[~quality.model.str.contains("Llama-2")])
    print_table(["figure", "refitted"], [(key, f"{value:.3g}") for key, value in fitted.items()])
    report(quality, "llama-3-8b", "meta-llama/Meta-Llama-3-8B", HEADLINE)
    report(quality, "llama-2-7b", "meta-llama/Llama-2-7b-hf", HEADLINE)


if __name__ == "__main__":
    main()
