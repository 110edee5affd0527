"""The console's sessions. Only the hash of a cookie is stored."""

from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import bindparam, delete, insert, select

from orchestrator.identity import Identity
from orchestrator.models.access.tokens import Holder, hashed, identity_from
from orchestrator.models.tables import sessions, tokens
from orchestrator.models.transaction import Transaction
from orchestrator.values import decode, encode

_s = sessions.c
_FIND = (
    select(sessions)
    .outerjoin(tokens, tokens.c.seq == _s.token)
    .where(_s.cookie_hash == bindparam("hash"), _s.expires_at > bindparam("now"), tokens.c.revoked_at.is_(None))
)


class Session(NamedTuple):
    identity: Identity
    proof: str | None  # None if it comes from a named token.


def add(tx: Transaction, cookie: str, holder: Holder, proof: str | None, lifetime: timedelta) -> None:
    tx.change(delete(sessions).where(_s.expires_at <= tx.now))
    identity = holder.identity
    who = {"name": identity.name, "roles": encode(sorted(identity.roles)), "groups": encode(sorted(identity.groups))}
    row = {"cookie_hash": hashed(cookie), "token": holder.token, "proof": proof, "expires_at": tx.now + lifetime}
    tx.change(insert(sessions), **who, **row)


def find(tx: Transaction, cookie: str) -> Session | None:
    """Unless it has expired, or its token is revoked."""
    row = tx.first(_FIND, hash=hashed(cookie), now=tx.now)
    return Session(identity_from(row, decode(row.roles)), row.proof) if row else None


def end(tx: Transaction, cookie: str) -> None:
    tx.change(delete(sessions).where(_s.cookie_hash == hashed(cookie)))
