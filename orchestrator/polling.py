"""Looking again and again until a condition holds, from a thread or from an event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from time import monotonic, sleep
from typing import TypeVar

T = TypeVar("T")

_began: ContextVar[float | None] = ContextVar("orchestrator_polling_began", default=None)


class _Pause(Exception):
    """Ends a call that would sleep, so that its event loop can do that instead."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


def poll(look: Callable[[], T], timeout: float) -> T:
    """The first true answer, or the last one. A call that polls must be safe to repeat up to here."""
    on_loop = _began.get()
    began = on_loop or monotonic()
    while not (found := look()) and (waited := monotonic() - began) < timeout:
        pause = min(0.001 + waited / 10, 0.5, timeout - waited)
        if on_loop:
            raise _Pause(pause)
        sleep(pause)
    return found


async def pausing_on_loop(call: Callable[[], T], in_thread: Callable[[Callable[[], T]], Awaitable[T]]) -> T:
    """Run a call in a thread. One that polls holds the thread only for each look."""
    began = monotonic()

    def attempt() -> T:
        token = _began.set(began)
        try:
            return call()
        finally:
            _began.reset(token)

    while True:
        try:
            return await in_thread(attempt)
        except _Pause as pause:
            seconds = pause.seconds
        await asyncio.sleep(seconds)
