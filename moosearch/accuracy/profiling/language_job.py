"""What a language model's profile is to measure, and on which tokens."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from moosearch.accuracy.profile_file import shape_fingerprint
from moosearch.accuracy.profiling.costs import BRIDGED
from moosearch.accuracy.profiling.curvature import Curvature
from moosearch.accuracy.profiling.narrowing_costs import NarrowingJob
from moosearch.accuracy.profiling.sample_text import Sample
from moosearch.accuracy.quantisers import ggml
from moosearch.accuracy.quantisers.imatrix import Importance
from moosearch.design.engines import Engine
from moosearch.design.formats import Format
from moosearch.design.pruning import DROP
from moosearch.errors import InputError, MissingExtraError
from moosearch.models.language import LanguageModel
from moosearch.models.tensors import Tensor

#: Longer samples are swept in rounds of this many windows, so memory does not grow with them.
WINDOWS_A_ROUND = 4
#: Pruning takes a forward pass for each block and level, so it gets the openings of a few windows.
_PRUNING_WINDOW_TOKENS, _MOST_PRUNING_WINDOWS = 128, 16


@dataclass(frozen=True, kw_only=True)
class LanguageJob:
    model: LanguageModel
    sample: Sample
    formats: list[Format]
    kv_formats: list[str]
    levels: list[str]
    #: Whether llama.cpp's formats get an importance matrix. Without one here, the sample's own is taken.
    is_weighted: bool
    importance: Importance
    #: What compensated rounding and repair learn from, if either is to be priced.
    calibration: Sample | None
    compensates: bool
    narrowing: NarrowingJob | None

    @property
    def rounds(self) -> list[list[Any]]:
        windows = self.sample.windows
        return [windows[start : start + WINDOWS_A_ROUND] for start in range(0, len(windows), WINDOWS_A_ROUND)]

    @property
    def pruning_windows(self) -> list[Any]:
        count = max(min(math.ceil(len(self.sample.windows) / 2), _MOST_PRUNING_WINDOWS), self.sample.texts)
        return [window[:_PRUNING_WINDOW_TOKENS] for window in self.sample.windows[:count]]

    @property
    def priced_levels(self) -> list[str]:
        """A build that compensates its rounding also bridges the blocks that it drops."""
        return [*self.levels, BRIDGED] if self.compensates and DROP in self.levels else self.levels

    def digest(self, checksum: int) -> str:
        tokens = [
            [w.tolist() for w in sample.windows] for sample in (self.sample, self.calibration) if sample
        ]
        narrowings = self.narrowing and self.narrowing.narrowings
        options = (
            self.formats,
            self.kv_formats,
            self.priced_levels,
            self.is_weighted,
            tokens,
            self.compensates,
            narrowings,
        )
        digest = hashlib.sha256(repr((shape_fingerprint(self.model), checksum, options)).encode())
        for values in self.importance.values():
            digest.update(values.tobytes())
        return digest.hexdigest()

    def importance_of(self, tensor: Tensor, curvature: Curvature) -> Any:
        if self.importance or not self.is_weighted:
            return self.importance.get(tensor.name)
        # llama-imatrix leaves out the embedding and the head.
        return None if tensor.block is None else curvature.mean_squares(tensor.shape.experts)


def can_weigh(engines: Sequence[Engine]) -> bool:
    """Whether some engine has llama.cpp's formats, and its library is here to round them by importance."""
    formats = (fmt for engine in engines for fmt in engine.formats.values())
    return any(fmt.quantiser == "ggml" and ggml.can_round(fmt.name, weighted=True) for fmt in formats)


def available_formats(engines: Sequence[Engine], *, weighted: bool) -> tuple[list[Format], list[str]]:
    """The lossy formats that can be rounded to here, and a note on any that cannot."""
    built = (f for engine in engines for f in engine.built_formats(imatrix=weighted))
    lossy = list(dict.fromkeys(f for f in built if not f.is_lossless))
    lacking = [f for f in lossy if f.quantiser == "ggml" and not ggml.can_round(f.name, weighted=weighted)]
    if weighted and not any(fmt.quantiser == "ggml" for fmt in lossy):
        raise InputError("An importance matrix is for llama.cpp's formats. Leave it out, or add that engine.")
    if weighted and lacking:
        raise MissingExtraError(f"An importance matrix needs llama.cpp's ggml library. {ggml.INSTALL_ADVICE}")
    names = ", ".join(fmt.name for fmt in lacking)
    notes = [f"{names} were not measured, for lack of llama.cpp's ggml library. {ggml.INSTALL_ADVICE}"]
    return [fmt for fmt in lossy if fmt not in lacking], notes if lacking else []
