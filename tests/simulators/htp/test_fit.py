import numpy as np
import onnx
import pytest

import moosearch as ms
from benchmarks.htp_efficiencies import Measurement, efficiencies_of, fit_efficiencies, held_out_errors
from moosearch.hardware.catalogue import resolve_device
from moosearch.models.readers.onnx_graph import read_onnx_graph
from moosearch.simulators.htp.fusion import fuse
from moosearch.simulators.htp.kernels import Work, built_in_fit, group_work, htp_formats
from moosearch.simulators.htp.tiles import VectorPass

DEVICE = resolve_device("sd-8-gen-3-htp")
TRUTH = efficiencies_of([0.5, 0.5, 0.5, 10, 36, *[10.0] * len(VectorPass)])


def saved(folder, text, **shapes):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(random.random(shape, np.float32) - 0.5, name)
        )
    onnx.save(model, folder / "net.onnx")
    return str(folder / "net.onnx")


def work_of(path):
    graph = read_onnx_graph(path).without_views()
    return group_work(graph, fuse(graph), htp_formats()["W8A8"])


@pytest.mark.parametrize(("precision", "arithmetic_ms"), [("FP16", 17 / 6), ("W8A16", 2.0), ("W8A8", 1.0)])
def test_each_unit_by_hand(precision, arithmetic_ms):
    # Half of 12 TFLOPS or 34 TOPS, half of 76.8 GB/s, 10 x 12 GB/s, and a launch of 36 / 12 microseconds.
    tiled, depthwise, weights, spilled = np.array(
        [[7e9, 1e9, 1, 0], [1, 0, 19.2e6, 19.2e6], [0, 0, 115.2e6, 0]]
    ).T
    vector = np.outer([0, 0, 480e6], np.eye(len(VectorPass))[0])
    work = Work(htp_formats()[precision], tiled, tiled, depthwise, weights, spilled, spilled, vector)
    assert TRUTH.milliseconds(work, DEVICE) == pytest.approx([arithmetic_ms + 0.003, 1.003, 5.003])


def test_a_convolution_fills_whole_tiles(tmp_path):
    text = "net (float[1, 3, 9, 9] x) => (float[1, 40, 7, 7] y) {y = Conv(x, w)}"
    work = work_of(saved(tmp_path, text, w=(40, 3, 3, 3)))
    # 40 channels take 64, 7 x 7 positions take 8 x 8, and each of the kernel's 3 rows takes 32.
    assert work.tiled_flops.tolist() == pytest.approx([2 * 64 * 8 * 8 * 3 * 32])
    passes = dict(zip(VectorPass, work.vector_bytes[0], strict=True))
    assert {kind: size for kind, size in passes.items() if size} == {"plain": 40 * 49, "image_input": 3 * 81}


@pytest.mark.parametrize(("tokens", "kinds"), [(64, ["softmax"]), (49, ["softmax", "ragged_softmax"])])
def test_a_softmax_takes_in_its_mask_and_pays_for_ragged_rows(tmp_path, tokens, kinds):
    shape = f"float[2, {tokens}]"
    work = work_of(
        saved(tmp_path, f"net ({shape} x, {shape} m) => ({shape} y) {{s = Add(x, m) y = Softmax(s)}}")
    )
    passes = dict(zip(VectorPass, work.vector_bytes.sum(axis=0), strict=True))
    assert {kind: size for kind, size in passes.items() if size} == dict.fromkeys(kinds, 2 * 2 * tokens)


def test_the_fit_recovers_known_latencies_and_ignores_the_network_left_out():
    rows = []
    for name in ("resnet50", "vgg19", "squeezenet", "shufflenet", "inception_v1"):
        graph = read_onnx_graph(f"onnx:{name}")
        for precision in ("FP16", "W8A8"):
            latency_ms = Measurement.of(graph, DEVICE, precision, 1.0).predicted_ms(TRUTH)
            rows.append(
                Measurement.of(graph, DEVICE, precision, latency_ms * (3 if name == "resnet50" else 1))
            )
    fitted = fit_efficiencies(rows[2:])
    assert (fitted.fp16_share, fitted.int8_share) == pytest.approx((0.5, 0.5), rel=0.05)
    assert held_out_errors(rows, lambda name: name == "resnet50")[0] == pytest.approx(-2 / 3, abs=0.02)


@pytest.mark.parametrize(
    ("hardware", "precision", "measured_ms"),
    [
        ("sd-8-gen-3-htp", "FP16", 1.638),
        ("sd-8-gen-3-htp", "W8A8", 0.687),
        ("sd-8-elite-htp", "FP16", 1.325),
        ("sd-8-elite-htp", "W8A8", 0.532),
    ],
)
def test_resnet_50_is_near_what_qualcomm_measured_with_qairt_2_42(hardware, precision, measured_ms):
    design = ms.estimate(problem="htp", model="onnx:resnet50", hardware=hardware, precision=precision)
    assert design.latency == pytest.approx(measured_ms, rel=0.15)


def test_a_quantised_file_costs_what_its_float_twin_does(tmp_path):
    quantization = pytest.importorskip("onnxruntime.quantization")
    shape = "float[1, 32, 48, 48]"
    text = f"""net ({shape} x) => ({shape} y) {{
        a = Conv<pads=[1, 1, 1, 1]>(x, v)  b = Relu(a)  c = Conv<pads=[1, 1, 1, 1]>(b, w)  y = Relu(c)}}"""
    plain, quantised = saved(tmp_path, text, v=(32, 32, 3, 3), w=(32, 32, 3, 3)), str(tmp_path / "qdq.onnx")
    samples = iter([{"x": np.random.default_rng(0).random((1, 32, 48, 48), np.float32)}])
    reader = type("Reader", (), {"get_next": lambda self: next(samples, None)})()
    quantization.quantize_static(plain, quantised, reader, quant_format=quantization.QuantFormat.QDQ)
    twin, design = (ms.estimate(problem="htp", model=path, precision="W8A8") for path in (plain, quantised))
    assert (design.latency, design.size, design.memory) == pytest.approx(
        (twin.latency, twin.size, twin.memory)
    )
    assert any("already quantised" in note for note in design.notes)


@pytest.mark.real
def test_an_encoder_is_within_its_stated_error(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "benchmarks")
    import htp_fit

    rows = htp_fit.measurements({"minilm_v2": htp_fit.graph_of("minilm_v2")})
    errors = htp_fit.errors_of(rows, htp_fit.built_in_efficiencies())
    assert np.median(abs(errors)) <= built_in_fit()["median_error_with_attention"]
