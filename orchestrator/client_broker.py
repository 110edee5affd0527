"""The broker that a client publishes to, if it has one."""

from functools import cached_property
from typing import TYPE_CHECKING

from orchestrator.apps import broker_url_of
from orchestrator.models.scheduling.wakeups import Wakeup
from orchestrator.settings import Settings

if TYPE_CHECKING:
    from celery import Celery

    from orchestrator.publishing import Publisher


class ClientBroker:
    """An app's settings are read on first use, since a program often configures its app after it has made a client."""

    def __init__(self, settings: Settings, app: "Celery | None", given_url: str | None) -> None:
        self._settings = settings
        self._app = app
        self._given_url = given_url
        if app is None:
            self._publisher  # noqa: B018 - A URL that cannot be used is refused at once.

    def __call__(self, wakeups: list[Wakeup]) -> None:
        if self._publisher:
            self._publisher(wakeups)

    def is_absent(self) -> bool:
        """Without a broker, rows are stored as due, and beat publishes their tasks."""
        return self._publisher is None

    def close(self) -> None:
        if publisher := vars(self).get("_publisher"):
            publisher.close()

    @cached_property
    def _publisher(self) -> "Publisher | None":
        app, url = self._app, self._settings.broker_url
        apps_url = "" if app is None else broker_url_of(app)
        # A broker in memory reaches no other process.
        uses_apps_broker = bool(apps_url) and self._given_url in (None, apps_url) and not apps_url.startswith("memory:")
        if not (uses_apps_broker or url):
            return None

        # Kombu takes a while to import, and most commands never need it.
        from orchestrator import brokers
        from orchestrator.publishing import Publisher
        from orchestrator.routes import Routes

        connection = brokers.connection_of(app) if uses_apps_broker else brokers.connection_to(url, self._settings)
        if app is None:
            return Publisher(connection)
        return Publisher(connection, Routes(app).placement, brokers.serializer_of(app))
