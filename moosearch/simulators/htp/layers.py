"""A graph divided into the layers that each take one precision."""

from collections.abc import Sequence
from dataclasses import dataclass

from moosearch.models.graph import Array, Graph, Operation
from moosearch.simulators.htp.fusion import Group, boundary


@dataclass(frozen=True)
class GraphLayer:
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
        return "+".join(dict.fromkeys(operation.op_type for operation in self.operations))

    @property
    def parameters(self) -> int:
        return sum(weight.elements for _, weight in self.stored)

    @property
    def matrices(self) -> list[str]:
        return [weight.name for operation, weight in self.stored if weight in operation.matrices]


def divide(graph: Graph, groups: Sequence[Group], *, matrices_only: bool = False) -> list[GraphLayer]:
    """A layer for each group. Groups that share a matrix are one layer, since it is stored once.

    So are the groups that stand for one fused node, since the file has no tensors between them.
    With ``matrices_only``, a group without a matrix belongs to the layer before it.
    """
    members: list[list[int]] = []
    layer_of_matrix: dict[str, int] = {}
    layer_of_node: dict[str, int] = {}
    layer = -1
    for step, group in enumerate(groups):
        matrices = [matrix.name for index in group for matrix in graph.operations[index].matrices]
        node = graph.operations[group[0]].part_of
        if node in layer_of_node:
            layer = layer_of_node[node]
        elif shared := [layer_of_matrix[name] for name in matrices if name in layer_of_matrix]:
            layer = shared[0]
        elif matrices or not matrices_only or not members:
            layer = len(members)
            members.append([])
        members[layer].append(step)
        if node is not None:
            layer_of_node[node] = layer
        layer_of_matrix |= {name: layer for name in matrices if name not in layer_of_matrix}

    first_read: dict[int, list[Array]] = {}
    for array in graph.inputs:
        if readers := graph.consumers[array.name]:
            first_read.setdefault(readers[0], []).append(array)
    layers = []
    for steps in members:
        indices = [index for step in steps for index in groups[step]]
        operations = tuple(graph.operations[index] for index in indices)
        stored = tuple((graph.operations[i], weight) for i in indices for weight in graph.stored_weights[i])
        taken = [array for index in indices for array in first_read.get(index, ())]
        written = [array for step in steps for array in boundary(graph, groups[step])[1]]
        in_file = [array for step in steps for array in _last_in_file(graph, groups[step])]
        quantised = [array.name for array in (*taken, *in_file) if array.quantisable]
        layers.append(
            GraphLayer(_name_of(operations), tuple(steps), operations, stored, (*taken, *written), quantised)
        )
    return layers


def _name_of(operations: Sequence[Operation]) -> str:
    """The name of the fused node that starts a layer, or else of its first operation with a matrix."""
    chief = next((operation for operation in operations if operation.matrices), operations[0])
    return operations[0].part_of or chief.name


def _last_in_file(graph: Graph, group: Group) -> list[Array]:
    """What a group writes or, where that lies within a fused node, its last results that the file names."""
    for index in reversed(group):
        named = [array for array in graph.operations[index].outputs if not array.is_internal]
        if named:
            return named
    return []
