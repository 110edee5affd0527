"""A batch's failures by cause, or its changes by kind. They are kept on its row, so reading them counts no items."""

from collections.abc import Container, Iterable

from orchestrator.records import BatchFinding
from orchestrator.values import decode, encode

MOST = 100
LONGEST_MESSAGE = 1000

Note = tuple[str | None, str]  # An element, if it is about one, and a message.

_OTHERS: Note = (None, f"Others, beyond the first {MOST} kinds.")


class Findings:
    def __init__(self, text: str | None) -> None:
        self._found: dict[Note, tuple[int, str]] = {
            (element_id, message): (count, example) for element_id, message, count, example in decode(text or "[]")
        }

    def add(self, notes: Iterable[Note], item_id: str) -> None:
        """An item counts once for each of its notes, however many of its tracks they concern."""
        counted = set()
        for element_id, message in notes:
            note = (element_id, message[:LONGEST_MESSAGE])
            if note not in self._found and len(self._found) >= MOST:
                note = _OTHERS
            if note not in counted:
                counted.add(note)
                count, example = self._found.get(note, (0, item_id))
                self._found[note] = (count + 1, example)

    def reword(self, examples: Container[str], message: str) -> None:
        """A message that quotes an item's data is first met in that item, which so becomes its example."""
        for note, (count, example) in list(self._found.items()):
            if example in examples:
                del self._found[note]
                self._found[note[0], message] = (count + self._found.get((note[0], message), (0,))[0], example)

    @property
    def text(self) -> str:
        return encode([[*note, *found] for note, found in self._found.items()])

    @property
    def records(self) -> tuple[BatchFinding, ...]:
        """The most frequent first."""
        found = (
            BatchFinding(element_id=element_id, message=message, count=count, example_id=example)
            for (element_id, message), (count, example) in self._found.items()
        )
        return tuple(sorted(found, key=lambda each: -each.count))
