"""What the product relies on inside a Celery worker: its consumer, its handling of a message, and its thread pool."""

from collections.abc import Callable
from threading import Thread
from typing import Any

from celery.bootsteps import StartStopStep
from celery.concurrency.thread import TaskPool
from celery.utils.imports import symbol_by_name
from celery.worker import state

from orchestrator.compat import kombu

OnMessage = Callable[[Any], None]


class SurviveRedisFailure(StartStopStep):
    """A consumer step that keeps the worker alive when Redis dies while the worker has unacknowledged tasks.

    Celery first collects the broken connection and then closes it. Closing raises an AttributeError that ends the
    worker, unless the transport still knows its connection. Then it raises a connection error, as Celery expects.
    """

    requires = ("celery.worker.consumer.connection:Connection",)

    def start(self, parent: Any) -> None:
        if parent.connection.transport.driver_type == "redis":
            kombu.keep_client_after_collect(parent.connection)


def wrap_message_handler(consumer: Any, wrap: Callable[[OnMessage], OnMessage]) -> None:
    """See every task message before Celery does, including those of tasks that the worker does not know."""
    create = consumer.create_task_handler
    consumer.create_task_handler = lambda: wrap(create())


def default_strategy(task: Any, app: Any, consumer: Any, **options: object) -> Callable[..., None]:
    """Celery's own handler for the messages of one task, called as `(message, body, ack, reject, callbacks)`.

    A task's `Strategy` option names a function with this signature, which a worker then uses instead.
    """
    handle: Callable[..., None] = symbol_by_name("celery.worker.strategy:default")(task, app, consumer, **options)
    return handle


class RewrittenMessage:
    """A task message with other headers and arguments. The arguments reach the task as they are, without decoding."""

    content_type = content_encoding = None  # To Celery, this means that the body is decoded already.

    def __init__(self, message: Any, headers: dict[str, Any], args: list[Any], canvas: dict[str, Any]) -> None:
        self._message = message
        self.headers = headers
        links = {name: canvas.get(name) for name in ("callbacks", "errbacks", "chain", "chord")}
        self.payload: tuple[object, ...] = (args, {}, links)
        self.body: object = self.payload

    def __getattr__(self, name: str) -> Any:
        return getattr(self._message, name)


class PoolWithReservedThread(TaskPool):
    """A thread pool with one extra thread, which runs all tasks of `reserved_queue` and no others."""

    reserved_queue: str

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._reserved = TaskPool(limit=1)

    def on_apply(self, target: Any, args: Any = None, *more: Any, **options: Any) -> Any:
        _name, _id, request, *_ = args
        reserved = request["delivery_info"]["routing_key"] == self.reserved_queue
        return (self._reserved.on_apply if reserved else super().on_apply)(target, args, *more, **options)

    def on_stop(self) -> None:
        self._reserved.on_stop()
        super().on_stop()


def request_stop() -> bool:
    """Begin a warm shutdown of this process's worker, with the exit code 1. False if it is stopping already."""
    if state.should_stop is not None:
        return False
    state.should_stop = 1  # type: ignore[assignment]
    return True


def hold_then(consumer: Any, seconds: float, action: Callable[[], None]) -> None:
    """Act on a received message later. As with an ETA, the worker may fetch another one meanwhile."""
    qos = consumer.qos

    def release() -> None:
        action()
        qos.decrement_eventually()

    qos.increment_eventually()
    consumer.timer.call_after(seconds, consumer.call_soon, (release,))  # Without an event loop, the timer is a thread.


def stop_worker(thread: Thread) -> None:
    """Shut down the worker that runs in a thread, as SIGTERM would, and wait until its running tasks have finished."""
    state.should_stop = 0  # type: ignore[assignment]  # The exit code of a warm shutdown.
    kombu.wake_memory_consumers()
    thread.join()
    state.should_stop = None
