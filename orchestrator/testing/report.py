"""A sandbox's instances and undelivered messages as text, for the report of a failed test."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from orchestrator.records import Instance, Message, MessageState, Waiter
from orchestrator.testing.sandbox import Sandbox

_MAX_ENTRIES = 10  # In each list.
_UNDELIVERED: tuple[MessageState, ...] = ("ambiguous", "failed", "rejected", "held", "expired", "pending")


def describe(box: Sandbox) -> str:
    instances = chain.from_iterable(box.instances(state=state) for state in ("active", "cancelled", "completed"))
    messages = chain.from_iterable(box.messages(state=state) for state in _UNDELIVERED)
    lines = [f"The clock stands at {box.now.isoformat()}."]
    lines += list(_first(_instance(box, each) for each in instances)) or ["No instance has started."]
    lines += _first(_message(box, each) for each in messages)
    return "\n".join(lines)


def _first(entries: Iterable[Iterable[str]], indent: str = "") -> Iterator[str]:
    entries = iter(entries)
    for entry in islice(entries, _MAX_ENTRIES):
        yield from (indent + line for line in entry)
    if next(entries, None) is not None:
        yield f"{indent}... and more"


def _instance(box: Sandbox, instance: Instance) -> Iterator[str]:
    key = "" if instance.business_key is None else f' (business key "{instance.business_key}")'
    yield f'Instance {instance.id} of "{instance.process_id}"{key} is {instance.state}.'
    incidents = box.incidents(instance.id)
    yield from _first(([f"{each.element_id}: incident {each.code}: {each.message}"] for each in incidents), "  ")
    yield from _first(([f"{each.element_id}: {_wait(box, each)}"] for each in box.waiters(instance.id)), "  ")


def _wait(box: Sandbox, waiter: Waiter) -> str:
    if waiter.kind == "join":
        return "waits for the other branches"
    words = f"waits for {waiter.kind.replace('_', ' ')}"
    if waiter.name and waiter.kind != "timer":
        words += f' "{waiter.name}"'
    if waiter.key is not None:
        words += f' with key "{waiter.key}"'
    if waiter.kind == "job" and waiter.name not in box.handlers:
        words += ", which has no handler"
    if waiter.due_at:
        words += f", due in {waiter.due_at - box.now}" if waiter.due_at >= box.now else ", overdue"
    if waiter.last_error:
        words += f", after attempt {waiter.attempt} failed: {waiter.last_error}"
    return words


def _message(box: Sandbox, message: Message) -> Iterator[str]:
    explanation = box.explain(message.id)
    yield f'Message "{message.name}" is {message.state}: {explanation.reason}'
    yield from _first(([f"{each.element_id}: {each.detail}"] for each in explanation.near_misses), "  ")
