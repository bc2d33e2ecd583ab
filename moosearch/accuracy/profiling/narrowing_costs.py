"""What narrower MLPs and fewer experts cost after repair.

The errors of pruned blocks feed each other, so their sum says little. Each narrowed model is therefore built
whole and run, on tokens that its repair has not seen. All of them go through a block together, so that it is
read once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from moosearch.accuracy.profiling.repairer import Repairer, UnseenError
from moosearch.accuracy.profiling.sample_text import WINDOW_TOKENS, tokenise
from moosearch.accuracy.profiling.steps import Results
from moosearch.accuracy.profiling.torch_model import TorchModel, in_pieces
from moosearch.accuracy.sensitivity import MeasuredNarrowing, Sensitivity
from moosearch.models.language import LanguageModel, Narrowing
from moosearch.models.narrowing import narrowed

#: Ranking a block, or repairing it, takes about as long as this many tokens take to go through it.
_REPAIR_WORK = 1024
#: The hidden states of every narrowed model are in memory together, so a long sample is cut to this.
_MOST_LIKE_WINDOWS = 16
#: The unlike text has many kinds one after another, so a few short windows are spread over it.
_UNLIKE_WINDOWS, _UNLIKE_TOKENS_READ = 4, 4096
_COSTS_STEP = "narrowed"


@dataclass(frozen=True)
class NarrowingJob:
    """The part of a profile that ranks channels and experts, and prices some narrowings."""

    model: LanguageModel
    narrowings: Sequence[Narrowing]
    like_windows: Sequence[Any]
    unlike_windows: Sequence[Any]

    @classmethod
    def on(
        cls,
        model: LanguageModel,
        narrowings: Sequence[Narrowing],
        held_out: Sequence[Any],
        unlike_text: str,
        checkpoint: Path,
    ) -> "NarrowingJob":
        """``held_out`` are windows of the profile's text that the repair does not learn from."""
        length = min(len(held_out[0]), WINDOW_TOKENS // 2)
        unlike, _ = tokenise(unlike_text, "unlike text", checkpoint, _UNLIKE_TOKENS_READ, length)
        spread = list(unlike[:: max(len(unlike) // _UNLIKE_WINDOWS, 1)][:_UNLIKE_WINDOWS])
        return cls(model, narrowings, held_out[:_MOST_LIKE_WINDOWS], spread)

    @property
    def work(self) -> int:
        """All that `measure` tells ``advance``."""
        tokens = sum(map(len, [*self.like_windows, *self.unlike_windows]))
        return len(self.model.blocks) * (_REPAIR_WORK + (len(self.narrowings) + 1) * (tokens + _REPAIR_WORK))

    def is_done(self, results: Results) -> bool:
        return _COSTS_STEP in results.done

    def measure(
        self, repairer: Repairer, network: TorchModel, results: Results, advance: Callable[[float], None]
    ) -> None:
        """Add each block's rankings to ``results``, and then the costs."""
        models = [narrowed(self.model, narrowing) for narrowing in self.narrowings]
        try:
            for index in range(network.depth):
                if (step := f"rank {index}") not in results.done:
                    results.add({step: repairer.rankings_of(index, models)})
                repairer.adopt(results.done[step])
                advance(_REPAIR_WORK)
            windows = [*self.like_windows, *self.unlike_windows]
            results.add({_COSTS_STEP: {"kl": narrowing_costs(repairer, network, models, windows, advance)}})
        except UnseenError as error:
            results.add({_COSTS_STEP: {"failure": str(error)}})

    def added_to(self, sensitivity: Sensitivity, done: Mapping[str, Any]) -> Sensitivity:
        """``sensitivity`` with the costs and the rankings among the finished steps ``done``."""
        if failure := done[_COSTS_STEP].get("failure"):
            return replace(sensitivity, notes=[*sensitivity.notes, f"No narrowing was measured: {failure}"])
        like, measured = len(self.like_windows), []
        for narrowing, sums in zip(self.narrowings, done[_COSTS_STEP]["kl"], strict=True):
            kl, unlike_kl = _mean(sums[:like], self.like_windows), _mean(sums[like:], self.unlike_windows)
            measured.append(MeasuredNarrowing(narrowing, kl, unlike_kl))
        rankings: dict[str, dict[str, Any]] = {}
        for index in range(len(self.model.blocks)):
            for key, of_block in done[f"rank {index}"].items():
                rankings.setdefault(key, {}).update(of_block)
        details = sensitivity.details | rankings | {"narrowing_tokens": sum(map(len, self.like_windows))}
        return replace(sensitivity, narrowings=measured, details=details)


def narrowings_to_measure(
    model: LanguageModel, mlp_shares: Sequence[float], expert_shares: Sequence[float]
) -> list[Narrowing]:
    """Each share by itself, and the middle one of both kinds together, as ``model`` can really keep them."""
    wanted = [Narrowing(mlp_kept=share) for share in mlp_shares if share < 1]
    of_experts = [Narrowing(experts_kept=share) for share in expert_shares if share < 1]
    joint = []
    if wanted and of_experts:
        middle = (len(wanted) - 1) // 2, (len(of_experts) - 1) // 2
        joint.append(Narrowing(wanted[middle[0]].mlp_kept, of_experts[middle[1]].experts_kept))
    reached = (narrowed(model, narrowing).narrowing for narrowing in [*wanted, *of_experts, *joint])
    return [narrowing for narrowing in dict.fromkeys(reached) if narrowing.cuts]


def narrowing_costs(
    repairer: Repairer,
    network: TorchModel,
    models: Sequence[LanguageModel],
    windows: Sequence[Any],
    advance: Callable[[float], None] = lambda _: None,
) -> list[list[float]]:
    """[model, window]: the KL of each of the narrowed ``models``, summed over the window's tokens.

    ``advance`` is told the work just done, in tokens through one block.
    """
    original = [network.embed(window) for window in windows]
    variants = [original for _ in models]
    work = sum(map(len, windows)) + _REPAIR_WORK
    for index in range(network.depth):
        for place, model in enumerate(models):
            variants[place] = repairer.run(index, model, variants[place])
            advance(work)
        original = repairer.run(index, models[0].unpruned, original)
        advance(work)

    costs = [[0.0] * len(windows) for _ in models]
    for window, hidden in enumerate(original):
        for piece, part in enumerate(in_pieces(hidden)):
            expected = network.logits(part)
            for of_model, states in zip(costs, variants, strict=True):
                logits = network.logits(in_pieces(states[window])[piece])
                of_model[window] += float(network.divergences(expected, logits).sum())
    return costs


def _mean(sums: Sequence[float], windows: Sequence[Any]) -> float:
    """The KL a token, to four digits."""
    return float(f"{max(sum(sums), 0.0) / sum(map(len, windows)):.4g}")
