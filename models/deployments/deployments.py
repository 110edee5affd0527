"""Writing what a deployment adds, and the timers that start processes."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import delete, func, insert, select, update

from orchestrator.bpmn.definitions import MessageKeys
from orchestrator.bpmn.document import Document
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.state.entities import Kind
from orchestrator.forms.files import FormFile
from orchestrator.models.columns import digest, short_hash
from orchestrator.models.deployments import definition_codec, groups
from orchestrator.models.messages.addresses import name_hash
from orchestrator.models.tables import catalog, catches, definitions, resources, start_events
from orchestrator.models.transaction import Transaction


class Latest(NamedTuple):
    key: int
    version: int
    digest: str


class StartEvent(NamedTuple):
    element_id: str
    event: int
    kind: Kind
    name: str | None = None
    cycle: str | None = None
    due_at: datetime | None = None
    armed_at: datetime | None = None  # Where a timer carries on from an earlier version.


class StartTimer(NamedTuple):
    seq: int
    definition: int
    element_id: str
    event: int
    cycle: str | None
    armed_at: datetime
    due_at: datetime | None


_START_TIMERS = select(*(start_events.c[name] for name in StartTimer._fields)).with_for_update()


def lock_catalog(tx: Transaction) -> None:
    """Deployments take turns."""
    tx.change(update(catalog).values(version=catalog.c.version))
    tx.catalog.stop_sharing()
    tx.read_clock()


def latest(tx: Transaction, kind: str, name: str) -> Latest | None:
    row = tx.first(
        select(definitions.c.seq, definitions.c.version, resources.c.digest)
        .join(resources, resources.c.seq == definitions.c.resource)
        .where(definitions.c.id_digest == digest(kind, name))
        .order_by(definitions.c.version.desc())
        .limit(1)
    )
    return Latest(row.seq, row.version, row.digest) if row else None


def add_resource(
    tx: Transaction, document: Document | FormFile, compiled: Sequence[definition_codec.Definition]
) -> int:
    tx.change(update(catalog).values(version=catalog.c.version + 1))
    row: dict[str, Any] = {
        "digest": document.digest,
        "file": document.file,
        "content": document.content,
        "compiled": definition_codec.write(compiled),
        "deployed_at": tx.now,
    }
    row["tick"] = tx.moment.tick
    return int(tx.scalar(insert(resources).values(row).returning(resources.c.seq)))


def add_definition(tx: Transaction, kind: str, name: str, version: int, tag: str | None, resource: int) -> int:
    row = {"kind": kind, "id": name, "id_digest": digest(kind, name), "version": version, "version_tag": tag}
    return int(tx.scalar(insert(definitions).values(**row, resource=resource).returning(definitions.c.seq)))


def add_catch(tx: Transaction, definition: int, name: str, keys: MessageKeys) -> None:
    rules = [
        [(rule.key, [part.text for part in rule.parts]) for rule in each]
        for each in (keys.iteration, keys.conversation)
    ]
    row = {"name_hash": name_hash(Kind.MESSAGE, name), "name": name, "signature": short_hash(ascii(rules))}
    tx.change(insert(catches).values(**row, definition=definition))


def is_known_call(tx: Transaction, caller: int, called: DeployedProcess) -> bool:
    return groups.has_call(tx.connection, caller, called.process.id)


def add_call(tx: Transaction, caller: int, called: DeployedProcess) -> None:
    """A definition calls a process that its model does not name. That may join their groups."""
    tx.change(update(catalog).values(version=catalog.c.version + 1))
    if not is_known_call(tx, caller, called):
        groups.add_call(tx.connection, caller, called.process.id)


def processes_catching(tx: Transaction, name: str) -> list[str]:
    """The processes whose latest version knows this message."""
    others = definitions.alias()
    newest = select(func.max(others.c.version)).where(others.c.id_digest == definitions.c.id_digest)
    query = (
        select(definitions.c.id)
        .join(catches, catches.c.definition == definitions.c.seq)
        .where(catches.c.name_hash == name_hash(Kind.MESSAGE, name), definitions.c.version == newest.scalar_subquery())
        .order_by(definitions.c.seq)
    )
    return [row.id for row in tx.all(query)]


def earlier_version(tx: Transaction, kind: str, name: str, content_digest: str) -> int | None:
    """The last version that had this content."""
    query = select(func.max(definitions.c.version)).join(resources, resources.c.seq == definitions.c.resource)
    version: int | None = tx.scalar(
        query.where(definitions.c.id_digest == digest(kind, name), resources.c.digest == content_digest)
    )
    return version


def lock_start_timers(tx: Transaction, process_id: str) -> list[StartTimer]:
    """Those of a process's latest version, and the overdue ones of earlier versions."""
    _e = start_events.c
    timers = _START_TIMERS.where(_e.name_hash == name_hash(Kind.TIMER, None)).order_by(_e.seq)
    return [StartTimer._make(row) for row in tx.all(timers.where(_e.process_digest == digest("process", process_id)))]


def end_start_timer(tx: Transaction, seq: int, *, fires_once_more: bool) -> None:
    this = start_events.c.seq == seq
    tx.change(
        update(start_events).where(this).values(cycle=None) if fires_once_more else delete(start_events).where(this)
    )


def add_start_event(tx: Transaction, process_id: str, definition: int, event: StartEvent) -> None:
    row = event._asdict() | {"armed_at": event.armed_at or tx.now, "wake_at": event.due_at}
    row["name_hash"] = name_hash(row.pop("kind"), event.name)
    tx.change(insert(start_events).values(**row, process_digest=digest("process", process_id), definition=definition))


def lock_start_timer(tx: Transaction, seq: int) -> StartTimer | None:
    row = tx.first(_START_TIMERS.where(start_events.c.seq == seq))
    tx.read_clock()
    return StartTimer._make(row) if row else None


def move_start_timer(tx: Transaction, seq: int, due_at: datetime | None) -> None:
    tx.change(
        update(start_events).where(start_events.c.seq == seq).values(due_at=due_at, wake_at=due_at, enqueued_at=None)
    )
