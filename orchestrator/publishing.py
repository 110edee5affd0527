"""Ringing the bell: wakeups as Celery task messages.

Publishing never raises and never waits long. The database has the work, and the sweep rings again for whatever the
broker loses. Messages carry ids and no data, so no serializer can alter a payload.
"""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields
from threading import Lock
from time import monotonic
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from kombu import Connection, Producer

from orchestrator.errors import InvalidInput
from orchestrator.models.wakeups import (
    Advance,
    Broadcast,
    Deliver,
    DeliverRange,
    Fire,
    Notify,
    Prune,
    RunJob,
    StartByTimer,
    Sweep,
    Wakeup,
)

log = logging.getLogger("orchestrator")

ENGINE_QUEUE = "orchestrator"
JOB_QUEUE = "orchestrator.jobs"

TASK_NAMES: dict[type[Wakeup], str] = {
    Advance: "orchestrator.advance",
    Deliver: "orchestrator.route_message",
    DeliverRange: "orchestrator.route_messages",
    Broadcast: "orchestrator.fan_out_signal",
    Notify: "orchestrator.notify_tree",
    Fire: "orchestrator.fire_timers",
    StartByTimer: "orchestrator.start_by_timer",
    RunJob: "orchestrator.run_job",
    Sweep: "orchestrator.sweep",
    Prune: "orchestrator.prune_batch",
}

PATIENCE = 1.0  # Seconds for one exchange with the broker.
PAUSE = 2.0  # Seconds for which nothing is published after a failure.
_IMPATIENT = {
    "max_retries": 0,
    "socket_timeout": PATIENCE,
    "socket_connect_timeout": PATIENCE,
    "retry_on_timeout": False,
    "read_timeout": PATIENCE,
    "write_timeout": PATIENCE,
}


@dataclass(frozen=True, slots=True)
class Placement:
    """Where and how a job's task runs."""

    queue: str = JOB_QUEUE
    time_limit: float | None = None
    soft_time_limit: float | None = None
    priority: int | None = None


def job_type_of(wakeup: Wakeup) -> str | None:
    """None for the engine's own work."""
    return wakeup.type if isinstance(wakeup, RunJob) else wakeup.job_type if isinstance(wakeup, Sweep) else None


def connection_to(url: str) -> Connection:
    with suppress(KeyError, ValueError, TypeError, ImportError):
        connection = Connection(url)
        transport: Any = connection.get_transport_cls()
        if transport.can_parse_url or all(map(_keeps_password_in_place, url.split(";"))):
            return connection
    raise InvalidInput(
        "The broker URL (ORCHESTRATOR_BROKER_URL) cannot be used. Write redis://:password@host:6379/0 or "
        "amqp://user:password@host, and percent-encode any of @ / ? # ; in the password."
    )


def _keeps_password_in_place(url: str) -> bool:
    """Celery masks only what it takes for the password, and logs the parts that it takes for a host, port or path."""
    parts = urlsplit(url)
    parts.port  # noqa: B018 - Raises ValueError unless it is a number.
    return "@" not in parts.path + parts.query + parts.fragment and "password=" not in parts.path


class Publisher:
    """Safe across threads and forks. `place` is given where the user's tasks and routes are known."""

    def __init__(self, template: Connection, place: Callable[[str], Placement] | None = None) -> None:
        self._template = template
        self._place = place
        self._process = os.getpid()
        self._turn = Lock()
        self._producer: Producer | None = None
        self._paused_until = 0.0

    def __call__(self, wakeups: list[Wakeup], **extra: Any) -> None:
        if not wakeups:
            return
        if self._process != os.getpid():
            self._process, self._turn, self._producer = os.getpid(), Lock(), None
        with self._turn:
            if monotonic() < self._paused_until:
                return
            started, unsent = monotonic(), list(reversed(wakeups))
            # A connection that has lain idle may have been closed by the broker, so a quick failure gets another try.
            for last_try in (self._producer is None, True):
                try:
                    while unsent:
                        self._publish(unsent[-1], extra)
                        unsent.pop()
                    return
                except Exception as error:
                    self._drop()
                    if last_try or monotonic() - started > PATIENCE / 2:
                        self._paused_until = monotonic() + PAUSE
                        log.warning(
                            "The broker is out of reach (%s). The work is stored, and will follow.",
                            type(error).__name__,
                        )
                        return

    def close(self) -> None:
        with self._turn:
            if self._process == os.getpid():
                self._drop()

    def _drop(self) -> None:
        producer, self._producer = self._producer, None
        if producer and producer.connection:
            with suppress(Exception):
                producer.connection.collect(socket_timeout=0.1)

    def _publish(self, wakeup: Wakeup, extra: dict[str, Any]) -> None:
        if self._producer is None:
            options = (self._template.transport_options or {}) | _IMPATIENT
            connection = self._template.clone(transport_options=options, connect_timeout=PATIENCE, heartbeat=0)
            self._producer = Producer(connection, auto_declare=False)
        placement, task_id = self._placement(wakeup), str(uuid4())
        limits = [placement.time_limit, placement.soft_time_limit]
        arguments = {field.name: getattr(wakeup, field.name) for field in fields(wakeup)} | extra
        # Celery's message protocol 2, sent straight to the queue. Workers declare the queues.
        self._producer.publish(
            [[], arguments, {}],
            exchange="",
            routing_key=placement.queue,
            serializer="json",
            delivery_mode=2,
            priority=placement.priority or 0,
            correlation_id=task_id,
            headers={"lang": "py", "task": TASK_NAMES[type(wakeup)], "id": task_id, "timelimit": limits},
        )

    def _placement(self, wakeup: Wakeup) -> Placement:
        job_type = job_type_of(wakeup)
        if job_type is None:
            return Placement(ENGINE_QUEUE)
        return self._place(job_type) if self._place else Placement()
