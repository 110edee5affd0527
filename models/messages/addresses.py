"""How subscriptions and routes are spelled in the indexes, and how ids are spelled for users."""

import re
from functools import lru_cache
from typing import NamedTuple

from orchestrator.engine.events.envelope import Envelope
from orchestrator.engine.events.routing import Route
from orchestrator.engine.state.entities import Instance, Kind, Pin, Waiter
from orchestrator.models.columns import digest, short_hash
from orchestrator.models.messages.key_normalisation import normalised

# A pin's high bits stand for its key and its low bits for the value, so "any value of this key" is one index range.
PIN_VALUES = 2**44
# Likewise a key's high bits stand for its normalised form, so that its other spellings are one range.
KEY_SPELLINGS = 2**24
START_TARGET = -1  # Marks a route as a place in a start queue.


@lru_cache(maxsize=1024)
def name_hash(kind: Kind, name: str | None) -> int:
    return short_hash(kind.value, name)


@lru_cache(maxsize=1024)
def key_hash(key: str | None) -> int:
    return 0 if key is None else _in_group(short_hash(normalised(key)), short_hash(key), KEY_SPELLINGS)


@lru_cache(maxsize=1024)
def pin_hash(pin: Pin | None) -> int:
    if pin is None:
        return 0
    pinned = _in_group(short_hash(pin.key), short_hash(pin.value), PIN_VALUES)
    return any_value(pinned) if pin.value is None else pinned


def _in_group(group: int, member: int, size: int) -> int:
    return (group - group % size or size) + (member % size or 1)


def any_value(pin: int) -> int:
    return pin - pin % PIN_VALUES


def target_of(envelope: Envelope) -> int:
    """Whom an envelope is addressed to; 0 is anyone."""
    if envelope.instance_id is not None:
        return short_hash("instance", envelope.instance_id)
    return 0 if envelope.business_key is None else short_hash("business", envelope.business_key)


class Address(NamedTuple):
    """A route, as stored."""

    name_hash: int
    key_hash: int
    pin: int
    target: int

    @property
    def last_pin(self) -> int:
        return self.pin + PIN_VALUES - 1 if self.pin and self.pin == any_value(self.pin) else self.pin


def address_of(envelope: Envelope, route: Route) -> Address:
    return Address(
        name_hash(Kind.MESSAGE, envelope.name), key_hash(route.key), pin_hash(route.pin), target_of(envelope)
    )


def addresses_to(subscription: Waiter, instance: Instance, root: Instance) -> list[Address]:
    """Every route by which an envelope can reach a subscription."""
    name, key, pin = name_hash(Kind.MESSAGE, subscription.name), key_hash(subscription.key), pin_hash(subscription.pin)
    targets = targets_of(instance) | targets_of(root)
    return [Address(name, key, each, target) for each in {pin, any_value(pin)} for target in targets]


def targets_of(instance: Instance) -> frozenset[int]:
    """The ways in which an envelope that may reach an instance can be addressed."""
    return _targets(instance.id, instance.business_key)


def conversation_hash(key: str, value: str) -> int:
    return short_hash("conversation", key, value)


@lru_cache(maxsize=64)
def _targets(instance_id: str, business_key: str | None) -> frozenset[int]:
    business = 0 if business_key is None else short_hash("business", business_key)
    return frozenset({0, short_hash("instance", instance_id), business})


def start_slot(process_id: str, key: str) -> bytes:
    return digest(process_id, key)


def start_address(process_id: str, key: str) -> Address:
    """The route of a message that is held until the instance with its start key has ended."""
    return Address(short_hash("start", process_id), key_hash(key), 0, START_TARGET)


def public_id(tree: int, number: int) -> str:
    """The id of a track, waiter or incident. With a hyphen, a spreadsheet would take it for a date."""
    return f"{tree}_{number}"


def parse_public_id(text: object) -> tuple[int, int] | None:
    found = re.fullmatch(r"([1-9][0-9]{0,17})_([1-9][0-9]{0,17})", text) if isinstance(text, str) else None
    return (int(found[1]), int(found[2])) if found else None
