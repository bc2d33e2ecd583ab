"""Tensors set aside on disk between the forward and the backward sweep, so that memory need not hold them."""

from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from moosearch.errors import StorageError
from moosearch.inputs.extras import require


@dataclass(frozen=True)
class Ticket:
    offset: int
    shape: tuple[int, ...]


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.stored_bytes = 0

    def put(self, tensor: Any) -> Ticket:
        values = np.ascontiguousarray(tensor.detach().float().cpu().numpy())
        ticket = Ticket(self.stored_bytes, values.shape)
        try:
            self._file.seek(ticket.offset)
            self._file.write(values.reshape(-1).data)
            self._file.flush()
        except OSError as error:
            raise StorageError(f"the profile's scratch file cannot be written: {error.strerror}.") from None
        self.stored_bytes += values.nbytes
        return ticket

    def take(self, ticket: Ticket, device: Any) -> Any:
        values = np.empty(ticket.shape, np.float32)
        self._file.seek(ticket.offset)
        self._file.readinto(values.reshape(-1).data)  # type: ignore[attr-defined]
        return require("torch", "profile").from_numpy(values).to(device)
