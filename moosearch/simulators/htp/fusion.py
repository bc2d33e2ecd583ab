"""Operator fusion: chains of operations that run as one, so that what passes between them is never stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from moosearch.errors import InputError
from moosearch.inputs.names import lookup, quoted
from moosearch.models.graph import Array, Graph, Kind, Operation, names
from moosearch.models.readers.onnx_operators import known_operators

#: Indices of operations that run as one.
Group = tuple[int, ...]

BUILT_IN_PATTERNS = (
    "convolution|depthwise + batch_norm|scale|bias* + activation?",
    "batch_norm + scale|bias* + activation?",
    "matmul + bias? + activation?",
)
_POINTWISE = (Kind.ACTIVATION, Kind.ELEMENTWISE, Kind.BIAS, Kind.SCALE)
# The tanh form of GELU, the longest in common use, is nine operations.
_LONGEST_ACTIVATION = 12


@dataclass(frozen=True)
class Step:
    """One place in a pattern."""

    kinds: frozenset[Kind]
    op_types: frozenset[str]
    optional: bool
    repeats: bool

    def accepts(self, operation: Operation) -> bool:
        return operation.kind in self.kinds or operation.op_type in self.op_types


def parse_pattern(text: str, graph: Graph) -> tuple[Step, ...]:
    """Read steps joined by ``+``. Each names operators or kinds, with ``|`` between alternatives.

    A step that ends in ``?`` may be absent, and one that ends in ``*`` may also repeat.
    """
    known: dict[str, str] = {kind.value: kind for kind in Kind}
    known |= {name: name for name in (*known_operators(), *(op.op_type for op in graph.operations))}
    steps = []
    for written in map(str.strip, text.split("+")):
        meant = [lookup(name.strip(), known, "operation") for name in written.rstrip("?*").split("|")]
        kinds = frozenset(name for name in meant if isinstance(name, Kind))
        steps.append(
            Step(kinds, frozenset(meant) - kinds, written.endswith(("?", "*")), written.endswith("*"))
        )
    if len(steps) < 2 or steps[0].optional:
        raise InputError(
            f'{quoted(text)} is not a pattern. It needs a required first step and a second: "Add + Relu".'
        )
    return tuple(steps)


def fuse(graph: Graph, patterns: Iterable[str] = BUILT_IN_PATTERNS) -> list[Group]:
    """Every operation in one group, and the groups in an order in which they can run.

    From each operation in turn, the pattern that takes in the most operations wins. A chain ends at a result
    that anything else reads too.
    """
    parsed = [parse_pattern(text, graph) for text in patterns]
    matcher = _Matcher(graph)
    groups = []
    for index in range(len(graph.operations)):
        if index not in matcher.taken:
            group = max((matcher.match(pattern, index) for pattern in parsed), key=len, default=()) or (
                index,
            )
            matcher.taken.update(group)
            groups.append(group)
    # Only the last operation of a group has readers outside it.
    return sorted(groups, key=lambda group: group[-1])


def boundary(graph: Graph, group: Sequence[int]) -> tuple[list[Array], list[Array]]:
    """The activations that a group reads from memory, and those that it writes."""
    operations = [graph.operations[index] for index in group]
    inside = {array.name for operation in operations for array in operation.outputs}
    read = {array.name: array for op in operations for array in op.inputs if array.name not in inside}
    return list(read.values()), list(operations[-1].outputs)


class _Matcher:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._results = set(names(graph.outputs))
        self.taken: set[int] = set()

    def match(self, pattern: tuple[Step, ...], start: int) -> Group:
        if not pattern[0].accepts(self._graph.operations[start]):
            return ()
        group = [start]
        for step in pattern[1:]:
            found = self._follow(step, group[-1])
            if not found and not step.optional:
                return ()
            while found:
                group += found
                found = self._follow(step, group[-1]) if step.repeats else []
        return tuple(group)

    def _follow(self, step: Step, index: int) -> list[int]:
        """The operations after ``index`` that fill ``step``."""
        outputs = self._graph.operations[index].outputs
        if len(outputs) != 1 or outputs[0].name in self._results:
            return []
        if Kind.ACTIVATION in step.kinds and (spelled_out := self._activation(outputs[0].name)):
            return spelled_out
        readers = self._graph.consumers[outputs[0].name]
        is_free = len(readers) == 1 and readers[0] not in self.taken
        return list(readers) if is_free and step.accepts(self._graph.operations[readers[0]]) else []

    def _activation(self, source: str) -> list[int]:
        """A function of ``source`` alone. Exporters write SiLU and GELU as several operations."""
        known, waiting = {source}, set(self._graph.consumers[source])
        members: list[int] = []
        while waiting and len(members) < _LONGEST_ACTIVATION:
            members.append(min(waiting))
            operation = self._graph.operations[members[-1]]
            if (
                members[-1] in self.taken
                or operation.kind not in _POINTWISE
                or len(operation.outputs) != 1
                or not known.issuperset(names(operation.inputs))
                or any(weight.elements > 1 for weight in operation.weights)
            ):
                return []
            waiting.remove(members[-1])
            result = operation.outputs[0].name
            if not waiting and any(self._graph.operations[m].kind is Kind.ACTIVATION for m in members):
                return members + self._scaling(result, len(members))
            if result in self._results:
                return []
            known.add(result)
            waiting.update(self._graph.consumers[result])
        return []

    def _scaling(self, result: str, length: int) -> list[int]:
        """The halving that ends GELU, which comes after the point where its branches meet."""
        readers = self._graph.consumers[result]
        if length == 1 or len(readers) != 1 or readers[0] in self.taken or result in self._results:
            return []
        reader = self._graph.operations[readers[0]]
        return list(readers) if reader.kind is Kind.SCALE and reader.parameters == 1 else []
