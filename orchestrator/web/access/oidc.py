"""An OpenID provider, through Authlib: the code flow with PKCE for people, and its bearer tokens for the API."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import monotonic
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.requests_client import OAuth2Session
from authlib.oauth2.claims import ClaimsOption, JWTClaims
from requests import HTTPError, RequestException

from orchestrator.identity import Identity
from orchestrator.web.access.oidc_settings import OidcSettings, variable
from orchestrator.web.errors import HttpError

log = logging.getLogger("orchestrator.web")

TIMEOUT = 10  # Seconds, for each request to the provider.
LEEWAY = 30  # Seconds by which its clock may differ.
KEYS_TRUSTED_FOR = 3600  # Seconds. Authlib fetches a new key by itself, but never drops one that was withdrawn.

_JWT = re.compile(r"[\w-]+\.[\w-]+\.[\w-]*", re.ASCII)
_BEARER = re.compile(r"[\w.~+/-]+=*", re.ASCII)


class _Application(OAuth2Mixin[Any], OpenIDMixin, BaseApp[Any]):
    client_cls = OAuth2Session


class Provider:
    """It is first asked when somebody signs in, so the server starts, and tokens work, while the provider is down."""

    def __init__(self, settings: OidcSettings) -> None:
        self.settings = settings
        self._application = _Application(
            FrameworkIntegration("oidc"),
            client_id=settings.client_id,
            client_secret=settings.client_secret or None,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": settings.scopes, "code_challenge_method": "S256", "default_timeout": TIMEOUT},
        )
        self._keys_expire = monotonic() + KEYS_TRUSTED_FOR

    def begin(self, redirect_url: str) -> dict[str, str]:
        """The `url` to send a browser to, and the `state`, `nonce` and `code_verifier` that `finish` needs."""
        with self._asking():
            return self._application.create_authorization_url(redirect_url)

    def finish(self, code: str, redirect_url: str, begun: Mapping[str, str]) -> Identity:
        application = self._application
        with self._asking():
            try:
                token = application.fetch_access_token(redirect_url, code=code, code_verifier=begun["code_verifier"])
                claims = token["userinfo"] = application.parse_id_token(token, begun["nonce"], leeway=LEEWAY)
                if claims is None:
                    raise HttpError(401, "unauthorized", "The provider has sent no ID token.")
                # Some providers keep the ID token small, and have the other claims only there.
                more = application.userinfo(token=token) if "userinfo_endpoint" in application.server_metadata else {}
            except AuthlibBaseError as error:
                log.warning("A sign-in through the OpenID provider has failed: %s", error)
                raise HttpError(401, "unauthorized", f"The sign-in has failed ({error.error}). Try again.") from None
        return self.settings.identity({**more, **claims})

    def bearer(self, token: str) -> Identity | None:
        """None unless the provider has issued the token, for this server, and it has not expired."""
        with self._asking():
            claims = self._signed_claims(token) if _JWT.fullmatch(token) else self._opaque_claims(token)
        return self.settings.identity(claims) if claims else None

    def _signed_claims(self, token: str) -> Mapping[str, Any] | None:
        options: dict[str, ClaimsOption] = {
            "aud": {"essential": True, "value": self.settings.audience or self.settings.client_id},
            "iss": {"essential": True},
            "exp": {"essential": True},
        }
        self._application.fetch_jwk_set()  # Here its faults are the provider's, and below they are the token's.
        try:
            return self._application.parse_id_token({"id_token": token}, None, options, JWTClaims, LEEWAY)
        except (AuthlibBaseError, ValueError, TypeError):
            return None

    def _opaque_claims(self, token: str) -> Mapping[str, Any] | None:
        """The provider does not say whom such a token was issued to, so taking them has to be asked for."""
        if self.settings.opaque_tokens.lower() != "true" or not _BEARER.fullmatch(token):
            return None
        try:
            return self._application.userinfo(token={"access_token": token, "token_type": "Bearer"})
        except HTTPError as error:
            if error.response is not None and error.response.status_code in (400, 401, 403):
                return None
            raise

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            if monotonic() > self._keys_expire:
                self._application.fetch_jwk_set(force=True)
                self._keys_expire = monotonic() + KEYS_TRUSTED_FOR
            yield
        except (RequestException, AuthlibBaseError) as error:
            log.warning("The OpenID provider in %s cannot be used: %s", variable("issuer"), error)
            raise HttpError(
                502, "provider_unavailable", "The sign-in provider cannot be used. The log says why."
            ) from None
