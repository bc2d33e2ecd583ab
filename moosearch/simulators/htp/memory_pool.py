"""Plans the buffers of activations by their lifetimes, so that a dead one's memory is used again.

The pool is a set of slots. Buffers that are never alive together may share a slot, which is then as large as
the largest of them. Finding the smallest pool is hard, so the plan is greedy by size: from the largest buffer
down, each takes the smallest slot that is free for its whole life, or else a new one.
"""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass

from moosearch.models.graph import Array, Graph
from moosearch.simulators.htp.fusion import Group, boundary

#: The first and the last step at which a buffer is alive.
_Life = tuple[int, int]


@dataclass(frozen=True)
class Buffer:
    """An activation that is held from the step that writes it to the last that reads it, both included."""

    array: Array
    first_step: int
    last_step: int


def lifetimes(graph: Graph, groups: Sequence[Group]) -> list[Buffer]:
    """The buffers of a run that takes one of ``groups`` at each step.

    The graph's inputs are alive from the start, and its outputs to the end. An unread input needs no buffer.
    """
    arrays = {array.name: array for array in graph.inputs if graph.consumers[array.name]}
    first_step = dict.fromkeys(arrays, 0)
    last_step: dict[str, int] = {}
    for step, group in enumerate(groups):
        inputs, outputs = boundary(graph, group)
        for array in outputs:
            arrays[array.name] = array
            first_step[array.name] = step
        for array in (*inputs, *outputs):
            last_step[array.name] = step
    for array in graph.outputs:
        last_step[array.name] = len(groups) - 1
    return [Buffer(array, first_step[name], last_step[name]) for name, array in arrays.items()]


def plan_slots(buffers: Sequence[Buffer], sizes: Sequence[float]) -> list[list[int]]:
    """For each slot of the pool, the indices of the buffers that share it. Both come largest first.

    ``sizes`` has the size of each buffer, in any unit. The plan stays valid when the sizes change.

    >>> chain = [Buffer(Array(name, (1,)), step, step + 1) for step, name in enumerate("abc")]
    >>> plan_slots(chain, [4, 8, 2])
    [[1], [0, 2]]
    """
    slots: list[list[int]] = []
    lives_by_slot: list[list[_Life]] = []
    largest_first = sorted(range(len(buffers)), key=lambda index: -sizes[index])
    for index in largest_first:
        life = (buffers[index].first_step, buffers[index].last_step)
        slot = _smallest_free_slot(lives_by_slot, life)
        if slot is None:
            slots.append([index])
            lives_by_slot.append([life])
        else:
            slots[slot].append(index)
            bisect.insort(lives_by_slot[slot], life)
    return slots


def _smallest_free_slot(lives_by_slot: Sequence[list[_Life]], life: _Life) -> int | None:
    # Slots are opened by ever smaller buffers, so the last is the smallest.
    for slot in reversed(range(len(lives_by_slot))):
        if _is_free(lives_by_slot[slot], life):
            return slot
    return None


def _is_free(sorted_lives: list[_Life], life: _Life) -> bool:
    """Whether ``life`` overlaps none of a slot's. Those are disjoint, so only its two neighbours can."""
    first_step, last_step = life
    place = bisect.bisect(sorted_lives, life)
    if place > 0:
        _, previous_last_step = sorted_lives[place - 1]
        if previous_last_step >= first_step:
            return False
    if place < len(sorted_lives):
        next_first_step, _ = sorted_lives[place]
        if next_first_step <= last_step:
            return False
    return True
