"""vLLM's own parser, config and model code, as far as they go without its kernels."""

import contextlib
import importlib
import json
import pkgutil
import re
import shlex
import sys
import tempfile
from pathlib import Path
from unittest import mock

from vllm import ModelRegistry
from vllm.config import set_current_vllm_config
from vllm.distributed import (
    cleanup_dist_env_and_memory,
    init_distributed_environment,
    initialize_model_parallel,
)
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.entrypoints.common.cli_args import make_arg_parser
from vllm.model_executor.layers.fused_moe import RoutedExperts
from vllm.model_executor.layers.linear import LinearBase
from vllm.model_executor.layers.quantization import compressed_tensors
from vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors import (
    CompressedTensorsConfig,
)
from vllm.model_executor.model_loader.default_loader import DefaultModelLoader
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.platforms import current_platform
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.utils.torch_utils import set_default_torch_dtype


@contextlib.contextmanager
def without_torchvision():
    """Models with a tower import it, and text never calls it. PyPI's build needs CUDA's PyTorch."""
    parts = (
        "",
        ".io",
        ".transforms",
        ".transforms.v2",
        ".transforms.functional",
        ".transforms.v2.functional",
    )
    sys.modules |= {f"torchvision{part}": mock.MagicMock(__spec__=mock.Mock()) for part in parts}
    try:
        yield
    finally:
        for part in parts:
            del sys.modules[f"torchvision{part}"]


def server_arguments(command):
    """What the parser of `vllm serve` makes of a command."""
    program, verb, model, *flags = shlex.split(command)
    assert (program, verb) == ("vllm", "serve")
    return make_arg_parser(FlexibleArgumentParser()).parse_args(["--model", model, *flags])


@without_torchvision()
def engine_config(command):
    """The config that `vllm serve` builds from a command."""
    arguments = server_arguments(command)
    # The registry would import the model in another process.
    architecture = json.loads(Path(arguments.model, "config.json").read_text())["architectures"][0]
    ModelRegistry.register_model(architecture, ModelRegistry._try_load_model_cls(architecture))
    # The CPU's own adjustments would overrule the flags, and ask for kernels.
    with mock.patch.object(type(current_platform), "check_and_update_config"):
        return AsyncEngineArgs.from_cli_args(arguments).create_engine_config(headless=arguments.headless)


@contextlib.contextmanager
def without_kernels():
    """Which GPU has which kernel is for our engine's rules, and there is no GPU here."""
    for found in pkgutil.walk_packages(compressed_tensors.__path__, f"{compressed_tensors.__name__}."):
        # One is for AMD alone.
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module(found.name)
    modules = [module for name, module in sys.modules.items() if name.startswith(compressed_tensors.__name__)]
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(CompressedTensorsConfig, "_check_scheme_supported"))
        # Experts without a gate are refused on a CPU.
        platform = "vllm.model_executor.layers.fused_moe.config.current_platform"
        stack.enter_context(mock.patch(platform, mock.Mock(wraps=current_platform, is_xpu=lambda: True)))
        choice = (
            "vllm.model_executor.layers.fused_moe.unquantized_fused_moe_method.select_unquantized_moe_backend"
        )
        stack.enter_context(mock.patch(choice, return_value=(mock.Mock(), mock.Mock())))
        for module, name in [(own, name) for own in modules for name in dir(own)]:
            if re.fullmatch(r"(init|choose)_\w+_kernel", name):
                stack.enter_context(
                    mock.patch.object(module, name, return_value=mock.MagicMock(__name__=name))
                )
            elif re.fullmatch(r"select_\w+_backend", name):
                stack.enter_context(mock.patch.object(module, name, return_value=(mock.Mock(), mock.Mock())))
        yield


def dense_scheme(wanted, files, capability):
    """The name of the class that would run a dense layer on an NVIDIA GPU, or None if there is none."""
    parts = {"weights": wanted.weights, "input_activations": wanted.input_activations, "format": files}
    config = CompressedTensorsConfig({"Linear": parts}, [], files)
    module = sys.modules[CompressedTensorsConfig.__module__]
    platform = mock.Mock(wraps=current_platform, get_device_capability=lambda: capability)
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(module, "current_platform", platform))
        for scheme in vars(module).values():
            if isinstance(scheme, type) and issubclass(scheme, module.CompressedTensorsScheme):
                stack.enter_context(mock.patch.object(scheme, "__init__", return_value=None))
        found = config._get_scheme_from_parts(wanted.weights, wanted.input_activations, format=files)
        is_supported = config._check_scheme_supported(found.get_min_capability(), error=False)
    return type(found).__name__ if is_supported else None


@without_torchvision()
def loaded_layers(config):
    """Build the model and load its checkpoint. Gives each layer's scheme, and its count of weights."""
    found, get_quant_method = {}, CompressedTensorsConfig.get_quant_method

    def recording(quantization, layer, prefix):
        if isinstance(layer, RoutedExperts):
            found[layer] = (
                prefix,
                quantization.get_scheme_dict(layer, f"{prefix}.0.{layer.ckpt_down_proj_name}"),
            )
        elif isinstance(layer, LinearBase):
            found[layer] = prefix, quantization.get_scheme_dict(layer, prefix)
        return get_quant_method(quantization, layer, prefix)

    with (
        tempfile.TemporaryDirectory() as folder,
        set_current_vllm_config(config),
        mock.patch.object(CompressedTensorsConfig, "get_quant_method", recording),
        without_kernels(),
        set_default_torch_dtype(config.model_config.dtype),
    ):
        init_distributed_environment(1, 0, f"file://{folder}/store", 0, "gloo")
        try:
            initialize_model_parallel(1, 1)
            model = initialize_model(config)
            matrices = {
                name: held.data.zero_()
                for name, held in model.named_parameters()
                if held.ndim > 1 and re.search(r"weight(_packed|_scale)?$", name)
            }
            weights = DefaultModelLoader(config.load_config).get_all_weights(config.model_config, model)
            model.load_weights(weights)
        finally:
            cleanup_dist_env_and_memory()
    unfilled = [name for name, held in matrices.items() if not held.float().any()]
    assert not unfilled, unfilled
    return {
        found[layer][0]: (found[layer][1], weight_count(layer)) for layer in model.modules() if layer in found
    }


def weight_count(layer):
    if isinstance(layer, LinearBase):
        return layer.input_size * layer.output_size
    sizes = layer.moe_config
    matrices = 3 if sizes.is_act_and_mul else 2
    return matrices * sizes.num_experts * sizes.hidden_dim * sizes.intermediate_size_per_partition
