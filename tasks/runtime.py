"""What the engine's tasks share inside one Celery app: the store, the publisher, and the user's tasks as handlers."""

import os
from functools import cache, cached_property, partial
from typing import Any

from celery import Celery

from orchestrator import brokers, projects
from orchestrator.bpmn.definitions import RESERVED_PREFIXES
from orchestrator.job_tasks import TaskHandler
from orchestrator.models.store import Store
from orchestrator.publishing import Publisher
from orchestrator.routes import Routes, task_of
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.settings import Settings


class Runtime:
    """Nothing is read or connected before it is needed, since an app is often configured after `install`."""

    def __init__(self, app: Celery, database_url: str | None) -> None:
        self.app = app
        self.database_url = database_url
        self.routes = Routes(app)
        self._handler_for = cache(TaskHandler)  # Reading a signature is slow.
        self._event_dispatcher = cache(self._new_event_dispatcher)

    def use_database(self, url: str) -> None:
        self.database_url = url
        vars(self).pop("_own_store", None)

    @property
    def store(self) -> Store:
        return projects.store_in_use(self._own_store)

    @cached_property
    def _own_store(self) -> Store:
        return Store(Settings.from_environment(database_url=self.database_url))

    @cached_property
    def publisher(self) -> Publisher:
        return Publisher(brokers.connection_of(self.app), self.routes.placement, brokers.serializer_of(self.app))

    def dispatcher(self) -> Dispatcher:
        substitute = projects.current and projects.current.substitute(self._own_store)
        return Dispatcher(*substitute or (self._own_store, self.publisher))

    def job_types(self) -> list[str]:
        return [name for name in self.app.tasks if not name.startswith(RESERVED_PREFIXES)]

    def job_queues(self) -> set[str]:
        """The queues that jobs are routed to. If a job goes to an exchange, only the broker knows its queues."""
        return {each.routing_key for each in map(self.routes.placement, self.job_types()) if not each.exchange}

    def handler(self, job_type: str) -> TaskHandler | None:
        task = task_of(self.app, job_type)
        return self._handler_for(task) if task else None

    def send_event(self, hostname: str, kind: str, fields: dict[str, Any]) -> None:
        self.publisher.send([partial(self._event_dispatcher(hostname, os.getpid()).publish, kind, fields)])

    def _new_event_dispatcher(self, hostname: str, _process: int) -> Any:
        """It only makes the events. Their producer is the publisher's, which never waits long for a broker."""
        app: Any = self.app
        return app.events.Dispatcher(hostname=hostname, enabled=False, buffer_while_offline=False)


def runtime_of(app: object) -> Runtime:
    runtime: Runtime = vars(app)["orchestrator"]
    return runtime
