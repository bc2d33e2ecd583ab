import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moosearch.errors import InputError
from moosearch.inputs.schema import from_plain, to_plain
from moosearch.models.graph import Graph, Kind
from moosearch.models.readers.onnx_graph import read_onnx_graph
from tests.onnx_networks import save_network, small_network


# Counted from the arrays of a real run by benchmarks/onnx_counts.py: all weights, and convolutions and Gemms.
@pytest.mark.parametrize(
    ("name", "parameters", "gflops"),
    [
        ("resnet50", 25_610_152, 8.178),
        ("vgg19", 143_667_240, 39.264),
        ("squeezenet", 1_235_496, 0.6983),
        ("densenet121", 8_146_152, 5.668),
        ("shufflenet", 1_420_152, 0.2493),
        ("inception_v1", 6_998_552, 2.863),
        ("inception_v2", 11_234_792, 4.038),
    ],
)
def test_real_graphs_match_an_independent_count(name, parameters, gflops):
    graph = read_onnx_graph(f"onnx:{name}")
    assert graph.parameters == parameters
    assert graph.flops == pytest.approx(1e9 * gflops, rel=0.02)
    assert graph.notes == ()


def test_a_small_network_by_hand(tmp_path):
    graph = read_onnx_graph(small_network(tmp_path), {"Batch": 2})
    flops = {operation.name: operation.flops for operation in graph.operations}
    assert flops == {
        "stem": 2 * 512 * 27,
        "norm": 0,
        "relu": 512,
        "inner": 2 * 512 * 4,
        "skip": 512,
        "flat": 0,
    } | {"head": 2 * 2 * 256 * 10}
    assert graph.parameters == 108 + 16 + 16 + 2560
    assert from_plain(Graph, json.loads(json.dumps(to_plain(graph)))) == graph
    summary = graph.summary()
    assert summary["flops"] == sum(layer["flops"] for layer in summary["layers"])


@given(
    st.sampled_from(["Conv", "ConvTranspose"]),
    st.integers(1, 3),
    st.integers(1, 3),
    st.integers(1, 2),
    st.sampled_from([1, 2, 4]),
)
def test_a_convolution_of_ones_sums_to_its_multiplications(
    tmp_path_factory, op, kernel, stride, dilation, groups
):
    attributes = f"strides = [{stride}, {stride}], dilations = [{dilation}, {dilation}], group = {groups}"
    path = save_network(
        tmp_path_factory.getbasetemp() / "convolution.onnx",
        f"(float[1, 4, 11, 8] x) => (float[?, ?, ?, ?] y) {{ y = {op} <{attributes}> (x, w) }}",
        w=np.ones((4, 4 // groups, kernel, kernel), np.float32),
    )
    (result,) = onnxruntime.InferenceSession(path).run(None, {"x": np.ones((1, 4, 11, 8), np.float32)})
    (operation,) = read_onnx_graph(path).operations
    assert (operation.flops, operation.outputs[0].shape) == (2 * result.sum(), result.shape)
    assert (operation.kind is Kind.DEPTHWISE) == (groups == 4)


@pytest.mark.parametrize(
    ("shape", "node", "weights", "flops"),
    [
        ("5, 2, 3", "MatMul (x, w)", {"w": (3, 4)}, 2 * 5 * 2 * 3 * 4),
        ("3, 2", "Gemm <transA = 1, transB = 1> (x, w)", {"w": (4, 3)}, 2 * 2 * 3 * 4),
        ("5, 2, 3", 'Einsum <equation = "bij,jk->bik"> (x, w)', {"w": (3, 4)}, 2 * 5 * 2 * 3 * 4),
        ("7, 2, 3", "LSTM <hidden_size = 5> (x, w, r)", {"w": (1, 20, 3), "r": (1, 20, 5)}, 2 * 14 * 160),
        ("2, 3", "Softmax (x)", {}, 18),
        ("2, 3", "Tanh (x)", {}, 6),
    ],
)
def test_flops_by_hand(tmp_path, shape, node, weights, flops):
    path = save_network(
        tmp_path / "one.onnx", f"(float[{shape}] x) => (float[] y) {{ y = {node} }}", **weights
    )
    assert read_onnx_graph(path).flops == flops


def test_a_weight_that_is_derived_and_shared_counts_once(tmp_path):
    text = """(int64[1, 5] ids) => (float[1, 5, 100] y) {
        hidden = Gather (table, ids)
        turned = Transpose (table)
        y = MatMul (hidden, turned)
    }"""
    graph = read_onnx_graph(save_network(tmp_path / "tied.onnx", text, table=(100, 8)))
    assert [operation.kind for operation in graph.operations] == [Kind.LOOKUP, Kind.MATMUL]
    assert (graph.parameters, graph.operations[0].share_read) == (800, 0.05)


def test_shapes_that_the_graph_computes_follow_the_dimensions(tmp_path):
    text = """(float[batch, sequence, 6] x) => (float[?, ?, ?] y) {
        shape = Shape (x)
        open = Equal (shape, six)
        wanted = Where (open, rest, shape)
        same = Reshape (x, wanted)
        y = MatMul (same, w)
    }"""
    path = save_network(tmp_path / "dynamic.onnx", text, w=(6, 4), six=np.array(6), rest=np.array(-1))
    graph = read_onnx_graph(path, {"sequence": 7})
    assert (graph.outputs[0].shape, graph.parameters) == ((1, 7, 4), 24)
    assert graph.notes == ('The dynamic dimension "batch" is taken as 1.',)
    with pytest.raises(InputError, match=r'dimensions: \{"sequence": 128\}'):
        read_onnx_graph(path)
    with pytest.raises(InputError, match='Did you mean "sequence"'):
        read_onnx_graph(path, {"sequense": 7})


def test_an_unknown_operation_is_named_and_costed(tmp_path):
    text = "(float[2, 8] x) => (float[?, ?] y) { a = acme.Warp (x, w)\n y = Relu (a) }"
    graph = read_onnx_graph(save_network(tmp_path / "custom.onnx", text, w=(3, 5)))
    assert graph.unknown_operations == {"acme.Warp": 1}
    assert graph.operations[0].flops == 16 + 2 * 15
    assert "acme.Warp (1)" in graph.notes[0] and "cannot be inferred" in graph.notes[1]


def test_a_branch_keeps_what_it_takes_from_outside(tmp_path):
    text = """(float[2, 8] x, bool flag) => (float[2, 8] y) {
        a = Relu (x)
        y = If <then_branch = yes () => (float[2, 8] b) { b = MatMul (a, w) },
                else_branch = no () => (float[2, 8] c) { c = Neg (a) }> (flag)
    }"""
    graph = read_onnx_graph(save_network(tmp_path / "branch.onnx", text, w=(8, 8)))
    assert (graph.consumers["a"], graph.parameters, graph.unknown_operations) == ([1], 64, {"If": 1})


def test_external_weights_are_not_needed(tmp_path):
    whole = small_network(tmp_path)
    expected = read_onnx_graph(whole)
    onnx.save(onnx.load(whole), whole, save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert read_onnx_graph(whole) == expected
    (tmp_path / "weights.bin").unlink()
    assert read_onnx_graph(whole) == expected


def test_every_truncation_is_refused(tmp_path):
    path = Path(
        save_network(
            tmp_path / "cut.onnx", "(float[1, 2] x) => (float[1, 2] y) { y = MatMul (x, w) }", w=(2, 2)
        )
    )
    model = onnx.load(path)
    del model.opset_import[1:]
    content = model.SerializeToString()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"cut\.onnx: truncated"):
            read_onnx_graph(str(path))


def test_a_damaged_file_never_crashes(tmp_path):
    path = Path(small_network(tmp_path))
    content, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    structure = [*range(420), *range(len(content) - 160, len(content))]
    for _ in range(600):
        damaged = bytearray(content)
        damaged[random.choice(structure)] = random.integers(256)
        path.write_bytes(damaged)
        try:
            json.dumps(read_onnx_graph(str(path)).summary())
        except InputError:
            refused += 1
    assert 100 < refused < 600


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = MatMul (x, w)", 'the "MatMul" node "y" does not suit its inputs'),
        ("y = Relu (ghost)", 'takes "ghost", which nothing before it produces'),
        ("z = Relu (x)", 'nothing produces the output "y"'),
        ("y = Identity (x)", "computes nothing"),
    ],
)
def test_a_faulty_graph_names_its_fault(tmp_path, body, message):
    path = save_network(tmp_path / "bad.onnx", f"(float[1, 2] x) => (float[1, 2] y) {{ {body} }}", w=(3, 3))
    with pytest.raises(InputError, match=message):
        read_onnx_graph(path)


def test_repeated_node_names_become_distinct(tmp_path):
    text = "(float[2] x) => (float[2] y) { [step] a = Relu (x)\n [Step] b = Neg (a)\n [step] y = Neg (b) }"
    graph = read_onnx_graph(save_network(tmp_path / "twice.onnx", text))
    assert [operation.name for operation in graph.operations] == ["step", "Step#2", "step#3"]


def nested_functions(path, depth):
    header = '<ir_version: 9, opset_import: ["": 17, "acme": 1]>'
    function = '<domain: "acme", opset_import: ["": 17, "acme": 1]>'
    text = f"{header} network (float[3] x) => (float[3] y) {{ y = acme.f{depth} (x) }}"
    text += f"{function} f0 (a) => (b) {{ b = Tanh (a) }}"
    for level in range(depth):
        text += f"{function} f{level + 1} (a) => (c) {{ b = acme.f{level} (a)\n c = acme.f{level} (b) }}"
    onnx.save(onnx.parser.parse_model(text), path)
    return str(path)


def test_functions_are_inlined_up_to_the_limit_on_nodes(tmp_path):
    assert read_onnx_graph(nested_functions(tmp_path / "few.onnx", 3)).flops == 8 * 3
    with pytest.raises(InputError, match="more than the limit of 100,000"):
        read_onnx_graph(nested_functions(tmp_path / "many.onnx", 40))
