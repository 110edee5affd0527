"""Giving a resumed instance's own messages back the time that they lost.

Catching up takes no time, but jobs and user tasks do. So a message for a wait behind one of them would expire only
because the instance was suspended. It is the instance's own if it names a subscription that the instance would open
with the variables that it has now.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from orchestrator.bpmn.definitions import Message, events_of
from orchestrator.engine import evaluation
from orchestrator.engine.events import held, routing
from orchestrator.engine.events.subscriptions import own_key
from orchestrator.engine.links import catches_behind_work
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Fault, Kind, Track, Waiter


def renew_messages(run: Run, root: Track, suspended_at: datetime) -> None:
    foreseen = list(_foreseen(run, root))
    candidates = held.candidates(run.tree, foreseen)
    for envelope in run.tree.held_at(foreseen):
        is_own = any(routing.judge(envelope, each).accepts and routing.names(envelope, each) for each in candidates)
        if is_own and envelope.expires_at > suspended_at:
            run.tree.extend_ttl(envelope, max(suspended_at, envelope.accepted_at))


def _foreseen(run: Run, root: Track) -> Iterator[Waiter]:
    instance = run.instance(root)
    for node in catches_behind_work(instance.deployed.process):
        for number, event in enumerate(events_of(node)):
            if isinstance(event, Message):
                with suppress(Fault):  # Its key is not known yet.
                    name = evaluation.text(run, root, event.name)
                    key = own_key(run, root, event, name)
                    subscription = Waiter(
                        0, root.instance, root.id, node.id, Kind.MESSAGE, run.began.at, 0, event=number
                    )
                    subscription.name, subscription.key = name, key
                    subscription.pin = routing.pin_of(instance, name, key)
                    yield subscription
