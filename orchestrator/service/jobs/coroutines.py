"""Running a coroutine to its end, from the synchronous code of a worker or the sandbox.

Each thread keeps one event loop, so that a client which is bound to its loop also works in the next job.
"""

import asyncio
import os
import sys
import threading
import types
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from functools import cache, partial
from typing import Any
from weakref import finalize

_MOST_THREADS = 1000


class _Loop:
    def __init__(self) -> None:
        self.loop, self.process = asyncio.new_event_loop(), os.getpid()
        finalize(self, self.loop.close)


_of_thread = threading.local()


def awaited(awaitable: Awaitable[Any], in_other_thread: Callable[[], AbstractContextManager[Any]] = nullcontext) -> Any:
    """If this thread cannot run a loop, another one does, inside the context that `in_other_thread` gives."""
    green = "gevent.monkey" in sys.modules and sys.modules["gevent.monkey"].is_module_patched("threading")
    if not (green or _loop_is_running()):
        return _run(awaitable)

    started: list[asyncio.Task[Any]] = []

    def run() -> Any:
        with in_other_thread():
            return _run(awaitable, started.append)

    future = _threads(green, os.getpid()).submit(copy_context().run, run)
    try:
        return future.result()
    finally:
        for task in started if not future.done() else ():  # This thread was interrupted, as by a time limit.
            task.get_loop().call_soon_threadsafe(task.cancel)


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


@cache
def _threads(green: bool, _process: int) -> Executor:
    """Greenlets share one thread of the operating system, and asyncio allows that only one running loop."""
    if green:
        from gevent import threadpool  # type: ignore[import-untyped]

        executor: Executor = threadpool.ThreadPoolExecutor(_MOST_THREADS)
        return executor
    return ThreadPoolExecutor(_MOST_THREADS, "orchestrator-async")


def _run(awaitable: Awaitable[Any], on_start: Callable[[asyncio.Task[Any]], None] = lambda task: None) -> Any:
    own: _Loop | None = getattr(_of_thread, "loop", None)
    if own is None or own.process != os.getpid():
        own = _of_thread.loop = _Loop()
    interruptions: list[BaseException] = []

    async def main() -> Any:
        return await _interruptible(awaitable, interruptions)

    task = own.loop.create_task(main())
    on_start(task)
    while not task.done():
        try:
            own.loop.run_until_complete(task)
        except Exception as error:  # Unless the task is done, a signal handler raised it, as for a soft time limit.
            interruptions.append(error)
            task.cancel()
        except asyncio.CancelledError:
            raise RuntimeError("The coroutine was cancelled.") from None
    return task.result()


@types.coroutine
def _interruptible(awaitable: Awaitable[Any], interruptions: list[BaseException]) -> Generator[Any, Any, Any]:
    """Like `await`, but an interruption is raised inside the coroutine, in place of the cancellation that wakes it."""
    steps = awaitable.__await__()
    step: Callable[[], Any] = partial(steps.send, None)
    while True:
        try:
            waited_for = step()
        except StopIteration as stop:
            return stop.value
        try:
            step = partial(steps.send, (yield waited_for))
        except BaseException as error:
            step = partial(steps.throw, interruptions.pop() if interruptions else error)
