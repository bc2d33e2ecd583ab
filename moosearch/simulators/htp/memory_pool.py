"""Plans the buffers of activations by their lifetimes, so that a dead one's memory is used again."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass

from moosearch.models.graph import Array, Graph, names
from moosearch.simulators.htp.fusion import Group, boundary


@dataclass(frozen=True)
class Buffer:
    """An activation that is held from the step that writes it to the last that reads it, both included."""

    array: Array
    first_step: int
    last_step: int


def lifetimes(graph: Graph, groups: Sequence[Group]) -> list[Buffer]:
    """The buffers of a run of one group a step. Inputs live from the start, outputs to the end."""
    written = {array.name: (array, 0) for array in graph.inputs if graph.consumers[array.name]}
    last_step: dict[str, int] = {}
    for step, group in enumerate(groups):
        inputs, outputs = boundary(graph, group)
        written |= {array.name: (array, step) for array in outputs}
        last_step |= {array.name: step for array in (*inputs, *outputs)}
    last_step |= dict.fromkeys(names(graph.outputs), len(groups) - 1)
    return [Buffer(array, step, last_step[name]) for name, (array, step) in written.items()]


def plan_slots(buffers: Sequence[Buffer], sizes: Sequence[float]) -> list[list[int]]:
    """The buffers that share each slot of the pool, largest first. No two in a slot are alive together.

    Each slot is one allocation and each further buffer in it a reuse. From the largest down, a buffer takes
    the smallest slot that is free for its whole life. The plan stays valid when the sizes change.

    >>> chain = [Buffer(Array(name, (1,)), step, step + 1) for step, name in enumerate("abc")]
    >>> plan_slots(chain, [4, 8, 2])
    [[1], [0, 2]]
    """
    slots: list[list[int]] = []
    busy: list[list[tuple[int, int]]] = []
    for index in sorted(range(len(buffers)), key=lambda index: -sizes[index]):
        life = buffers[index].first_step, buffers[index].last_step
        slot = next((slot for slot in reversed(range(len(slots))) if _is_free(busy[slot], life)), len(slots))
        if slot == len(slots):
            slots.append([])
            busy.append([])
        slots[slot].append(index)
        bisect.insort(busy[slot], life)
    return slots


def _is_free(busy: list[tuple[int, int]], life: tuple[int, int]) -> bool:
    later = bisect.bisect(busy, life)
    return (later == 0 or busy[later - 1][1] < life[0]) and (later == len(busy) or life[1] < busy[later][0])
