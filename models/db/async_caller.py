"""An asynchronous connection, as a synchronous one for another thread.

The client's code runs in that thread, and hands each statement to the task that awaits it. So the event loop does
nothing but the statements, and the connection is never used once that task has moved on.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from threading import Lock
from typing import Any, TypeVar, cast

from sqlalchemy import Connection
from sqlalchemy.exc import InvalidRequestError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session

from orchestrator.errors import InvalidInput
from orchestrator.models.db.callers import CLOSED, Caller

T = TypeVar("T")

_STATEMENTS = ("execute", "exec_driver_sql", "scalar", "scalars")  # Their results are buffered.


class Abandoned(BaseException):
    """Ends the thread's call after its task was cancelled."""


class AsyncCaller(Caller):
    def __init__(self, theirs: AsyncConnection) -> None:
        self._theirs = theirs
        self._loop = asyncio.get_running_loop()
        self._requests: asyncio.Queue[Callable[[], Awaitable[None]] | None] = asyncio.Queue()
        self._lock = Lock()
        self._answer: Future[Any] = Future()
        self._abandoned = False
        super().__init__(cast(Connection, _InThread(theirs, self._on_loop)))

    @classmethod
    async def of(cls, given: object) -> "AsyncCaller | None":
        """None unless `given` is asynchronous."""
        try:
            if isinstance(given, AsyncSession | async_scoped_session):
                given = await given.connection()
        except InvalidRequestError:
            raise InvalidInput(CLOSED) from None
        if not isinstance(given, AsyncConnection):
            return None
        if given.sync_connection is None:
            raise InvalidInput("connection has not been opened. Await it, or use it in `async with`.")
        return cls(given)

    def is_autocommit(self) -> bool:
        return bool(self._on_loop(partial(self._theirs.run_sync, lambda theirs: Caller(theirs).is_autocommit())))

    def note_change(self, last_work: Callable[[Connection], None] | None) -> None:
        self._on_loop(partial(self._theirs.run_sync, lambda theirs: Caller(theirs).note_change(last_work)))

    async def serve(self, call: Awaitable[T]) -> T:
        """Run the statements of a call until it has ended."""
        running = asyncio.ensure_future(call)
        running.add_done_callback(lambda _: self._requests.put_nowait(None))
        try:
            while request := await self._requests.get():
                await request()
        except BaseException:
            running.cancel()
            with self._lock:
                self._abandoned = True
                if not self._answer.done():
                    self._answer.set_exception(Abandoned())
            # Half of a request must not be committed. SQLAlchemy does the same when one statement is cancelled.
            with suppress(InvalidRequestError):
                await self._theirs.invalidate()
            raise
        return running.result()

    def _on_loop(self, statement: Callable[[], Awaitable[Any]]) -> Any:
        with self._lock:
            if self._abandoned:
                raise Abandoned
            answer = self._answer = Future()

        async def request() -> None:
            try:
                answer.set_result(await statement())
            except Exception as error:
                answer.set_exception(error)

        self._loop.call_soon_threadsafe(self._requests.put_nowait, request)
        return answer.result()


class _InThread:
    """What the queries use of a `Connection`."""

    def __init__(self, theirs: AsyncConnection, on_loop: Callable[[Callable[[], Awaitable[Any]]], Any]) -> None:
        self._theirs = theirs
        self._on_loop = on_loop
        self.dialect = theirs.dialect

    def __getattr__(self, name: str) -> Any:
        if name not in _STATEMENTS:
            raise AttributeError(name)
        return lambda *arguments: self._on_loop(partial(getattr(self._theirs, name), *arguments))
