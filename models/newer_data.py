"""Meeting what a later release has stored, while its workers and this release's run side by side.

A reader never guesses and never drops anything. It either writes back what it does not know, or raises `NewerData`.
"""

from collections.abc import Set
from enum import Enum
from typing import Any, TypeVar

from orchestrator.errors import Unavailable
from orchestrator.values import decode

E = TypeVar("E", bound=Enum)


class NewerData(Unavailable):
    """Only a later release can do this work. A worker leaves it to one, and counts no attempt."""

    def __init__(self, what: str) -> None:
        super().__init__(f"A later release has stored {what}, which this one does not know. Upgrade bpmn-orchestrator.")


def member(kind: type[E], stored: object) -> E:
    try:
        return kind(stored)
    except ValueError:
        raise NewerData(f'the {kind.__name__} "{stored}"') from None


def decode_known(text: str, keys: Set[str]) -> Any:
    """A JSON object that has no other keys than these."""
    stored = decode(text)
    if not stored.keys() <= keys:
        raise NewerData(f'the key "{min(stored.keys() - keys)}"')
    return stored
