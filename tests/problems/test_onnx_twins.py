"""A fused or quantised ONNX graph costs what its plain float twin does."""

import numpy as np
import pytest

import moosearch as ms
from moosearch.models.readers.onnx_graph import read_onnx_graph

pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")

from onnxruntime import quantization  # noqa: E402

from tests.onnx_networks import save_network  # noqa: E402

PC = {
    "hardware": "rtx-4090",
    "host": {"memory_gib": 8, "bandwidth_gb_s": 50, "fp16_tflops": 0.2, "tdp_w": 65},
}


def costs(model):
    """Latency and memory on the HTP at two precisions, and placed on a PC's CPU."""
    designs = [ms.estimate(problem="htp", model=model, precision=name) for name in ("FP16", "W8A8")]
    designs.append(ms.estimate(problem="placement", model=model, **PC, strategy="cpu-only"))
    assert not [note for note in designs[0].notes if "Unknown" in note or "inferred" in note]
    return [design[metric] for design in designs for metric in ("latency", "memory")]


def assert_shapes_are_the_runtimes(model):
    session = runtime.InferenceSession(model)
    types = {"tensor(float)": np.float32, "tensor(int32)": np.int32, "tensor(int64)": np.int64}
    feed = {entry.name: np.zeros(entry.shape, types[entry.type]) for entry in session.get_inputs()}
    shapes = [result.shape for result in session.run(None, feed)]
    assert [array.shape for array in read_onnx_graph(model).outputs] == shapes


def optimised(model, path):
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    runtime.InferenceSession(str(model), options)
    return path


class Samples(quantization.CalibrationDataReader):
    def __init__(self, shape):
        self._feeds = iter([{"x": np.random.default_rng(0).normal(size=shape).astype(np.float32)}])

    def get_next(self):
        return next(self._feeds, None)


PERCEPTRON = """(float[1, 128, 384] x) => (float[1, 128, 384] y) {
    a = MatMul (x, w1)
    b = Relu (a)
    c = MatMul (b, w22)
    d = Add (c, shift)
    y = Relu (d)
}"""
CONVOLUTIONS = """(float[1, 32, 28, 28] x) => (float[1, 100] y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, w1, shift)
    b = Relu (a)
    c = Conv <group = 64, pads = [1, 1, 1, 1]> (b, w22)
    d = Sigmoid (c)
    e = Mul (b, d)
    f = Add (e, b)
    g = Concat <axis = 1> (f, b)
    h = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (g)
    i = GlobalAveragePool (h)
    j = Flatten (i)
    k = Gemm (j, w333, last)
    y = Softmax (k)
}"""
NETWORKS = {
    "perceptron": (PERCEPTRON, (1, 128, 384), {"w1": (384, 384), "w22": (384, 384), "shift": (384,)}),
    "convolutions": (
        CONVOLUTIONS,
        (1, 32, 28, 28),
        {"w1": (64, 32, 3, 3), "shift": (64,), "w22": (64, 1, 3, 3), "w333": (128, 100), "last": (100,)},
    ),
}


@pytest.mark.parametrize("network", NETWORKS)
def test_each_form_that_onnx_runtime_writes_costs_what_the_float_file_does(network, tmp_path):
    text, shape, weights = NETWORKS[network]
    plain = save_network(tmp_path / "plain.onnx", text, **weights)
    dynamic, qdq, operators = (tmp_path / f"{name}.onnx" for name in ("dynamic", "qdq", "operators"))
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_dynamic(plain, dynamic, weight_type=unsigned)
    for path, form in ((qdq, quantization.QuantFormat.QDQ), (operators, quantization.QuantFormat.QOperator)):
        quantization.quantize_static(plain, path, Samples(shape), form, activation_type=unsigned)
    fused = [
        optimised(model, tmp_path / f"fused-{number}.onnx") for number, model in enumerate([plain, dynamic])
    ]
    expected = costs(plain)
    for model in (dynamic, qdq, operators, *fused):
        assert costs(model) == pytest.approx(expected, rel=1e-3), model.name


def block(middle, tokens=256, inputs="", outputs=""):
    """The projections of four query heads of 32 around ``middle``, which turns q, k and v into a."""
    return f"""(float[1, {tokens}, 128] x {inputs}) => (float[1, {tokens}, 128] y {outputs}) {{
        q = MatMul (x, wq)
        k = MatMul (x, wk)
        v = MatMul (x, wv)
        {middle}
        y = MatMul (a, wo)
    }}"""


def projections(shared_width=128):
    shapes = {"wq": (128, 128), "wk": (128, shared_width), "wv": (128, shared_width), "wo": (128, 128)}
    return shapes | {"apart": np.array([0, 0, -1, 32]), "joined": np.array([0, 0, 128])}


def split(name, order="0, 2, 1, 3"):
    return f"{name}1 = Reshape ({name}, apart)\n {name}2 = Transpose <perm = [{order}]> ({name}1)\n"


JOIN = "back = Transpose <perm = [0, 2, 1, 3]> (mixed)\n a = Reshape (back, joined)"
HEADS = split("q") + split("k", "0, 2, 3, 1") + split("v")
PLAIN = HEADS + "s = MatMul (q2, k2)\n p = Softmax (s)\n mixed = MatMul (p, v2)\n" + JOIN
MASKED = PLAIN.replace("p = Softmax (s)", "m = Add (s, mask)\n p = Softmax (m)")
FUSED = {
    "multi-head": ("a = com.microsoft.MultiHeadAttention <num_heads = 4> (q, k, v)", PLAIN),
    "causal": ("a = com.microsoft.MultiHeadAttention <num_heads = 4, unidirectional = 1> (q, k, v)", MASKED),
    "standard": ("a = Attention <q_num_heads = 4, kv_num_heads = 4> (q, k, v, mask)", MASKED),
    "standard, in heads": (
        split("q") + split("k") + split("v") + "mixed = Attention (q2, k2, v2)\n" + JOIN,
        PLAIN,
    ),
}


@pytest.mark.parametrize("form", FUSED)
def test_fused_attention_costs_what_its_plain_operators_do(form, tmp_path):
    weights = projections() | {"mask": (256, 256)}
    fused, plain = (
        save_network(tmp_path / f"{number}.onnx", block(middle), opset=23, **weights)
        for number, middle in enumerate(FUSED[form])
    )
    assert_shapes_are_the_runtimes(fused)
    # Keys that come split into heads are transposed once more.
    assert costs(fused) == pytest.approx(costs(plain), rel=0.08 if "heads" in form else 1e-9)


def test_attention_with_its_projections_costs_what_its_plain_operators_do(tmp_path):
    text = """(float[1, 1024, 128] x) => (float[1, 1024, 128] y) {
        a = com.microsoft.Attention <num_heads = 4> (x, packed, shift)
        y = MatMul (a, wo)
    }"""
    fused = save_network(tmp_path / "fused.onnx", text, packed=(128, 384), shift=(384,), wo=(128, 128))
    plain = save_network(tmp_path / "plain.onnx", block(PLAIN, tokens=1024), **projections())
    assert_shapes_are_the_runtimes(fused)
    assert costs(fused) == pytest.approx(costs(plain), rel=0.1)
    products = 4 * 1024 * 128 * 128 + 2 * 1024 * 1024 * 128
    assert read_onnx_graph(fused).flops == 2 * products + 3 * 4 * 1024 * 1024


def test_grouped_queries_with_a_past_cost_what_their_plain_operators_do(tmp_path):
    ends = {
        "tokens": 64,
        "inputs": ", float[1, 2, 448, 32] old_k, float[1, 2, 448, 32] old_v",
        "outputs": ", float[?, ?, ?, ?] all_k, float[?, ?, ?, ?] all_v",
    }
    grouped = """a, all_k, all_v = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2> (
        q, k, v, old_k, old_v, last, total)"""
    spelled_out = split("q") + split("k") + split("v")
    for name in "kv":
        spelled_out += f"""all_{name} = Concat <axis = 2> (old_{name}, {name}2)
            {name}3 = Unsqueeze (all_{name}, axis)
            {name}4 = Expand ({name}3, twice)
            {name}5 = Reshape ({name}4, four)\n"""
    spelled_out += "k6 = Transpose <perm = [0, 1, 3, 2]> (k5)\n s = MatMul (q2, k6)\n m = Add (s, mask)\n"
    spelled_out += "p = Softmax (m)\n mixed = MatMul (p, v5)\n" + JOIN
    constants = projections(64) | {"last": np.array([511], np.int32), "total": np.array(512, np.int32)}
    constants |= {"axis": np.array([2]), "twice": np.array([1, 2, 2, 512, 32]), "mask": (64, 512)}
    constants |= {"four": np.array([1, 4, 512, 32])}
    fused = save_network(tmp_path / "fused.onnx", block(grouped, **ends), **constants)
    plain = save_network(tmp_path / "plain.onnx", block(spelled_out, **ends), **constants)
    assert_shapes_are_the_runtimes(fused)
    # The plain graph transposes its repeated keys while they have five axes, which is slower.
    assert costs(fused) == pytest.approx(costs(plain), rel=0.05)


ROTATION = """first = Slice (h, zero, half, axis)
    second = Slice (h, half, whole, axis)
    minus = Neg (second)
    turned = Concat <axis = -1> (minus, first)
    c = Mul (h, angles)
    s = Mul (turned, angles)
    y = Add (c, s)"""
SKIP = "b = Add (h, shift)\n t = Add (b, x)\n"
SMALL_TWINS = {
    "y = com.microsoft.BiasGelu (h, shift)": "b = Add (h, shift)\n y = Gelu (b)",
    "y = com.microsoft.FastGelu (h, shift)": "b = Add (h, shift)\n y = Gelu (b)",
    "y = com.microsoft.QuickGelu (h)": "s = Sigmoid (h)\n y = Mul (h, s)",
    "y = com.microsoft.SkipLayerNormalization (h, x, gain, offset, shift)": SKIP
    + "y = LayerNormalization (t, gain, offset)",
    "y = com.microsoft.SkipSimplifiedLayerNormalization (h, x, gain, shift)": SKIP
    + "y = RMSNormalization (t, gain)",
    "y = SimplifiedLayerNormalization (h, gain)": "y = RMSNormalization (h, gain)",
    "y = com.microsoft.RotaryEmbedding (h, zero, cosines, sines)": ROTATION,
    "y = com.microsoft.FusedMatMul <transB = 1> (h, x)": "t = Reshape (x, turned_shape)\n y = MatMul (h, t)",
    "y = com.microsoft.MatMulNBits <K = 256, N = 64, bits = 4, block_size = 32> (h, blocks, scales)": (
        "y = MatMul (h, narrow)"
    ),
}


@pytest.mark.parametrize("fused_node", SMALL_TWINS)
def test_other_fused_operators_cost_what_their_plain_operators_do(fused_node, tmp_path):
    constants = {"w": (256, 256), "shift": (256,), "gain": (256,), "offset": (256,), "narrow": (256, 64)}
    constants |= {"blocks": np.zeros((64, 8, 16), np.uint8), "scales": (512,)}
    constants |= {"cosines": (128, 128), "sines": (128, 128), "angles": (128, 256)}
    indices = {"zero": [0], "half": [128], "whole": [256], "axis": [2], "turned_shape": [1, 256, 128]}
    constants |= {name: np.array(values) for name, values in indices.items()}
    fused, plain = (
        save_network(
            tmp_path / f"{number}.onnx",
            f"(float[1, 128, 256] x) => (float[?, ?, ?] y) {{ h = MatMul (x, w)\n {nodes} }}",
            opset=23,
            **constants,
        )
        for number, nodes in enumerate([fused_node, SMALL_TWINS[fused_node]])
    )
    assert_shapes_are_the_runtimes(fused)
    # The fused rotation reads each angle once, and the plain one twice.
    assert costs(fused) == pytest.approx(costs(plain), rel=0.1 if "Rotary" in fused_node else 1e-3)


def test_a_fused_node_is_one_layer_and_is_profiled_and_exported_by_the_files_names(tmp_path):
    text = """(int32[1, 8] ids) => (float[1, 8, 16] y) {
        e, length = com.microsoft.EmbedLayerNormalization (ids, "", words, places, "", gain, offset)
        [attention] a = com.microsoft.Attention <num_heads = 2> (e, packed, shifts, length)
        h = MatMul (a, w)
        y = com.microsoft.SkipLayerNormalization (h, e, gain, offset, offset)
    }"""
    weights = {"words": (50, 16), "places": (8, 16), "packed": (16, 48), "shifts": (48,), "w": (16, 16)}
    model = save_network(tmp_path / "bert.onnx", text, **weights, gain=(16,), offset=(16,))
    np.save(tmp_path / "ids.npy", np.arange(16, dtype=np.int32).reshape(2, 8))
    ms.profile(model, inputs=tmp_path / "ids.npy", out=tmp_path / "profile.json")
    keys = {"problem": "htp", "model": model, "sensitivity": tmp_path / "profile.json"}
    design = ms.estimate(**keys, precision="W8A8")
    assert design.layers.layer.tolist() == ["e", "attention", "h", "y"]
    assert set(design.specification.activations) == {"e", "a", "h", "y"}
    assert set(design.specification.weights) == {"words", "packed", "w"}


@pytest.mark.parametrize("keys", [{"problem": "htp"}, {"problem": "placement", **PC}])
def test_an_unknown_operator_is_a_warning_unless_it_is_too_small_to_matter(keys, tmp_path):
    text = """(float[64, 512] x, float[2] small) => (float[64, 512] y, float[2] z) {
        h = MatMul (x, w)
        y = acme.Mixer (h)
        z = acme.Counter (small)
    }"""
    model = save_network(tmp_path / "custom.onnx", text, w=(512, 512))
    run = ms.optimize(**keys, model=model, budget="30evals", jobs=1, out=tmp_path / "run")
    (warning,) = ms.load(run.folder).design(run.front["name"][0]).warnings
    assert warning.startswith(
        "There is no cost rule for acme.Mixer, so latency and memory may be far too low."
    )
    assert ms.estimate(**keys, model=model).warnings.count(warning) == 1
    picked = run.pick(minimize="latency")
    assert picked.warnings.count(warning) == 1
    assert ms.load(run.folder).design(picked.name).warnings.count(warning) == 1


def test_a_fused_operator_in_a_form_that_is_not_known_is_not_passed_over(tmp_path):
    text = """(float[4, 8] x) => (float[4, 8] y) {
        y = com.microsoft.MultiHeadAttention <num_heads = 2> (x, x, x)
    }"""
    (warning,) = read_onnx_graph(save_network(tmp_path / "flat.onnx", text)).warnings
    assert "com.microsoft.MultiHeadAttention" in warning
