"""Django's database settings as the URL for the connections that workers, beat and clients open themselves."""

from os import PathLike
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections
from sqlalchemy import URL

from orchestrator.errors import InvalidInput
from orchestrator.models.db.urls import parse_url


def chosen_alias() -> str:
    alias = getattr(settings, "ORCHESTRATOR_DATABASE_ALIAS", DEFAULT_DB_ALIAS)
    if alias not in connections:
        raise ImproperlyConfigured(f"ORCHESTRATOR_DATABASE_ALIAS is {alias!r}, which is not in DATABASES.")
    if connections[alias].vendor not in ("postgresql", "sqlite"):
        raise ImproperlyConfigured(
            f"orchestrator.django needs PostgreSQL or SQLite, and DATABASES[{alias!r}] has the engine "
            f"{connections[alias].settings_dict['ENGINE']}. Name another with ORCHESTRATOR_DATABASE_ALIAS."
        )
    return alias


def is_in_memory(connection: Any) -> bool:
    return bool(connection.vendor == "sqlite" and connection.is_in_memory_db())


def url_of(connection: Any) -> str:
    if is_in_memory(connection):
        return "sqlite://"
    given = connection.settings_dict
    if connection.vendor == "sqlite":
        return URL.create("sqlite", database=str(Path(given["NAME"]).absolute())).render_as_string()
    options = _libpq_options(given["OPTIONS"])
    # As in Django, a setting wins over the option with the same meaning, except for NAME.
    name = options.pop("dbname", None) or given["NAME"] or None
    user, password, host, port = (
        str(given[each.upper()] or "") or option
        for each in ("user", "password", "host", "port")
        for option in [options.pop(each, "")]
    )
    if not host or "/" in host or "," in host + port:  # A socket's folder, or several servers.
        options |= {name: value for name, value in (("host", host), ("port", port)) if value}
        host = port = ""
    if password and not user:
        options["password"] = password
    url = URL.create("postgresql", user or None, password or None, host or None, int(port or 0) or None, name, options)
    return url.render_as_string(hide_password=False)


def _libpq_options(given: dict[str, Any]) -> dict[str, str]:
    """Django's own options, such as `pool` and `isolation_level`, are about its connections only."""
    own = ("assume_role", "isolation_level", "pool", "server_side_binding", "client_encoding")
    options = {
        name: str(value) for name, value in given.items() if name not in own and isinstance(value, str | int | PathLike)
    }
    if role := given.get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        options["options"] = f"{options.get('options', '')} -c role={escaped}".strip()
    return options


def identity(url: str) -> tuple[str, ...]:
    """Equal for two URLs of one database. The host is left out, since one server has many names."""
    try:
        parsed = parse_url(url)
    except InvalidInput:
        return (url,)
    if parsed.get_backend_name() == "sqlite":
        return ("sqlite", str(Path(parsed.database).resolve()) if parsed.database else "")
    return ("postgresql", parsed.database or str(parsed.query.get("dbname") or parsed.query.get("service") or ""))
