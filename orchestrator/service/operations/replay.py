"""Sending a copy of a message that did not arrive, with corrections."""

from collections.abc import Mapping
from dataclasses import replace

from orchestrator import values
from orchestrator.engine.events.envelope import OnMany
from orchestrator.engine.state.entities import Kind
from orchestrator.errors import InvalidInput, NotFound
from orchestrator.models.access.audit import Subject
from orchestrator.models.messages import inbox, messages, receipts, replays
from orchestrator.models.messages.messages import State, StoredMessage
from orchestrator.models.transaction import Conflict, Transaction
from orchestrator.service.messages import envelopes
from orchestrator.service.operations import payload_keys
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.ordering import Earlier
from orchestrator.service.runtime.outcomes import Outcome
from orchestrator.service.runtime.unit_of_work import UnitOfWork


def find(tx: Transaction, message_id: str) -> StoredMessage:
    if (message := messages.find(tx, message_id)) is None:
        raise NotFound(f'There is no message "{message_id}".')
    return message


def replay(dispatcher: Dispatcher, message_id: str, changes: Mapping[str, object]) -> str:
    copies: list[str] = []

    def run(work: UnitOfWork) -> Outcome:
        # Workers that kept up might have delivered it by now.
        original = find(work.tx, message_id)
        if original.state in (State.PENDING, State.HELD):
            group = work.tx.catalog.group_of_name(Kind.MESSAGE, original.name)
            if waiting := Earlier(work, group, work.tx.moment).in_group(strict=True):
                return waiting
        copies.append(_send_copy(work, message_id, changes))
        return None

    dispatcher.in_turn(run, overtaking=True)
    return copies[-1]


def _send_copy(work: UnitOfWork, message_id: str, changes: Mapping[str, object]) -> str:
    tx = work.tx
    original = find(tx, message_id)
    if original.state in (State.DELIVERED, State.REPLAYED):
        raise _counts_twice(original, original.state)
    if original.state is State.ERASED:
        raise InvalidInput(f'Message "{message_id}" was erased, so there is nothing to replay.')
    if original.kind != "message":
        raise InvalidInput(f'"{message_id}" is a rejected {original.kind}, not a message. Request it again, corrected.')
    if original.state is State.REJECTED and not changes:
        raise InvalidInput(f'Message "{message_id}" was rejected, so replay it with a correction. {original.reason}')

    ttl = original.expires_at - original.accepted_at
    copied = {
        "name": original.name,
        "payload": original.payload,
        "key": original.key,
        "business_key": original.business_key,
        "instance_id": original.instance_id,
        "ttl": None if original.default_ttl else ttl,  # A default follows the new keys.
        "on_many": original.on_many,
    }
    request = envelopes.request_of(copied | dict(changes), tx.settings)
    payload = payload_keys.corrected(tx, original, request, payload_is_given="payload" in changes)
    request = replace(request, payload=values.checked(payload, "The payload", tx.settings.limits))
    failed = original.state is State.FAILED
    if not messages.settle(tx, original, State.REPLAYED, reason=replays.reason(request.message_id, tx.batch_id)):
        raise Conflict
    [copy] = inbox.add(tx, [envelopes.seal(tx, request)], replay_of=original.id)
    if copy is None:
        raise InvalidInput(f'message_id "{request.message_id}" is taken. The copy needs an id of its own.')
    # Receivers are checked only now, under the row's lock. A failed on_many="each" message may have some already,
    # and its copy then goes to the remaining ones.
    if receipts.hand_down(tx, original.seq, copy) and not (failed and request.on_many == OnMany.EACH):
        raise _counts_twice(original, State.DELIVERED)
    work.changed([Subject(original.id, request.instance_id)])
    return request.message_id


def _counts_twice(message: StoredMessage, fate: State) -> InvalidInput:
    return InvalidInput(f'Message "{message.id}" has been {fate}, so a replay would count it twice.')
