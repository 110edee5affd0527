"""Accepting messages, signals and starts. They are only recorded here; workers do the rest."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

from orchestrator import tracing
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.events.envelope import Envelope
from orchestrator.engine.moments import Moment
from orchestrator.engine.state import instances
from orchestrator.engine.state.entities import ERASED, ROOT, Frame, Instance, frame_of
from orchestrator.errors import InvalidInput, NotFound
from orchestrator.models.access.audit import Subject
from orchestrator.models.instances import quick_start, trees
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages import inbox, messages, signals
from orchestrator.models.transaction import Conflict, Transaction
from orchestrator.service.messages import envelopes
from orchestrator.service.runtime.unit_of_work import UnitOfWork
from orchestrator.values import Document


def send(work: UnitOfWork, requests: Sequence[envelopes.Request]) -> None:
    """All or none. An id that was accepted before is ignored."""
    tx = work.tx
    sealed = [envelopes.seal(tx, request) for request in requests]
    if tx.borrowed and len(requests) > 1:  # We cannot roll back the caller's transaction, so check first.
        _refuse_reused_ids(tx, sealed)
    seqs = inbox.add(tx, sealed)
    _refuse_reused_ids(tx, [envelope for envelope, seq in zip(sealed, seqs, strict=True) if seq is None])
    if work.request:
        work.changed([Subject(each.id, each.instance_id) for each, seq in zip(sealed, seqs, strict=True) if seq])

    def restamp(committing: Transaction) -> None:
        for seq in filter(None, seqs):
            messages.restamp(committing, seq)

    tx.before_commit = restamp


def _refuse_reused_ids(tx: Transaction, sent: Sequence[Envelope]) -> None:
    """A repeat has the name, keys and address of the first. Anything else is another message, which would be lost."""
    known, erased = {}, set()
    for stored in messages.find_all(tx, [each.id for each in sent]):
        known[stored.id] = _identity(tx, stored)
        erased |= {stored.id} if stored.state is messages.State.ERASED else set()
    for envelope in sent:
        ours = _identity(tx, envelope)
        theirs = known.setdefault(envelope.id, ours)
        if theirs["name"] != envelope.name:
            raise InvalidInput(
                f'message_id "{envelope.id}" belongs to a message named "{theirs["name"]}", not "{envelope.name}".'
            )
        if envelope.id in erased:  # Only its name is left to compare.
            continue
        if differing := [what for what in theirs | ours if theirs.get(what) != ours.get(what)]:
            raise InvalidInput(
                f'message_id "{envelope.id}" belongs to a "{envelope.name}" message with another {differing[0]}. '
                "Give each message an id of its own."
            )


def _identity(tx: Transaction, envelope: Envelope) -> dict[str, str | None]:
    derived = {f'value of "{key}"': value for key, value in sorted(messages.derived_keys(tx, envelope))}
    return {name: getattr(envelope, name) for name in ("name", "key", "business_key", "instance_id")} | derived


def signal(work: UnitOfWork, name: str, payload: Document, signal_id: str) -> None:
    tx = work.tx
    if (seq := signals.add(tx, signal_id, name, payload, tx.moment, tracing.current())) is not None:
        tx.before_commit = lambda committing: signals.restamp(committing, seq)
    elif (first_name := signals.name_of(tx, signal_id)) not in (None, name):
        raise InvalidInput(f'signal_id "{signal_id}" belongs to a signal named "{first_name}", not "{name}".')
    else:
        work.changed([])


def start(
    work: UnitOfWork,
    process_id: str,
    variables: Document,
    business_key: str | None,
    instance_id: str,
    actor: str | None = None,
) -> None:
    deployed = work.tx.catalog.find_process(process_id)
    if actor and deployed and deployed.process.initiator:
        variables = variables | {deployed.process.initiator: actor}
    start_version(work, process_id, deployed, frame_of(variables), business_key, instance_id)


def start_version(
    work: UnitOfWork,
    process_id: str,
    deployed: DeployedProcess | None,
    variables: Frame,
    business_key: str | None,
    instance_id: str,
) -> None:
    if work.tx.assuming:
        _start_quickly(work.tx, deployed, variables, business_key, instance_id)
        return
    if deployed is None:
        raise NotFound(f'Process "{process_id}" is not deployed.')
    process = deployed.process
    if process.entry_ids and not process.contents.start_ids:
        events = ", ".join(process.nodes[each].label for each in process.entry_ids)
        raise InvalidInput(f'Process "{process.id}" has no plain start event. Only its events start it: {events}.')
    if tree := new_tree(work, deployed, work.tx.moment, instance_id=instance_id, business_key=business_key):
        tree.root.trace_context = tracing.current()
        instances.add_first_step(tree, variables)
        work.tx.before_commit = partial(trees.restamp, tree_id=tree.id)
    elif first := trees.instance(work.tx, instance_id):
        taken = f'instance_id "{instance_id}" belongs to an instance'
        if first.deployed.process.id != process.id:
            raise InvalidInput(f'{taken} of process "{first.deployed.process.id}", not "{process.id}".')
        if first.business_key != business_key and first.number != ERASED:
            raise InvalidInput(f"{taken} with another business_key. Give each instance an id of its own.")
        work.changed([])


def _start_quickly(
    tx: Transaction, deployed: DeployedProcess | None, variables: Frame, business_key: str | None, instance_id: str
) -> None:
    """Search entries are left to the ordinary transaction. So is a refusal, which needs what is deployed now."""
    if deployed is None or not deployed.process.contents.start_ids or deployed.process.searchable:
        raise Conflict
    tree = StoredTree(
        tx, 0, Instance(ROOT, instance_id, deployed, tx.now, business_key, trace_context=tracing.current())
    )
    instances.add_first_step(tree, variables)
    quick_start.store(tree)


def new_tree(
    work: UnitOfWork,
    deployed: DeployedProcess,
    moment: Moment,
    *,
    instance_id: str | None = None,
    business_key: str | None = None,
    start_key: str | None = None,
) -> StoredTree | None:
    """An empty tree, unless the id or the start key is taken."""
    root = Instance(ROOT, instance_id or str(uuid4()), deployed, moment.at, business_key, start_key)
    tree = trees.insert_root(work.tx, root, moment)
    return tree and work.add(tree)


def reject(work: UnitOfWork, kind: str, given: Mapping[str, Any], task_id: str, reason: str) -> None:
    """Store a malformed request from the broker with its valid arguments, because its sender cannot be told."""
    settings, valid = work.tx.settings, {"name": f"({kind} without a name)", "message_id": task_id}
    aliases = {"process_id": "name", "variables": "payload"}
    for name, value in given.items():
        with suppress(InvalidInput):
            if name != "ttl":
                envelopes.request_of(valid | {aliases.get(name, name): value}, settings)
                valid[aliases.get(name, name)] = value
    # It goes under the task's id, so that the sender's own stays free for a corrected request.
    envelope = envelopes.seal(work.tx, replace(envelopes.request_of(valid, settings), message_id=task_id))
    inbox.add_rejected(work.tx, kind, envelope, reason)
