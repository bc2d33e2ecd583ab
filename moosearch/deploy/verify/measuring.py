"""Measuring a built design against its original: llama.cpp for its own files, and PyTorch for the rest."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from moosearch.accuracy.profiling.sample_text import WINDOW_TOKENS, opening, tokenise
from moosearch.accuracy.profiling.torch_model import TorchModel, load_module
from moosearch.accuracy.quantisers.imatrix import read_imatrix
from moosearch.deploy import llama_programs
from moosearch.deploy.checkpoints import open_checkpoint
from moosearch.deploy.export.llama_cpp import build_gguf, sixteen_bit_gguf
from moosearch.deploy.export.pytorch_build import channel_notes, compress_module, round_inputs
from moosearch.deploy.llama_programs import Reading
from moosearch.errors import InputError
from moosearch.inputs.extras import require
from moosearch.inputs.storage import write_text
from moosearch.inputs.text import PathLike
from moosearch.models.readers.gguf_file import read_gguf
from moosearch.runs.specification import Specification

#: Speed is measured on one request of this size.
PROMPT_TOKENS, OUTPUT_TOKENS = 128, 32


@dataclass(frozen=True)
class Trial:
    """What the designs are measured on."""

    text: str
    text_name: str
    tokens: int
    speed: bool
    gguf: Path | None
    weights: PathLike | None
    imatrix: Path | None
    scratch: Path


class LlamaCppMeter:
    name = "llama.cpp"

    def __init__(self, spec: Specification, trial: Trial) -> None:
        for program in ("llama-quantize", "llama-perplexity", *["llama-bench"] * trial.speed):
            llama_programs.find_program(program)
        if trial.tokens < llama_programs.FEWEST_TOKENS:
            raise InputError(f"tokens: llama-perplexity needs at least {llama_programs.FEWEST_TOKENS}.")
        self._trial = trial
        self._source, self.warnings = sixteen_bit_gguf(spec, trial.gguf, trial.weights, trial.scratch)
        self._window = min(WINDOW_TOKENS, spec.model.max_context, trial.tokens)
        self._logits = trial.scratch / "logits"
        windows = trial.tokens // self._window
        # It wants text for two windows even if it uses one.
        write_text(text := trial.scratch / "text.txt", opening(trial.text, 2 * trial.tokens))
        self.tokens = llama_programs.save_logits(self._source, text, self._window, windows, self._logits)
        self.notes = [f"llama-perplexity scores the second half of each window of {self._window} tokens."]
        #: The GPU that llama-bench used, once it has run.
        self.gpu = ""

    def measure(self, spec: Specification, preset: str | None) -> dict[str, Reading]:
        """The readings of ``spec``, or of the ``preset`` that it stands for."""
        trial, built = self._trial, self._trial.scratch / "built.gguf"
        if preset:
            flags = ["--imatrix", str(trial.imatrix.absolute())] if trial.imatrix else []
            llama_programs.quantize(flags, self._source, built, preset)
        else:
            build_gguf(spec, self._source, built, trial.imatrix)
        readings = {"size": Reading(read_gguf(built).tensor_bytes / 1e9)}
        readings |= llama_programs.compare_logits(built, self._logits, self._window, spec.kv_cache)
        if trial.speed:
            report = llama_programs.bench(built, PROMPT_TOKENS, OUTPUT_TOKENS)
            self.gpu = llama_programs.bench_gpu(report)
            readings |= llama_programs.bench_speeds(report)
        return readings


class PyTorchMeter:
    name = "PyTorch"

    def __init__(self, spec: Specification, trial: Trial) -> None:
        self._torch = require("torch", "profile")
        self._trial, model = trial, spec.model
        self._importance = read_imatrix(trial.imatrix, model) if trial.imatrix else {}
        self._folder, self.warnings = open_checkpoint(spec, trial.weights)
        self._windows, _ = tokenise(
            trial.text, trial.text_name, self._folder, trial.tokens, model.max_context
        )
        self.tokens = int(self._windows.numel())
        self._original = TorchModel(load_module(self._folder), len(model.blocks))
        self._expected = self._original.run(self._windows)
        self.notes = [
            "PyTorch computes with the rounded weights as floats. The size is that of the built tensors once "
            "packed, and the speed, on the CPU, shows only what pruning saves.",
            *channel_notes(spec),
        ]

    def measure(self, spec: Specification, preset: str | None) -> dict[str, Reading]:
        module = load_module(self._folder)
        stored = compress_module(module, spec, self._importance)
        packed, quantisable = 0, 0
        for weight, fmt in stored:
            experts, rows, columns = weight.matrices.shape
            packed += fmt.stored_bytes(
                replace(weight.tensor.shape, experts=experts, rows=rows, columns=columns)
            )
            quantisable += experts * rows * columns
        others = sum(parameter.numel() for parameter in module.parameters()) - quantisable
        readings = {"size": Reading((packed + others * spec.engine.unquantized_bytes) / 1e9)}
        speeds = self._speeds(module) if self._trial.speed else {}
        round_inputs(stored)
        return readings | self._compare(TorchModel(module, len(spec.plan.new_numbers))) | speeds

    def _compare(self, built: TorchModel) -> dict[str, Reading]:
        divergences, losses, original_losses = [], [], []
        for window, before, after in zip(
            self._windows, self._expected, built.run(self._windows), strict=True
        ):
            expected, logits = self._original.logits(before), built.logits(after)
            divergences += built.divergences(expected, logits).tolist()
            losses += self._losses(logits, window)
            original_losses += self._losses(expected, window)
        loss = _mean(losses)
        perplexity = float(np.exp(loss.value))
        return {
            "kl": _mean(divergences),
            "perplexity": Reading(perplexity, perplexity * (loss.standard_error or 0)),
            "original_perplexity": Reading(float(np.exp(np.mean(original_losses)))),
        }

    def _losses(self, logits: Any, window: Any) -> list[float]:
        labels = window[1:].to(logits.device)
        return list(self._torch.nn.functional.cross_entropy(logits[:-1], labels, reduction="none").tolist())

    def _speeds(self, module: Any) -> dict[str, Reading]:
        prompt = self._windows[:1, : min(PROMPT_TOKENS, self._windows.shape[1] // 2)]
        steps = min(OUTPUT_TOKENS, prompt.shape[1])
        module(prompt)  # The first pass also reads the weights from disk.
        started = time.perf_counter()
        output = module(prompt, use_cache=True)
        prefilled = time.perf_counter()
        # transformers is renaming this argument, and names the output after it.
        key = "cache" if "cache" in output else "past_key_values"
        for _ in range(steps):
            output = module(output.logits[:, -1:].argmax(-1), use_cache=True, **{key: output[key]})
        return {
            "prefill": Reading(prompt.shape[1] / (prefilled - started)),
            "decode": Reading(steps / (time.perf_counter() - prefilled)),
        }


def _mean(values: list[float]) -> Reading:
    return Reading(float(np.mean(values)), float(np.std(values, ddof=1) / np.sqrt(len(values))))
