"""What building for any engine shares: the checkpoint, the text to calibrate on, and a folder to work in.

A design and the preset that it is compared with are built by one builder, so both learn from the same text.
Each step's result is kept in the work folder and is made only once. In a resumable folder, a build therefore
goes on where it stopped.
"""

from abc import ABC, abstractmethod
from functools import cached_property, partial
from pathlib import Path

from moosearch.accuracy.compensation.statistics import Statistics
from moosearch.accuracy.profiling.calibration_sweep import calibration_sample, gather_statistics
from moosearch.accuracy.profiling.repairer import Repairer
from moosearch.accuracy.profiling.steps import Meter, Progress
from moosearch.accuracy.profiling.torch_model import device_memory_explained, open_network
from moosearch.deploy.checkpoints import open_checkpoint
from moosearch.deploy.export.materials import Materials
from moosearch.deploy.export.pruned_checkpoint import write_pruned_checkpoint
from moosearch.deploy.export.repair import bridged_blocks, needs_repair, repair_digest, require_repairable
from moosearch.deploy.text.own_text import own_text
from moosearch.deploy.text.samples import Amounts, Samples, draw_samples
from moosearch.inputs.storage import write_text
from moosearch.runs.specification import Specification

CALIBRATION_FILE = "calibration-sample.txt"


class Builder(ABC):
    """Builds plans of one model.

    Args:
        spec: Any design with the model, the engine and the way of rounding.
        materials: What the user gave.
        work: A folder that is ours alone.
        tokens: How much text to calibrate on.
    """

    def __init__(self, spec: Specification, materials: Materials, work: Path, tokens: int) -> None:
        self.spec, self.materials, self.work, self.tokens = spec, materials, work, tokens
        #: What the steps so far have found to warn of. A warning may recur.
        self.warnings: list[str] = []

    @abstractmethod
    def build(self, spec: Specification, progress: Progress | None = None) -> Path:
        """The file or the folder of a design, within the work folder."""

    @abstractmethod
    def writing_model(self) -> Path:
        """The form of the model that writes its own text, as `own_text` takes it."""

    @cached_property
    def checkpoint(self) -> Path:
        folder, warnings = open_checkpoint(self.spec, self.materials.weights)
        self.warnings += warnings
        return folder

    def draw_samples(
        self, *, profile_tokens: int = 0, like_tokens: int = 0, progress: Progress | None = None
    ) -> Samples:
        """Settle the text to calibrate on, and keep so much back. Call this before anything is built."""
        amounts = Amounts(self.tokens, profile_tokens, like_tokens)
        samples = draw_samples(self.materials.text, amounts, partial(self.own_text, progress=progress))
        write_text(self.work / CALIBRATION_FILE, samples.calibration)
        return samples

    def calibration_file(self, progress: Progress | None = None) -> Path:
        """The text that `draw_samples` settled, or else one of which nothing is kept back."""
        if not (self.work / CALIBRATION_FILE).exists():
            self.draw_samples(progress=progress)
        return self.work / CALIBRATION_FILE

    def calibration_texts(self) -> dict[str, str]:
        return {CALIBRATION_FILE: self.calibration_file().read_text("utf-8")}

    def statistics(self, meter: Meter) -> Statistics:
        """Those of the calibration text, which rounding and repair share. ``meter`` is told 1 in all."""
        sample = calibration_sample(self.spec.model, self.checkpoint, self.calibration_texts(), self.tokens)
        return gather_statistics(self.spec.model, self.checkpoint, sample, self.work, meter.advance)

    @device_memory_explained()
    def repaired_checkpoint(self, spec: Specification, progress: Progress | None = None) -> Path:
        """The 16-bit checkpoint that a design is rounded from: the original, unless it needs repair."""
        if not needs_repair(spec):
            return self.checkpoint
        require_repairable(spec, self.materials)
        out = self.work / f"pruned-{repair_digest(spec)}"
        if not out.exists():
            meter = Meter(progress, total_work=2)
            meter.advance(0)
            statistics = self.statistics(meter)
            network = open_network(self.checkpoint, len(spec.model.blocks))
            write_pruned_checkpoint(
                spec.model,
                bridged_blocks(spec),
                checkpoint=self.checkpoint,
                network=network,
                repairer=Repairer(statistics, network, spec.profile),
                out=out,
                advance=meter.advance,
            )
            meter.finish()
        return out

    def own_text(self, tokens: int, progress: Progress | None = None) -> str:
        return own_text(self.writing_model(), tokens, self.work / f"own-text-{tokens}.txt", progress)
