import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from moosearch.design.formats import family_formats
from moosearch.hardware.catalogue import resolve_device
from moosearch.models.graph import Array, Graph, Kind, Operation
from moosearch.simulators.htp.fusion import fuse
from moosearch.simulators.htp.graph_costs import GraphSimulator
from moosearch.simulators.htp.kernels import built_in_efficiencies
from moosearch.simulators.htp.layers import divide
from moosearch.simulators.htp.memory_pool import lifetimes, plan_slots


@st.composite
def graphs(draw):
    arrays, operations = [Array("input", (draw(st.integers(1, 50)),))], []
    for index in range(draw(st.integers(1, 25))):
        inputs = tuple(dict.fromkeys(draw(st.lists(st.sampled_from(arrays[-5:]), min_size=1, max_size=2))))
        kind = draw(st.sampled_from([Kind.MATMUL, Kind.ACTIVATION, Kind.ELEMENTWISE, Kind.POOL]))
        arrays.append(Array(f"t{index}", (draw(st.integers(1, 50)),)))
        operations.append(Operation(f"op{index}", "Op", kind, inputs, (arrays[-1],)))
    read = {array for operation in operations for array in operation.inputs}
    return Graph(
        "random", tuple(operations), (arrays[0],), tuple(array for array in arrays if array not in read)
    )


def live_sets(graph, groups):
    """The names held during each step, from the definition and not from `lifetimes`."""
    written = [{array.name for array in graph.operations[group[-1]].outputs} for group in groups]
    read = [{array.name for index in group for array in graph.operations[index].inputs} for group in groups]
    results = {array.name for array in graph.outputs}
    return [
        {"input"}.union(*written[: step + 1]) & results.union(*read[step:]) for step in range(len(groups))
    ]


@given(graphs(), st.booleans())
def test_a_run_finds_each_input_intact_in_its_slot(graph, fusion):
    groups = fuse(graph) if fusion else fuse(graph, ())
    buffers = lifetimes(graph, groups)
    slots = plan_slots(buffers, [buffer.array.elements for buffer in buffers])
    assert sorted(itertools.chain(*slots)) == list(range(len(buffers)))
    slot_of = {buffers[index].array.name: number for number, slot in enumerate(slots) for index in slot}
    for live in live_sets(graph, groups):
        assert len({slot_of[name] for name in live}) == len(live)
    content = {slot_of["input"]: "input"}
    for group in groups:
        inside = {graph.operations[index].outputs[0].name for index in group}
        result = graph.operations[group[-1]].outputs[0].name
        content[slot_of[result]] = result
        needed = {array.name for index in group for array in graph.operations[index].inputs} - inside
        assert all(content[slot_of[name]] == name for name in needed)


@given(graphs(), st.integers(0, 1000))
def test_the_peak_at_any_precisions_lies_between_the_live_set_and_the_sum(graph, seed):
    groups = fuse(graph)
    layers = divide(graph, groups)
    simulator = GraphSimulator(
        graph, groups, layers, [resolve_device("sd-8-gen-3-htp")], built_in_efficiencies(), True
    )
    costs = simulator.costs(
        [family_formats("qnn")[name] for name in ("FP16", "W8A8")], np.zeros((len(layers), 2))
    )
    choices = np.random.default_rng(seed).integers(0, 2, len(layers))
    size = {
        array.name: array.elements * (2 - choice)
        for layer, choice in zip(layers, choices, strict=True)
        for array in layer.activations
    }
    peak = round(1e6 * costs.pool.peak_mb(choices[None])[0])
    assert (
        max(sum(size[name] for name in live) for live in live_sets(graph, groups))
        <= peak
        <= sum(size.values())
    )
    assert 1e6 * costs.layers.memory_mb[np.arange(len(layers)), choices].sum() <= peak + 1e-6
    assert round(1e6 * costs.pool.blame_mb(choices).sum()) == peak
