"""The time that activations take to go between the devices of a placement.

An activation is copied once to each other device that reads it. In a streamed pass, the first accelerator
does the work of the sites that the host holds. Their activations then come from that accelerator and go to
it.
"""

from functools import cached_property

import numpy as np

from moosearch.arrays import Floats, Indices, Integers
from moosearch.simulators.placement.costs import Costs, column_devices
from moosearch.simulators.placement.machine import FIRST_ACCELERATOR, HOST, Machine


class Copies:
    """Prices the edges of one network on one machine.

    Most edges of a network are alike, so the times are tabled for each distinct kind of edge.
    """

    def __init__(self, costs: Costs, machine: Machine) -> None:
        self._costs, self._machine = costs, machine
        self._device_of_column = column_devices(len(machine))
        shape = costs.message_bytes.shape
        figures = (costs.message_bytes, costs.message_counts, costs.streamed_bytes, costs.streamed_counts)
        by_edge = [np.broadcast_to(figure, shape) for figure in figures]
        can_stream = np.broadcast_to(costs.can_stream, costs.site_count)
        sender_streams, receiver_streams = can_stream[costs.sender], can_stream[costs.receiver]

        descriptions = np.vstack([*by_edge, sender_streams, receiver_streams])
        _, examples, kinds = np.unique(descriptions, axis=1, return_index=True, return_inverse=True)
        self._kind_of_edge = kinds.ravel().astype(np.int32)

        plain_bytes, plain_counts, streamed_bytes, streamed_counts = (table[:, examples] for table in by_edge)
        holder = self._device_of_column
        plain_s = machine.copy_seconds(plain_bytes, plain_counts)[:, :, holder[:, None], holder]
        # Row 0 gives the device at work for each column of a site that cannot stream, and row 1 of one that
        # can.
        workers = np.array([holder, holder])
        workers[1, HOST] = FIRST_ACCELERATOR
        senders = workers[sender_streams[examples].astype(int)][:, :, None]
        receivers = workers[receiver_streams[examples].astype(int)][:, None, :]
        kind = np.arange(len(examples))[:, None, None]
        streamed_s = machine.copy_seconds(streamed_bytes, streamed_counts)[:, kind, senders, receivers]
        #: [phase, kind of edge, sender's column, receiver's column]
        self._seconds = plain_s + streamed_s

    def edge_seconds(self) -> Floats:
        """[edge, sender's device, receiver's device]: a batch's time, with the first accelerator in use."""
        count = len(self._machine)
        return self._costs.over_batch(self._seconds[:, self._kind_of_edge, :count, :count])

    def rows(self, columns: Integers) -> Integers:
        """[design, edge]: each edge's row in `table`, from each site's column [design, site]."""
        senders = np.take(columns, self._costs.sender, axis=1)
        receivers = np.take(columns, self._costs.receiver, axis=1)
        # For each edge, there is one bit for each device that has its activation by then.
        reached = 1 << receivers
        for edges in self._later_readers:
            reached_before = reached[:, edges - 1]
            # An edge to a device that has the activation already is priced as one that stays where it starts.
            is_there = reached_before & reached[:, edges]
            receivers[:, edges] = np.where(is_there, senders[:, edges], receivers[:, edges])
            reached[:, edges] |= reached_before
        count = len(self._device_of_column)
        return np.asarray(self._kind_of_edge * count**2 + (senders * count + receivers))

    @cached_property
    def table(self) -> Floats:
        """What an edge adds to the time of each phase, and then to each device's busy time in a batch.

        There is a row for each kind of edge, sender's column and receiver's column. The receiver is the busy
        one.
        """
        by_phase = np.moveaxis(self._seconds, 0, -1)
        is_receiver = np.eye(len(self._machine))[self._device_of_column]
        by_device = (by_phase @ self._costs.repeats)[..., None] * is_receiver
        table = np.concatenate([by_phase, by_device], axis=-1)
        return table.reshape(-1, table.shape[-1])

    @cached_property
    def _later_readers(self) -> list[Indices]:
        """The edges that are their activation's second, then those that are its third, and so on."""
        activation = self._costs.activation
        first_edge = np.searchsorted(activation, activation)
        position = np.arange(len(activation)) - first_edge
        return [np.flatnonzero(position == later) for later in range(1, position.max() + 1)]
