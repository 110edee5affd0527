"""The settings for OpenID Connect, and how they turn a provider's claims into an identity."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, Self
from urllib.parse import urlsplit

from orchestrator.errors import Forbidden, InvalidInput
from orchestrator.identity import RESERVED_NAMES, Identity, Role
from orchestrator.settings import variable_name
from orchestrator.web.addresses import is_loopback

CALLBACK = "/sign-in/callback"


def variable(setting: str) -> str:
    return variable_name(f"oidc_{setting}")


@dataclass(frozen=True, slots=True)
class OidcSettings:
    """Each field is an environment variable: `client_id` is ORCHESTRATOR_OIDC_CLIENT_ID."""

    issuer: str = ""
    client_id: str = ""
    client_secret: str = field(default="", repr=False)
    redirect_url: str = ""
    scopes: str = "openid profile email"
    name_claim: str = "preferred_username"
    roles_claim: str = "roles"
    groups_claim: str = "groups"
    roles: str = ""  # A JSON object, from the claim's values to roles.
    audience: str = ""
    opaque_tokens: str = "false"

    @classmethod
    def from_environment(cls) -> Self | None:
        given = {each.name: os.environ.get(variable(each.name), "").strip() for each in fields(cls)}
        return cls(**{name: text for name, text in given.items() if text}) if any(given.values()) else None

    def __post_init__(self) -> None:
        for name in ("issuer", "client_id"):
            if not getattr(self, name):
                raise InvalidInput(f"OpenID Connect also needs {variable(name)}.")
        for name in ("issuer", "redirect_url"):
            if (url := getattr(self, name)) and not _is_private(url):
                raise InvalidInput(f"{variable(name)} must begin with https://, unless it is on this machine.")
        if self.redirect_url and urlsplit(self.redirect_url).path != CALLBACK:
            raise InvalidInput(f"{variable('redirect_url')} must be the console's address followed by {CALLBACK}.")
        if "openid" not in self.scopes.split():
            raise InvalidInput(f"{variable('scopes')} must include openid, with spaces between the scopes.")
        if self.opaque_tokens.lower() not in ("true", "false"):
            raise InvalidInput(f"{variable('opaque_tokens')} must be true or false.")
        self._role_names()

    def identity(self, claims: Mapping[str, Any]) -> Identity:
        """Raises `Forbidden` for somebody whom the provider knows, but who has no role here."""
        name = next(iter(_texts(claims, self.name_claim) or _texts(claims, "sub")), "")
        if not name or name in RESERVED_NAMES:
            raise Forbidden(f'The provider\'s claim "{self.name_claim}" has no name that can be used here.')
        if self.name_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise Forbidden(f'The provider has not verified the address "{name}".')
        known = self._role_names()
        if not (roles := frozenset(known[each] for each in _texts(claims, self.roles_claim) if each in known)):
            raise Forbidden(f'"{name}" has no role here. The provider\'s claim "{self.roles_claim}" must give one.')
        return Identity(name, roles, frozenset(_texts(claims, self.groups_claim)))

    def _role_names(self) -> dict[str, Role]:
        if not self.roles:
            return {each.value: each for each in Role}
        with suppress(ValueError, AttributeError):
            return {value: Role(role) for value, role in json.loads(self.roles).items()}
        example = '{"finance-staff": "worker"}'
        raise InvalidInput(f"{variable('roles')} must be JSON such as {example}. The roles are {', '.join(Role)}.")


def _is_private(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        return bool(
            parts.hostname and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname)))
        )
    return False


def _texts(claims: Mapping[str, Any], name: str) -> list[str]:
    """A claim is one text or a list. Its name may be a URL with dots, or else a path such as realm_access.roles."""
    value: Any = claims
    for part in [name] if name in claims else name.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str) and each]
