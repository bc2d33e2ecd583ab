"""The text that compensated rounding learns from while it is profiled, and the folder for its statistics."""

import contextlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from moosearch.accuracy.compensation.statistics import calibration_tokens
from moosearch.accuracy.profiling.calibration_sweep import calibration_sample
from moosearch.accuracy.profiling.sample_text import MAX_TEXT_BYTES, Sample, opening, share_seen
from moosearch.accuracy.profiling.torch_model import load_pretrained
from moosearch.errors import InputError
from moosearch.inputs.text import read_text
from moosearch.models.language import LanguageModel

#: Any two texts may share a stock phrase. Past this share, they are taken to overlap.
_MOST_SHARE_SEEN = 0.25
#: Less than this is not worth calibrating on, in characters.
_SHORTEST_REST = 2000


@dataclass(frozen=True)
class CalibrationText:
    #: With none, it is what follows the profile's tokens in the profile's own texts.
    files: Sequence[Path]
    tokens: int | None = None
    #: Keeps the statistics for a build. With none, they lie beside the profile until it is finished.
    work: Path | None = None

    def draw(
        self, model: LanguageModel, checkpoint: Path, profiled: Mapping[str, str], sample: Sample
    ) -> Sample:
        """Tokens that are not in ``sample``, which was drawn from ``profiled``.

        Compensation does better on the tokens that it has seen, so those must not price it.
        """
        tokenizer = load_pretrained(checkpoint, "AutoTokenizer")
        decode = partial(tokenizer.decode, clean_up_tokenization_spaces=False)
        if self.files:
            texts = {str(path): read_text(path, MAX_TEXT_BYTES) for path in self.files}
        else:
            texts = {}
            for number, (place, content) in enumerate(profiled.items()):
                pairs = zip(sample.windows, sample.text_of_window, strict=True)
                used = sum(len(window) for window, text in pairs if text == number)
                tokens = tokenizer(opening(content, used), add_special_tokens=False, verbose=False)[
                    "input_ids"
                ]
                texts[place] = content[len(decode(tokens[:used])) :]
                if len(texts[place]) < _SHORTEST_REST:
                    raise InputError(
                        f"{place}: too little of it is left after the profile's {used:,} tokens, and gptq is "
                        f"best calibrated on {calibration_tokens(model):,} more. Give a longer text, or "
                        "--calibration-text."
                    )
        drawn = calibration_sample(model, checkpoint, texts, self.tokens)
        seen = " ".join(map(decode, drawn.windows))
        if share_seen(sample.fingerprint, seen) > _MOST_SHARE_SEEN:
            raise InputError(
                "The calibration text repeats the profile's text, which would flatter gptq. Give other text "
                "as --calibration-text."
            )
        return drawn

    @contextlib.contextmanager
    def work_folder(self, profile: Path) -> Iterator[Path]:
        """After a failure or an interruption the folder stays, so that the next call goes on from it."""
        if self.work:
            yield self.work
            return
        folder = profile.with_name(f".{profile.name}.statistics")
        yield folder
        shutil.rmtree(folder, ignore_errors=True)
