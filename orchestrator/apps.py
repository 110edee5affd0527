"""The Celery app that a program has given to `install`, and the settings that its clients take from it."""

import os
from typing import TYPE_CHECKING, Any

from orchestrator import projects
from orchestrator.errors import InvalidInput
from orchestrator.settings import Settings, variable_name

if TYPE_CHECKING:
    from celery import Celery

_installed: "Celery | None" = None


def set_installed(app: "Celery | None") -> None:
    global _installed
    _installed = app


def broker_url_of(app: Any) -> str:
    """Empty if the app has no broker. Celery also takes a list of URLs."""
    url = app.conf.broker_write_url or ""
    return url if isinstance(url, str) else ";".join(url)


def settings_for_client(
    app: "Celery | None", database_url: str | None, broker_url: str | None
) -> tuple[Settings, "Celery | None"]:
    """A client's settings, and the app whose broker it uses."""
    if app is not None and not hasattr(app, "connection_for_write"):
        raise InvalidInput(f"app must be a Celery app, not {type(app).__name__}.")
    source = _installed if app is None else app
    runtime = vars(source).get("orchestrator") if source is not None else None
    apps_url = (runtime and runtime.database_url) or (projects.current and projects.current.database_url)
    settings = Settings.from_environment(
        database_url=apps_url if database_url is None else database_url, broker_url=broker_url
    )
    if app is not None:
        return settings, app
    # The installed app's workers serve only its own database. The embedded store is served by `orchestrator dev`.
    served = apps_url or os.environ.get(variable_name("database_url"), "").strip()
    return settings, source if settings.database_url == served else None
