"""Sending more messages than fit in memory, all or none.

They wait in a temporary file until the last has been checked. So no transaction is open while their source is slow, and
one that has to start over can read them again.
"""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from tempfile import TemporaryFile, gettempdir

from orchestrator.commands.declaration import Command, operation_of
from orchestrator.commands.operations import Operations
from orchestrator.errors import InvalidInput
from orchestrator.service.messages import accept
from orchestrator.service.messages.envelopes import Request
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.unit_of_work import UnitOfWork

BATCH_MESSAGES = 2000
BATCH_SIZE = 2 * 2**20  # Characters of JSON.


class Spool:
    """Checked messages, in order. Add them all before reading any. One batch at a time is in memory."""

    def __init__(self) -> None:
        self.count = 0
        self._file = TemporaryFile()  # noqa: SIM115 - `close` deletes it.
        self._written = 0  # Batches.
        self._last: list[Request] = []
        self._last_size = 0

    def add(self, request: Request, size: int) -> None:
        self.count += 1
        self._last.append(request)
        self._last_size += size
        if len(self._last) >= BATCH_MESSAGES or self._last_size >= BATCH_SIZE:
            try:
                pickle.dump(self._last, self._file)
                self._file.flush()
            except OSError as error:
                raise InvalidInput(f"{gettempdir()} cannot hold the messages: {error.strerror}. Set TMPDIR.") from None
            self._written, self._last, self._last_size = self._written + 1, [], 0

    def batches(self) -> Iterator[list[Request]]:
        self._file.seek(0)
        for _ in range(self._written):
            yield pickle.load(self._file)
        if self._last:
            yield self._last

    def ids(self) -> Iterator[str]:
        return (request.message_id for batch in self.batches() for request in batch)

    def close(self) -> None:
        with suppress(OSError):  # On a full disk, closing tries the failed write again.
            self._file.close()


def command(spool: Spool) -> Command:
    """`send_many`, with an implementation that reads the envelopes from the spool and returns no list of ids."""
    send_many = replace(operation_of(Operations.send_many), implementation=f"{__name__}:send")
    return Command(send_many, {"envelopes": spool})


def send(dispatcher: Dispatcher, envelopes: Spool, connection: None) -> None:
    def store(work: UnitOfWork) -> None:
        for batch in envelopes.batches():
            accept.send(work, batch)
            work.tx.changes.apply(work.tx.connection)

    dispatcher.transact(store)
