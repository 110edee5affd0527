"""The API token, and what is derived from it: the console's sessions and the tokens of its forms."""

import hmac
import secrets
from hashlib import sha256
from time import time

from itsdangerous import BadSignature, Signer, TimestampSigner

SESSION_COOKIE = "orchestrator_session"
SESSION_SECONDS = 12 * 3600


class Credentials:
    """Nothing is stored. Servers with one token accept each other's sessions, and a new token ends them all."""

    def __init__(self, token: str | None) -> None:
        self.required = bool(token)
        self._secret = _hashed(token) if token else secrets.token_bytes(32)
        self._sessions = TimestampSigner(self._secret, salt="session", key_derivation="hmac", digest_method=sha256)
        self._forms = Signer(self._secret, salt="form", key_derivation="hmac", digest_method=sha256)

    def is_token(self, offered: str) -> bool:
        # Comparing hashes hides the token's length too.
        return hmac.compare_digest(_hashed(offered), self._secret)

    def new_session(self) -> str:
        return self._sessions.sign(secrets.token_hex(16)).decode()

    def is_session(self, cookie: str) -> bool:
        # Servers' clocks differ, and `max_age` would refuse a session that a server with a faster clock has just made.
        try:
            _, signed_at = self._sessions.unsign(_bytes(cookie), return_timestamp=True)
        except BadSignature:
            return False
        return time() < signed_at.timestamp() + SESSION_SECONDS

    def form_token(self, session: str) -> str:
        """What a form must send back. Another site can neither read it from a page nor compute it."""
        return self._forms.get_signature(_bytes(session if self.required else "")).decode()

    def is_form_token(self, offered: str, session: str) -> bool:
        return self._forms.verify_signature(_bytes(session if self.required else ""), _bytes(offered))


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _hashed(text: str) -> bytes:
    return sha256(_bytes(text)).digest()
