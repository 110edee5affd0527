"""Where a job goes: its task's own options come first, then the app's `task_routes`, as in Celery.

A message has no arguments, so a job whose router function looks at them goes to the job queue first. A worker there
loads them, asks the router, and publishes the job again with the answer as its `route`.

In a canvas, the options of a job's signature come before all that. Its `route` is at first a JSON object of them.
A priority from a BPMN file travels there too, as a `level` from 0 to 9, and counts if nothing else gives a priority.
"""

import json
import logging
import re
from dataclasses import dataclass
from typing import Any, NoReturn

from kombu import Exchange

from orchestrator.bpmn.definitions import RESERVED_PREFIXES
from orchestrator.compat.celery_app import reaches_router_function, route_of
from orchestrator.logs import described

log = logging.getLogger("orchestrator")

ENGINE_QUEUE = "orchestrator"
JOB_QUEUE = "orchestrator.jobs"

_OPTIONS = ("queue", "exchange", "routing_key", "priority")
_EXCHANGE_FIELDS = ("name", "type", "durable", "auto_delete", "arguments")
_TIME_LIMITS = ("time_limit", "soft_time_limit")
_SIGNATURE_OPTIONS: dict[str, Any] = {
    **dict.fromkeys(("queue", "exchange", "exchange_type", "routing_key"), str),
    **dict.fromkeys(_TIME_LIMITS, int | float),
    "priority": int,
    "level": int,
}
_TOP_LEVEL = 9
_WILDCARDS = {"*": r"\.[^.]*", "#": r"(?:\.[^.]*)*"}  # One word, and any number of words.


@dataclass(frozen=True, slots=True)
class Placement:
    """Where and how a job's task runs. Without an exchange, the routing key is the name of a queue."""

    routing_key: str = JOB_QUEUE
    exchange: Exchange | None = None
    priority: int | None = None
    needs_arguments: bool = False  # This is only where the job is routed.
    level: int | None = None

    def priority_on(self, driver_type: str) -> int:
        """Redis serves the lowest number first, and the other brokers the highest."""
        if self.priority is not None or self.level is None:
            return self.priority or 0
        return _TOP_LEVEL - self.level if driver_type == "redis" else self.level

    def as_route(self, before: str | None = None) -> str:
        """It keeps the time limits of the route `before` it."""
        exchange = self.exchange and {name: getattr(self.exchange, name) for name in _EXCHANGE_FIELDS}
        rest = [*time_limits_in(before), self.level]
        return json.dumps([self.routing_key, exchange, self.priority, *(rest if rest != [None] * 3 else ())])

    @classmethod
    def of_route(cls, route: str) -> "Placement":
        routing_key, exchange, priority, *rest = json.loads(route)
        return cls(routing_key, exchange and Exchange(**exchange), priority, level=next(iter(rest[2:]), None))


def options_in(route: str | None) -> dict[str, Any] | None:
    """None unless the route is a signature's options. They come from a variable, so their types are checked."""
    if not (route and route.startswith("{")):
        return None
    given = json.loads(route)
    return {name: given[name] for name, kind in _SIGNATURE_OPTIONS.items() if isinstance(given.get(name), kind)}


def time_limits_in(route: str | None) -> list[float | None]:
    """The hard and the soft one of a job's signature."""
    if (options := options_in(route)) is not None:
        return [options.get(name) for name in _TIME_LIMITS]
    return (json.loads(route)[3:5] if route else None) or [None, None]


def time_limits_of(task: Any, route: str | None) -> list[float | None]:
    hard, soft = time_limits_in(route)
    return [hard or task.time_limit, soft or task.soft_time_limit]


class _ArgumentsNeeded(BaseException):
    """Not an `Exception`, which a router might catch."""


class _Unknown:
    """Stands in for a job's arguments, to find out whether a router uses them."""

    def _use(self, *_: object) -> NoReturn:
        raise _ArgumentsNeeded

    __getattribute__ = __getitem__ = __iter__ = __len__ = __contains__ = __eq__ = __hash__ = __repr__ = _use
    __add__ = __radd__ = __or__ = __ror__ = _use


def task_of(app: Any, job_type: str) -> Any:
    return None if job_type.startswith(RESERVED_PREFIXES) else app.tasks.get(job_type)


class Routes:
    def __init__(self, app: Any) -> None:
        self._app = app
        self._unroutable: set[str] = set()
        self._fixed: dict[str, Placement | None] = {}

    def placement(self, job_type: str, options: dict[str, Any] | None = None) -> Placement:
        try:
            return self.placement_for(job_type, _Unknown(), _Unknown(), options)
        except _ArgumentsNeeded:
            return Placement(needs_arguments=True, level=(options or {}).get("level"))

    def placement_for(
        self, job_type: str, args: object, kwargs: object, options: dict[str, Any] | None = None
    ) -> Placement:
        task = task_of(self._app, job_type)
        own = {name: value for name in _OPTIONS if (value := getattr(task, name, None)) is not None}
        route = self._route(job_type, task, args, kwargs) | own
        if options:  # A signature's queue is not mixed with the task's exchange or routing key.
            route = ({"priority": route.get("priority")} if "queue" in options else route) | options
        return Placement(*self._destination(route), priority=route.get("priority"), level=(options or {}).get("level"))

    def fixed(self, job_type: str) -> Placement | None:
        """The placement, unless a router function has a say in it. That might answer differently each time."""
        if job_type not in self._fixed:
            self._fixed[job_type] = None if reaches_router_function(self._app, job_type) else self.placement(job_type)
        return self._fixed[job_type]

    def _route(self, job_type: str, task: object, args: object, kwargs: object) -> dict[str, Any]:
        try:
            return route_of(self._app, job_type, task, args, kwargs)
        except Exception as error:  # The user's router must not stop the publishing of all other work.
            if job_type not in self._unroutable:
                self._unroutable.add(job_type)
                text = "task_routes is ignored for a job of %s, because a router raised. Jobs have kwargs, not args. %s"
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
