"""Wakeups as Celery task messages.

Publishing never raises and never waits long. The database has the work, and the sweep publishes again whatever the
broker loses. Messages carry ids and no data, so no serializer can alter a payload.
"""

import logging
import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from functools import partial
from threading import Lock
from time import monotonic
from typing import Any
from uuid import uuid4

from kombu import Connection, Producer
from tenacity import Retrying, stop_after_attempt, stop_after_delay

from orchestrator import brokers
from orchestrator.compat.kombu import abandon
from orchestrator.models.scheduling.wakeups import (
    Advance,
    Broadcast,
    Deliver,
    DeliverRange,
    Fire,
    Notify,
    Prune,
    RecheckHeld,
    RunBatch,
    RunHook,
    RunJob,
    StartByTimer,
    Sweep,
    Wakeup,
)
from orchestrator.routes import ENGINE_QUEUE, JOB_QUEUE, Placement, options_in

log = logging.getLogger("orchestrator")

TASK_NAMES: dict[type[Wakeup], str] = {
    Advance: "orchestrator.advance",
    Deliver: "orchestrator.route_message",
    DeliverRange: "orchestrator.route_messages",
    RecheckHeld: "orchestrator.recheck_held",
    Broadcast: "orchestrator.fan_out_signal",
    Notify: "orchestrator.notify_tree",
    Fire: "orchestrator.fire_timers",
    StartByTimer: "orchestrator.start_by_timer",
    RunJob: "orchestrator.run_job",
    Sweep: "orchestrator.sweep",
    Prune: "orchestrator.prune_batch",
    RunBatch: "orchestrator.run_batch",
    RunHook: "orchestrator.run_hook",
}

INTERNAL_HEADER = "orchestrator_internal"  # Tells a later release's task from a name that a producer has misspelt.

Send = Callable[[Producer], object]  # Publishes one message.

BROKER_TIMEOUT = 1.0  # Seconds for one exchange with the broker.
PAUSE_AFTER_FAILURE = 2.0  # Seconds for which nothing is published.

# The broker may have closed a connection that was idle. That fails at once, and a new connection then works.
_retry_once = Retrying(stop=stop_after_attempt(2) | stop_after_delay(BROKER_TIMEOUT / 2), reraise=True)


def job_type_of(wakeup: Wakeup) -> str | None:
    """The job type whose queue a wakeup goes to. None if it goes to the engine's queue."""
    if isinstance(wakeup, RunHook):
        return wakeup.task
    return wakeup.type if isinstance(wakeup, RunJob) else wakeup.job_type if isinstance(wakeup, Sweep) else None


class Publisher:
    """Safe across threads and forks. `place` finds the queue of a job type; without it, jobs go to the job queue."""

    def __init__(
        self, template: Connection, place: Callable[..., Placement] | None = None, serializer: str = "json"
    ) -> None:
        self._template: Any = template
        self._serializer = serializer
        self._place = place
        self._process = os.getpid()
        self._lock = Lock()
        self._producer: Producer | None = None
        self._paused_until = 0.0

    def __call__(self, wakeups: list[Wakeup], **extra: Any) -> None:
        self.send([partial(self._publish, wakeup, extra) for wakeup in wakeups])

    def send(self, messages: list[Send]) -> None:
        if not messages:
            return
        if self._process != os.getpid():
            self._process, self._lock, self._producer = os.getpid(), Lock(), None
        with self._lock:
            if monotonic() < self._paused_until:
                return
            try:
                self._publish_all(deque(messages))
            except Exception as error:
                self._paused_until = monotonic() + PAUSE_AFTER_FAILURE
                self._template.maybe_switch_next()  # If the URL names several hosts.
                text = "The broker is out of reach (%s). The work is stored, and will follow."
                log.warning(text, brokers.cause_of(error))

    def close(self) -> None:
        with self._lock:
            if self._process == os.getpid():
                self._disconnect()

    def _publish_all(self, unsent: deque[Send]) -> None:
        def attempt() -> None:
            try:
                while unsent:
                    if self._producer is None:
                        connection = brokers.with_timeout(self._template, BROKER_TIMEOUT)
                        self._producer = Producer(connection, auto_declare=False)
                    unsent[0](self._producer)
                    unsent.popleft()
            except Exception:
                self._disconnect()
                raise

        if self._producer is None:
            attempt()
        else:
            _retry_once(attempt)

    def _disconnect(self) -> None:
        producer, self._producer = self._producer, None
        if producer and producer.connection:
            with suppress(Exception):
                abandon(producer.connection)

    def _publish(self, wakeup: Wakeup, extra: dict[str, Any], producer: Producer) -> None:
        placement, task_id = self.placement(wakeup), str(uuid4())
        arguments = {field.name: getattr(wakeup, field.name) for field in fields(wakeup)} | extra
        # Celery's message protocol 2. Workers declare the queues.
        producer.publish(
            [[], arguments, {}],
            exchange=placement.exchange or "",
            declare=[placement.exchange] if placement.exchange else [],
            routing_key=placement.routing_key,
            serializer=self._serializer,
            delivery_mode=2,
            priority=placement.priority_on(self._template.get_transport_cls().driver_type),
            correlation_id=task_id,
            headers={"lang": "py", "task": TASK_NAMES[type(wakeup)], "id": task_id, INTERNAL_HEADER: True},
        )

    def placement(self, wakeup: Wakeup) -> Placement:
        job_type = job_type_of(wakeup)
        if job_type is None:
            return Placement(ENGINE_QUEUE)
        if isinstance(wakeup, RunJob | Sweep) and wakeup.route:
            if (options := options_in(wakeup.route)) is None:
                return Placement.of_route(wakeup.route)
            if self._place:
                return self._place(job_type, options)
            return Placement(
                options.get("queue", JOB_QUEUE), priority=options.get("priority"), level=options.get("level")
            )
        return self._place(job_type) if self._place else Placement()
