"""Small ONNX models for tests, written in ONNX's text format."""

import numpy as np
import onnx
import onnx.parser

SMALL_NETWORK = """(float[batch, 3, 8, 8] image) => (float[batch, 10] logits) {
    [stem] a = Conv <pads = [1, 1, 1, 1]> (image, w1)
    [norm] b = BatchNormalization (a, gain, shift, mean, variance)
    [relu] c = Relu (b)
    [inner] d = Conv (c, w2)
    [skip] e = Add (c, d)
    [flat] f = Flatten (e)
    [head] logits = MatMul (f, w3)
}"""


def save_network(path, text, opset=17, **weights):
    """Save a graph. Each weight is an array, or a shape to fill with numbers that are the same everywhere."""
    header = f'<ir_version: 9, opset_import: ["": {opset}, "acme": 1, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} network {text}")
    for name, value in weights.items():
        if isinstance(value, tuple):
            codes = (np.arange(1, np.prod(value, dtype=int) + 1) ** 2 * 7919 + len(name)) % 1009
            value = (codes / 1009 - 0.5).astype(np.float32).reshape(value)
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    onnx.save(model, path)
    return str(path)


def small_network(folder):
    weights = {
        "w1": (4, 3, 3, 3),
        "w2": (4, 4, 1, 1),
        "w3": (256, 10),
        "gain": (4,),
        "shift": (4,),
        "mean": (4,),
    }
    return save_network(folder / "small.onnx", SMALL_NETWORK, **weights, variance=np.ones(4, np.float32))
