"""Why a message met its fate, and how to repair it."""

import shlex

from orchestrator.engine.events import routing
from orchestrator.engine.state.entities import Kind
from orchestrator.models.instances import trees
from orchestrator.models.messages.messages import State, StoredMessage
from orchestrator.models.transaction import Transaction
from orchestrator.records import Explanation, NearMiss
from orchestrator.service.diagnostics.near_misses import near_misses_of
from orchestrator.service.messages import matching
from orchestrator.service.operations import replay
from orchestrator.wording import when


def explain(tx: Transaction, message_id: str) -> Explanation:
    message = replay.find(tx, message_id)
    missed = message.state in (State.HELD, State.EXPIRED, State.AMBIGUOUS)
    missed = missed and not (message.state is State.HELD and message.suspended_for and not message.held_at)
    misses, more = near_misses_of(tx, message) if missed else ((), False)
    return Explanation(
        message_id=message.id,
        state=message.state.value,
        reason=_reason(tx, message),
        near_misses=misses,
        more_misses=more,
        repair=_repair(message, misses),
    )


def _reason(tx: Transaction, message: StoredMessage) -> str:
    subject = f'"{message.name}"' + (f' with key "{message.key}"' if message.key else "")
    if message.state is State.PENDING:
        return (
            f"{subject} was accepted at {when(message.accepted_at, tx.settings.zone)}, and no worker has routed it yet."
        )
    if message.state is State.DELIVERED:
        receiver = f'instance "{message.receiver}"' if message.receiver else "each instance that waited for it"
        return f"{subject} was delivered to {receiver}."
    if message.state is State.AMBIGUOUS:
        return f"{subject} could have gone to more than one receiver, so none was guessed."
    if message.state is State.HELD and message.suspended_for:
        root = trees.view(tx, [message.suspended_for])[message.suspended_for].root
        return f'{subject} is held until the suspended instance "{root.id}" is resumed, which may then take it.'
    if message.state is State.HELD:
        until = "the instance that it belongs to ends" if message.kept else when(message.expires_at, tx.settings.zone)
        return f"{subject} is held until {until}, because {_obstacle(tx, message)}."
    if message.state is State.EXPIRED:
        expiry = when(message.expires_at, tx.settings.zone)
        return f"{subject} expired at {expiry}, because no subscription accepted it until then."
    return message.reason or f"{subject} is {message.state}."


def _obstacle(tx: Transaction, message: StoredMessage) -> str:
    if message.instance_id is not None and trees.locate(tx, message.instance_id) is None:
        return f'there is no instance "{message.instance_id}"'
    for start_point in [] if message.instance_id else matching.start_points(tx, Kind.MESSAGE, message.name):
        key = routing.start_key(message, start_point.deployed)
        if key and (tree := trees.started_with(tx, start_point.deployed.process.id, key)):
            return (
                f'instance "{trees.view(tx, [tree])[tree].root.id}" was started with the same key and is still active'
            )
    if matching.Match(tx, message).winners():
        return "no worker has yet taken it to the subscription that now accepts it"
    if not tx.catalog.declarations(message.name):
        return "no deployed process catches a message of that name"
    return "no open subscription accepts it"


def _repair(message: StoredMessage, misses: tuple[NearMiss, ...]) -> str | None:
    changes = {} if message.state is State.FAILED else misses[0].changes if misses and misses[0].close else None
    if changes is None:
        return None
    options = [word for name, value in changes.items() for word in (f"--{name.replace('_', '-')}", value)]
    words = [*options, "--", message.id] if message.id.startswith("-") else [message.id, *options]
    return shlex.join(["orchestrator", "replay", *words])
