"""Prints SGLang's own answers to a list of questions. Its stand-ins need a process of their own.

A question names a function here and gives its arguments. The functions replace only what would look at a GPU
or at a running server's settings.
"""

import argparse
import contextlib
import importlib
import importlib.machinery
import json
import sys
import traceback
from types import SimpleNamespace
from unittest import mock

# Whether these find the real libraries is settled before there are stand-ins.
import torch
import torch._dynamo
import torch._inductor.compile_fx
import torch.utils.flop_counter
from compressed_tensors.quantization import preset_name_to_scheme
from transformers import AutoProcessor  # noqa: F401

GPU_LIBRARIES = ("triton", "torchvision", "sgl_kernel")


class StandIns:
    """Imports the GPU libraries that SGLang's modules name, and that these questions never call."""

    def find_spec(self, name, path, target=None):
        is_absent = name.partition(".")[0] in GPU_LIBRARIES
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if is_absent else None

    def create_module(self, spec):
        return mock.MagicMock(__spec__=spec, __path__=[], __version__="3.6.0")

    def exec_module(self, module):
        pass


def source(name):
    return importlib.import_module(f"sglang.srt.{name}")


def returning(module, **values):
    """Makes each named function of ``module`` return a value."""
    return mock.patch.multiple(
        module, **{name: mock.Mock(return_value=value) for name, value in values.items()}
    )


def parsed(flags):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    source("server_args").ServerArgs.add_cli_args(parser)
    return vars(parser.parse_args(flags))


def tool_calls(parser, text):
    """The name and the arguments of each call that a parser finds in a reply."""
    protocol = source("entrypoints.openai.protocol")
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [protocol.Tool(function=protocol.Function(name="weather", parameters=parameters))]
    _, calls = (
        source("function_call.function_call_parser").FunctionCallParser(tools, parser).parse_non_stream(text)
    )
    return [[call.name, json.loads(call.parameters)] for call in calls]


def skips_tower(architecture):
    return architecture in source("server_args").ServerArgs.LANGUAGE_MODEL_ONLY_ARCHITECTURES


def scheme(preset, files, capability, experts):
    """The name of the class that would run a layer, or None if there is none. AMD has no ``capability``."""
    module = source("layers.quantization.compressed_tensors.compressed_tensors")
    wanted = preset_name_to_scheme(preset, ["Linear"])
    parts = {"weights": wanted.weights, "input_activations": wanted.input_activations, "format": files}
    config = module.CompressedTensorsConfig({"Linear": parts}, [], files, {}, [])
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(module, _is_cpu=False, _is_hip=capability is None))
        stack.enter_context(mock.patch("torch.cuda.get_device_capability", return_value=capability or (9, 4)))
        backend = source("layers.moe").MoeRunnerBackend.AUTO
        platform = SimpleNamespace(is_sm100=False)
        stack.enter_context(returning(module, get_moe_runner_backend=backend, get_platform=platform))
        stack.enter_context(returning(module, get_fp4_gemm_runner_backend=mock.Mock(is_marlin=lambda: False)))
        for name in source("layers.quantization.compressed_tensors.schemes").__all__:
            if isinstance(getattr(module, name, None), type):
                stack.enter_context(mock.patch.object(getattr(module, name), "__init__", return_value=None))
        try:
            if experts:
                return type(config._get_moe_scheme_from_dict(parts)).__name__
            found = config._get_scheme_from_parts(wanted.weights, wanted.input_activations, files)
            config._check_scheme_supported(found.get_min_capability())
        except (NotImplementedError, RuntimeError, ValueError):
            return None
    if type(found).__name__ == "CompressedTensorsW8A16Fp8":
        strategies = sys.modules[type(found).__module__].SUPPORTED_STRATEGIES
        return type(found).__name__ if wanted.weights.strategy in strategies else None
    return type(found).__name__


def default_share(flags, device_mib, is_latent):
    """The share that SGLang would choose for itself, were it given all the flags but that one."""
    hook, graphs = source("arg_groups.memory_hook"), source("arg_groups.cuda_graph_hook")
    given = parsed(flags)
    groups = given["attn_dp_size"] or 1
    pass_tokens = given["chunked_prefill_size"] // groups
    sizes = graphs.generate_prefill_cuda_graph_batch_sizes(pass_tokens)
    captured = SimpleNamespace(
        decode=SimpleNamespace(backend=hook.Backend.FULL, max_bs=given["max_running_requests"] // groups),
        prefill=SimpleNamespace(backend=hook.Backend.BREAKABLE, bs=sizes),
    )
    given |= {"mem_fraction_static": None, "chunked_prefill_size": pass_tokens, "attn_dp_size": groups}
    settings = SimpleNamespace(**given | {"cuda_graph_config": captured})
    decision = source("arg_groups.model_overrides.nemotron_decision")
    with (
        returning(
            hook,
            resolving_view=settings,
            resolved_view=settings,
            get_device_memory_capacity=device_mib,
            model_config_of=SimpleNamespace(is_multimodal=False),
            use_mla_backend=is_latent,
            attn_dp_enabled_of=groups > 1,
            post_capture_kv_sizing_planned=False,
            record_post_capture_kv_sizing_plan=None,
            declare_resolution=None,
        ),
        returning(
            decision,
            apply_nemotron_decision_prefill_defaults=None,
            nemotron_decision_activation_reserve_mb=None,
        ),
    ):
        hook.handle_mem_fraction_static(settings)
        return hook.declare_resolution.call_args.kwargs["mem_fraction_static"]


def running_requests(flags):
    """How many requests SGLang would run of a model with recurrent states, given ample room for tokens."""
    module, given = source("mem_cache.kv_cache_configurator"), parsed(flags)
    settings = SimpleNamespace(**given | {"launches_before_result": True, "enable_unified_memory": False})
    mamba = SimpleNamespace(
        decode_state_free_radix=False, enable_mamba_extra_buffer=True, enable_mamba_extra_buffer_lazy=False
    )
    pools = mock.Mock(attn_dp_size=1, model_config=SimpleNamespace(context_len=4096))
    pools._calculate_mamba_ratio = lambda: module.KVCacheConfigurator._calculate_mamba_ratio(pools)
    with returning(
        module,
        get_schedule=settings,
        get_memory=settings,
        get_exec=SimpleNamespace(mamba=mamba),
        host_only_mamba_checkpoint=False,
    ):
        return module.KVCacheConfigurator.resolve_max_num_reqs(pools, 10**6)


def window_pools(flags, pool_bytes, window, whole_layers, window_layers):
    """The tokens in each pool, and the most that the batch needs in the one for windows.

    Layers are given by their count, their KV heads and the width of a head.
    """
    module, given = source("model_executor.pool_configurator"), parsed(flags)
    settings = SimpleNamespace(**given | {"enable_unified_memory": False, "disable_overlap_schedule": False})
    model = mock.Mock(
        get_num_kv_heads=lambda _: whole_layers[1],
        head_dim=whole_layers[2],
        v_head_dim=whole_layers[2],
        get_swa_num_kv_heads=lambda _: window_layers[1],
        swa_head_dim=window_layers[2],
        swa_v_head_dim=window_layers[2],
    )
    pools = mock.Mock(
        model_config=model, kv_cache_dtype=torch.bfloat16, sliding_window_size=window, page_size=1
    )
    pools.layer_info.full_attention_layer_ids = range(whole_layers[0])
    pools.layer_info.swa_attention_layer_ids = range(window_layers[0])
    pools.fused_entry_bytes.return_value = None
    with returning(
        module,
        get_schedule=settings,
        get_memory=settings,
        get_disagg=settings,
        get_spec=settings,
        get_parallel=SimpleNamespace(attn_tp_size=1),
        get_max_decode_ahead=64,
        _step5_profile=None,
        _dflash_draft_cell_size=0,
    ):
        sizes = module.HybridSWAPoolConfigurator(pools).calculate_pool_sizes(pool_bytes, 1)
        needed = module.compute_swa_request_cap(page_size=1, window=window, attn_dp_size=1)
    return sizes.full_max_total_num_tokens, sizes.swa_max_total_num_tokens, needed


if __name__ == "__main__":
    sys.meta_path.append(StandIns())
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            reply = {"value": globals()[name](*arguments)}
        except (Exception, SystemExit):
            reply = {"error": traceback.format_exc()}
        print("answer", json.dumps(reply, default=str), flush=True)
