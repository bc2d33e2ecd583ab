"""Building GGUF files: a design, and the preset that it is compared with."""

from functools import cached_property
from pathlib import Path

from moosearch.accuracy.profiling.repairer import Repairer
from moosearch.accuracy.profiling.steps import Meter, Progress
from moosearch.accuracy.profiling.torch_model import open_network
from moosearch.accuracy.quantisers.imatrix import read_imatrix
from moosearch.accuracy.rounding_methods import PLAIN_ROUNDING
from moosearch.compression.build import write_narrowed_source
from moosearch.deploy.export.builder import Builder
from moosearch.deploy.export.gguf_source import SOURCE_FILE, sixteen_bit_gguf
from moosearch.deploy.export.materials import Materials
from moosearch.deploy.export.quantize_arguments import BASE, check_result, quantize_flags
from moosearch.deploy.export.repair import plan_digest, repair_digest, require_repairable
from moosearch.deploy.export.standalone_reorderer import reorder
from moosearch.deploy.llama_programs import find_program, make_imatrix, quantize
from moosearch.deploy.scratch import scratch_folder
from moosearch.design.plan import Plan
from moosearch.errors import InputError
from moosearch.inputs.storage import writing
from moosearch.models.language import LanguageModel
from moosearch.models.readers.gguf_file import read_gguf
from moosearch.runs.specification import Specification

MODEL_FILE, IMATRIX_FILE = "model.gguf", "imatrix.gguf"

#: ggml rounds these alike with an importance matrix and without one.
_UNWEIGHTED_FORMATS = ("Q8_0", "MXFP4")
#: A matrix holds only the mean square of each input, which settles within a few thousand tokens. An expert
#: sees a small share of the tokens, so a mixture gets more.
_IMATRIX_TOKENS, _IMATRIX_TOKENS_WITH_EXPERTS = 4096, 16_384


def imatrix_tokens(model: LanguageModel) -> int:
    """How much text an importance matrix is made from, at the least."""
    return _IMATRIX_TOKENS_WITH_EXPERTS if model.has_experts else _IMATRIX_TOKENS


def assumes_imatrix(spec: Specification) -> bool:
    """Whether the design's accuracy was predicted for rounding with an importance matrix."""
    return spec.imatrix or bool(spec.profile.get("imatrix"))


def uses_imatrix(spec: Specification, plan: Plan, materials: Materials) -> bool:
    """Whether ``llama-quantize`` gets an importance matrix for ``plan``: the design's, or a preset."""
    formats = {fmt for _, fmt in plan.stored() if not fmt.is_lossless}
    if materials.imatrix or materials.text or any(fmt.needs_imatrix for fmt in formats):
        return True
    return assumes_imatrix(spec) and any(fmt.name not in _UNWEIGHTED_FORMATS for fmt in formats)


def imatrix_notes(spec: Specification, materials: Materials) -> list[str]:
    """Check the user's importance matrix, and say so if the design's accuracy assumes none."""
    require_repairable(spec, materials)
    if spec.quantizer != PLAIN_ROUNDING:
        if materials.imatrix:
            raise InputError(
                f"--imatrix is for llama-quantize. This design ({spec.quantizer}) learns from text."
            )
        return []
    if materials.imatrix:
        read_imatrix(materials.imatrix, spec.model)
    if uses_imatrix(spec, spec.plan, materials) and not assumes_imatrix(spec):
        return ["The design's accuracy assumes no importance matrix. With one, its KL should be lower."]
    return []


class GgufBuilder(Builder):
    """Rounds with ``llama-quantize``."""

    def __init__(self, spec: Specification, materials: Materials, work: Path, tokens: int) -> None:
        find_program("llama-quantize")
        super().__init__(spec, materials, work, tokens)

    @cached_property
    def source(self) -> Path:
        """The 16-bit file."""
        path, warnings = sixteen_bit_gguf(self.spec, self.materials.gguf, self.materials.weights, self.work)
        self.warnings += warnings
        return path

    def writing_model(self) -> Path:
        return self.source

    def imatrix(self) -> Path:
        """The user's importance matrix, or one from the calibration text."""
        if self.materials.imatrix:
            return self.materials.imatrix
        out = self.work / IMATRIX_FILE
        if not out.exists():
            unfinished = self.work / f"unfinished-{IMATRIX_FILE}"
            self._make_imatrix(unfinished)
            unfinished.replace(out)
        return out

    def build(self, spec: Specification, progress: Progress | None = None) -> Path:
        """The file of a design. It appears only if every tensor has come out as designed."""
        out = self.work / f"design-{plan_digest(spec)}.gguf"
        if not out.exists():
            with scratch_folder(self.work) as scratch:
                unchecked = scratch / MODEL_FILE
                self._round(spec, unchecked, progress)
                check_result(spec, read_gguf(unchecked))
                unchecked.replace(out)
        return out

    def build_preset(self, name: str, plan: Plan) -> Path:
        """The file that ``llama-quantize`` makes for the preset ``name``, whose formats are ``plan``."""
        out = self.work / f"preset-{name}.gguf"
        if not out.exists():
            quantize([], self.source, out, name, self._imatrix_for(plan))
        return out

    def _make_imatrix(self, out: Path) -> None:
        find_program("llama-imatrix")
        make_imatrix(self.source, self.calibration_file(), out)

    def _round(self, spec: Specification, out: Path, progress: Progress | None) -> None:
        if spec.model.is_narrowed:
            source, imatrix = self._narrowed(spec, progress)
        else:
            source, imatrix = self.source, self._imatrix_for(spec.plan)
        with scratch_folder(self.work) as scratch:
            if spec.plan.dropped:
                source = _reordered(source, scratch / SOURCE_FILE, spec.plan)
                imatrix = imatrix and _reordered(imatrix, scratch / IMATRIX_FILE, spec.plan)
            quantize(quantize_flags(spec), source, out, BASE, imatrix)

    def _narrowed(self, spec: Specification, progress: Progress | None) -> tuple[Path, Path | None]:
        """A narrowed design's own 16-bit file, and its importance matrix if it is rounded with one."""
        out = self.work / f"pruned-{repair_digest(spec)}.gguf"
        imatrix = out.with_suffix(f".{IMATRIX_FILE}")
        if not out.exists():
            meter = Meter(progress, total_work=2)
            statistics = self.statistics(meter)
            network = open_network(self.checkpoint, len(spec.model.blocks))
            write_narrowed_source(
                spec.model,
                statistics=statistics,
                repairer=Repairer(statistics, network, spec.profile),
                source=self.source,
                out=out,
                imatrix=imatrix,
                advance=meter.advance,
            )
            meter.finish()
        return out, imatrix if uses_imatrix(spec, spec.plan, self.materials) else None

    def _imatrix_for(self, plan: Plan) -> Path | None:
        return self.imatrix() if uses_imatrix(self.spec, plan, self.materials) else None


def _reordered(source: Path, out: Path, plan: Plan) -> Path:
    try:
        with writing(out):
            reorder(source, out, plan.dropped, len(plan.model.blocks))
    except ValueError as error:
        raise InputError(f"{source}: blocks cannot be dropped from this file, since {error}.") from None
    return out
