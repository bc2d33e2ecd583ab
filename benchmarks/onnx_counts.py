"""Parameters, FLOPs and fused groups of the graphs that ship with onnx, beside onnxruntime's.

The independent count runs each graph and takes the shapes of the arrays that really come out, so it shares no
shape inference with ours. Its FLOPs are those of the convolutions and the Gemms alone.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from common import command_line, print_table

from moosearch.models.readers.onnx_file import onnx_path
from moosearch.models.readers.onnx_graph import read_onnx_graph
from moosearch.simulators.htp.fusion import fuse

GRAPHS = ("resnet50", "vgg19", "squeezenet", "densenet121", "shufflenet", "inception_v1", "inception_v2")


def session_of(model, level, optimised_path=""):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = optimised_path
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def counted_by_running(path):
    model = onnx.load(path)
    nodes = list(model.graph.node)
    names = [node.output[0] for node in nodes if node.output[0] != model.graph.output[0].name]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = session_of(model, "ORT_DISABLE_ALL")
    feed = {value.name: np.zeros(value.shape, np.float32) for value in session.get_inputs()}
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    parameters = sum(array.size for array in arrays.values() if array.dtype == np.float32)
    arrays |= zip([value.name for value in session.get_outputs()], session.run(None, feed), strict=True)
    parameters += sum(arrays[node.output[0]].size for node in nodes if node.op_type == "ConstantOfShape")
    # Every weight is used once at each position of the output.
    multiplied = [(arrays[n.input[1]], arrays[n.output[0]]) for n in nodes if n.op_type in ("Conv", "Gemm")]
    return parameters, sum(2 * weight.size * output[0, 0].size for weight, output in multiplied)


def nodes_after_optimising(path):
    with tempfile.TemporaryDirectory() as folder:
        optimised = str(Path(folder) / "optimised.onnx")
        session_of(onnx.load(path), "ORT_ENABLE_EXTENDED", optimised)
        nodes = onnx.load(optimised).graph.node
    return [node for node in nodes if node.op_type not in ("Reshape", "Dropout", "ConstantOfShape")]


def main():
    quick, rows = command_line(__doc__, quick="SqueezeNet alone").parse_args().quick, []
    for name in ["squeezenet"] if quick else GRAPHS:
        graph, path = read_onnx_graph(f"onnx:{name}"), onnx_path(f"onnx:{name}")
        parameters, flops = counted_by_running(path)
        counts = f"{graph.parameters:,}", f"{graph.parameters / parameters - 1:+.2%}"
        arithmetic = f"{graph.flops / 1e9:.3f}", f"{graph.flops / flops - 1:+.2%}"
        rows.append([name, *counts, *arithmetic])
    print_table(["graph", "parameters", "difference", "GFLOPs", "difference"], rows)
    fused = "onnx:squeezenet" if quick else "onnx:resnet50"
    groups = fuse(read_onnx_graph(fused).without_views())
    theirs = nodes_after_optimising(onnx_path(fused))
    print(f"\n{fused}: {len(groups)} groups; onnxruntime {onnxruntime.__version__} leaves {len(theirs)}.")


if __name__ == "__main__":
    main()
