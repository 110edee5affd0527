"""What a message can be found by, whatever its fate. The hashes are stored with it, and so are part of the format."""

from collections.abc import Iterable

from orchestrator.engine.events.envelope import Envelope
from orchestrator.models.columns import short_hash
from orchestrator.models.db.sql import insert_if_new
from orchestrator.models.tables import message_keys
from orchestrator.models.transaction import Transaction


def of_key(value: str) -> int:
    """Its own key, or one that a process finds in its payload."""
    return short_hash("key", value)


def of_business_key(business_key: str) -> int:
    return short_hash("business", business_key)


def of_instance(instance_id: str) -> int:
    return short_hash("instance", instance_id)


def of_original(message_id: str) -> int:
    """It is a replay of that message."""
    return short_hash("replay", message_id)


def of_sender(tree: int) -> int:
    return short_hash("sender", str(tree))


def hashes_of(envelope: Envelope, derived: Iterable[tuple[str, str]], replay_of: str | None = None) -> list[int]:
    given = (
        (of_key, envelope.key),
        (of_business_key, envelope.business_key),
        (of_instance, envelope.instance_id),
        (of_original, replay_of),
    )
    hashes = {of_key(value) for _, value in derived} | {hashed(text) for hashed, text in given if text is not None}
    return list(hashes | {of_sender(envelope.sender)} if envelope.sender else hashes)


def add(tx: Transaction, keys: Iterable[tuple[int, int]]) -> None:
    """Each is a message's number and a hash. Those that are stored already are skipped."""
    if rows := [{"message": message, "key_hash": key_hash} for message, key_hash in keys]:
        tx.connection.execute(insert_if_new(message_keys, on_postgresql=tx.postgresql), rows)
