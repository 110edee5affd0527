"""The engine's `Tree` on the database: it loads on demand, reads its own writes, and flushes once.

When one row is missing, the others that loaded rows point to come with it, so that a page of waiters costs a few
statements and not a few hundred.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Row, bindparam, select

from orchestrator import tracing
from orchestrator.bpmn.definitions import FormReference
from orchestrator.dmn.definitions import Decision
from orchestrator.engine import moments
from orchestrator.engine.agenda import Agenda
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.events.envelope import Envelope
from orchestrator.engine.moments import Moment
from orchestrator.engine.state.entities import (
    ROOT,
    Entry,
    Frame,
    Incident,
    Instance,
    InstanceState,
    Kind,
    Record,
    Shelf,
    Track,
    Waiter,
)
from orchestrator.models import tables
from orchestrator.models.db import lookups
from orchestrator.models.db.changes import Values, Write, inserting
from orchestrator.models.deployments.groups import Group
from orchestrator.models.instances import job_window, rows, search_entries, suspensions
from orchestrator.models.instances.blobs import Blobs
from orchestrator.models.instances.tree_records import TreeRecords
from orchestrator.models.instances.tree_tracks import TreeTracks
from orchestrator.models.instances.tree_waiters import TreeWaiters
from orchestrator.models.messages import addresses, keeping, messages, signals
from orchestrator.models.messages.addresses import Address
from orchestrator.models.scheduling import hook_calls
from orchestrator.models.scheduling.wakeups import Advance
from orchestrator.models.transaction import Transaction
from orchestrator.values import Document, decode, encode

_instances, _incidents = tables.instances, tables.incidents
INSTANCES = lookups.by(_instances, "tree", "number")
_INCIDENT = select(_incidents).where(_incidents.c.tree == bindparam("tree"), _incidents.c.id == bindparam("id"))
_CHANGING = ("definition", "state", "start_slot", "conversation", "ended_at", "trace_context", "outcome")
_OF_STEP = ("step", "step_at", "step_tick", "step_begun")
_OF_SUSPENSION = ("suspended_at", "resumed_at", "has_deferred")
_OF_TREE = (*_OF_STEP, "last_id", "earliest_due", "attempts", "attempted_at", "keeps_messages", *_OF_SUSPENSION)
_UPDATE_ROOT = Write("update", _instances, ("seq",), ("tree", *_CHANGING, *_OF_TREE, "wake_at", "enqueued_at"))
_UPDATE_INSTANCE = Write("update", _instances, ("tree", "number"), _CHANGING)
_INSERT_INSTANCE = inserting(_instances)
_INSERT_CONVERSATION = inserting(tables.conversations)
_DELETE_CONVERSATION = Write("delete", tables.conversations, ("value_hash", "tree", "instance"))
_INSERT_INCIDENT = inserting(_incidents)
_UPDATE_INCIDENT = Write("update", _incidents, ("tree", "id"), ("element_id", "operation"))
_DELETE_INCIDENT = Write("delete", _incidents, ("tree", "id"))
_INSERT_HISTORY = inserting(tables.history)
_INSERT_CLOSED = inserting(tables.closed_subscriptions)
_INSERT_RECEIPT = inserting(tables.signal_receipts)


@dataclass(frozen=True, slots=True)
class Thrown:
    """A message or signal that the tree sends. The instance `origin` threw it, and `served` have had a signal."""

    name: str
    payload: Document
    moment: Moment
    key: str | None = None
    origin: int = 0
    served: Sequence[Waiter] = ()


@dataclass(frozen=True, slots=True)
class Delivery:
    """A message or signal that has reached an instance, with the context of its sender's span."""

    instance: int
    kind: Kind
    name: str
    id: str
    sender: str | None


class StoredTree:
    def __init__(self, tx: Transaction, tree_id: int, root: Instance, row: Row[Any] | None = None) -> None:
        """Without a `row`, the root has just been inserted."""
        self.tx = tx
        self.id = tree_id
        self.root = root
        self.step: Agenda | None = rows.step_from(row.step) if row and row.step else None
        # That of its step, which has waited since then, or else of the last one in this transaction.
        self.moment: Moment | None = Moment(row.step_at, row.step_tick) if row and row.step_at else None
        self.keeps_messages = bool(row and row.keeps_messages)
        self.earliest_due: datetime | None = row.earliest_due if row else None
        self.attempts: int = (row and row.attempts) or 0
        self.attempted_at: datetime | None = row.attempted_at if row else None
        self.suspended_at: datetime | None = row.suspended_at if row else None
        self.resumed_at: datetime | None = row.resumed_at if row else None
        self.has_deferred = bool(row and row.has_deferred)
        self.takes_held_messages = True
        self.stepped = False  # A chunk of its step has run, even if that has left its root's row as it was.
        self.offered: list[Waiter] = []  # The subscriptions that have looked for held messages.
        self.awaits_new_signal = False
        self.has_had_earlier_signals = False  # Whatever their rows still say.
        self.messages: list[Thrown] = []
        self.signals: list[Thrown] = []
        self.deliveries: list[Delivery] = []  # This and `ended_waiters` are kept only with tracing on.
        self.ended_waiters: list[tuple[Waiter, str]] = []

        self._withheld_jobs = bool(self.step and self.step.withholds_jobs)
        self._last_id: int = row.last_id if row else ROOT
        first_new = self._last_id + 1 if row else ROOT
        self.blobs = Blobs(tx, tree_id)
        self.tracks = TreeTracks(tx, tree_id, self.blobs.unpack)
        self.waiters = TreeWaiters(tx, tree_id, self.blobs.unpack, first_new)
        self._records = TreeRecords(tx, tree_id, self.blobs.unpack, first_new)
        self._instances = {ROOT: root}
        self._stored_instances: dict[int, Values] = {}
        self._stored_root = row and rows.instance_changes(tree_id, root) | {key: getattr(row, key) for key in _OF_TREE}
        self._new_incidents: dict[int, Incident] = {}
        self._replaced_incidents: dict[int, Incident] = {}
        self._closed_incidents: list[int] = []
        self._history: dict[int, list[Entry]] = defaultdict(list)
        self._closed: list[tuple[Waiter, str]] = []
        self._signalled: list[tuple[int, int]] = []
        self._first_signals: dict[datetime, Row[Any] | None] = {}
        self._receiving = 0  # The signal of this step, which the stored waiters still seem to be owed.

    @property
    def halted(self) -> bool:
        return self.step is not None and self.step.halted

    @property
    def suspended(self) -> bool:
        return self.suspended_at is not None

    @property
    def last_id(self) -> int:
        return self._last_id

    @property
    def group(self) -> Group:
        return self.tx.catalog.group_of(self.root.deployed)

    @property
    def new_incidents(self) -> list[Incident]:
        return list(self._new_incidents.values())

    @property
    def is_new(self) -> bool:
        return not self._stored_root

    @property
    def loaded_instances(self) -> list[Instance]:
        return list(self._instances.values())

    @property
    def ended_instances(self) -> list[Instance]:
        """Those that have ended in this transaction."""
        return [
            each
            for number, each in self._instances.items()
            if each.state is not InstanceState.ACTIVE
            and self._stored(number).get("state", InstanceState.ACTIVE) == InstanceState.ACTIVE
        ]

    @property
    def has_ended_an_instance(self) -> bool:
        return any(self._stored(each.number) for each in self.ended_instances)

    def _stored(self, number: int) -> Values:
        return (self._stored_root if number == ROOT else self._stored_instances.get(number)) or {}

    def next_id(self) -> int:
        self._last_id += 1
        return self._last_id

    # Instances and tracks

    def instance(self, number: int) -> Instance:
        if number not in self._instances:
            named = {each.instance for loaded in (self.tracks.loaded, self.waiters.loaded) for each in loaded.values()}
            missing = {number, *named} - self._instances.keys()
            self.adopt_instances(INSTANCES(self.tx.connection, [(self.id, each) for each in missing]))
        return self._instances[number]

    def adopt_instances(self, found: Iterable[Row[Any]]) -> None:
        for row in found:
            self._instances[row.number] = instance = rows.instance_from(row, self.tx.catalog)
            self._stored_instances[row.number] = rows.instance_changes(self.id, instance)

    def add_instance(self, instance: Instance) -> None:
        self._instances[instance.number] = instance

    def track(self, track_id: int) -> Track | None:
        if track := self.tracks.loaded.get(track_id):
            return track
        if track_id not in self.tracks.gone:
            listed = [each.track for lane in self.step.lanes.values() for each in lane] if self.step else []
            self.tracks.load_lineages(
                [track_id, *listed[:1000], *(each.track for each in self.waiters.loaded.values())]
            )
        return self.tracks.loaded.get(track_id)

    def children(self, track: Track, limit: int) -> list[Track]:
        return self.tracks.children(track, limit)

    def tracks_with_waiters(self, track_ids: Sequence[int]) -> list[Track]:
        self.tracks.load_lineages(track_ids)
        found = [self.tracks.loaded[each] for each in track_ids]
        self.waiters.load(each for track in found for each in track.waiters)
        return found

    def child_ids(self, parents: Sequence[Track]) -> list[int]:
        return self.tracks.child_ids(parents)

    def add_track(self, track: Track) -> None:
        self.tracks.add(track)

    def remove_track(self, track: Track) -> None:
        self.tracks.remove(track)

    # Waiters

    def waiter(self, waiter_id: int) -> Waiter | None:
        self.waiters.load([waiter_id])
        return self.waiters.loaded.get(waiter_id)

    def waiters_of(self, track: Track) -> list[Waiter]:
        if any(each not in self.waiters.loaded for each in track.waiters):
            self.waiters.load(each for loaded in self.tracks.loaded.values() for each in loaded.waiters)
        return [self.waiters.loaded[each] for each in track.waiters]

    def waiters_in(self, instance: int) -> list[Waiter]:
        return self.waiters.in_instance(instance)

    def waiters_named(
        self, kind: Kind, name: str, instance: int, *, key: str | None, after: int, limit: int
    ) -> list[Waiter]:
        return self.waiters.named(kind, name, instance, key, after, limit)

    def keyed_waiters_named(self, kind: Kind, name: str, instance: int, *, after: int, limit: int) -> list[Waiter]:
        return self.waiters.keyed(kind, name, instance, after, limit)

    def subscriptions_to(self, name: str, key: str | None) -> list[Waiter]:
        return self.waiters.subscriptions_to(name, key)

    def subscriptions_between(self, first: int, last: int, limit: int) -> list[Waiter]:
        return self.waiters.subscriptions_between(first, last, limit)

    def awaiting_signal(self, signal: int, *, after: int, limit: int) -> list[Waiter]:
        self._receiving = signal
        return self.waiters.awaiting_signal(signal, after, limit)

    def due_timers(self, until: datetime) -> Iterator[Waiter]:
        return self.waiters.due_timers(until, any_stored=self.earliest_due is not None and self.earliest_due <= until)

    def has_trigger_before(self, envelope: Envelope) -> bool:
        assert isinstance(envelope, messages.StoredMessage)
        timer, signal = self.timer_before(envelope.moment, message=True), self._first_signal()
        return bool(timer or (signal and signals.precedes(signal, envelope)))

    def timer_before(self, moment: Moment, *, message: bool = False) -> Waiter | None:
        timer = next(self.due_timers(moment.at), None)
        return timer if timer and moments.fires_before(timer, moment, message=message) else None

    def forget_earliest_due(self, until: datetime) -> None:
        """No stored timer is due by then, so the next trigger need not ask."""
        if self.earliest_due is not None and self.earliest_due <= until:
            self.earliest_due = self.waiters.next_stored_due(until)

    def _first_signal(self) -> Row[Any] | None:
        until = self._began.at
        if self._stored_root and not self.has_had_earlier_signals and until not in self._first_signals:
            self._first_signals[until] = signals.first_pending(self.tx, self.id, until, but=self._receiving)
        return self._first_signals.get(until)

    def may_have_timer_by(self, moment: datetime) -> bool:
        """Asks the database nothing."""
        added = self.waiters.first_added_timer()
        return any(due_at and due_at <= moment for due_at in (self.earliest_due, added and added.due_at))

    def add_waiter(self, waiter: Waiter) -> None:
        self.waiters.add(waiter)
        self.awaits_new_signal = self.awaits_new_signal or waiter.kind is Kind.SIGNAL

    def move_timer(self, timer: Waiter, due_at: datetime) -> None:
        self.waiters.move_timer(timer, due_at)

    def rename_waiter(self, waiter: Waiter, element_id: str, name: str | None) -> None:
        self.waiters.rename(waiter, element_id, name)

    def remove_waiter(self, waiter: Waiter, closed_by: str) -> None:
        self.waiters.remove(waiter)
        if tracing.is_on():
            self.ended_waiters.append((waiter, closed_by))
        if waiter.kind is Kind.MESSAGE:
            self._closed.append((waiter, closed_by))

    def note_signalled(self, signal: int, waiter: Waiter) -> None:
        self._signalled.append((signal, waiter.id))

    # Records, incidents and history

    def record(self, owner: int, shelf: Shelf, position: int) -> Record | None:
        return self._records.get(owner, shelf, position)

    def newest_records(self, owner: int, shelf: Shelf, limit: int, before: int | None = None) -> list[Record]:
        return self._records.newest(owner, shelf, limit, 2**62 if before is None else before)

    def take_records(self, owner: int, shelf: Shelf) -> Iterator[Record]:
        return self._records.take(owner, shelf)

    def add_record(self, record: Record) -> None:
        self._records.add(record)

    def add_records(self, records: Iterable[Record]) -> None:
        self._records.add_many(records, self._pack)

    def remove_record(self, record: Record) -> None:
        self._records.remove(record)

    def incident(self, incident_id: int) -> Incident | None:
        if changed := self._new_incidents.get(incident_id) or self._replaced_incidents.get(incident_id):
            return changed
        row = self.tx.first(_INCIDENT, tree=self.id, id=incident_id)
        return rows.incident_from(row) if row else None

    def add_incident(self, incident: Incident) -> None:
        self._new_incidents[incident.id] = incident

    def replace_incident(self, incident: Incident) -> None:
        (self._new_incidents if incident.id in self._new_incidents else self._replaced_incidents)[incident.id] = (
            incident
        )

    def remove_incident(self, incident_id: int) -> None:
        self._replaced_incidents.pop(incident_id, None)
        if not self._new_incidents.pop(incident_id, None):
            self._closed_incidents.append(incident_id)

    def log(self, instance: int, entry: Entry) -> None:
        self._history[instance].append(entry)

    # The world outside the tree

    def held_for(self, subscriptions: Sequence[Waiter]) -> Iterator[Envelope]:
        self.offered += subscriptions
        if self.takes_held_messages and not self.suspended:
            yield from self.held_at(subscriptions)

    def held_at(self, subscriptions: Sequence[Waiter]) -> Iterator[Envelope]:
        if subscriptions:
            yield from messages.held_at(self.tx, self.addresses_to(subscriptions), thrown=self.group.throws_to_itself)

    def addresses_to(self, subscriptions: Sequence[Waiter]) -> set[Address]:
        return {
            address
            for each in subscriptions
            for address in addresses.addresses_to(each, self.instance(each.instance), self.root)
        }

    def claim(self, envelope: Envelope, receiver: Instance) -> bool:
        assert isinstance(envelope, messages.StoredMessage)
        claimed = messages.settle(self.tx, envelope, messages.State.DELIVERED, receiver=(self.id, receiver.id))
        if claimed and envelope.replay_of:
            entry = Entry(receiver.number, receiver.deployed.process.id, "replayed", envelope.replay_of)
            self.log(receiver.number, entry)
        if claimed:
            self.note_delivery(Kind.MESSAGE, envelope, receiver.number)
        return claimed

    def note_delivery(self, kind: Kind, sent: Envelope | signals.StoredSignal, instance: int = ROOT) -> None:
        if tracing.is_on():
            self.deliveries.append(Delivery(instance, kind, sent.name, sent.id, sent.trace_context))

    def leave_held(self, envelope: Envelope) -> None:
        """One that was held only because this tree was suspended must not be overtaken by the tree's later triggers."""
        assert isinstance(envelope, messages.StoredMessage)
        if self.resumed_at and envelope.accepted_at <= self.resumed_at:
            keeping.make_pending(self.tx, envelope)

    def extend_ttl(self, envelope: Envelope, since: datetime) -> None:
        assert isinstance(envelope, messages.StoredMessage)
        messages.change(self.tx, envelope, expires_at=envelope.expires_at + (self.tx.now - since))

    def apply_suspension(self, after: int, since: datetime) -> int | None:
        following = suspensions.rewrite_waiters(self.tx, self.id, after, self._last_id, suspended=self.suspended)
        if following is not None or self.suspended:
            return following
        if keeping.release(self.tx, self.id):
            return self._last_id
        signals.make_pending(self.tx, self.group, since)
        self._withheld_jobs = True
        return None

    def send_message(self, name: str, key: str | None, payload: Document, origin: int) -> None:
        self.messages.append(Thrown(name, payload, self._began.following, key=key, origin=origin))

    def send_signal(self, name: str, payload: Document, origin: int, served: Sequence[Waiter]) -> None:
        self.signals.append(Thrown(name, payload, self._began.following, origin=origin, served=served))

    def find_process(
        self, process_id: str, version: int | None, tag: str | None, resource: int | None
    ) -> DeployedProcess | None:
        return self.tx.catalog.find_process(process_id, version, tag, resource, self._began)

    def find_form(self, form_id: str, reference: FormReference, resource: int) -> int | None:
        return self.tx.catalog.find_form(form_id, reference, resource, self._began)

    def find_decision(self, decision_id: str, version: int | None, resource: int | None) -> Decision | None:
        return self.tx.catalog.find_decision(decision_id, version, resource, self._began)

    @property
    def _began(self) -> Moment:
        assert self.moment is not None
        return self.moment

    # Writing

    def _process(self) -> int:
        return self.group.processes[self.root.deployed.key]

    def flush(self) -> None:
        """Hand everything that has changed to the transaction."""
        for instance in self.loaded_instances:
            self._flush_search_entries(instance)
        self.tracks.flush(self._pack)
        # The jobs of earlier chunks go before those of the last.
        if self._withheld_jobs and not (self.step or self.suspended):
            self.waiters.job_window.fill({*self.waiters.loaded, *self.waiters.gone}, all_types=True)
        written = self.waiters.flush(self._pack, self._process, in_step=self.step is not None, suspended=self.suspended)
        self.waiters.index_user_tasks(written, lambda number: self.instance(number).deployed.process.id)
        for waiter in written:
            if waiter.kind is Kind.TIMER and waiter.due_at:
                self.earliest_due = min(waiter.due_at, self.earliest_due or waiter.due_at)
        self._fill_job_window(written)
        self._records.flush(self._pack)
        self.blobs.flush()
        self._flush_events()
        self._flush_hook_calls()
        self._flush_instances()

    def _fill_job_window(self, written: list[Waiter]) -> None:
        window = self.waiters.job_window
        if self.suspended:
            return
        if self.step:
            self.step.withholds_jobs = self._withheld_jobs or window.has_work
        elif self._withheld_jobs or (window.has_work and self._last_id > job_window.WINDOW):
            window.fill({*(each.id for each in written), *self.waiters.gone}, all_types=self._withheld_jobs)

    def _pack(self, frame: Frame) -> dict[str, Any]:
        return self.blobs.pack(frame, self.next_id) if frame else {}

    def _flush_events(self) -> None:
        changes = self.tx.changes
        for incident in self._new_incidents.values():
            changes.add(_INSERT_INCIDENT, rows.incident_row(self.id, incident))
        for incident in self._replaced_incidents.values():
            changes.add(_UPDATE_INCIDENT, rows.incident_row(self.id, incident))
        for incident_id in self._closed_incidents:
            changes.add(_DELETE_INCIDENT, {"tree": self.id, "id": incident_id})
        for waiter, closed_by in self._closed:
            closing = {"event": waiter.event, "closed_at": self.tx.now, "closed_by": closed_by}
            changes.add(_INSERT_CLOSED, rows.waiter_row(self.id, waiter, "") | closing)
        for signal, waiter_id in self._signalled:
            changes.add(_INSERT_RECEIPT, {"signal": signal, "tree": self.id, "waiter": waiter_id})
        for instance, entries in self._history.items():
            text = encode([[*entry] for entry in entries])
            row = {"tree": self.id, "instance": instance, "id": self.next_id(), "at": self.tx.now, "entries": text}
            changes.add(_INSERT_HISTORY, row | {"batch_id": self.tx.batch_id})

    def _flush_hook_calls(self) -> None:
        for incident in self._new_incidents.values():
            facts: Document = {"incident_id": addresses.public_id(self.id, incident.id), "code": incident.code.value}
            facts["element_id"], instance = incident.element_id, self.instance(incident.instance)
            hook_calls.add_for_instance(
                self.tx, "incident_opened", self.id, instance, facts, {"message": incident.message}
            )
        for instance in self.ended_instances:
            facts = {"state": instance.state.value, "outcome": instance.outcome}
            hook_calls.add_for_instance(self.tx, "instance_ended", self.id, instance, facts, {})

    def _flush_instances(self) -> None:
        changes = self.tx.changes
        for number, instance in self._instances.items():
            self._flush_conversation(instance)
            if number == ROOT:
                continue
            if number not in self._stored_instances:
                changes.add(_INSERT_INSTANCE, rows.instance_row(self.id, instance))
            elif (row := rows.instance_changes(self.id, instance)) != self._stored_instances[number]:
                changes.add(_UPDATE_INSTANCE, row)

        step = self.step and rows.step_text(self.step)
        of_step: tuple[object, ...] = (step, None, None, None)
        if self.step and self.moment and not self.halted:
            of_step = (step, *self.moment, int(self.step.began is not None))
        keeps = 1 if self.keeps_messages else None
        of_tree = (*of_step, self._last_id, self.earliest_due, self.attempts or None, self.attempted_at, keeps)
        deferred = int(self.has_deferred) if self.suspended or self.has_deferred else None
        of_tree += (self.suspended_at, self.resumed_at, deferred)
        row = rows.instance_changes(self.id, self.root) | dict(zip(_OF_TREE, of_tree, strict=True))
        if row != self._stored_root or (step and self.stepped):
            changes.add(_UPDATE_ROOT, row | {"seq": self.id} | self._outbox_columns())

    def _flush_search_entries(self, instance: Instance) -> None:
        number, paths, stored = instance.number, instance.deployed.process.searchable, self._stored(instance.number)
        migrated = bool(stored) and stored["definition"] != instance.deployed.key
        if not (paths or (migrated and self.tx.catalog.process(stored["definition"]).process.searchable)):
            if instance.conversation:
                known = decode(stored.get("conversation", "{}"))
                search_entries.add(self.tx, self.id, number, instance.conversation.items() - known.items())
            return
        process, before = self.tracks.loaded.get(number), self.tracks.stored_variables.get(number, {})
        names = map(search_entries.variable_of, paths)
        written = process and any(process.local.get(name) is not before.get(name) for name in names)
        if written or migrated or stored.get("conversation", "{}") != encode(instance.conversation):
            variables = process.local if (process := self.track(number)) else {}
            pairs = search_entries.pairs_of(instance, variables, self.tx.settings.limits.max_name_length)
            (search_entries.replace if stored else search_entries.add)(self.tx, self.id, number, pairs)

    def _flush_conversation(self, instance: Instance) -> None:
        stored = self._stored(instance.number)
        was_active = instance.conversation and stored.get("state") == InstanceState.ACTIVE
        before = decode(stored["conversation"]) if was_active else {}
        after = instance.conversation if instance.state is InstanceState.ACTIVE else {}
        for key, value in before.items() ^ after.items():
            row = {"value_hash": addresses.conversation_hash(key, value), "tree": self.id, "instance": instance.number}
            self.tx.changes.add(_INSERT_CONVERSATION if key in after else _DELETE_CONVERSATION, row)

    def _outbox_columns(self) -> Values:
        if self.step is None or self.halted:
            return {}
        # The task that has counted an attempt goes on to make it, and a second one would make it uncounted.
        if self.attempts and not self.stepped:
            return {"enqueued_at": self.tx.now}
        return self.tx.enqueue(Advance(self.id, first=not (self._stored_root or self.stepped)))
