"""A graph divided into the layers that each take one precision.

A layer is usually one fused group. Several groups make one layer where they cannot differ in precision:
where they share a matrix, which is stored once, or where they stand for one fused node of the model's file,
which has no tensors between them to give a precision to.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from moosearch.models.graph import Array, Graph, Operation
from moosearch.simulators.htp.fusion import Group, boundary


@dataclass(frozen=True)
class GraphLayer:
    """The part of a graph that one gene gives a precision to."""

    name: str
    #: Its groups, by their place in the running order.
    steps: tuple[int, ...]
    operations: tuple[Operation, ...]
    #: The weights that it stores, each with an operation that uses it.
    stored: tuple[tuple[Operation, Array], ...]
    #: What it writes to memory, and the graph's inputs that it is the first to read.
    activations: tuple[Array, ...]
    #: The activations that take its precision, by their names in the model's file.
    quantised_activations: list[str]

    @property
    def layer_type(self) -> str:
        """Its operators, each named once, such as ``Conv+Relu``."""
        return "+".join(dict.fromkeys(operation.op_type for operation in self.operations))

    @property
    def parameters(self) -> int:
        return sum(weight.elements for _, weight in self.stored)

    @property
    def matrices(self) -> list[str]:
        """The names of the weights that take its precision."""
        return [weight.name for operation, weight in self.stored if weight in operation.matrices]


def divide(graph: Graph, groups: Sequence[Group], *, matrices_only: bool = False) -> list[GraphLayer]:
    """The layers of ``graph``, in the order in which they start.

    Args:
        graph: A graph without views.
        groups: Its fused groups, in running order.
        matrices_only: Whether a group without a matrix joins the layer before it. A language model is divided
            so, because its plans and profiles name only its matrices.
    """
    inputs_by_first_reader: dict[int, list[Array]] = {}
    for array in graph.inputs:
        readers = graph.consumers[array.name]
        if readers:
            inputs_by_first_reader.setdefault(readers[0], []).append(array)
    return [
        _layer(graph, groups, steps, inputs_by_first_reader)
        for steps in _steps_by_layer(graph, groups, matrices_only)
    ]


def _steps_by_layer(graph: Graph, groups: Sequence[Group], matrices_only: bool) -> list[list[int]]:
    """For each layer, the places of its groups in the running order."""
    steps_by_layer: list[list[int]] = []
    layer_of_matrix: dict[str, int] = {}
    layer_of_node: dict[str, int] = {}
    layer = 0
    for step, group in enumerate(groups):
        node = graph.operations[group[0]].part_of
        matrices = [matrix.name for index in group for matrix in graph.operations[index].matrices]
        shared_matrices = [name for name in matrices if name in layer_of_matrix]
        joins_previous = matrices_only and not matrices and step > 0
        if node in layer_of_node:
            layer = layer_of_node[node]
        elif shared_matrices:
            layer = layer_of_matrix[shared_matrices[0]]
        elif not joins_previous:
            layer = len(steps_by_layer)
            steps_by_layer.append([])

        steps_by_layer[layer].append(step)
        if node is not None:
            layer_of_node[node] = layer
        for name in matrices:
            layer_of_matrix.setdefault(name, layer)
    return steps_by_layer


def _layer(
    graph: Graph,
    groups: Sequence[Group],
    steps: Sequence[int],
    inputs_by_first_reader: Mapping[int, Sequence[Array]],
) -> GraphLayer:
    """The layer that is made of the groups at ``steps``."""
    operations: list[Operation] = []
    stored: list[tuple[Operation, Array]] = []
    graph_inputs: list[Array] = []
    written: list[Array] = []
    named_in_file: list[Array] = []
    for step in steps:
        for index in groups[step]:
            operation = graph.operations[index]
            operations.append(operation)
            stored += [(operation, weight) for weight in graph.stored_weights[index]]
            graph_inputs += inputs_by_first_reader.get(index, ())
        _, outputs = boundary(graph, groups[step])
        written += outputs
        named_in_file += _last_in_file(graph, groups[step])
    return GraphLayer(
        name=_name_of(operations),
        steps=tuple(steps),
        operations=tuple(operations),
        stored=tuple(stored),
        activations=(*graph_inputs, *written),
        quantised_activations=[array.name for array in (*graph_inputs, *named_in_file) if array.quantisable],
    )


def _name_of(operations: Sequence[Operation]) -> str:
    """The name of the fused node that starts a layer, or else of its first operation with a matrix."""
    if operations[0].part_of:
        return operations[0].part_of
    with_matrix = (operation for operation in operations if operation.matrices)
    return next(with_matrix, operations[0]).name


def _last_in_file(graph: Graph, group: Group) -> list[Array]:
    """What a group writes or, where that lies within a fused node, its last results that the file names."""
    for index in reversed(group):
        named = [array for array in graph.operations[index].outputs if not array.is_internal]
        if named:
            return named
    return []
