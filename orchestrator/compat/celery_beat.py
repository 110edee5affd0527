"""What the product relies on inside Celery beat."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from celery import Celery, signals
from celery.beat import EmbeddedService

IsDue = Callable[[Any], tuple[bool, float]]


def on_start_first(receiver: Callable[..., None]) -> None:
    """Connect to the `beat_init` signal, ahead of the receivers that are connected already."""
    signals.beat_init.connect(receiver)
    signals.beat_init.receivers.insert(0, signals.beat_init.receivers.pop())


def on_stop(service: Any, callback: Callable[[], None]) -> None:
    """Call back when beat ends. Celery has no signal for that, but calls the service's `sync` then and only then."""
    sync = service.sync

    def call_back_and_sync() -> None:
        callback()
        sync()

    service.sync = call_back_and_sync


def wrap_is_due(service: Any, wrap: Callable[[IsDue], IsDue]) -> None:
    """Replace the check that the scheduler makes just before it sends an entry. RedBeat never calls that check."""
    service.scheduler.is_due = wrap(service.scheduler.is_due)


@contextmanager
def beat_in_thread(app: Celery) -> Iterator[None]:
    """Run beat for the length of the block. Its scheduler keeps its state in memory, whichever one the app names."""
    beat: Any = EmbeddedService(app, thread=True, scheduler_cls="celery.beat:Scheduler")
    beat.service.max_interval = 0.1  # Beat notices a stop only when it wakes.
    beat.start()
    try:
        yield
    finally:
        beat.service.stop()
        beat.join()
