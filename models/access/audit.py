"""The audit trail. An entry has ids and names of the model, and never a variable, payload or key."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import select

from orchestrator.models.columns import short_hash
from orchestrator.models.db.changes import inserting
from orchestrator.models.tables import audit
from orchestrator.models.transaction import Transaction

_INSERT = inserting(audit)
_HASHES = {"actor": "actor_hash", "instance_id": "instance_hash", "target": "target_hash"}


class Subject(NamedTuple):
    """What a change was made to. `target` is the id or name that the operation was given, or has made."""

    target: str | None = None
    instance_id: str | None = None
    element_id: str | None = None


class Request(NamedTuple):
    """Who has asked for what, and why."""

    actor: str
    action: str
    reason: str | None = None
    batch_id: str | None = None


def add(tx: Transaction, request: Request, subjects: Iterable[Subject]) -> None:
    for subject in subjects:
        row: dict[str, Any] = request._asdict() | subject._asdict() | {"at": tx.now}
        tx.changes.add(_INSERT, row | {hashed: row[name] and short_hash(row[name]) for name, hashed in _HASHES.items()})


def conditions(**only: str) -> list[Any]:
    equal = [audit.c[name] == value for name, value in only.items()]
    return equal + [audit.c[_HASHES[name]] == short_hash(value) for name, value in only.items() if name in _HASHES]


def who_completed(tx: Transaction, waiter_id: str) -> str | None:
    actor: str | None = tx.scalar(select(audit.c.actor).where(*conditions(target=waiter_id, action="complete")))
    return actor
