"""What differs between compressing for llama.cpp and for a GPU server."""

from pathlib import Path

from moosearch.deploy.export.builder import Builder
from moosearch.deploy.export.builders import is_gguf
from moosearch.deploy.export.bundle import Bundle
from moosearch.deploy.export.checkpoint_builder import (
    has_llm_compressor,
    require_something_to_round,
    weights_bytes,
)
from moosearch.deploy.export.gguf_builder import MODEL_FILE, GgufBuilder
from moosearch.deploy.export.gguf_source import check_source, require_converter
from moosearch.deploy.export.llama_cpp import llama_cpp_bundle
from moosearch.deploy.export.llm_compressor import MODEL_FOLDER, llm_compressor_bundle
from moosearch.deploy.export.materials import Materials
from moosearch.deploy.llama_programs import find_program
from moosearch.errors import InputError, MissingExtraError
from moosearch.models.readers.gguf_file import read_gguf
from moosearch.runs.specification import Specification

#: A GGUF file starts each tensor at a multiple of 32 bytes, and quantising adds a few keys to its header.
_GGUF_ALIGNMENT_BYTES, _ADDED_KEYS_BYTES = 32, 512
#: A packed matrix is up to four tensors, each with a line of JSON in the header of its file.
_SAFETENSORS_HEADER_BYTES_A_MATRIX = 640


class GgufTarget:
    name, model_name = "llama.cpp", MODEL_FILE

    def require_tools(self, spec: Specification, materials: Materials) -> None:
        find_program("llama-quantize")
        find_program("llama-perplexity")
        if materials.gguf:
            check_source(spec, materials.gguf)
        else:
            require_converter(spec)

    def bundle(self, spec: Specification, folder: Path, materials: Materials, calibration: str) -> Bundle:
        return llama_cpp_bundle(spec, folder, materials, build=True)

    def spare_bytes(self, builder: Builder) -> int:
        """What the built file will hold beside its tensors, which is mostly the tokenizer."""
        assert isinstance(builder, GgufBuilder)
        header = read_gguf(builder.source)
        around_the_tensors = builder.source.stat().st_size - header.tensor_bytes
        return around_the_tensors + _GGUF_ALIGNMENT_BYTES * len(header.tensors) + _ADDED_KEYS_BYTES

    def size_bytes(self, built: Path) -> int:
        return built.stat().st_size


class CheckpointTarget:
    name, model_name = "llm-compressor", MODEL_FOLDER

    def require_tools(self, spec: Specification, materials: Materials) -> None:
        if materials.gguf:
            raise InputError(f"--gguf is for llama.cpp, and this model is for {spec.engine.name}.")
        if not has_llm_compressor():
            raise MissingExtraError(
                f"Building for {spec.engine.name} needs llm-compressor. Run: pip install llmcompressor"
            )
        require_something_to_round(spec)

    def bundle(self, spec: Specification, folder: Path, materials: Materials, calibration: str) -> Bundle:
        return llm_compressor_bundle(spec, None, calibration)

    def spare_bytes(self, builder: Builder) -> int:
        """The headers. A vision tower, or weights that stay in 32 bits, show only once it is built."""
        matrices = sum(tensor.shape.experts for tensor in builder.spec.model.unpruned.tensors)
        return _SAFETENSORS_HEADER_BYTES_A_MATRIX * matrices

    def size_bytes(self, built: Path) -> int:
        return weights_bytes(built)


Target = GgufTarget | CheckpointTarget


def target_for(spec: Specification) -> Target:
    return GgufTarget() if is_gguf(spec) else CheckpointTarget()
