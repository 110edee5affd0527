"""Which subscription gets a message. Delivery, held messages and explanations all ask here.

A subscription accepts an envelope when all of these hold:

1. The names are equal, and `instance_id` and `business_key`, where given, are those of the instance or of its root.
2. With an own key: the envelope's value equals it. Without: the envelope has no explicit key, or is addressed.
3. No conversation key that both sides have differs.
4. If the instance knows any conversation key and the message declares any, they share a key (the own key counts), or
   the envelope is addressed.

Of the subscriptions that accept, those that share a key beat the rest. In one tree the innermost wins, then the oldest.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, TypeVar

from orchestrator.bpmn.definitions import Message, MessageKeys, events_of
from orchestrator.engine import moments
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.events.envelope import Envelope
from orchestrator.engine.events.keys import composite
from orchestrator.engine.state.entities import Instance, Pin, Waiter

# The pin of a keyless subscription that rule 4 closes to all but addressed envelopes.
ADDRESSED_ONLY = Pin("", "")


class Verdict(Enum):
    SHARES_KEY = auto()
    BY_NAME = auto()
    DIFFERENT_NAME = auto()
    DIFFERENT_ADDRESS = auto()
    DIFFERENT_KEY = auto()
    DIFFERENT_CONVERSATION = auto()
    KEY_MISSING = auto()
    WAITER_HAS_NO_KEY = auto()

    @property
    def accepts(self) -> bool:
        return self is Verdict.SHARES_KEY or self is Verdict.BY_NAME


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    """A subscription, with as much of its tree as the rules need."""

    tree: int
    age: int  # Lower is older, across trees too.
    subscription: Waiter
    instance: Instance
    root: Instance


C = TypeVar("C", bound=Candidate)


def judge(envelope: Envelope, candidate: Candidate) -> Verdict:
    subscription, instance, root = candidate.subscription, candidate.instance, candidate.root
    if envelope.name != subscription.name:
        return Verdict.DIFFERENT_NAME
    if envelope.instance_id not in (None, instance.id, root.id):
        return Verdict.DIFFERENT_ADDRESS
    if envelope.business_key not in (None, instance.business_key, root.business_key):
        return Verdict.DIFFERENT_ADDRESS

    if subscription.key is not None:
        offered = offered_key(envelope, candidate)
        if offered != subscription.key:
            return Verdict.KEY_MISSING if offered is None else Verdict.DIFFERENT_KEY
    elif envelope.key is not None and not envelope.addressed:
        return Verdict.WAITER_HAS_NO_KEY

    declared = instance.deployed.keys_of(envelope.name).conversation if instance.conversation else ()
    carried = envelope.values(declared)
    common = carried.keys() & instance.conversation.keys()
    if any(carried[key] != instance.conversation[key] for key in common):
        return Verdict.DIFFERENT_CONVERSATION
    if common or subscription.key is not None:
        return Verdict.SHARES_KEY
    return Verdict.KEY_MISSING if declared and not envelope.addressed else Verdict.BY_NAME


def names(envelope: Envelope, candidate: Candidate) -> bool:
    """Whether an envelope picks this subscription out, by a key or an address, and not only by its name."""
    return envelope.addressed or judge(envelope, candidate) is Verdict.SHARES_KEY


def offered_key(envelope: Envelope, candidate: Candidate) -> str | None:
    """The envelope's side of a subscription's own key."""
    if envelope.key is not None:
        return envelope.key
    deployed, subscription = candidate.instance.deployed, candidate.subscription
    message = events_of(deployed.process.nodes[subscription.element_id])[subscription.event]
    if not isinstance(message, Message) or message.iteration_key is None:
        return None
    return envelope.values(deployed.keys_of(envelope.name).iteration).get(message.iteration_key)


def in_time(envelope: Envelope, candidate: Candidate) -> bool:
    """Whether a held message may go to this subscription: it opened before the message expired."""
    opened = moments.opening(candidate.subscription)
    if envelope.kept or opened <= envelope.moment or opened < expiry(envelope):
        return True
    if (suspended_at := candidate.subscription.state.subscription.suspended_at) and suspended_at < envelope.expires_at:
        return True
    # At its expiry a worker keeps it for the active instance that it belongs to. No worker may have done that yet.
    declarations = [candidate.instance.deployed.keys_of(envelope.name)]
    return (
        envelope.default_ttl
        and candidate.root.started_at <= envelope.expires_at
        and any(
            belongs_to(envelope, declarations, each, candidate.root) for each in (candidate.instance, candidate.root)
        )
    )


def expiry(envelope: Envelope) -> moments.Moment:
    """A message expires after the timers that are due at the same instant, and before the requests made then."""
    return moments.moment_at(envelope.expires_at)


def conversation_of(envelope: Envelope, declarations: Sequence[MessageKeys]) -> dict[str, str]:
    return {key: value for keys in declarations for key, value in envelope.values(keys.conversation).items()}


def belongs_to(envelope: Envelope, declarations: Sequence[MessageKeys], instance: Instance, root: Instance) -> bool:
    """Whether a message names an instance by id, business key or conversation key, and contradicts it in none."""
    if envelope.instance_id not in (None, instance.id, root.id):
        return False
    if envelope.business_key not in (None, instance.business_key, root.business_key):
        return False
    carried = conversation_of(envelope, declarations)
    common = carried.keys() & instance.conversation.keys()
    return bool(common or envelope.addressed) and all(carried[key] == instance.conversation[key] for key in common)


def winners(envelope: Envelope, candidates: Iterable[C]) -> list[C]:
    """The best subscription of each tree, oldest first. Keyless equals in sibling instances all stay in."""
    verdicts = [(judge(envelope, candidate), candidate) for candidate in candidates]
    accepting = [candidate for verdict, candidate in verdicts if verdict is Verdict.SHARES_KEY] or [
        candidate for verdict, candidate in verdicts if verdict.accepts
    ]
    best: dict[int, C] = {}
    tied: dict[tuple[int, int], C] = {}
    for candidate in sorted(accepting, key=lambda each: (-each.subscription.rank, each.age)):
        leader = best.setdefault(candidate.tree, candidate)
        ours, theirs = candidate.subscription, leader.subscription
        if candidate is leader or (ours.rank == theirs.rank and ours.key is None and theirs.key is None):
            tied.setdefault((candidate.tree, ours.instance), candidate)
    return sorted(tied.values(), key=lambda each: each.age)


def start_key(envelope: Envelope, deployed: DeployedProcess) -> str | None:
    """The key under which this message starts a process. Only one instance per key may be active."""
    if envelope.key is not None:
        return envelope.key
    keys = deployed.keys_of(envelope.name)
    values = envelope.values(keys.conversation) or envelope.values(keys.iteration)
    if not values:
        return None
    # Each key has a fixed position, so that equal values of different keys give different start keys.
    places = sorted(key for key in deployed.start_keys | values.keys() if key <= max(values))
    return composite([values.get(key, "") for key in places])


# Narrowing. A subscription is indexed by (name, own key, pin), and an envelope lists the routes at which any
# subscription that accepts it must stand. The pin keeps a popular own key cheap: 100,000 orders that all wait for item
# "a" are 100,000 different entries.


class Route(NamedTuple):
    key: str | None
    pin: Pin | None


def pin_of(instance: Instance, name: str, key: str | None) -> Pin | None:
    declared = instance.deployed.keys_of(name).conversation
    for rule in declared:
        if rule.key in instance.conversation:
            return Pin(rule.key, instance.conversation[rule.key])
    return ADDRESSED_ONLY if key is None and declared and instance.conversation else None


def routes_of(envelope: Envelope, declarations: Sequence[MessageKeys]) -> list[Route]:
    """`declarations` holds what the deployed files say about this message's keys."""
    routes: list[Route] = []
    for keys in (*declarations, MessageKeys()):
        carried = envelope.values(keys.conversation)
        pins = [Pin(rule.key, carried.get(rule.key)) for rule in keys.conversation]
        own_keys = [envelope.key] if envelope.key is not None else envelope.values(keys.iteration).values()
        routes += [Route(key, pin) for key in own_keys for pin in (*pins, None)]
        if envelope.addressed and pins:
            routes += [Route(None, pin) for pin in (*pins, ADDRESSED_ONLY)]
        elif envelope.key is None and carried:
            routes += [Route(None, pin) for pin in pins]
    if envelope.key is None or envelope.addressed:
        routes.append(Route(None, None))
    return list(dict.fromkeys(routes))
