"""A replay that corrects a key also corrects it in the payload, from where it would reach the instance's variables."""

from collections.abc import Iterator, Set
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from orchestrator.bpmn.definitions import Message, events_of
from orchestrator.engine.events.keys import key_text
from orchestrator.expressions import Expression, syntax
from orchestrator.models.messages.messages import StoredMessage
from orchestrator.models.queries import near_misses
from orchestrator.models.transaction import Transaction
from orchestrator.service.messages.envelopes import Request
from orchestrator.values import Document

Path = tuple[str | int, ...]


def corrected(tx: Transaction, original: StoredMessage, copy: Request, *, payload_is_given: bool) -> Document:
    """The fields that the model reads a key from, if they have the wrong one. Otherwise any text that equals it."""
    payload = copy.payload
    if copy.key is not None and copy.key != original.key:
        rules = [rule for keys in tx.catalog.declarations(copy.name) for rule in keys.iteration + keys.conversation]
        own_rules = [rule for keys in tx.catalog.declarations(copy.name) for rule in keys.iteration]
        wrong = {original.key} if original.key else set(original.values(tuple(own_rules)).values())
        expressions = [*(part for rule in rules for part in rule.parts), *_key_expressions(tx, copy.name, copy.key)]
        known = {_path(each.tree) for each in expressions}
        places = [path for path, _ in _fields_with(payload, wrong) if path in known]
        if not places and not payload_is_given:
            places = [path for path, value in _fields_with(payload, wrong) if isinstance(value, str)]
        payload = _replaced(payload, set(places), copy.key)
    if original.business_key and copy.business_key and not payload_is_given:
        fields = _fields_with(payload, {original.business_key})
        payload = _replaced(payload, {path for path, value in fields if isinstance(value, str)}, copy.business_key)
    return payload


def _key_expressions(tx: Transaction, name: str, key: str) -> Iterator[Expression]:
    for candidate in near_misses.spelled_like(tx, name, key):
        subscription = candidate.subscription
        event = events_of(candidate.instance.deployed.process.nodes[subscription.element_id])[subscription.event]
        if isinstance(event, Message) and event.key:
            yield event.key


def _path(node: syntax.Node) -> Path | None:
    if isinstance(node, syntax.Path):
        return (*subject, node.name) if (subject := _path(node.subject)) else None
    return (node.name,) if isinstance(node, syntax.Name) else None


def _fields_with(value: Any, keys: Set[str], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _fields_with(inner, keys, (*path, name))
    elif key_text(value) in keys:
        yield path, value


def _replaced(value: Any, places: Set[Path], key: str, path: Path = ()) -> Any:
    if path in places:
        return key if isinstance(value, str) else _as_number(key)
    if isinstance(value, dict):
        return {name: _replaced(inner, places, key, (*path, name)) for name, inner in value.items()}
    if isinstance(value, list):
        return [_replaced(inner, places, key, (*path, index)) for index, inner in enumerate(value)]
    return value


def _as_number(key: str) -> int | Decimal | str:
    """A field that was a number stays one, if the key can be written so."""
    with suppress(InvalidOperation):
        if len(key) < 40 and key.lstrip("-").replace(".", "").isdigit() and key_text(number := Decimal(key)) == key:
            return number if "." in key else int(key)
    return key
