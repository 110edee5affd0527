"""The roles that a route declares. A route that declares none is refused, whoever asks."""

from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import Request

from orchestrator.errors import Forbidden
from orchestrator.identity import Identity, Role

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

# These are answered before anybody is known. They tell nothing about the store.
OPEN_PATHS = ("/healthz", "/sign-in", "/sign-in/oidc", "/sign-in/callback", "/sign-out")


def needs(*any_of: Role) -> Callable[[Endpoint], Endpoint]:
    """Declare who may call a route. `needs(*Role)` lets in everybody who is signed in."""

    def declare(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["roles"] = any_of
        return endpoint

    return declare


def roles_of(endpoint: Callable[..., Any]) -> tuple[Role, ...]:
    return tuple(getattr(endpoint, "roles", ()))


def identity_of(request: Request) -> Identity | None:
    identity: Identity | None = request.scope.get("identity")
    return identity


async def require_role(request: Request) -> None:
    """The application's own dependency, so it runs before those of any route."""
    if request.scope["path"] in OPEN_PATHS:
        return
    identity, roles = identity_of(request), roles_of(request.scope["route"].endpoint)
    if identity is None or not roles:
        raise Forbidden("This route declares no role, so nobody may call it.")
    identity.require(*roles)
