"""The engine's internal tasks in a worker's main process, where any of them may turn out to run jobs."""

import logging
from collections.abc import Callable
from itertools import count
from typing import Any

from cachetools import TTLCache, cached
from celery.bootsteps import StartStopStep

from orchestrator.compat import celery_requests
from orchestrator.compat.celery_tracing import HIDDEN_ARGS, HIDDEN_KWARGS
from orchestrator.compat.celery_worker import PoolWithReservedThread
from orchestrator.models.scheduling.wakeups import RunHook, RunJob
from orchestrator.publishing import TASK_NAMES
from orchestrator.routes import task_of, time_limits_in, time_limits_of
from orchestrator.tasks.presence import Presence
from orchestrator.tasks.rate_limits import Turns
from orchestrator.tasks.running_attempts import RunningAttempts, RunningAttemptsInFiles
from orchestrator.tasks.runtime import Runtime, runtime_of
from orchestrator.tasks.worker_jobs import HEADER, Receipt

log = logging.getLogger("orchestrator")

RECHECK_INTERVAL = 1.0  # Seconds. Remote control can change a worker's queues and limits.


class JobsStep(StartStopStep):
    """The consumer step that keeps a worker's state about jobs, across its connections to the broker."""

    def __init__(self, parent: Any, **options: Any) -> None:
        super().__init__(parent, **options)
        parent.orchestrator = Receiver(parent, runtime_of(parent.app))

    def start(self, parent: Any) -> None:
        parent.orchestrator.presence.start()

    def shutdown(self, parent: Any) -> None:
        parent.orchestrator.presence.end()


class Receiver:
    def __init__(self, consumer: Any, runtime: Runtime) -> None:
        self._consumer, self._runtime = consumer, runtime
        self._running = RunningAttempts() if celery_requests.runs_in_process(consumer) else RunningAttemptsInFiles()
        self.presence = Presence(runtime, consumer.hostname, self._running)
        self._numbers = count()
        self._turns: dict[str, Turns] = {}
        self._at_once = cached(TTLCache(1, RECHECK_INTERVAL))(self._types_at_once)

    def prepare(self, task: Any, message: Any) -> tuple[dict[str, Any], Any]:
        """The headers to add to a message, and the token bucket that it must pass."""
        headers: dict[str, Any] = {}
        bucket, put_off = None, 0.0
        job = _job_in(message) if task.name == TASK_NAMES[RunJob] else {}
        if job and (own := task_of(self._runtime.app, job["type"])):
            headers = {"shadow": own.name, "timelimit": time_limits_of(own, job.get("route"))}
            bucket = celery_requests.bucket_of(self._consumer, own.name)
            if bucket and "lost" not in job and self._runs_here(job, message):
                put_off = self._turns_for(own.name, bucket).put_off_for(repr([job.get("tree"), job.get("waiter")]))
            else:
                bucket = None
        elif task.name == TASK_NAMES[RunHook] and (own := task_of(self._runtime.app, _hook_in(message))):
            headers = {"shadow": own.name, "timelimit": time_limits_of(own, None)}
        at_once, limited = self._at_once()
        # A job must not inherit another task's time limit, nor take the thread that is reserved for the engine.
        is_limited = (headers["shadow"] if headers else task.name) in limited or any(time_limits_in(job.get("route")))
        if is_limited or (isinstance(self._consumer.pool, PoolWithReservedThread) and not job):
            at_once = frozenset()
        headers[HEADER] = Receipt(
            number=next(self._numbers),
            running=self._running,
            at_once=at_once,
            put_off=put_off,
            event_clock=task.app.clock.value if celery_requests.sends_task_events(self._consumer) else None,
        )
        return headers, None if put_off else bucket

    def _runs_here(self, job: dict[str, Any], message: Any) -> bool:
        """A job that is only forwarded must not take a token."""
        if job.get("forwarded") or job.get("route"):
            return True
        placement = self._runtime.routes.placement(job["type"])
        return not placement.needs_arguments and placement.routing_key == message.delivery_info.get("routing_key")

    def _turns_for(self, job_type: str, bucket: Any) -> Turns:
        if job_type not in self._turns or self._turns[job_type].bucket is not bucket:
            self._turns[job_type] = Turns(bucket)
        return self._turns[job_type]

    def _types_at_once(self) -> tuple[frozenset[str], set[str]]:
        """The job types for which a message would change nothing: this worker could get it, and would just run it.

        With them come the names of the tasks that the pool times or counts.
        """
        app: Any = self._runtime.app
        limited = celery_requests.limited_by_pool(self._consumer, app.tasks.values())
        fixed = {name: place for name in self._runtime.job_types() if (place := self._runtime.routes.fixed(name))}
        if len({place.priority or 0 for place in fixed.values()}) > 1:  # The broker must decide what comes first.
            return frozenset(), limited
        queues = app.amqp.queues.consume_from
        here = {name for name, place in fixed.items() if not place.exchange and place.routing_key in queues}
        free = (name for name in here - limited if not celery_requests.bucket_of(self._consumer, name))
        return frozenset(free), limited


def _job_in(message: Any) -> dict[str, Any]:
    match message.payload:
        case [_, {"type": str()} as arguments, _]:
            return dict(arguments)
    return {}


def _hook_in(message: Any) -> str:
    match message.payload:
        case [_, {"task": str() as name}, _]:
            return name
    return ""


def strategy(task: Any, app: Any, consumer: Any, **options: object) -> Callable[..., None]:
    """The internal tasks' `Strategy`: what a worker does with each of their messages."""
    if task.name == TASK_NAMES[RunJob]:  # The attempt is logged under its own id, if the message leads to one.
        options["info"] = log.debug
    default = celery_requests.Strategy(task, app, consumer, **options)

    def receive(message: Any, *rest: object) -> None:
        default.handle(message, *consumer.orchestrator.prepare(task, message), *rest)

    return receive


class Request(celery_requests.WatchedRequest):
    """The internal tasks' `Request`."""

    @property
    def _receipt(self) -> Receipt:
        receipt: Receipt = self.request_dict[HEADER]
        return receipt

    def shown(self) -> dict[str, Any]:
        if (attempt := self._receipt.running.get(self._receipt.number)) is None:
            return {"type": self.name}
        hidden = {"args": HIDDEN_ARGS, "kwargs": HIDDEN_KWARGS}
        return {"id": attempt.task_id, "name": attempt.type, "type": attempt.type, **hidden}

    def on_killed(self, time_limit: float | None) -> None:
        running, number = self._receipt.running, self._receipt.number
        # A stopping worker gives back the attempts that are left when it ends.
        if (attempt := running.get(number)) and (time_limit or not running.is_stopping()):
            running.remove(number)
            job = RunJob(attempt.id.tree, attempt.id.waiter, attempt.type, attempt.route)
            # This process must not wait for the database. If the message is lost, the attempt's lease runs out.
            runtime_of(self.app).publisher([job], lost=[attempt.id.fence, time_limit])

    def on_cold_shutdown(self) -> None:
        self._receipt.running.stop()
