"""Operator fusion: chains of operations that run as one, so that what passes between them is never stored.

A pattern is a list of steps, such as ``matmul + bias? + activation?``. `fuse` walks through the graph, and
from each operation that is still free it takes the longest chain that any pattern matches. A chain follows
an operation's result only while nothing else reads that result.

Exporters write SiLU and GELU as several operations, which branch and meet again. The step ``activation``
takes in such a function whole.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from moosearch.errors import InputError
from moosearch.inputs.names import lookup, quoted
from moosearch.models.graph import Array, Graph, Kind, Operation, names
from moosearch.models.readers.onnx_operators import known_operators

#: The indices of operations that run as one.
Group = tuple[int, ...]

#: On ResNet-50 these give the nodes that onnxruntime leaves at its extended level, which a test holds.
BUILT_IN_PATTERNS = (
    "convolution|depthwise + batch_norm|scale|bias* + activation?",
    "batch_norm + scale|bias* + activation?",
    "matmul + bias? + activation?",
)
_POINTWISE = (Kind.ACTIVATION, Kind.ELEMENTWISE, Kind.BIAS, Kind.SCALE)
#: The search for an activation gives up after this many operations. The tanh form of GELU, the longest in
#: common use, has nine, and the rest is room to spare.
_LONGEST_ACTIVATION = 12


@dataclass(frozen=True)
class Step:
    """One place in a pattern, which an operation of any of these kinds or ONNX operators can fill."""

    kinds: frozenset[Kind]
    op_types: frozenset[str]
    optional: bool
    repeats: bool

    def accepts(self, operation: Operation) -> bool:
        return operation.kind in self.kinds or operation.op_type in self.op_types


def parse_pattern(text: str, graph: Graph) -> tuple[Step, ...]:
    """Read steps joined by ``+``. Each names operators or kinds, with ``|`` between alternatives.

    A step that ends in ``?`` may be absent, and one that ends in ``*`` may also repeat. The operators of
    ``graph`` can be named even where they have no cost rule.
    """
    known: dict[str, Kind | str] = {kind.value: kind for kind in Kind}
    known |= {name: name for name in known_operators()}
    known |= {operation.op_type: operation.op_type for operation in graph.operations}
    steps = tuple(_parse_step(part.strip(), known) for part in text.split("+"))
    if len(steps) < 2 or steps[0].optional:
        raise InputError(
            f'{quoted(text)} is not a pattern. It needs a required first step and a second: "Add + Relu".'
        )
    return steps


def _parse_step(text: str, known: dict[str, Kind | str]) -> Step:
    alternatives = [lookup(name.strip(), known, "operation") for name in text.rstrip("?*").split("|")]
    return Step(
        kinds=frozenset(name for name in alternatives if isinstance(name, Kind)),
        op_types=frozenset(name for name in alternatives if not isinstance(name, Kind)),
        optional=text.endswith(("?", "*")),
        repeats=text.endswith("*"),
    )


def fuse(graph: Graph, patterns: Iterable[str] = BUILT_IN_PATTERNS) -> list[Group]:
    """Put every operation of ``graph`` in one group, and the groups in an order in which they can run.

    An operation that starts no pattern is a group by itself.
    """
    parsed_patterns = [parse_pattern(text, graph) for text in patterns]
    matcher = _Matcher(graph)
    groups = []
    for index in range(len(graph.operations)):
        if index in matcher.taken:
            continue
        alone: Group = (index,)
        matches = [matcher.match(pattern, index) for pattern in parsed_patterns]
        group = max([alone, *matches], key=len)
        matcher.taken.update(group)
        groups.append(group)
    # Only the last operation of a group has readers outside it, so the group can run in that one's place.
    return sorted(groups, key=lambda group: group[-1])


def boundary(graph: Graph, group: Sequence[int]) -> tuple[list[Array], list[Array]]:
    """The activations that a group reads from memory, each once, and those that it writes."""
    operations = [graph.operations[index] for index in group]
    inside = {array.name for operation in operations for array in operation.outputs}
    read = {array.name: array for op in operations for array in op.inputs if array.name not in inside}
    return list(read.values()), list(operations[-1].outputs)


class _Matcher:
    """Matches patterns against the operations of one graph that no group has taken yet."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        #: A result of the graph must be stored, so every chain ends there.
        self._graph_outputs = set(names(graph.outputs))
        self.taken: set[int] = set()

    def match(self, pattern: tuple[Step, ...], start: int) -> Group:
        """The chain that ``pattern`` matches from the operation ``start``. It is empty if there is none."""
        if not pattern[0].accepts(self._graph.operations[start]):
            return ()
        group = [start]
        for step in pattern[1:]:
            found = self._follow(step, group[-1])
            if not found and not step.optional:
                return ()
            group += found
            while found and step.repeats:
                found = self._follow(step, group[-1])
                group += found
        return tuple(group)

    def _follow(self, step: Step, index: int) -> list[int]:
        """The operations that fill ``step`` after the operation ``index``, if any do."""
        outputs = self._graph.operations[index].outputs
        if len(outputs) != 1 or outputs[0].name in self._graph_outputs:
            return []
        result = outputs[0].name
        if Kind.ACTIVATION in step.kinds:
            activation = self._activation(result)
            if activation:
                return activation
        reader = self._only_reader(result)
        if reader is not None and step.accepts(self._graph.operations[reader]):
            return [reader]
        return []

    def _only_reader(self, result: str) -> int | None:
        """The one operation that needs ``result``, provided that it is still free."""
        readers = self._graph.consumers[result]
        if len(readers) != 1 or readers[0] in self.taken or result in self._graph_outputs:
            return None
        return readers[0]

    def _activation(self, source: str) -> list[int]:
        """The operations that make up an activation function of ``source`` alone, if there is one.

        The walk takes in the readers of ``source``, and then theirs, in running order. It succeeds when every
        branch has met in one result and a true activation was on the way.
        """
        available = {source}
        waiting = set(self._graph.consumers[source])
        members: list[int] = []
        has_activation = False
        while waiting and len(members) < _LONGEST_ACTIVATION:
            index = min(waiting)
            operation = self._graph.operations[index]
            if index in self.taken or not _is_pointwise_function(operation, available):
                return []
            waiting.remove(index)
            members.append(index)
            has_activation = has_activation or operation.kind is Kind.ACTIVATION

            result = operation.outputs[0].name
            if has_activation and not waiting:
                return members if len(members) == 1 else members + self._final_scaling(result)
            if result in self._graph_outputs:
                return []
            available.add(result)
            waiting.update(self._graph.consumers[result])
        return []

    def _final_scaling(self, result: str) -> list[int]:
        """The halving that ends GELU, which comes after the point where its branches meet."""
        reader = self._only_reader(result)
        if reader is None:
            return []
        operation = self._graph.operations[reader]
        return [reader] if operation.kind is Kind.SCALE and operation.parameters == 1 else []


def _is_pointwise_function(operation: Operation, available: set[str]) -> bool:
    """Whether it gives one result, element by element, from ``available`` activations and scalars alone."""
    return (
        operation.kind in _POINTWISE
        and len(operation.outputs) == 1
        and available.issuperset(names(operation.inputs))
        and all(weight.elements <= 1 for weight in operation.weights)
    )
