"""Where a job goes: its task's own options come first, then the app's `task_routes`, as in Celery."""

import logging
import re
from dataclasses import dataclass
from typing import Any

from kombu import Exchange

from orchestrator.bpmn.definitions import RESERVED_PREFIXES
from orchestrator.compat.celery_app import route_of
from orchestrator.logs import described

log = logging.getLogger("orchestrator")

ENGINE_QUEUE = "orchestrator"
JOB_QUEUE = "orchestrator.jobs"

_OPTIONS = ("queue", "exchange", "routing_key", "priority")
_WILDCARDS = {"*": r"\.[^.]*", "#": r"(?:\.[^.]*)*"}  # One word, and any number of words.


@dataclass(frozen=True, slots=True)
class Placement:
    """Where and how a job's task runs. Without an exchange, the routing key is the name of a queue."""

    routing_key: str = JOB_QUEUE
    exchange: Exchange | None = None
    time_limit: float | None = None
    soft_time_limit: float | None = None
    priority: int | None = None


def task_of(app: Any, job_type: str) -> Any:
    return None if job_type.startswith(RESERVED_PREFIXES) else app.tasks.get(job_type)


class Routes:
    def __init__(self, app: Any) -> None:
        self._app = app
        self._unroutable: set[str] = set()

    def placement(self, job_type: str) -> Placement:
        task = task_of(self._app, job_type)
        own = {name: value for name in _OPTIONS if (value := getattr(task, name, None)) is not None}
        route = self._route(job_type, task) | own
        return Placement(
            *self._destination(route),
            time_limit=getattr(task, "time_limit", None),
            soft_time_limit=getattr(task, "soft_time_limit", None),
            priority=route.get("priority"),
        )

    def _route(self, job_type: str, task: object) -> dict[str, Any]:
        try:
            return route_of(self._app, job_type, task)
        except Exception as error:  # The user's router must not stop the publishing of all other work.
            if job_type not in self._unroutable:
                self._unroutable.add(job_type)
                text = "task_routes is ignored for %s, because a router raised. Routers see no arguments of a job. %s"
                log.warning(text, job_type, described(error))
            return {}

    def _destination(self, route: dict[str, Any]) -> tuple[str, Exchange | None]:
        """A queue that the app knows is addressed by name, which also works after Redis has lost its bindings."""
        named, key, exchange = _name(route.get("queue")), route.get("routing_key"), self._exchange(route)
        if not (key or exchange) or (named and not exchange):
            return named or JOB_QUEUE, None
        bound = [name for name, queue in self._app.amqp.queues.items() if _is_bound(queue, exchange, key or "")]
        if bound:
            return named if named in bound else bound[0], None
        return (key or "", exchange) if exchange and not named else (named or JOB_QUEUE, None)

    def _exchange(self, route: dict[str, Any]) -> Exchange | None:
        """The exchange that Celery would publish to. None if it would address a queue, or the exchange is unknown."""
        amqp, given = self._app.amqp, route.get("exchange")
        if isinstance(given, Exchange):
            return given
        if given:
            known = [amqp.default_exchange, *(each.exchange for q in amqp.queues.values() for each in _bindings(q))]
            stated = Exchange(given, route["exchange_type"]) if route.get("exchange_type") else None
            return next((each for each in known if each.name == given), stated)
        queue = amqp.queues.get(_name(route.get("queue") or self._app.conf.task_default_queue))
        return queue.exchange if route.get("routing_key") and queue and queue.exchange.type != "direct" else None


def _name(queue: Any) -> str:
    return str(getattr(queue, "name", queue or ""))


def _bindings(queue: Any) -> list[Any]:
    return [each for each in (queue, *queue.bindings) if each.exchange]


def _is_bound(queue: Any, exchange: Exchange | None, key: str) -> bool:
    """Whether the queue receives this key from the exchange. Without an exchange, any binding for the key counts."""
    for binding in _bindings(queue):
        if exchange and binding.exchange.name != exchange.name:
            continue
        if binding.exchange.type == "topic":
            words = (binding.routing_key or "").split(".")
            if re.fullmatch("".join(_WILDCARDS.get(word) or re.escape(f".{word}") for word in words), f".{key}"):
                return True
        elif binding.routing_key == key or (exchange and binding.exchange.type == "fanout"):
            return True
    return False
