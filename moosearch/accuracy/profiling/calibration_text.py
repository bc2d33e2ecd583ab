"""The text that rounding and repair learn from in a profile, and the folder for its statistics."""

import contextlib
import math
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from moosearch.accuracy.compensation.statistics import calibration_tokens
from moosearch.accuracy.profiling.calibration_sweep import calibration_sample
from moosearch.accuracy.profiling.sample_text import MAX_TEXT_BYTES, Sample, draw_sample, opening, share_seen
from moosearch.accuracy.profiling.torch_model import load_pretrained
from moosearch.errors import InputError
from moosearch.inputs.text import read_text
from moosearch.models.language import LanguageModel

#: Any two texts may share a stock phrase. Past this share, they are taken to overlap.
_MOST_SHARE_SEEN = 0.25
#: Less than this is not worth calibrating on, in characters.
_SHORTEST_REST = 2000
#: A build takes half of its tokens from the user's text, and so does a profile that prices only repair. One
#: on few tokens is meant to be quick, so it learns from at most this many for each.
_MOST_LEARNT_FOR_EACH = 8
#: Of a short text, one window in this many prices the repair, and the others are learnt from.
_WINDOWS_FOR_EACH_PRICED = 4


@dataclass(frozen=True)
class CalibrationText:
    #: With none, it is what follows the profile's tokens in the profile's own texts.
    files: Sequence[Path]
    tokens: int | None = None
    #: Keeps the statistics for a build. With none, they lie beside the profile until it is finished.
    work: Path | None = None
    #: Whether compensated rounding is priced. Otherwise only the repair of pruning learns from the text.
    compensates: bool = True

    def wanted_tokens(self, model: LanguageModel, profile_tokens: int) -> int:
        if self.tokens or self.compensates or self.files:
            return self.tokens or calibration_tokens(model)
        return min(calibration_tokens(model) // 2, _MOST_LEARNT_FOR_EACH * profile_tokens)

    def draw(
        self, model: LanguageModel, checkpoint: Path, profiled: Mapping[str, str], sample: Sample
    ) -> tuple[Sample, list[Any]]:
        """The tokens to learn from, and other windows of the ``profiled`` texts to price the result on.

        Rounding and repair do better on the tokens that they have seen, so those must not price them. The
        windows are those of the profile's ``sample``, unless that leaves too little to learn from.
        """
        if self.compensates or self.files:
            return self._beside(model, checkpoint, profiled, sample), sample.windows
        tokens = sample.tokens + self.wanted_tokens(model, sample.tokens)
        drawn = draw_sample(profiled, checkpoint, tokens, model.max_context)
        if min(Counter(drawn.text_of_window).values()) < _WINDOWS_FOR_EACH_PRICED:
            length = min(map(len, drawn.windows)) // _WINDOWS_FOR_EACH_PRICED
            drawn = draw_sample(profiled, checkpoint, tokens, length)
        most_priced = math.ceil(sample.tokens / sample.texts / len(drawn.windows[0]))
        unpriced = {
            text: min(count // _WINDOWS_FOR_EACH_PRICED, most_priced)
            for text, count in Counter(drawn.text_of_window).items()
        }
        priced, learnt, text_of_learnt = [], [], []
        for window, text in zip(drawn.windows, drawn.text_of_window, strict=True):
            if unpriced[text]:
                unpriced[text] -= 1
                priced.append(window)
            else:
                learnt.append(window)
                text_of_learnt.append(text)
        return Sample(learnt, text_of_learnt, drawn.fingerprint), priced

    def _beside(
        self, model: LanguageModel, checkpoint: Path, profiled: Mapping[str, str], sample: Sample
    ) -> Sample:
        """Tokens that are not in ``sample``, which was drawn from ``profiled``."""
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
                "The calibration text repeats the profile's text, which would flatter the design. Give "
                "other text as --calibration-text."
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
