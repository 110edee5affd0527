"""Named tokens. A secret is 256 random bits, so a plain hash is enough to hide it."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any, NamedTuple

from sqlalchemy import Row, bindparam, select, update

from orchestrator.identity import Identity, Role
from orchestrator.models.columns import digest
from orchestrator.models.db.sql import insert_if_new
from orchestrator.models.tables import tokens
from orchestrator.models.transaction import Transaction
from orchestrator.values import decode, encode

PREFIX = "orc_"  # It tells a named token from a provider's, and lets secret scanners find one.

_t = tokens.c
_ANY = select(_t.seq).limit(1)
_BY_SECRET = select(tokens).where(_t.secret_hash == bindparam("hash"), _t.revoked_at.is_(None))


class Holder(NamedTuple):
    """Who a secret stands for. `token` is the `seq` of a named one."""

    identity: Identity
    token: int | None = None


def hashed(secret: str) -> bytes:
    return sha256(secret.encode("utf-8", "surrogatepass")).digest()


def add(tx: Transaction, name: str, role: str, groups: Iterable[str], secret: str) -> bool:
    """False if a token that is not revoked has the name."""
    row = {"name": name, "name_slot": digest(name), "secret_hash": hashed(secret), "created_at": tx.now}
    insert = insert_if_new(tokens, "seq", on_postgresql=tx.postgresql)
    return tx.scalar(insert, **row, role=role, groups=encode(list(groups))) is not None


def revoke(tx: Transaction, name: str) -> bool:
    """The row stays, so that revoking the last token does not open the server."""
    return bool(tx.change(update(tokens).where(_t.name_slot == digest(name)).values(name_slot=None, revoked_at=tx.now)))


def ever_created(tx: Transaction) -> bool:
    return tx.scalar(_ANY) is not None


def holder_of(tx: Transaction, secret: str) -> Holder | None:
    row = tx.first(_BY_SECRET, hash=hashed(secret))
    return Holder(identity_from(row, [row.role]), row.seq) if row else None


def identity_from(row: Row[Any], roles: Iterable[str]) -> Identity:
    """A role that a later release has added grants nothing here."""
    return Identity(row.name, frozenset(each for each in Role if each in roles), frozenset(decode(row.groups)))
