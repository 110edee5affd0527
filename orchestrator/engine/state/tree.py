"""What the engine needs from the store: one tree, locked.

An implementation loads on demand and reads its own writes. It hands out one object per row, and notices changes to
those objects by itself. Lists come oldest first unless they say otherwise.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Protocol

from orchestrator.bpmn.definitions import FormReference
from orchestrator.dmn.definitions import Decision
from orchestrator.engine.agenda import Agenda
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.events.envelope import Envelope
from orchestrator.engine.state.entities import Entry, Incident, Instance, Kind, Record, Shelf, Track, Waiter
from orchestrator.values import Document

PAGE = 200  # How many rows an operation handles before the driver checks whether the chunk is full.


class Tree(Protocol):
    id: int
    step: Agenda | None  # What is left of its unfinished step.
    suspended_at: datetime | None
    resumed_at: datetime | None
    has_deferred: bool

    def next_id(self) -> int: ...

    def instance(self, number: int) -> Instance: ...

    def add_instance(self, instance: Instance) -> None: ...

    def track(self, track_id: int) -> Track | None: ...

    def children(self, track: Track, limit: int) -> list[Track]: ...

    def tracks_with_waiters(self, track_ids: Sequence[int]) -> list[Track]:
        """Loaded together, with their waiters."""

    def child_ids(self, parents: Sequence[Track]) -> list[int]:
        """Of the children that these had when the tree was loaded, oldest first."""

    def add_track(self, track: Track) -> None: ...

    def remove_track(self, track: Track) -> None: ...

    def waiter(self, waiter_id: int) -> Waiter | None: ...

    def waiters_of(self, track: Track) -> list[Waiter]: ...

    def waiters_in(self, instance: int) -> list[Waiter]:
        """All of an instance's waiters, with the cancelled jobs that no track has any more."""

    def waiters_named(
        self, kind: Kind, name: str, instance: int, *, key: str | None, after: int, limit: int
    ) -> list[Waiter]:
        """An instance's waiters with that name and exactly that key."""

    def keyed_waiters_named(self, kind: Kind, name: str, instance: int, *, after: int, limit: int) -> list[Waiter]:
        """An instance's waiters with that name and any key."""

    def subscriptions_to(self, name: str, key: str | None) -> list[Waiter]:
        """At most a page of them, in any instance."""

    def subscriptions_between(self, first: int, last: int, limit: int) -> list[Waiter]: ...

    def awaiting_signal(self, signal: int, *, after: int, limit: int) -> list[Waiter]:
        """The waiters that an accepted signal has yet to reach."""

    def has_trigger_before(self, envelope: Envelope) -> bool:
        """Whether a timer that was due, or a signal that was accepted, before the envelope has yet to take effect."""

    def add_waiter(self, waiter: Waiter) -> None: ...

    def move_timer(self, timer: Waiter, due_at: datetime) -> None: ...

    def rename_waiter(self, waiter: Waiter, element_id: str, name: str | None) -> None: ...

    def remove_waiter(self, waiter: Waiter, closed_by: str) -> None: ...

    def note_signalled(self, signal: int, waiter: Waiter) -> None:
        """Remember that a waiter which stays open has had this signal."""

    def record(self, owner: int, shelf: Shelf, position: int) -> Record | None: ...

    def newest_records(self, owner: int, shelf: Shelf, limit: int, before: int | None = None) -> list[Record]:
        """By position, the highest first."""

    def take_records(self, owner: int, shelf: Shelf) -> Iterator[Record]:
        """Remove a whole shelf, and yield it by position."""

    def add_record(self, record: Record) -> None: ...

    def add_records(self, records: Iterable[Record]) -> None:
        """Any number of them, which are not all kept in memory."""

    def remove_record(self, record: Record) -> None: ...

    def incident(self, incident_id: int) -> Incident | None: ...

    def add_incident(self, incident: Incident) -> None: ...

    def replace_incident(self, incident: Incident) -> None:
        """Give the open incident with its id this one's element and operation."""

    def remove_incident(self, incident_id: int) -> None: ...

    def log(self, instance: int, entry: Entry) -> None: ...

    def held_for(self, subscriptions: Sequence[Waiter]) -> Iterator[Envelope]:
        """The held messages that these subscriptions might accept."""

    def claim(self, envelope: Envelope, receiver: Instance) -> bool:
        """Mark a held message as delivered, unless another tree has just done so."""

    def leave_held(self, envelope: Envelope) -> None:
        """A held message has a subscription now, but came after this step's trigger."""

    def held_at(self, subscriptions: Sequence[Waiter]) -> Iterator[Envelope]:
        """The held messages at their routes. The subscriptions need not be open."""

    def extend_ttl(self, envelope: Envelope, since: datetime) -> None:
        """Let a held message expire later, by the time that has passed since then."""

    def apply_suspension(self, after: int, since: datetime) -> int | None:
        """Set a page of waiters aside, or bring it back with all that was kept. Returns the next page's `after`."""

    def send_message(self, name: str, key: str | None, payload: Document, origin: int) -> None: ...

    def send_signal(self, name: str, payload: Document, origin: int, served: Sequence[Waiter]) -> None:
        """Broadcast to all but the instance `origin` and the waiters `served`, which the engine wakes itself."""

    def find_process(
        self, process_id: str, version: int | None, tag: str | None, resource: int | None
    ) -> DeployedProcess | None: ...

    def find_form(self, form_id: str, reference: FormReference, resource: int) -> int | None: ...

    def find_decision(self, decision_id: str, version: int | None, resource: int | None) -> Decision | None: ...
