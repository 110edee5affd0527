"""Running the HTTP application on uvicorn."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

import uvicorn

from orchestrator.client import Client
from orchestrator.errors import InvalidInput, Unavailable
from orchestrator.identity import TOKEN_VARIABLE
from orchestrator.logs import log_as_json
from orchestrator.web.access.credentials import Credentials
from orchestrator.web.access.oidc_settings import OidcSettings
from orchestrator.web.addresses import is_loopback
from orchestrator.web.application import application

__all__ = ["background", "serve"]

log = logging.getLogger("orchestrator.web")

_SHUTDOWN_SECONDS = 5


def serve(client: Client, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Serve the API and the console until SIGINT or SIGTERM, logging as JSON Lines.

    Raises `InvalidInput` for an address that cannot be had, or that is not loopback while there are no credentials.
    """
    credentials = _credentials(client)
    with _listen(host, port, credentials) as listener:
        log_as_json()
        server = _server(client, credentials)
        log.info("The console is at %s", _url_of(listener))
        server.run([listener])


@contextmanager
def background(client: Client, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Serve from a thread for the length of the block, and yield the URL. Port 0 picks a free one."""
    credentials = _credentials(client)
    with _listen(host, port, credentials) as listener:
        server, url = _server(client, credentials), _url_of(listener)
        thread = Thread(target=server.run, args=([listener],), name="http", daemon=True)
        thread.start()
        try:
            while not server.started:
                thread.join(0.005)
                if not thread.is_alive():
                    raise Unavailable("The HTTP server did not start. Its log has the cause.")
            yield url
        finally:
            server.should_exit = True
            thread.join()


def _credentials(client: Client) -> Credentials:
    token, oidc = os.environ.get(TOKEN_VARIABLE, "").strip() or None, OidcSettings.from_environment()
    if oidc is None:
        return Credentials(client, token)
    from orchestrator.web.access.oidc import Provider  # Authlib takes a while to import.

    return Credentials(client, token, Provider(oidc))


def _server(client: Client, credentials: Credentials) -> uvicorn.Server:
    config = uvicorn.Config(
        application(client, credentials),
        log_config=None,
        log_level=logging.WARNING,
        access_log=False,  # It would show the query, which holds keys.
        server_header=False,
        lifespan="off",
        ws="none",
        http="h11",
        h11_max_incomplete_event_size=256 * 1024,  # Room for several names and keys of full length, percent-encoded.
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


def _listen(host: str, port: int, credentials: Credentials) -> socket.socket:
    if not 0 <= port <= 65535:
        raise InvalidInput(f"The port must be from 0 to 65535, not {port}.")
    try:
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    except (OSError, ValueError):
        raise InvalidInput(f"{host!r} is not an address of this machine.") from None
    family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    if not (is_loopback(str(address[0])) or credentials.are_required()):
        raise InvalidInput(
            f"Other machines could reach {address[0]}, so run `orchestrator tokens create` first, "
            f"or set {TOKEN_VARIABLE} to a long random secret."
        )
    # With the protocol named, asyncio turns off Nagle's algorithm, which would delay each answer by 40 ms.
    listener = socket.socket(family, kind, protocol)
    try:
        if os.name == "posix":  # On Windows it would let two servers share the port.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
    except OSError as error:
        listener.close()
        raise InvalidInput(f"Port {port} of {address[0]} cannot be used: {error.strerror}. Choose another.") from None
    return listener


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
