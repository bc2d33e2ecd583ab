"""Building GGUF files by our own compensated rounding, which is ``quantizer: gptq`` on llama.cpp."""

from pathlib import Path

import psutil

from moosearch.accuracy.profiling.steps import Progress
from moosearch.accuracy.rounding_methods import PLAIN_ROUNDING
from moosearch.compression.build import build_compensated, write_imatrix
from moosearch.deploy.export.gguf_builder import GgufBuilder
from moosearch.deploy.export.repair import bridged_blocks
from moosearch.runs.specification import Specification


class CompensatingBuilder(GgufBuilder):
    """A preset, or a design that is rounded plainly, still goes to ``llama-quantize``.

    Its importance matrix then comes from the statistics that our rounding has gathered from the same text.
    """

    def writing_model(self) -> Path:
        """PyTorch is here anyway, and is often quicker on a CPU. But it needs the whole model in memory."""
        single_precision_bytes = 4 * self.spec.model.unpruned.parameters
        return self.checkpoint if 2 * single_precision_bytes < psutil.virtual_memory().total else self.source

    def _make_imatrix(self, out: Path) -> None:
        write_imatrix(
            self.spec.model,
            checkpoint=self.checkpoint,
            texts=self.calibration_texts(),
            out=out,
            work=self.work,
            tokens=self.tokens,
        )

    def _round(self, spec: Specification, out: Path, progress: Progress | None) -> None:
        if spec.quantizer == PLAIN_ROUNDING:
            super()._round(spec, out, progress)
            return
        report = build_compensated(
            spec.plan,
            checkpoint=self.checkpoint,
            source=self.source,
            texts=self.calibration_texts(),
            out=out,
            work=self.work,
            tokens=self.tokens,
            progress=progress,
            profile=spec.profile,
            bridges=bool(bridged_blocks(spec)),
        )
        self.warnings += report.notes
