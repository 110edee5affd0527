"""What the product relies on in a worker's main process, between a task's message and its pool."""

from collections.abc import Callable, Iterable
from typing import Any

from billiard.einfo import ExceptionInfo
from celery import Task
from celery.app import trace
from celery.concurrency import solo, thread
from celery.concurrency.base import BasePool
from celery.exceptions import TimeLimitExceeded
from celery.worker.request import Request

from orchestrator.compat.celery_worker import default_strategy

_trace: Any = trace


class UntracedTask(Task):  # type: ignore[type-arg]
    """A task that a worker runs without signals, hooks or a log of its result. Its `run` traces another task."""

    @property
    def __trace__(self) -> Callable[..., Any]:
        return self._run_untraced

    @__trace__.setter
    def __trace__(self, tracer: object) -> None:
        """A worker assigns each task its tracer."""

    def _run_untraced(self, _id: str, args: Any, kwargs: Any, request: dict[str, Any]) -> Any:
        self.push_request(request)
        try:
            self.run(*args, **kwargs)
        except Exception as error:
            return _trace.trace_ok_t(ExceptionInfo(), _trace.TraceInfo("FAILURE", error), 0.0, None)
        finally:
            self.pop_request()
        return _trace.trace_ok_t(None, None, 0.0, "None")


class WatchedRequest(Request):
    """A request that learns how its pool process has ended, and can be shown as another task."""

    def shown(self) -> dict[str, Any]:
        """What replaces fields of the request in `inspect active` and its kin."""
        raise NotImplementedError

    def on_killed(self, time_limit: float | None) -> None:
        """By the hard time limit, or else by whatever ended its process."""
        raise NotImplementedError

    def on_cold_shutdown(self) -> None:
        raise NotImplementedError

    def info(self, safe: bool = False) -> Any:
        return super().info(safe) | self.shown()

    def on_timeout(self, soft: bool, timeout: float) -> None:
        if not soft:
            self.on_killed(timeout)
        super().on_timeout(soft, timeout)

    def on_failure(self, exc_info: Any, send_failed_event: bool = True, return_ok: bool = False) -> Any:
        if not return_ok:  # The pool has failed, and not the task.
            error = getattr(exc_info.exception, "exc", exc_info.exception)
            self.on_killed(error.args[0] if isinstance(error, TimeLimitExceeded) else None)
        return super().on_failure(exc_info, send_failed_event, return_ok)

    def cancel(self, pool: Any, *args: Any, **options: Any) -> None:
        """Celery cancels a task that is acknowledged early only in a cold shutdown."""
        self.on_cold_shutdown()
        # A pool that cannot kill a task raises, and the solo pool would do that inside the running task.
        if getattr(pool.terminate_job, "__func__", None) is not BasePool.terminate_job:
            super().cancel(pool, *args, **options)


class Strategy:
    """Celery's handling of one task's messages, with further headers and a rate limit for each message."""

    def __init__(self, task: Any, app: Any, consumer: Any, **options: object) -> None:
        self._name, self._consumer = task.name, consumer
        self.task_buckets: dict[str, Any] = {}
        self._handle = default_strategy(task, app, self, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._consumer, name)

    def handle(self, message: Any, headers: dict[str, Any], bucket: Any, *rest: object) -> None:
        """With a bucket, the worker holds the message until the bucket has a token."""
        self.task_buckets[self._name] = bucket
        self._handle(_WithHeaders(message, headers), *rest)


class _WithHeaders:
    """The message itself must not change, because Redis may have to serialise it again."""

    def __init__(self, message: Any, headers: dict[str, Any]) -> None:
        self._message = message
        self.headers = (message.headers or {}) | headers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._message, name)


def bucket_of(consumer: Any, task_name: str) -> Any:
    """The worker's token bucket for a task's rate limit, if it has one. `control.rate_limit` replaces it."""
    return None if consumer.disable_rate_limits else consumer.task_buckets.get(task_name)


def wait_in(bucket: Any) -> float:
    """The seconds for which a further request would be held."""
    return float(bucket.expected_time(1) + len(bucket.contents) / bucket.fill_rate)


def sends_task_events(consumer: Any) -> bool:
    """A monitor such as Flower can turn them on while the worker runs."""
    dispatcher = consumer.event_dispatcher
    return bool(dispatcher and dispatcher.enabled and (not dispatcher.groups or "task" in dispatcher.groups))


def runs_in_process(consumer: Any) -> bool:
    """Whether tasks run in the consumer's process, and so get its objects and not copies."""
    return isinstance(consumer.pool, solo.TaskPool | thread.TaskPool) or bool(consumer.pool.is_green)


def limited_by_pool(consumer: Any, tasks: Iterable[Any]) -> set[str]:
    """The names of the tasks for which the pool must know where each run begins: to time it, or to count it."""
    if isinstance(consumer.pool, solo.TaskPool | thread.TaskPool):
        return set()
    worker = consumer.controller
    every = worker.time_limit or worker.soft_time_limit or worker.max_tasks_per_child
    return {task.name for task in tasks if every or task.time_limit or task.soft_time_limit}
