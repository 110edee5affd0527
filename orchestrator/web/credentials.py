"""The API token, and what is derived from it: the console's sessions and the tokens of its forms."""

import hmac
import secrets
from hashlib import sha256
from time import time

SESSION_COOKIE = "orchestrator_session"
SESSION_SECONDS = 12 * 3600


class Credentials:
    """Nothing is stored. Servers with one token accept each other's sessions, and a new token ends them all."""

    def __init__(self, token: str | None) -> None:
        self.required = bool(token)
        self._secret = _hashed(token) if token else secrets.token_bytes(32)

    def is_token(self, offered: str) -> bool:
        # Comparing hashes hides the token's length too.
        return hmac.compare_digest(_hashed(offered), self._secret)

    def new_session(self) -> str:
        terms = f"{int(time()) + SESSION_SECONDS}.{secrets.token_hex(16)}"
        return f"{terms}.{self._signed('session', terms)}"

    def is_session(self, cookie: str) -> bool:
        terms, _, signature = cookie.rpartition(".")
        return _equal(signature, self._signed("session", terms)) and int(terms.partition(".")[0]) > time()

    def form_token(self, session: str) -> str:
        """What a form must send back. Another site can neither read it from a page nor compute it."""
        return self._signed("form", session if self.required else "")

    def is_form_token(self, offered: str, session: str) -> bool:
        return _equal(offered, self.form_token(session))

    def _signed(self, purpose: str, text: str) -> str:
        return hmac.new(self._secret, _hashed(f"{purpose}:{text}"), sha256).hexdigest()


def _hashed(text: str) -> bytes:
    return sha256(text.encode("utf-8", "surrogatepass")).digest()


def _equal(offered: str, expected: str) -> bool:
    return hmac.compare_digest(_hashed(offered), _hashed(expected))
