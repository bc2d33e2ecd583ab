"""Measuring a built design against its original: llama.cpp for its own files, and PyTorch for the rest."""

import contextlib
import inspect
import io
import time
import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from moosearch.accuracy.profiling.sample_text import WINDOW_TOKENS, opening, tokenise
from moosearch.accuracy.profiling.torch_model import TorchModel, load_module, load_pretrained
from moosearch.accuracy.rounding_methods import PLAIN_ROUNDING
from moosearch.deploy import llama_programs
from moosearch.deploy.export.builder import Builder
from moosearch.deploy.export.checkpoint_builder import has_llm_compressor, weights_bytes
from moosearch.deploy.export.gguf_builder import GgufBuilder
from moosearch.deploy.export.pytorch_build import channel_notes, compress_module, round_inputs
from moosearch.deploy.export.recipe import recipe
from moosearch.deploy.llama_programs import Reading
from moosearch.deploy.text.samples import unlike_text
from moosearch.errors import InputError
from moosearch.inputs.documents import read_document
from moosearch.inputs.extras import require
from moosearch.inputs.storage import write_json, write_text
from moosearch.models.readers.gguf_file import read_gguf
from moosearch.runs.specification import Specification

#: Speed is measured on one request of this size.
PROMPT_TOKENS, OUTPUT_TOKENS = 128, 32
#: The reading that is taken on unlike text. All others are taken on like text.
UNLIKE_KL = "kl_on_unlike_text"
#: llama-perplexity wants text for two windows even if it uses one.
FEWEST_LIKE_TOKENS = 2 * llama_programs.FEWEST_TOKENS

#: A shorter text may not fill two whole windows, so it gets the shortest that llama-perplexity takes.
_BYTES_FOR_WHOLE_WINDOWS = 12 * WINDOW_TOKENS


@dataclass(frozen=True)
class Trial:
    """What the designs are measured on, beside the unlike text."""

    text: str
    text_name: str
    #: How much to use of each text.
    tokens: int
    speed: bool
    #: Whether llm-compressor builds even a design that is rounded plainly.
    builds_checkpoints: bool = False


class _Logits(NamedTuple):
    """The original's predictions on one text."""

    path: Path
    window_tokens: int


class LlamaCppMeter:
    name = "llama.cpp"

    def __init__(self, builder: GgufBuilder, trial: Trial) -> None:
        llama_programs.find_program("llama-perplexity")
        if trial.speed:
            llama_programs.find_program("llama-bench")
        if trial.tokens < llama_programs.FEWEST_TOKENS:
            raise InputError(f"tokens: llama-perplexity needs at least {llama_programs.FEWEST_TOKENS}.")
        self._builder, self._trial = builder, trial
        self._like = self._original_logits("like", trial.text)
        self._unlike = self._original_logits("unlike", unlike_text())
        self.tokens = llama_programs.scored_tokens(self._like.path)
        self.unlike_tokens = llama_programs.scored_tokens(self._unlike.path)
        self.notes = [
            f"llama-perplexity scores the second half of each window of {self._like.window_tokens} tokens."
        ]
        #: The GPU that llama-bench used, once it has run.
        self.gpu = ""

    def measure(self, spec: Specification, preset: str | None) -> dict[str, Reading]:
        """The readings of ``spec``, or of the ``preset`` that it stands for."""
        built = self._builder.build_preset(preset, spec.plan) if preset else self._builder.build(spec)
        readings = {"size": Reading(read_gguf(built).tensor_bytes / 1e9)}
        readings |= self._compared(built, self._like, spec.kv_cache)
        readings[UNLIKE_KL] = self._compared(built, self._unlike, spec.kv_cache)["kl"]
        if self._trial.speed:
            report = llama_programs.bench(built, PROMPT_TOKENS, OUTPUT_TOKENS)
            self.gpu = llama_programs.bench_gpu(report)
            readings |= llama_programs.bench_speeds(report)
        return readings

    def _original_logits(self, kind: str, text: str) -> _Logits:
        builder, tokens = self._builder, self._trial.tokens
        is_short = len(text.encode()) < _BYTES_FOR_WHOLE_WINDOWS
        longest = llama_programs.FEWEST_TOKENS if is_short else WINDOW_TOKENS
        window = min(longest, builder.spec.model.max_context, tokens)
        path, text_file = builder.work / f"{kind}.logits", builder.work / f"{kind}.txt"
        if not path.exists():
            write_text(text_file, opening(text, 2 * tokens))
            llama_programs.save_logits(builder.source, text_file, window, tokens // window, path)
        return _Logits(path, window)

    def _compared(self, built: Path, logits: _Logits, kv_cache: str) -> dict[str, Reading]:
        """What llama-perplexity finds. It is kept in the work folder, for a build that is resumed."""
        kept = self._builder.work / f"{built.stem}-{logits.path.stem}-{kv_cache}.json"
        if not kept.exists():
            found = llama_programs.compare_logits(built, logits.path, logits.window_tokens, kv_cache)
            write_json(kept, {name: asdict(reading) for name, reading in found.items()})
        return {name: Reading(**fields) for name, fields in read_document(kept).mapping().items()}


class PyTorchMeter:
    """A design that learns from text is built by llm-compressor. Any other is rounded in memory."""

    name = "PyTorch"

    def __init__(self, spec: Specification, builder: Builder, trial: Trial) -> None:
        self._torch = require("torch", "profile")
        self._builder, self._trial, model = builder, trial, spec.model
        self._builds = trial.builds_checkpoints or spec.quantizer != PLAIN_ROUNDING
        if self._builds and not has_llm_compressor():
            self._builds = False
            builder.warnings.append(
                f"The weights were rounded plainly, which overstates the KL of {spec.quantizer}. To measure "
                "that itself, run `pip install llmcompressor`."
            )
        folder = builder.checkpoint
        self._windows, _ = tokenise(trial.text, trial.text_name, folder, trial.tokens, model.max_context)
        self._unlike_windows, _ = tokenise(
            unlike_text(), "unlike text", folder, trial.tokens, model.max_context
        )
        self.tokens, self.unlike_tokens = int(self._windows.numel()), int(self._unlike_windows.numel())
        self._original = TorchModel(load_module(folder), len(model.blocks))
        self._expected = self._original.run(self._windows)
        self._unlike_expected = self._original.run(self._unlike_windows)
        if self._builds:
            self.notes = ["llm-compressor built both from the same text. PyTorch unpacks them to floats."]
        else:
            self.notes = [
                "PyTorch computes with the rounded weights as floats. The size is that of the built tensors "
                "once packed, and the speed, on the CPU, shows only what pruning saves.",
                *channel_notes(spec),
            ]

    def measure(self, spec: Specification, preset: str | None) -> dict[str, Reading]:
        if self._builds and recipe(spec):
            module, readings = self._from_llm_compressor(spec)
        else:
            module, readings = self._rounded_in_memory(spec)
        built = TorchModel(module, len(spec.plan.new_numbers))
        readings |= self._compare(built, self._windows, self._expected)
        readings[UNLIKE_KL] = self._compare(built, self._unlike_windows, self._unlike_expected)["kl"]
        return readings

    def _from_llm_compressor(self, spec: Specification) -> tuple[Any, dict[str, Reading]]:
        """The module of the built checkpoint, and its size."""
        folder = self._builder.build(spec)
        config_type = require("transformers", "profile").CompressedTensorsConfig
        # transformers is renaming this argument.
        has_new_name = "dequantize" in inspect.signature(config_type).parameters
        unpacked = config_type(dequantize=True) if has_new_name else config_type(run_compressed=False)
        # Unpacking draws several bars, and warns that the checkpoint has a config of its own.
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            module = load_pretrained(
                folder, "AutoModelForCausalLM", dtype="auto", quantization_config=unpacked
            )
        return module.eval().requires_grad_(False), {"size": Reading(weights_bytes(folder) / 1e9)}

    def _rounded_in_memory(self, spec: Specification) -> tuple[Any, dict[str, Reading]]:
        """The module with the design's weights, and its size and speeds."""
        module = load_module(self._builder.repaired_checkpoint(spec))
        stored = compress_module(module, spec, {})
        packed, quantisable = 0, 0
        for weight, fmt in stored:
            experts, rows, columns = weight.matrices.shape
            packed += fmt.stored_bytes(
                replace(weight.tensor.shape, experts=experts, rows=rows, columns=columns)
            )
            quantisable += experts * rows * columns
        others = sum(parameter.numel() for parameter in module.parameters()) - quantisable
        readings = {"size": Reading((packed + others * spec.engine.unquantized_bytes) / 1e9)}
        if self._trial.speed:
            readings |= self._speeds(module)
        round_inputs(stored)
        return module, readings

    def _compare(self, built: TorchModel, windows: Any, originals: list[Any]) -> dict[str, Reading]:
        """``originals`` has what leaves the original's last block, for each of the ``windows``."""
        divergences, losses, original_losses = [], [], []
        for window, before, after in zip(windows, originals, built.run(windows), strict=True):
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
