"""What each format costs each layer of a language model: the serving simulator's figures, laid out by layer.

The serving simulator with the engine ``qnn`` is fitted to Qualcomm's measurements of language models, and
`kernels` is not. So the time and memory here are those of serving one request that ends with its first token.
That simulator has a figure for each tensor, one for each block (attention, norms and the KV cache), and one
for the whole pass. A block's figure is charged to the block's first layer, and the pass's to the model's.

The model's graph says only which activations pass between the layers. It is needed for what the serving
simulator cannot vary: other fusion patterns than the built-in ones, and a run without a memory pool.
"""

import math
from collections.abc import Sequence

import numpy as np

from moosearch.accuracy.sensitivity import Sensitivity
from moosearch.arrays import Floats
from moosearch.design.deployment import Deployment, Workload
from moosearch.design.engines import load_engine
from moosearch.design.formats import Format
from moosearch.design.pruning import NONE
from moosearch.hardware.device import Device
from moosearch.models.language import LanguageModel
from moosearch.simulators.confidence import Confidence, confidence
from moosearch.simulators.htp.costs import Buffers, GraphCosts, LayerCosts, Savings
from moosearch.simulators.htp.dataflow import Dataflow
from moosearch.simulators.htp.fusion import BUILT_IN_PATTERNS, Group, fuse
from moosearch.simulators.htp.kernels import UNCOMPRESSED, built_in_efficiencies, htp_formats
from moosearch.simulators.serving.cells import Parts
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.simulator import ServingSimulator

ENGINE = "qnn"


def padded_tokens(prompt_tokens: int) -> int:
    """The tokens that are run for a prompt. QNN's graphs have fixed shapes, so the last pass is filled up.

    >>> padded_tokens(128), padded_tokens(129)
    (128, 256)
    """
    pass_tokens = load_engine(ENGINE).traits.pass_tokens
    return pass_tokens * math.ceil(prompt_tokens / pass_tokens)


class LanguageSimulator:
    """Costs the prefill of one prompt on some devices.

    Args:
        model: The language model.
        flow: Its graph over the `padded_tokens`, in layers that each start with a matrix.
        devices: The devices to time it on.
        prompt_tokens: The length of the prompt.
        pooled: Whether the activations share a memory pool. Without one, all of them are kept to the end.
    """

    def __init__(
        self,
        model: LanguageModel,
        flow: Dataflow,
        devices: Sequence[Device],
        prompt_tokens: int,
        *,
        pooled: bool,
    ) -> None:
        self._model, self._flow, self._devices, self._pooled = model, flow, devices, pooled
        self._calibration = Calibration.load(None)
        self._format_names = list(htp_formats())
        simulator = ServingSimulator(
            model, load_engine(ENGINE), self._format_names, [NONE], self._calibration
        )
        workload = Workload(prompt_tokens, output_tokens=1)
        served = [simulator.costs(Deployment(device.die), workload).parts for device in devices]
        self._ttft_ms_by_device = [parts["ttft_ms"] for parts in served]
        # The engine lays out its memory alike on every device.
        self._memory_bytes = served[0]

        # Each tensor's operation has the tensor's name.
        self._layer_of_operation = {
            operation.name: number
            for number, layer in enumerate(flow.layers)
            for operation in layer.operations
        }
        self._layer_of_tensor = [self._layer_of_operation[tensor.name] for tensor in model.tensors]
        first_layers: dict[int | None, int] = {}
        for tensor, layer in zip(model.tensors, self._layer_of_tensor, strict=True):
            first_layers.setdefault(tensor.block, layer)
        self._layer_of_block = [first_layers.get(block, 0) for block in range(len(model.blocks))]

        self._shape_of_tensor = [model.tensor_shapes.index(tensor.shape) for tensor in model.tensors]
        self._kind_of_block = [model.distinct_blocks.index(block) for block in model.blocks]

    @property
    def runtime_mb(self) -> float:
        """The memory of the runtime itself, which belongs to no layer."""
        return float(self._memory_bytes["runtime"].fixed) / 1e6

    def confidence(self, device: Device, formats: Sequence[Format]) -> Confidence:
        """How far the serving calibration vouches for designs that mix ``formats`` on ``device``."""
        names = [fmt.name for fmt in formats]
        return confidence(self._calibration, ENGINE, self._model, Deployment(device.die), names)

    def penalties(self, sensitivity: Sensitivity, formats: Sequence[Format]) -> Floats:
        """[layer, format]: 100 times the KL divergence that rounding the layer causes."""
        kl = [[sensitivity.tensor_kl(tensor, fmt) for fmt in formats] for tensor in self._model.tensors]
        penalties = np.zeros((len(self._flow.layers), len(formats)))
        np.add.at(penalties, self._layer_of_tensor, 100 * np.array(kl))
        return penalties

    def costs(self, formats: Sequence[Format], penalty: Floats) -> GraphCosts:
        """The costs of ``formats``. ``penalty`` is their loss of accuracy, as [layer, format]."""
        columns = [self._format_names.index(fmt.name) for fmt in formats]

        # The serving simulator's times are taken to hold for the built-in fusion patterns.
        saved_ms, saved_traffic_mb = self._saved_by_fusing(self._flow.groups)
        usually_saved_ms, _ = self._saved_by_fusing(fuse(self._flow.graph, BUILT_IN_PATTERNS))
        served_ms = np.array([self._by_layer(parts) for parts in self._ttft_ms_by_device])
        latency_ms = served_ms + (usually_saved_ms - saved_ms)[:, :, None]

        size_mb = self._by_layer(self._memory_bytes["weights"])[:, columns] / 1e6
        # The serving simulator counts activations at 16 bits, whatever the format.
        activations_mb = self._flow.activations_mb([htp_formats()[UNCOMPRESSED]] * len(formats))
        pool, held_mb = None, activations_mb
        if self._pooled:
            pool = self._pool(len(formats))
            held_mb = np.zeros_like(size_mb)
            np.add.at(held_mb, pool.layer, pool.megabytes)
        return GraphCosts(
            LayerCosts(
                base_latency_ms=latency_ms[:, :, self._format_names.index(UNCOMPRESSED)],
                latency_ms=latency_ms[:, :, columns],
                size_mb=size_mb,
                memory_mb=size_mb + held_mb,
                penalty=penalty,
            ),
            Savings(
                fused_latency_ms=np.repeat(saved_ms[:, :, None], len(formats), axis=2),
                fused_traffic_mb=np.repeat(saved_traffic_mb[:, None], len(formats), axis=1),
                activations_mb=activations_mb,
            ),
            pool,
        )

    def _by_layer(self, parts: Parts) -> Floats:
        """One of the serving simulator's totals as [layer, format], for all the formats of the HTP."""
        unpruned = 0
        table = np.zeros((len(self._flow.layers), len(self._format_names)))
        np.add.at(table, self._layer_of_tensor, parts.tensors[self._shape_of_tensor, :, unpruned])
        np.add.at(table, self._layer_of_block, parts.blocks[self._kind_of_block, unpruned, None])
        table[0] += parts.fixed
        return table

    def _pool(self, format_count: int) -> Buffers:
        """One slot for the working memory that all the layers reuse, and one for each block's cache."""
        layers = [0]
        sizes_bytes = [self._memory_bytes["activations"].fixed]
        for layer, kind in zip(self._layer_of_block, self._kind_of_block, strict=True):
            cache_bytes = self._memory_bytes["kv_cache"].blocks[kind, 0]
            if cache_bytes:
                layers.append(layer)
                sizes_bytes.append(cache_bytes)
        return Buffers(
            layer=np.array(layers),
            megabytes=np.outer(sizes_bytes, np.ones(format_count)) / 1e6,
            slot_starts=np.arange(len(layers)),
        )

    def _saved_by_fusing(self, groups: Sequence[Group]) -> tuple[Floats, Floats]:
        """Milliseconds as [device, layer], and megabytes of traffic as [layer].

        Each result within a group would otherwise cost a launch, and be written once and read once.
        """
        operations = self._flow.graph.operations
        inner = [operations[index] for group in groups for index in group[:-1]]
        layers = np.array([self._layer_of_operation[operation.name] for operation in inner], dtype=np.intp)
        moved_bytes = np.array([2 * operation.outputs[0].bytes for operation in inner], dtype=float)

        def sum_by_layer(of_each_result: Floats) -> Floats:
            return np.bincount(layers, of_each_result, minlength=len(self._flow.layers)).astype(float)

        efficiencies = built_in_efficiencies()
        saved_ms = [sum_by_layer(efficiencies.plain_pass_ms(moved_bytes, device)) for device in self._devices]
        return np.array(saved_ms), sum_by_layer(moved_bytes / 1e6)
