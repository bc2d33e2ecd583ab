import numpy as np
import onnx
import onnxruntime
import pytest

from moosearch.errors import InputError
from moosearch.models.readers.onnx_file import onnx_path
from moosearch.models.readers.onnx_graph import read_onnx_graph
from moosearch.simulators.htp.fusion import BUILT_IN_PATTERNS, boundary, fuse
from tests.onnx_networks import save_network, small_network


def fused(path, *patterns):
    graph = read_onnx_graph(path).without_views()
    groups = fuse(graph, (*BUILT_IN_PATTERNS, *patterns))
    return ["+".join(graph.operations[index].op_type for index in group) for group in groups]


def test_resnet_50_has_the_groups_that_onnxruntime_makes(tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    options.log_severity_level = 4
    onnxruntime.InferenceSession(onnx_path("onnx:resnet50"), options)
    theirs = {
        node.output[0]
        for node in onnx.load(tmp_path / "optimised.onnx").graph.node
        if node.op_type != "Reshape"
    }
    graph = read_onnx_graph("onnx:resnet50").without_views()
    ours = {boundary(graph, group)[1][0].name for group in fuse(graph)}
    assert ours == theirs and len(ours) == 89


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = MatMul (x, w)\n b = Add (a, v)\n y = Relu (b)", ["MatMul+Add+Relu"]),
        ("a = BatchNormalization (x, v, v, v, v)\n y = Tanh (a)", ["BatchNormalization+Tanh"]),
        ("a = MatMul (x, w)\n b = Sigmoid (a)\n y = Mul (a, b)", ["MatMul+Sigmoid+Mul"]),
        (
            "a = MatMul (x, w)\n b = Div (a, c)\n d = Erf (b)\n e = Add (d, c)\n"
            "f = Mul (a, e)\n y = Mul (f, c)",
            ["MatMul+Div+Erf+Add+Mul+Mul"],
        ),
        # Another reader needs the result before the activation.
        ("a = MatMul (x, w)\n b = Relu (a)\n y = MatMul (a, b)", ["MatMul", "Relu", "MatMul"]),
        # So does the caller.
        ("y = MatMul (x, w)\n z = Relu (y)", ["MatMul", "Relu"]),
        # A residual is not a bias.
        ("a = MatMul (x, w)\n y = Add (a, x)", ["MatMul", "Add"]),
    ],
)
def test_what_fuses(tmp_path, body, expected):
    outputs = "float[4, 4] y" + ", float[4, 4] z" * ("z =" in body)
    text = f"(float[4, 4] x) => ({outputs}) {{ {body} }}"
    assert fused(save_network(tmp_path / "net.onnx", text, w=(4, 4), v=(4,), c=np.float32(2))) == expected


def test_a_users_pattern_joins_the_built_in_ones(tmp_path):
    path = small_network(tmp_path)
    assert fused(path) == ["Conv+BatchNormalization+Relu", "Conv", "Add", "MatMul"]
    assert fused(path, "conv + batch_norm? + Add|Sum") == [
        "Conv+BatchNormalization+Relu",
        "Conv+Add",
        "MatMul",
    ]


def test_a_group_waits_for_all_its_inputs(tmp_path):
    text = "(float[4, 4] x) => (float[4, 4] y) { a = MatMul (x, w)\n b = Softmax (x)\n y = Add (a, b) }"
    assert fused(save_network(tmp_path / "net.onnx", text, w=(4, 4)), "MatMul + Add") == [
        "Softmax",
        "MatMul+Add",
    ]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("Add + Rellu", 'Did you mean "Relu"'), ("Add", "not a pattern"), ("Add? + Relu", "not a")],
)
def test_a_bad_pattern_is_refused(tmp_path, pattern, message):
    with pytest.raises(InputError, match=message):
        fused(small_network(tmp_path), pattern)
