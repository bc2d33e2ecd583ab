"""Fits the figures of the accuracy prior to some of the measured models.

The shares of roles and blocks come from the KL of single tensors, and the other figures from that of whole
models. `prior.py` and `mix_gain.py` use this to leave models out.
"""

from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pandas as pd
from prior_data import (
    ENGINE,
    cases,
    maker_of,
    measured_models,
    measured_shares,
    model_of,
    profile_of,
    profiled_models,
)
from scipy.optimize import least_squares, nnls

from moosearch.accuracy import prior

MLP = ("ffn_gate", "ffn_up", "ffn_down")
ATTENTION = ("attn_q", "attn_k", "attn_v", "attn_output")
RECURRENT = ("ssm_qkv", "attn_gate", "ssm_out", "ssm_alpha", "ssm_beta")
ENDS = ("looked_up", "multiplied", "tied")
#: Each figure's start, and the factor by which it may move for the price of one model that is 40 % off.
STARTS = {
    "kl_per_noise": (6.0, 100.0),
    "size_exponent": (0.25, 1.5),
    "imatrix_factor": (0.75, 1.15),
    "codebook_factor": (0.75, 1.5),
    "dense": (1e-4, 3.0),
    "experts": (6e-4, 3.0),
}


@cache
def observed_figures(name):
    """What one model's tensors say of the figures of the shares."""
    model, shares, figures = model_of(name), measured_shares(name), prior.prior_figures()
    inner = [tensor for tensor in model.tensors if tensor.block is not None]
    rows = [(t.block, prior.weighted_role(t, model.blocks[t.block]), shares[t.name]) for t in inner]
    blocks = pd.DataFrame(rows, columns=["block", "role", "kl"]).pivot(index="block", columns="role").kl
    found = _role_figures(blocks, model) | _depth_figures(blocks.sum(axis=1).to_numpy(), figures)
    for tensor in model.tensors:
        if tensor.block is None and not prior.has_fragile_head(model):
            found[prior.end_kind(tensor)] = shares[tensor.name] / blocks.sum().sum()
    return found


def _role_figures(blocks, model):
    """Each role's weight beside the mean matrix of its block's MLP, in the median block."""
    parts = {role: blocks.filter(regex=f"^{role}(_exps|_shexp)?$") for role in MLP}
    if any(part.empty for part in parts.values()):
        return {}
    merged = blocks.assign(**{role: part.sum(axis=1) for role, part in parts.items()})
    beside = merged.div(merged[list(MLP)].mean(axis=1), axis=0).median()
    found = {role: beside[role] for role in (*MLP, *ATTENTION, *RECURRENT) if role in beside}
    if "ffn_up_shexp" in blocks:
        active = {tensor.shape.role: tensor.shape.active_parameters for tensor in model.tensors}
        routed, shared = (blocks.filter(like=kind).sum().sum() for kind in ("_exps", "_shexp"))
        sizes = active["ffn_up_exps"] / active["ffn_up_shexp"]
        found["sharing_exponent"] = np.log(routed / shared) / np.log(sizes)
    return found


def _depth_figures(of_blocks, figures):
    place = np.arange(len(of_blocks))
    first, last = np.exp(-place / figures["first_blocks"]), np.exp(-place[::-1] / figures["last_blocks"])
    curves = np.column_stack([np.ones(len(place)), first, last])
    level, *excesses = nnls(curves / of_blocks[:, None], np.ones(len(place)))[0]
    first_excess, last_excess = np.maximum(np.divide(excesses, level), 0.1)
    return {"first_block_excess": first_excess, "last_block_excess": last_excess}


def fit_shares(names):
    """The median over makers of the geometric mean over their models.

    A role that none of the models has is left out, and so goes by the usual roles that it counts as.
    """
    logs = defaultdict(lambda: defaultdict(list))
    for name in names:
        for key, value in observed_figures(name).items():
            logs[key][maker_of(name)].append(np.log(value))
    typical = {
        key: float(np.exp(np.median([np.mean(of_maker) for of_maker in by_maker.values()])))
        for key, by_maker in logs.items()
    }
    figures = prior.prior_figures()
    fitted = {key: value for key, value in typical.items() if key in figures}
    fitted["role_weight"] = {
        role: typical[role] for role in (*ATTENTION, *MLP, *RECURRENT) if role in typical
    }
    fitted["end_weight"] = {kind: typical.get(kind, figures["end_weight"][kind]) for kind in ENDS}
    return fitted


@cache
def _stored_formats(case):
    """Each lossy format of a case's plan, with the numbers of the tensors that it stores."""
    numbers = defaultdict(list)
    for number, (_, fmt) in enumerate(case.plan.stored()):
        if not fmt.is_lossless:
            numbers[fmt].append(number)
    return dict(numbers)


def format_shares(some_cases, figures):
    """For each case, each of its lossy formats with the share of the model's KL that lies in it."""
    by_model = {}
    for name in {case.model for case in some_cases}:
        shares = prior.tensor_shares(model_of(name), figures)
        by_model[name] = np.array([shares[tensor.name] for tensor in model_of(name).tensors])
    return [
        [(fmt, by_model[case.model][numbers].sum()) for fmt, numbers in _stored_formats(case).items()]
        for case in some_cases
    ]


def model_weights(some_cases):
    """Rows of one model share its error, so together they count as one."""
    rows = Counter(case.model for case in some_cases)
    return np.array([1 / rows[case.model] for case in some_cases])


def robust(errors):
    """Residuals whose squares grow as the errors do beyond 1, so that one odd model cannot pull a fit far."""
    return np.sign(errors) * np.sqrt(2 * (np.hypot(1, errors) - 1))


def fit_scale(some_cases, figures):
    """The figures that turn the formats' noise into KL, for the shares of ``figures``."""
    mixes, real = format_shares(some_cases, figures), np.array([case.kl for case in some_cases])
    models = [model_of(case.model) for case in some_cases]
    size_of = {
        model.name: prior.effective_parameters(model)
        for model in map(model_of, {case.model for case in some_cases})
    }
    weights = np.sqrt(model_weights(some_cases))
    start, spread = np.log(list(STARTS.values())).T

    def named(logs):
        values = dict(zip(STARTS, np.exp(logs).tolist(), strict=True))
        floors = {kind: values.pop(kind) for kind in ("dense", "experts")}
        return {"floor_noise": floors} | values

    def predicted(case, model, mix, trial):
        floor = prior.floor_noise(model, trial)
        noise = 0.0
        for fmt, share in mix:
            noise += share * prior.with_floor(prior.format_noise(fmt, case.imatrix, trial), floor)
        return prior.model_scale(size_of[model.name], trial) * noise

    def residuals(logs):
        trial = figures | named(logs)
        kl = [predicted(*row, trial) for row in zip(some_cases, models, mixes, strict=True)]
        return np.append(weights * robust(np.log(real / kl) / np.log(1.4)), (logs - start) / spread)

    return named(least_squares(residuals, start, ftol=1e-4).x)


def fit_fragile_head(names, figures):
    """How many times its usual KL a fragile head costs. It is 1 if none of these models has one."""
    factors = []
    for name in set(names) & set(profiled_models()):
        if prior.has_fragile_head(model := model_of(name)):
            usual = figures | {"fragile_head": 1.0}
            of_head = prior.prior_sensitivity(model, ENGINE, figures=usual).tensors["token_embd"]
            # The presets keep the head in Q6_K, so their KL is right with the factor for that format.
            factors.append(profile_of(name).loc["token_embd", "Q6_K"] / of_head["ggml/Q6_K"])
    return {"fragile_head": float(np.median(factors)) if factors else 1.0}


def fit_range(names):
    """The sizes and the kinds of model that have a measured KL. Others get a wider interval."""
    models = [model_of(name) for name in names]
    sizes = [prior.effective_parameters(model) for model in models]
    kinds = sorted({prior.model_kind(model) for model in models})
    return {"measured_parameters": {"least": min(sizes), "most": max(sizes)}, "measured_kinds": kinds}


def refit(is_left_out=lambda name: False):
    """The fitted figures, from all the models but those whose names ``is_left_out`` accepts."""
    with_tensors = [name for name in measured_models() if not is_left_out(name)]
    fitted = fit_shares(with_tensors)
    kept = [case for case in cases() if not is_left_out(case.model)]
    fitted |= fit_scale(kept, prior.prior_figures() | fitted)
    fitted |= fit_fragile_head(with_tensors, prior.prior_figures() | fitted)
    return fitted | fit_range({case.model for case in kept})


@cache
def figures_without(group_of, group):
    """All the prior's figures, refitted without the models of which ``group_of`` gives ``group``."""
    return prior.prior_figures() | refit(lambda name: group_of(name) == group)


def rounded(value):
    """Figures as the data files hold them."""
    if isinstance(value, dict):
        return {key: rounded(entry) for key, entry in value.items()}
    return value if isinstance(value, list) else float(f"{value:.3g}")
