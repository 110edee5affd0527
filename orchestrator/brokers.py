"""Connections to the broker, from the settings or from a Celery app. TLS verifies certificates unless told not to."""

import ssl
from contextlib import suppress
from typing import Any, cast
from urllib.parse import urlsplit

from kombu import Connection

from orchestrator.apps import broker_url_of
from orchestrator.compat.kombu import BrokerConnection, content_type_of
from orchestrator.errors import InvalidInput
from orchestrator.settings import Settings

JSON = "application/json"
# Anybody who can reach the broker can write these formats.
_UNSIGNED = {JSON, "application/x-python-serialize", "application/x-yaml", "application/x-msgpack"}


def tls_options(url: str, given: dict[str, Any]) -> dict[str, Any]:
    """Celery's `broker_use_ssl` for a URL. Left to itself, Kombu verifies no Redis, and no RabbitMQ's host name."""
    scheme = url.partition("://")[0]
    if scheme == "rediss":
        return {"ssl_cert_reqs": ssl.CERT_REQUIRED} | given
    if (scheme == "amqps" or (given and "amqp" in scheme)) and given.get("cert_reqs") != ssl.CERT_NONE:
        return {"server_hostname": None} | given  # None stands for the URL's host.
    return given


def connection_to(url: str, settings: Settings) -> Connection:
    if url.startswith("sentinel:") and "master_name" not in settings.broker_transport_options:
        raise InvalidInput('Sentinel needs ORCHESTRATOR_BROKER_TRANSPORT_OPTIONS, such as {"master_name": "main"}.')
    with suppress(KeyError, ValueError, TypeError, ImportError):  # Their text may quote the password.
        tls = tls_options(url, settings.broker_use_ssl)
        connection = BrokerConnection(url, ssl=tls, transport_options=settings.broker_transport_options)
        transport: Any = connection.get_transport_cls()
        if transport.can_parse_url or all(map(_keeps_password_in_place, url.split(";"))):
            return connection
    raise InvalidInput(
        "The broker URL (ORCHESTRATOR_BROKER_URL) cannot be used. Write redis://:password@host:6379/0 or "
        "amqp://user:password@host, percent-encode any of @ / ? # ; in the password, and check any options after the ?."
    )


def _keeps_password_in_place(url: str) -> bool:
    """Celery masks only what it takes for the password, and logs the parts that it takes for a host, port or path."""
    parts = urlsplit(url)
    parts.port  # noqa: B018 - Raises ValueError unless it is a number.
    return "@" not in parts.path + parts.query + parts.fragment and "password=" not in parts.path


def connection_of(app: Any) -> Connection:
    """To the app's broker, with the app's options."""
    tls = app.conf.broker_use_ssl
    if not (tls and isinstance(tls, dict)):
        tls = tls_options(broker_url_of(app), {}) or tls
    return BrokerConnection(**app.connection_for_write(ssl=tls).info())


def with_timeout(connection: Any, seconds: float, **options: Any) -> Connection:
    """A copy that tries once, and waits no longer than this for any one answer."""
    sockets = {"socket_timeout": seconds, "socket_connect_timeout": seconds}
    once = {"max_retries": 0, "retry_on_timeout": False, "read_timeout": seconds, "write_timeout": seconds}
    # Without `retry`, redis-py would ask a sentinel that is down several times before it asks the next.
    sentinels = (connection.transport_options.get("sentinel_kwargs") or {}) | sockets | {"retry": None}
    options = connection.transport_options | sockets | once | {"sentinel_kwargs": sentinels} | options
    return cast(Connection, connection.clone(transport_options=options, connect_timeout=seconds, heartbeat=0))


def cause_of(error: BaseException) -> str:
    """Why the broker cannot be used, without the exception's text, which may quote the URL."""
    link: BaseException | None = error
    while link is not None:
        if isinstance(link, ssl.SSLCertVerificationError):
            return f"its certificate is refused: {link.verify_message.rstrip('.')}"
        link = link.__cause__ or link.__context__
    return type(error.__cause__ or error).__name__


def accepted_types(app: Any) -> set[str]:
    return {content_type_of(each) for each in app.conf.accept_content}


def requires_signing(app: Any) -> bool:
    """Whether the app accepts only `auth`, or another serializer of its own, which may sign or encrypt."""
    return _UNSIGNED.isdisjoint(accepted_types(app))


def serializer_of(app: Any) -> str:
    return str(app.conf.task_serializer) if requires_signing(app) else "json"
