"""`Client` for asyncio. Each call is the client's own, run in a thread."""

import asyncio
import inspect
import os
import sys
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache, partial, wraps
from itertools import islice
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, get_origin

from orchestrator import polling, projects
from orchestrator.client import Client
from orchestrator.errors import InvalidInput
from orchestrator.queries import Page, Results

if TYPE_CHECKING:
    from celery import Celery

T = TypeVar("T")
P = ParamSpec("P")

RECORDS_AT_ONCE = 50
THREADS = 40  # Fewer than a store has connections, so that further calls wait for a thread and do not time out.
# A call in a caller's transaction must never wait for a thread, since those may all be waiting for that caller's locks.
THREADS_FOR_CALLERS = 10_000


class AsyncResults(AsyncIterator[T]):
    """The records of a query, for `async for`. Nothing is read, or checked, before the first of them is asked for."""

    def __init__(self, client: "AsyncClient", query: Callable[[], Results[T]]) -> None:
        self._client = client
        self._results = cache(query)
        self._read: deque[T] = deque()
        self._reading: asyncio.Future[None] | None = None

    async def __anext__(self) -> T:
        if not self._read:
            if self._reading is None or self._reading.done():
                self._reading = asyncio.ensure_future(self._client._in_thread(self._read_on))
            await asyncio.shield(self._reading)  # If this is cancelled, the next call gets what was being read.
        if not self._read:
            raise StopAsyncIteration
        return self._read.popleft()

    async def page(self, cursor: str | None = None, limit: int = 100, *, newest_first: bool = False) -> Page[T]:
        """One page, for callers that hand the paging on to somebody else."""
        return await self._client._in_thread(lambda: self._results().page(cursor, limit, newest_first=newest_first))

    def _read_on(self) -> None:
        self._read.extend(islice(self._results(), RECORDS_AT_ONCE))


def _awaited(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    @wraps(method, updated=())
    async def call(self: "AsyncClient", /, *positional: Any, **named: Any) -> Any:
        return await self._call(partial(getattr(self._client, method.__name__), *positional), named)

    return call


def _iterated(method: Callable[Concatenate[Any, P], Results[T]]) -> Callable[Concatenate[Any, P], AsyncResults[T]]:
    @wraps(method, updated=())
    def query(self: "AsyncClient", /, *positional: Any, **named: Any) -> AsyncResults[Any]:
        return AsyncResults(self, partial(getattr(self._client, method.__name__), *positional, **named))

    return query


class _WithClientsCalls:
    def __init_subclass__(cls) -> None:
        for name, method in inspect.getmembers(Client, inspect.isfunction):
            if not name.startswith("_") and not hasattr(cls, name):
                is_query = get_origin(inspect.signature(method).return_annotation) is Results
                setattr(cls, name, _iterated(method) if is_query else _awaited(method))


class AsyncClient(_WithClientsCalls):
    """Every call of `Client`, to be awaited, and its plural queries for `async for`. None blocks the event loop.

    `connection` may be a SQLAlchemy `AsyncSession` or `AsyncConnection`. One client serves any number of loops.
    """

    def __init__(
        self,
        database_url: str | None = None,
        broker_url: str | None = None,
        decimals: bool = False,
        *,
        app: "Celery | None" = None,
        actor: str | None = None,
    ) -> None:
        self._client = Client(database_url, broker_url, decimals, app=app, actor=actor)

    @classmethod
    def of(cls, client: Client) -> Self:
        """One that shares a client's connections. In a test, give it the sandbox."""
        if not isinstance(client, Client):
            raise InvalidInput(f"AsyncClient.of takes a Client or a Sandbox, not {type(client).__name__}.")
        made = cls.__new__(cls)
        made._client = client
        return made

    def acting_as(self, actor: str | None = None, *, reason: str | None = None) -> Self:
        """A client on the same connections, whose changes the audit trail records under `actor`, with `reason`.

        Without `actor`, it has that of this client.
        """
        return self.of(self._client.acting_as(actor, reason=reason))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _call(self, method: Callable[..., T], named: dict[str, Any]) -> T:
        connection = named.get("connection")
        if connection is not None and "sqlalchemy.ext.asyncio" in sys.modules:  # Importing that needs greenlet.
            from orchestrator.models.db.async_caller import AsyncCaller

            if caller := await AsyncCaller.of(connection):
                return await caller.serve(_run(THREADS_FOR_CALLERS, partial(method, **named | {"connection": caller})))
        return await polling.pausing_on_loop(partial(method, **named), partial(self._in_thread, joining=connection))

    def _in_thread(self, function: Callable[[], T], joining: object = None) -> Awaitable[T]:
        if projects.current and (joining is not None or projects.current.is_under_test()):
            return projects.current.in_thread(function)
        return _run(THREADS if joining is None else THREADS_FOR_CALLERS, function)

    if TYPE_CHECKING:
        # Only for type checkers. To them, a call that has no line here is awaitable and takes any arguments.
        def __getattr__(self, name: str) -> Callable[..., Any]: ...

        add_hook = _awaited(Client.add_hook)
        assign = _awaited(Client.assign)
        audit = _iterated(Client.audit)
        batch = _awaited(Client.batch)
        batch_items = _iterated(Client.batch_items)
        batches = _iterated(Client.batches)
        cancel = _awaited(Client.cancel)
        cancel_all = _awaited(Client.cancel_all)
        cancel_iteration = _awaited(Client.cancel_iteration)
        claim = _awaited(Client.claim)
        close = _awaited(Client.close)
        complete = _awaited(Client.complete)
        count_instances = _awaited(Client.count_instances)
        count_waiters = _awaited(Client.count_waiters)
        create_token = _awaited(Client.create_token)
        deploy = _awaited(Client.deploy)
        durations = _awaited(Client.durations)
        erase = _awaited(Client.erase)
        erase_all = _awaited(Client.erase_all)
        explain = _awaited(Client.explain)
        explain_instance = _awaited(Client.explain_instance)
        fail = _awaited(Client.fail)
        history = _iterated(Client.history)
        hooks = _awaited(Client.hooks)
        incidents = _iterated(Client.incidents)
        instance = _awaited(Client.instance)
        instances = _iterated(Client.instances)
        message = _awaited(Client.message)
        messages = _iterated(Client.messages)
        migrate = _awaited(Client.migrate)
        migrate_all = _awaited(Client.migrate_all)
        model = _awaited(Client.model)
        move = _awaited(Client.move)
        processes = _iterated(Client.processes)
        prune = _awaited(Client.prune)
        rekey = _awaited(Client.rekey)
        rekey_all = _awaited(Client.rekey_all)
        release = _awaited(Client.release)
        remove_hook = _awaited(Client.remove_hook)
        replay = _awaited(Client.replay)
        replay_all = _awaited(Client.replay_all)
        reschedule = _awaited(Client.reschedule)
        reschedule_all = _awaited(Client.reschedule_all)
        result = _awaited(Client.result)
        resume = _awaited(Client.resume)
        resume_all = _awaited(Client.resume_all)
        retry = _awaited(Client.retry)
        retry_all = _awaited(Client.retry_all)
        revoke_token = _awaited(Client.revoke_token)
        run = _awaited(Client.run)
        save_draft = _awaited(Client.save_draft)
        send = _awaited(Client.send)
        send_many = _awaited(Client.send_many)
        set_variables = _awaited(Client.set_variables)
        set_variables_all = _awaited(Client.set_variables_all)
        signal = _awaited(Client.signal)
        skip = _awaited(Client.skip)
        start = _awaited(Client.start)
        stop_batch = _awaited(Client.stop_batch)
        suspend = _awaited(Client.suspend)
        suspend_all = _awaited(Client.suspend_all)
        tasks = _iterated(Client.tasks)
        throw = _awaited(Client.throw)
        tokens = _iterated(Client.tokens)
        wait = _awaited(Client.wait)
        wait_for_batch = _awaited(Client.wait_for_batch)
        waiters = _iterated(Client.waiters)


def _run(threads: int, function: Callable[[], T]) -> Awaitable[T]:
    return asyncio.get_running_loop().run_in_executor(_pool(threads, os.getpid()), copy_context().run, function)


@cache
def _pool(threads: int, _process: int) -> ThreadPoolExecutor:
    """Not the loop's default one, which a slow database would then keep from resolving host names."""
    return ThreadPoolExecutor(threads, "orchestrator-client")
