"""Starting and stopping a batch."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from orchestrator import arguments as checks
from orchestrator import values
from orchestrator.errors import InvalidInput, NotFound
from orchestrator.models.access.audit import Subject
from orchestrator.models.batches import batches, selections
from orchestrator.models.batches.batches import BatchState, StoredBatch
from orchestrator.models.batches.selections import Selection
from orchestrator.models.columns import digest
from orchestrator.models.messages.messages import State
from orchestrator.models.transaction import Transaction
from orchestrator.service.batches import migrating
from orchestrator.service.batches.kinds import KINDS, operation_named
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.unit_of_work import UnitOfWork
from orchestrator.settings import Settings
from orchestrator.values import Document


def start(operation: str, dispatcher: Dispatcher, /, batch_id: str, everything: bool = False, **given: Any) -> str:
    """Of the arguments `given`, those that the single operation lacks are the filters."""
    filters, arguments = _split(operation, given, dispatcher.store.settings)
    if not (filters or everything):
        raise InvalidInput(f"Give a filter, or set everything to take every {KINDS[operation].noun}.")

    def store(work: UnitOfWork) -> None:
        stored_filters, stored_arguments, items = _resolved(work.tx, operation, filters, arguments)
        if operation == "erase":
            stored_filters = _hashed(stored_filters, batch_id)
        is_new = batches.add(work.tx, batch_id, operation, stored_filters, stored_arguments, items, work.request)
        work.changed([Subject(batch_id)] if is_new and not arguments.get("dry_run") else [])
        if not (is_new or _is_repeated(find(work.tx, batch_id), operation, stored_filters, arguments)):
            raise InvalidInput(f'batch_id "{batch_id}" is taken by another request. Give each batch an id of its own.')

    dispatcher.transact(store)
    return batch_id


migrate_all = partial(start, "migrate")
cancel_all = partial(start, "cancel")
suspend_all = partial(start, "suspend")
resume_all = partial(start, "resume")
set_variables_all = partial(start, "set_variables")
retry_all = partial(start, "retry")
rekey_all = partial(start, "rekey")
reschedule_all = partial(start, "reschedule")
erase_all = partial(start, "erase")
replay_all = partial(start, "replay")


def count(tx: Transaction, operation: str, filters: Mapping[str, Any], arguments: Document) -> int:
    """How many items a batch with these checked filters would have now. Only a migration's depend on its arguments."""
    return selections.count(tx, _resolved(tx, operation, filters, arguments)[2])


def require_process_of_version(filters: Mapping[str, Any]) -> None:
    if "version" in filters and "process_id" not in filters:
        raise InvalidInput("version needs the process_id that it is a version of.")


def stop_batch(dispatcher: Dispatcher, batch_id: str) -> None:
    """Each chunk holds the batch's lock, so no item takes effect once this has returned."""

    def stop(work: UnitOfWork) -> None:
        batch = batches.lock(work.tx, find(work.tx, batch_id).seq)
        if batch and batch.state is BatchState.RUNNING:
            batches.stop(work.tx, batch)
        else:
            work.changed([])

    dispatcher.transact(stop)


def find(tx: Transaction, batch_id: str) -> StoredBatch:
    if (batch := batches.find(tx, batch_id)) is None:
        raise NotFound(no_batch(batch_id))
    return batch


def no_batch(batch_id: str) -> str:
    return f'There is no batch "{batch_id}".'


def _split(operation: str, given: Mapping[str, Any], settings: Settings) -> tuple[dict[str, Any], Document]:
    """The filters, and the single operation's arguments as JSON."""
    single = operation_named(operation).parameters
    filters = {name: value for name, value in given.items() if value is not None and name not in single}
    arguments = {name: value for name, value in given.items() if value is not None and name in single}
    require_process_of_version(filters)
    if operation == "replay":
        arguments["changes"] = _changes(arguments.get("changes", {}), filters, settings)
    return filters, {name: each.isoformat() if isinstance(each, datetime) else each for name, each in arguments.items()}


def _changes(changes: object, filters: Mapping[str, Any], settings: Settings) -> Document:
    if not isinstance(changes, Mapping):
        raise InvalidInput(f"changes must be a dict of send's arguments, not {type(changes).__name__}.")
    if "message_id" in changes:
        raise InvalidInput("One message_id cannot serve many copies. Leave it out of the changes.")
    if filters.get("state") == State.REJECTED and not changes:
        raise InvalidInput("Messages that were rejected need a correction. Give the changes.")
    checked = operation_named("send").command({"name": "unchanged", **changes}, settings).arguments
    stored = {name: checked[name] for name in changes}
    if (ttl := changes.get("ttl")) is not None:
        seconds = ttl.total_seconds() if isinstance(ttl, timedelta) else ttl
        stored |= values.checked({"ttl": seconds}, "changes", settings.limits)
    return stored


def _resolved(
    tx: Transaction, operation: str, filters: Mapping[str, Any], arguments: Document
) -> tuple[Document, Document, Selection]:
    """The filters and arguments to store, in which nothing depends on the time any more, and the items."""
    shown, only = dict(filters), dict(filters)
    if "older_than" in filters:
        only["since_before"] = checks.shifted(tx.now, only.pop("older_than"), "older_than", tx.settings.zone, -1)
        shown = only | {"since_before": only["since_before"].isoformat()}
    if operation == "migrate":
        target = migrating.settle_target(tx, shown, arguments)
        only["target"], arguments = target.key, arguments | {"version": target.version}
    return shown, arguments, KINDS[operation].select(tx, **only)


def _hashed(filters: Document, batch_id: str) -> Document:
    """The keys are among what is to be erased. Their hash still tells a repeated request from another."""
    hashes = {name: digest(batch_id, values.encode(each)).hex()[:8] for name, each in filters.items()}
    return filters | {name: f"{batches.ERASED} {hashes[name]}" for name in batches.KEY_FILTERS if name in filters}


def _is_repeated(known: StoredBatch, operation: str, filters: Document, arguments: Document) -> bool:
    """The same request may be resolved to a later time or version by now."""
    open_ended = {"since_before", *(name for name, each in known.filters.items() if each == batches.ERASED)}
    one, other = ({name: name in open_ended or each[name] for name in each} for each in (known.filters, filters))
    same_arguments = all(known.arguments.get(name) in (value, batches.ERASED) for name, value in arguments.items())
    return known.operation == operation and one == other and same_arguments
