"""Predicted against measured KL of random mixed plans on a real mixture of experts, Granite 3.1 1B-A400M. The
plans are measured in PyTorch, with the routing free to change, on text that the profile never saw.

Needs the "profile" extra, llama.cpp on PATH, the model from the Hub, and about five processor minutes.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import print_table
from real_models import cost_of, remembered, sized_command_line
from scipy.stats import spearmanr

import moosearch as ms
from moosearch.accuracy.profile_file import read_profile
from moosearch.accuracy.profiling.sample_text import tokenise
from moosearch.accuracy.profiling.torch_model import open_network
from moosearch.accuracy.profiling.weights import Weight, weights_of
from moosearch.accuracy.quantisers.rounding import round_weights
from moosearch.design.engines import load_engine
from moosearch.design.formats import Format
from moosearch.models.language import LanguageModel
from moosearch.models.load import load_language_model
from moosearch.models.readers.checkpoint import checkpoint_folder

MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"
#: These round quickly, and span the range.
FORMATS = [load_engine("llama.cpp").formats[name] for name in ("Q8_0", "Q5_0", "Q4_0", "Q3_K")]
PLANS, PROFILE_TOKENS = 12, 1024


def random_plans(model: LanguageModel) -> list[dict[str, Format]]:
    """Each plan draws its own odds for the formats, and then a format for each tensor."""
    rng = np.random.default_rng(1)
    return [
        {t.name: FORMATS[rng.choice(len(FORMATS), p=odds)].stored_as(t.shape) for t in model.tensors}
        for odds in rng.dirichlet(np.full(len(FORMATS), 0.3), PLANS)
    ]


class Rounded:
    """Some weights, which can be put in any plan's formats."""

    def __init__(self, weights: list[Weight]) -> None:
        self._weights = weights
        self._values: dict[Any, Any] = {(w.tensor.name, None): w.matrices.clone() for w in weights}

    def apply(self, plan: dict[str, Format]) -> None:
        for weight in self._weights:
            name = weight.tensor.name
            if (key := (name, plan.get(name))) not in self._values:
                rows = self._values[name, None].flatten(0, 1)
                self._values[key] = rows.clone()
                for part in self._values[key].split(256):
                    part.numpy()[:] = round_weights(part.numpy(), plan[name])
            weight.matrices.copy_(self._values[key].view_as(weight.matrices))


def measure_plans(text: Path, model: LanguageModel, tokens: int) -> list[float]:
    """All plans go through a block together, so each tensor is rounded once to each format."""
    folder, plans = checkpoint_folder(model.source), [{}, *random_plans(model)]
    windows, _ = tokenise(text.read_text("utf-8"), text.name, folder, tokens, model.max_context)
    network = open_network(folder, len(model.blocks))
    ends, states = Rounded(weights_of(model, None, network.module)), []
    for plan in plans:
        ends.apply(plan)
        states.append([network.embed(window) for window in windows])
    for index in range(network.depth):
        block = network.block(index)
        inner = Rounded(weights_of(model, index, block))
        for plan, own in zip(plans, states, strict=True):
            inner.apply(plan)
            own[:] = [network.run_block(index, block, hidden) for hidden in own]
    expected, measured = [], []
    for plan, own in zip(plans, states, strict=True):
        ends.apply(plan)
        logits = [network.logits(hidden) for hidden in own]
        expected = expected or logits
        measured.append(float(np.mean([kl.mean() for kl in map(network.divergences, expected, logits)])))
    return measured[1:]


def main() -> None:
    arguments = sized_command_line(__doc__, test_tokens=512)
    name, work, tokens = arguments.tiny or MODEL, arguments.work, arguments.test_tokens
    model, stem = load_language_model(name), Path(name).name
    options = {"engine": "llama.cpp", "pruning": False, "tokens": PROFILE_TOKENS}
    job = partial(ms.profile, name, text=work / "profile.txt", out=work / f"{stem}.mixed.json", **options)
    cost = remembered(work / f"{stem}.mixed-cost.json", partial(cost_of, job))
    measured = np.array(
        remembered(
            work / f"{stem}.plans-{tokens}.json", partial(measure_plans, work / "test.txt", model, tokens)
        )
    )
    profile = read_profile(work / f"{stem}.mixed.json", model)
    predicted = np.array(
        [sum(profile.tensor_kl(t, plan[t.name]) for t in model.tensors) for plan in random_plans(model)]
    )
    print_table(["measured KL", "predicted"], np.round(sorted(zip(measured, predicted, strict=True)), 4))
    print(
        f"\nSpearman {spearmanr(predicted, measured).statistic:.3f}, median error "
        f"{np.median(np.abs(predicted / measured - 1)):.0%}. "
        f"The profile took {cost['seconds']:.0f} processor seconds and {cost['gb']:.1f} GB."
    )


if __name__ == "__main__":
    main()
