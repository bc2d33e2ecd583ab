"""Refit the accuracy prior, and test it with each family of models left out in turn.

It prints the refitted figures, which belong in ``moosearch/accuracy/data/prior.yaml``. The shares of roles
and blocks come from the KL of single tensors, and the other figures from that of whole models.

Needs the published measurements in ../shared.
"""

import argparse
from collections import Counter, defaultdict

import numpy as np
import yaml
from common import print_table
from prior_data import SMOLLM2_EXCESSES, SMOLLM2_ROLES, cases, model_of, tensor_tables
from scipy.optimize import least_squares, nnls

from moosearch.accuracy import prior

MLP = ("ffn_gate", "ffn_up", "ffn_down")
OWN_ROLES = (*SMOLLM2_ROLES, "attn_gate", "ssm_out", "ssm_alpha", "ssm_beta")
# Each figure's start, and the factor by which it may move for the price of one model that is 40 % off.
STARTS = {
    "kl_per_noise": (6.0, 100.0),
    "size_exponent": (0.25, 1.5),
    "imatrix_factor": (0.75, 1.15),
    "codebook_factor": (0.75, 1.5),
    "dense": (2e-4, 3.0),
    "experts": (6e-4, 3.0),
}


def table_figures(table, figures):
    """What one model's tensors say. A role's weight is beside the mean of its block's dense MLP."""
    blocks = table.pivot_table(index="block", columns="role", values="kl")
    found = {}
    if "ffn_up" in blocks:
        beside = blocks.div(blocks[list(MLP)].mean(axis=1), axis=0).median()
        found |= {role: beside[role] for role in OWN_ROLES if role in beside}
    elif (table.group_size > 1).mean() < 0.01:
        # A token goes through 8 routed experts and 1 shared one of the same size.
        routed, shared = (
            blocks[[f"{role}_{kind}" for role in MLP]].sum().sum() for kind in ("exps", "shexp")
        )
        found["sharing_exponent"] = np.log(routed / shared) / np.log(8)
    sums, place = blocks.sum(axis=1).to_numpy(), np.arange(len(blocks))
    shapes = [
        place * 0 + 1,
        np.exp(-place / figures["first_blocks"]),
        np.exp(-place[::-1] / figures["last_blocks"]),
    ]
    level, *excesses = nnls(np.transpose(shapes) / sums[:, None], np.ones(len(sums)))[0]
    found |= zip(
        ("first_block_excess", "last_block_excess"), np.maximum(np.divide(excesses, level), 0.1), strict=True
    )
    ends = table[table.block.isna()].set_index("role").kl / sums.sum()
    return found | (
        {"looked_up": ends["token_embd"], "multiplied": ends["output"]} if "output" in ends else {}
    )


def fit_shares(observed, figures):
    """The geometric mean over makers of that over their models. What no model shows keeps its figure."""
    logs = defaultdict(lambda: defaultdict(list))
    for family, found in observed:
        # Qwen's hybrids are one architecture.
        for key, value in found.items():
            logs[key]["hybrid" if family.startswith("Qwen3.") else family].append(np.log(value))
    means = {key: float(np.exp(np.mean([np.mean(own) for own in by.values()]))) for key, by in logs.items()}
    nested = {"role_weight": OWN_ROLES, "end_weight": ("looked_up", "multiplied")}
    fitted = {
        name: figures[name] | {key: means[key] for key in keys if key in means}
        for name, keys in nested.items()
    }
    return fitted | {key: value for key, value in means.items() if key in figures}


def predictor(all_cases, figures):
    """A function from figures to each case's KL, for the shares of ``figures``."""
    models = {case.model: model_of(case.model) for case in all_cases}
    shares = {name: prior.tensor_shares(model, figures) for name, model in models.items()}
    sizes = {name: prior.effective_parameters(model) for name, model in models.items()}
    kinds = {name: "experts" if model.has_experts else "dense" for name, model in models.items()}
    mixes = []
    for case in all_cases:
        by_shape, formats = Counter(), {}
        for tensor, fmt in zip(models[case.model].tensors, case.formats, strict=True):
            by_shape[key := (fmt.name, tensor.shape.columns)] += shares[case.model][tensor.name]
            formats[key] = formats.get(key) or fmt.stored_as(tensor.shape)
        mixes.append(
            [(formats[key], share) for key, share in by_shape.items() if not formats[key].is_lossless]
        )

    def predict(trial):
        return np.array(
            [
                prior.model_scale(sizes[case.model], trial)
                * sum(
                    share
                    * (trial["floor_noise"][kinds[case.model]] + prior.format_noise(fmt, case.imatrix, trial))
                    for fmt, share in mix
                )
                for case, mix in zip(all_cases, mixes, strict=True)
            ]
        )

    return predict


def model_weights(all_cases):
    """Rows of one model share its error, so together they count as one."""
    rows = Counter(case.model for case in all_cases)
    return np.array([1 / rows[case.model] for case in all_cases])


def refit(all_cases, observed, left_out=lambda family: False):
    """The fitted figures, and each case's real KL over theirs."""
    figures = prior.prior_figures()
    fitted = fit_shares([pair for pair in observed if not left_out(pair[0])], figures)
    predict, real = predictor(all_cases, figures | fitted), np.array([case.kl for case in all_cases])
    weights = model_weights(all_cases) * [not left_out(case.family) for case in all_cases]
    start, spread = np.log(list(STARTS.values())).T

    def named(logs):
        values = dict(zip(STARTS, np.exp(logs).tolist(), strict=True))
        return {"floor_noise": {kind: values.pop(kind) for kind in ("dense", "experts")}} | values

    def residuals(logs):
        errors = np.log(real / predict(figures | named(logs))) / np.log(1.4)
        robust = np.sign(errors) * np.sqrt(2 * (np.hypot(1, errors) - 1))
        return np.append(np.sqrt(weights) * robust, (logs - start) / spread)

    fitted |= named(least_squares(residuals, start, ftol=1e-4).x)
    return fitted, real / predict(figures | fitted)


def held_out(all_cases, observed, group):
    groups, ratios = np.array([group(case.family) for case in all_cases]), np.zeros(len(all_cases))
    for name in np.unique(groups):
        ratios[groups == name] = refit(all_cases, observed, lambda f, name=name: group(f) == name)[1][
            groups == name
        ]
    scored = np.array([not case.is_proxy for case in all_cases])
    return groups[scored], ratios[scored], model_weights(all_cases)[scored]


def interval(ratios, weights):
    return np.quantile(ratios, [0.1, 0.9], weights=weights, method="inverted_cdf")


def median_factor(ratios):
    return float(np.exp(np.median(np.abs(np.log(ratios)))))


def report(title, groups, ratios, weights):
    """Each group is held to the interval that the other groups' errors give."""
    rows, inside = [], np.zeros(len(ratios), bool)
    for name in np.unique(groups):
        own = groups == name
        low, high = interval(ratios[~own], weights[~own])
        inside[own] = (low <= ratios[own]) & (ratios[own] <= high)
        rows.append((name, own))
    print()
    print_table(
        [title, "rows", "real over predicted", "off by a factor of", "inside the 80 % interval"],
        [
            (
                name,
                own.sum(),
                f"{np.median(ratios[own]):.2f}",
                f"{median_factor(ratios[own]):.2f}",
                f"{inside[own].mean():.0%}",
            )
            for name, own in [*rows, ("all", np.ones(len(ratios), bool))]
        ],
    )


def plain(value):
    return (
        {key: plain(own) for key, own in value.items()} if isinstance(value, dict) else float(f"{value:.3g}")
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only refit")
    quick = parser.parse_args().quick
    all_cases, figures = cases(), prior.prior_figures()
    observed = [(family, table_figures(table, figures)) for family, table in tensor_tables()]
    mlp = np.mean([SMOLLM2_ROLES[role] for role in MLP])
    excesses = dict(zip(("first_block_excess", "last_block_excess"), SMOLLM2_EXCESSES, strict=True))
    observed.append(("SmolLM2", {role: kl / mlp for role, kl in SMOLLM2_ROLES.items()} | excesses))
    print(yaml.safe_dump(plain(refit(all_cases, observed)[0]), default_flow_style=None))
    if quick:
        return
    groups, ratios, weights = held_out(all_cases, observed, lambda family: family)
    low, high = interval(ratios, weights)
    print(f"typical_factor: {median_factor(ratios):.3g}\nratio: {{low: {low:.3g}, high: {high:.3g}}}")
    report("family left out", groups, ratios, weights)
    report("maker left out", *held_out(all_cases, observed, lambda family: family[:4]))


if __name__ == "__main__":
    main()
