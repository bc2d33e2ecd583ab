"""The model and the text on which plans are measured.

The text is cut into windows. Plans are selected on the first windows. The last are *held out*: only the start
and the winner are measured on them, so that the reported gain is not flattered by the selection.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from moosearch.accuracy.compensation.statistics import calibration_tokens
from moosearch.accuracy.profiling.sample_text import fingerprint, share_seen, tokenise
from moosearch.accuracy.profiling.torch_model import load_pretrained
from moosearch.arrays import Genes
from moosearch.deploy.refine.meter import Checkpoint, measure
from moosearch.deploy.refine.space import PlanSpace
from moosearch.errors import InputError
from moosearch.inputs.text import PathLike
from moosearch.models.readers.checkpoint import weights_checksum
from moosearch.runs.specification import Specification
from moosearch.search.workers import Workers

# These two are choices. 32 windows give each round of the default budget new text, and each held-out window
# costs two measurements beyond the budget.
_MOST_WINDOWS = 40
_MOST_HELD_OUT_WINDOWS = 8
# A standard error needs two held-out windows, and at most half of the text is held out.
_FEWEST_WINDOWS = 4
# Any two texts may share a stock phrase. If they share more than this, they are taken to be the same text.
_MOST_SHARE_SEEN = 0.1

#: [window, token]
Windows = list[list[int]]


@dataclass(frozen=True)
class Bench:
    """Measures the plans of one space on the windows of one text."""

    space: PlanSpace
    checkpoint: Checkpoint
    workers: Workers
    #: The tokens that plans are selected on.
    windows: Windows
    #: The tokens that only the answer is judged on.
    held_out: Windows

    def measure(self, plans: Genes, window: int) -> list[float]:
        """[plan]: each plan's KL on the window of that number."""
        return self._divergences(plans, self.windows[window])

    def judge(self, plans: Genes) -> list[list[float]]:
        """[held-out window, plan]: each plan's KL on each held-out window."""
        return [self._divergences(plans, window) for window in self.held_out]

    def cautions(self, spec: Specification) -> list[str]:
        """Warnings of what makes the measurements misleading for the design that ``spec`` describes."""
        tokenizer = load_pretrained(self.checkpoint.folder, "AutoTokenizer")
        selection_text = tokenizer.decode(np.ravel(self.windows).tolist())
        held_out_text = tokenizer.decode(np.ravel(self.held_out).tolist())
        cautions = []
        if share_seen(fingerprint(held_out_text), selection_text) > _MOST_SHARE_SEEN:
            cautions.append(
                "Warning: the text repeats itself, so the held-out KL flatters the refined design."
            )
        if share_seen(spec.profile.get("text_fingerprint", ()), held_out_text) > _MOST_SHARE_SEEN:
            cautions.append(
                "Warning: the profile was measured on the held-out text, which flatters the start."
            )
        if spec.quantizer == "awq":
            cautions.append("Warning: plans were measured with plain rounding, not with awq.")
        calibrated, wanted = sum(map(len, self.checkpoint.calibration)), calibration_tokens(spec.model)
        if self.checkpoint.is_compensated and 2 * calibrated < wanted:
            cautions.append(
                f"Warning: the text left only {calibrated:,} tokens to calibrate GPTQ on. A build on "
                f"{wanted:,} will have a lower KL than was measured."
            )
        return cautions

    def race_name(self, seed: int) -> str:
        """The name under which a race on this bench is saved.

        It is a digest of everything that would change a measurement or the next round. So a race is resumed
        only by a call that would have made the same measurements.
        """
        checkpoint = self.checkpoint
        imatrix_digest = _file_digest(checkpoint.imatrix) if checkpoint.imatrix else None
        facts: tuple[object, ...] = (
            weights_checksum(checkpoint.folder),
            imatrix_digest,
            self.windows,
            self.held_out,
            seed,
            self.space.start.tolist(),
            [str(limit) for limit in self.space.limits],
        )
        if checkpoint.calibration:
            facts += (checkpoint.calibration, checkpoint.is_compensated)
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

    def _divergences(self, plans: Genes, window: list[int]) -> list[float]:
        """Each plan's KL on these tokens. Each worker takes an equal part of the plans."""
        designs = self.space.evaluated(plans).genes
        typed_plans = [self.space.problem.formulation.space.decode(design).plan for design in designs]
        tasks = []
        for rows in np.array_split(np.arange(len(plans)), min(self.workers.jobs, len(plans))):
            tasks.append((self.checkpoint, [typed_plans[row] for row in rows], window))
        divergences = [kl for of_task in self.workers.map(measure, tasks) for kl in of_task]
        if not np.isfinite(divergences).all():
            raise InputError(f"{self.checkpoint.folder}: the model's output is not finite. Are its weights?")
        # Rounding can take the KL of a plan that loses nothing just below 0.
        return [max(kl, 0.0) for kl in divergences]


def split_text(
    content: str, source: PathLike, folder: Path, length: int, calibration_tokens: int = 0
) -> tuple[Windows, Windows, Windows]:
    """The windows of a text that plans are selected on, those that are held out, and those for calibration.

    Args:
        content: The text.
        source: The file that it is from, for messages.
        folder: The checkpoint whose tokenizer is used.
        length: The number of tokens in a window.
        calibration_tokens: How many tokens to set aside for GPTQ, which flatters itself on those that it has
            seen. It gets at most half of a short text.
    """
    windows = tokenise(content, str(source), folder, _MOST_WINDOWS * length + calibration_tokens, length)[
        0
    ].tolist()
    set_aside = min(calibration_tokens // length, max(len(windows) // 2, len(windows) - _MOST_WINDOWS))
    calibration, windows = windows[:set_aside], windows[set_aside:]
    if len(windows) < _FEWEST_WINDOWS:
        fewest = 2 * _FEWEST_WINDOWS if calibration_tokens else _FEWEST_WINDOWS
        raise InputError(
            f"{source}: too short. refine needs {fewest} windows of {length} tokens, and makes use "
            f"of {_MOST_WINDOWS + calibration_tokens // length}. Give more text, or fewer tokens."
        )
    held_out_count = min(_MOST_HELD_OUT_WINDOWS, len(windows) // 2)
    return windows[:-held_out_count], windows[-held_out_count:], calibration


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
