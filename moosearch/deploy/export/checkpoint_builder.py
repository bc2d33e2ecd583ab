"""Building checkpoints for GPU servers, by running the ``compress.py`` that an export leaves."""

import importlib.util
import shlex
import sys
from pathlib import Path

from moosearch.accuracy.profiling.steps import Progress
from moosearch.deploy.export.builder import Builder
from moosearch.deploy.export.llm_compressor import MODEL_FOLDER, PRUNED_FOLDER, llm_compressor_bundle
from moosearch.deploy.export.recipe import recipe
from moosearch.deploy.export.repair import needs_repair, plan_digest
from moosearch.deploy.llama_programs import run_program
from moosearch.deploy.scratch import scratch_folder
from moosearch.errors import InputError
from moosearch.inputs.storage import write_text
from moosearch.runs.specification import Specification


def has_llm_compressor() -> bool:
    return importlib.util.find_spec("llmcompressor") is not None


def weights_bytes(folder: Path) -> int:
    """The size of a checkpoint's files of weights."""
    return sum(path.stat().st_size for path in folder.glob("*.safetensors"))


def require_something_to_round(spec: Specification) -> None:
    if not recipe(spec) and not spec.model.is_narrowed:
        raise InputError(
            f"{spec.model.name} meets this need as it is, in 16 bits, so there is nothing to build. "
            "To make it smaller anyway, give a smaller --size."
        )


class CheckpointBuilder(Builder):
    def writing_model(self) -> Path:
        return self.checkpoint

    def build(self, spec: Specification, progress: Progress | None = None) -> Path:
        require_something_to_round(spec)
        out = self.work / f"design-{plan_digest(spec)}"
        if not out.exists():
            text = self.calibration_file().read_text("utf-8")
            bundle = llm_compressor_bundle(spec, self.checkpoint, text)
            repaired = self.repaired_checkpoint(spec, progress)
            if not recipe(spec):
                return repaired
            with scratch_folder(self.work) as scratch:
                if needs_repair(spec):
                    (scratch / PRUNED_FOLDER).symlink_to(repaired.absolute(), target_is_directory=True)
                for name in bundle.recipe_files:
                    write_text(scratch / name, bundle.texts[name])
                _, *arguments = shlex.split(bundle.commands[0])
                run_program("llm-compressor", [sys.executable, *arguments], folder=scratch)
                (scratch / MODEL_FOLDER).replace(out)
        return out
