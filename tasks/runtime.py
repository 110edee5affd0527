"""What the engine's tasks share inside one Celery app: the store, the publisher, and the user's tasks as handlers."""

import logging
from functools import cached_property
from typing import Any

from celery import Celery, Task

from orchestrator.bpmn.definitions import RESERVED_PREFIXES
from orchestrator.logs import described
from orchestrator.models.store import Store
from orchestrator.publishing import JOB_QUEUE, Placement, Publisher
from orchestrator.service.errand import Errand
from orchestrator.service.handlers import Handler
from orchestrator.settings import Settings

log = logging.getLogger("orchestrator")


class Runtime:
    """Nothing is read or connected before it is needed, since an app is often configured after `install`."""

    def __init__(self, app: Celery, database_url: str | None) -> None:
        self.app = app
        self._database_url = database_url
        self._handlers: dict[str, Handler] = {}
        self._unroutable: set[str] = set()

    @cached_property
    def store(self) -> Store:
        return Store(Settings.from_environment(database_url=self._database_url))

    @cached_property
    def publisher(self) -> Publisher:
        return Publisher(self.app.connection_for_write(), self.placement)

    def errand(self) -> Errand:
        return Errand(self.store, self.publisher)

    def job_types(self) -> list[str]:
        return [name for name in self.app.tasks if not name.startswith(RESERVED_PREFIXES)]

    def handler(self, job_type: str) -> Handler | None:
        if job_type not in self._handlers and (task := self._task(job_type)):
            self._handlers[job_type] = Handler(task)
        return self._handlers.get(job_type)

    def placement(self, job_type: str) -> Placement:
        """The task's own queue comes before `task_routes`, as in Celery."""
        task = self._task(job_type)
        route = self._route(job_type, task)
        key = getattr(task, "routing_key", None) or route.get("routing_key")
        queue = getattr(task, "queue", None) or route.get("queue") or self._bound_queue(key) or JOB_QUEUE
        return Placement(
            queue=getattr(queue, "name", queue),
            time_limit=getattr(task, "time_limit", None),
            soft_time_limit=getattr(task, "soft_time_limit", None),
            priority=getattr(task, "priority", None) or route.get("priority"),
        )

    def _route(self, job_type: str, task: object) -> dict[str, Any]:
        router: Any = self.app.amqp.router
        try:
            route = router.lookup_route(job_type, (), {}, {}, task) or {}
        except Exception as error:  # The user's router must not stop the publishing of all other work.
            if job_type not in self._unroutable:
                self._unroutable.add(job_type)
                text = "task_routes is ignored for %s, because a router raised. Routers see no arguments of a job. %s"
                log.warning(text, job_type, described(error))
            return {}
        return {"queue": route} if isinstance(route, str) else route

    def _bound_queue(self, key: str | None) -> str | None:
        return next((queue.name for queue in self.app.amqp.queues.values() if key and queue.routing_key == key), None)

    def _task(self, job_type: str) -> "Task[Any, Any] | None":
        return None if job_type.startswith(RESERVED_PREFIXES) else self.app.tasks.get(job_type)


def runtime_of(app: object) -> Runtime:
    runtime: Runtime = vars(app)["orchestrator"]
    return runtime
