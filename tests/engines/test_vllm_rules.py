"""Our rules for vLLM beside the verdicts of its own code, and the files that our rules cite."""

import importlib.util
import re
from pathlib import Path

import pytest
from compressed_tensors.quantization import preset_name_to_scheme
from vllm.model_executor.kernels import linear
from vllm.platforms import PlatformEnum
from vllm.platforms.interface import DeviceCapability
from vllm.v1.attention.backends.registry import AttentionBackendEnum

from moosearch.design.engines import load_engine
from moosearch.hardware.catalogue import resolve_device
from moosearch.models.load import load_language_model
from tests.engines.test_sglang_rules import FILES
from tests.engines.vllm_on_cpu import dense_scheme

VLLM = load_engine("vllm")
NVIDIA = ["t4", "a100-80", "rtx-3090", "l40s", "h200", "b200", "jetson-thor", "rtx-5090"]


def capability_of(device):
    return DeviceCapability(*divmod(round(10 * device.compute_capability), 10))


@pytest.mark.parametrize("name", ["vllm", "sglang"])
def test_the_cited_files_are_in_the_release(name):
    package = Path(importlib.util.find_spec(name).origin).parent
    origins = [
        text for text in load_engine(name).read_from.values() if not re.match("measured|assumed", text)
    ]
    cited = [file for text in origins for file in re.findall(r"[\w/]+\.py", text)]
    assert cited
    assert [file for file in cited if not (package / file).is_file()] == []


@pytest.mark.parametrize("hardware", NVIDIA)
def test_sparse_attention_starts_where_a_back_end_takes_it(hardware):
    device = resolve_device(hardware)
    # FlashAttention's and FlashInfer's further ones for 9.x cannot be imported without their kernels.
    names = ["FLASHMLA_SPARSE", "FLASHINFER_MLA_SPARSE", "FLASHINFER_MLA_SPARSE_SM120"]
    back_ends = [AttentionBackendEnum[name].get_class() for name in names]
    is_taken = any(back_end.supports_compute_capability(capability_of(device)) for back_end in back_ends)
    assert (VLLM.attention_refusal(load_language_model("deepseek-v3.2"), device) is None) == is_taken


@pytest.mark.parametrize("hardware", NVIDIA)
def test_dense_formats_on_nvidia(hardware):
    device = resolve_device(hardware)
    for name, files in FILES.items():
        fmt = VLLM.format(name)
        scheme = dense_scheme(preset_name_to_scheme(fmt.preset, ["Linear"]), files, capability_of(device))
        # Its INT8 kernel is compiled, and fails on Blackwell only when it is called.
        fails_later = name == "W8A8" and device.compute_capability >= 10
        assert (VLLM.format_refusal(fmt, device) is None) == (scheme is not None and not fails_later), name
        if fmt.arithmetic == "fp8":
            assert (VLLM.arithmetic(fmt, device) == "fp16") == ("A16" in scheme), name


def test_four_bit_floats_on_amd_are_emulated_without_their_arithmetic():
    nvfp4 = [kernel.__name__ for kernel in linear._POSSIBLE_NVFP4_KERNELS[PlatformEnum.ROCM]]
    mxfp4 = [
        kernel for kernel in linear._POSSIBLE_MXFP4_KERNELS[PlatformEnum.ROCM] if kernel.is_supported()[0]
    ]
    assert nvfp4 == ["EmulationNvFp4LinearKernel"]
    assert [kernel.__name__ for kernel in mxfp4] == ["EmulationMxfp4LinearKernel"]
    assert all(
        VLLM.format_refusal(VLLM.format(name), resolve_device("mi300x")) for name in ("NVFP4", "MXFP4")
    )
