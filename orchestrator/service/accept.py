"""Accepting messages, signals and starts. They are only recorded here; workers do the rest."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from orchestrator.engine import instances
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.envelope import Envelope
from orchestrator.engine.moments import Moment
from orchestrator.engine.state import ROOT, Instance, frame_of
from orchestrator.errors import InvalidInput, NotFound
from orchestrator.models import inbox, messages, signals, trees
from orchestrator.models.transaction import Transaction
from orchestrator.models.tree import StoredTree
from orchestrator.service import arguments, envelopes
from orchestrator.service.unit_of_work import UnitOfWork
from orchestrator.settings import Limits
from orchestrator.values import Document, checked


def requests_of(given: Iterable[object], limits: Limits) -> list[envelopes.Request]:
    if isinstance(given, Mapping | str | bytes) or not isinstance(given, Iterable):
        raise InvalidInput("send_many takes a list of envelopes, each a dict of send's arguments.")
    requests = []
    for number, envelope in enumerate(given, 1):
        try:
            if not isinstance(envelope, Mapping):
                raise InvalidInput(f"It must be a dict of send's arguments, not {type(envelope).__name__}.")
            requests.append(envelopes.request_of(envelope, limits))
        except InvalidInput as error:
            raise InvalidInput(f"Envelope {number}: {error} Nothing was sent.") from None
    return requests


def send(work: UnitOfWork, requests: Sequence[envelopes.Request]) -> None:
    """All or none. An id that was accepted before is ignored."""
    tx = work.tx
    sealed = [envelopes.seal(tx, request) for request in requests]
    if tx.borrowed and len(requests) > 1:  # Nothing that is written could be taken back.
        _refuse_reused_ids(tx, sealed)
    seqs = inbox.add(tx, sealed)
    _refuse_reused_ids(tx, [envelope for envelope, seq in zip(sealed, seqs, strict=True) if seq is None])

    def restamp(committing: Transaction) -> None:
        for seq in filter(None, seqs):
            messages.restamp(committing, seq)

    tx.before_commit = restamp


def _refuse_reused_ids(tx: Transaction, sent: Sequence[Envelope]) -> None:
    """A repeat has the name, keys and address of the first. Anything else is another message, which would be lost."""
    known = {each.id: _identity(tx, each) for each in messages.find_all(tx, [each.id for each in sent])}
    for envelope in sent:
        ours = _identity(tx, envelope)
        theirs = known.setdefault(envelope.id, ours)
        if theirs["name"] != envelope.name:
            raise InvalidInput(
                f'message_id "{envelope.id}" belongs to a message named "{theirs["name"]}", not "{envelope.name}".'
            )
        if differing := [what for what in theirs | ours if theirs.get(what) != ours.get(what)]:
            raise InvalidInput(
                f'message_id "{envelope.id}" belongs to a "{envelope.name}" message with another {differing[0]}. '
                "Give each message an id of its own."
            )


def _identity(tx: Transaction, envelope: Envelope) -> dict[str, str | None]:
    derived = {f'value of "{key}"': value for key, value in sorted(messages.derived_keys(tx, envelope))}
    return {name: getattr(envelope, name) for name in ("name", "key", "business_key", "instance_id")} | derived


@dataclass(frozen=True, slots=True)
class SignalRequest:
    id: str
    name: str
    payload: Document


def signal_request(given: Mapping[str, object], limits: Limits) -> SignalRequest:
    envelopes.refuse_unknown(given, ("name", "payload", "signal_id"))
    return SignalRequest(
        id=arguments.optional_text(given.get("signal_id"), "signal_id", limits) or str(uuid4()),
        name=arguments.text(given.get("name"), "The signal's name", limits),
        payload=checked(given.get("payload"), "The payload", limits),
    )


def signal(work: UnitOfWork, request: SignalRequest) -> None:
    tx = work.tx
    if (seq := signals.add(tx, request.id, request.name, request.payload, tx.moment)) is not None:
        tx.before_commit = lambda committing: signals.restamp(committing, seq)
    elif (name := signals.name_of(tx, request.id)) not in (None, request.name):
        raise InvalidInput(f'signal_id "{request.id}" belongs to a signal named "{name}", not "{request.name}".')


@dataclass(frozen=True, slots=True)
class StartRequest:
    id: str
    process_id: str
    variables: Document
    business_key: str | None


def start_request(given: Mapping[str, object], limits: Limits) -> StartRequest:
    envelopes.refuse_unknown(given, ("process_id", "variables", "business_key", "instance_id"))
    return StartRequest(
        id=arguments.optional_text(given.get("instance_id"), "instance_id", limits) or str(uuid4()),
        process_id=arguments.text(given.get("process_id"), "process_id", limits),
        variables=checked(given.get("variables"), "The variables object", limits),
        business_key=arguments.optional_text(given.get("business_key"), "business_key", limits),
    )


def start(work: UnitOfWork, request: StartRequest) -> None:
    deployed = work.tx.catalog.find_process(request.process_id)
    if deployed is None:
        raise NotFound(f'Process "{request.process_id}" is not deployed.')
    process = deployed.process
    if process.entry_ids and not process.contents.start_ids:
        events = ", ".join(process.nodes[each].label for each in process.entry_ids)
        raise InvalidInput(f'Process "{process.id}" has no plain start event. Only its events start it: {events}.')
    if tree := plant(work, deployed, work.tx.moment, instance_id=request.id, business_key=request.business_key):
        instances.plant(tree, frame_of(request.variables))
    elif first := trees.instance(work.tx, request.id):
        taken = f'instance_id "{request.id}" belongs to an instance'
        if first.deployed.process.id != process.id:
            raise InvalidInput(f'{taken} of process "{first.deployed.process.id}", not "{process.id}".')
        if first.business_key != request.business_key:
            raise InvalidInput(f"{taken} with another business_key. Give each instance an id of its own.")


def plant(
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
    tree = trees.plant(work.tx, root, moment)
    return tree and work.add(tree)


def reject(work: UnitOfWork, kind: str, given: Mapping[str, Any], task_id: str, reason: str) -> None:
    """Keep a malformed request from the broker, with every argument that is sound, since nobody can be told."""
    limits, sound = work.tx.settings.limits, {"name": f"({kind} without a name)", "message_id": task_id}
    aliases = {"process_id": "name", "variables": "payload"}
    for name, value in given.items():
        with suppress(InvalidInput):
            if name != "ttl":
                envelopes.request_of(sound | {aliases.get(name, name): value}, limits)
                sound[aliases.get(name, name)] = value
    # It goes under the task's id, so that the sender's own stays free for a corrected request.
    envelope = envelopes.seal(work.tx, replace(envelopes.request_of(sound, limits), id=task_id))
    inbox.add_rejected(work.tx, kind, envelope, reason)
