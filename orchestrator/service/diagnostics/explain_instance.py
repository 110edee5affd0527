"""Why an instance is where it is: each track that waits or has stopped, and what looks wrong about it."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from orchestrator import records
from orchestrator.bpmn.definitions import CallActivity, JobTask, Message, MultiInstance, events_of
from orchestrator.engine.events import subscriptions
from orchestrator.engine.events.keys import key_text
from orchestrator.engine.flow import joins, unwinding
from orchestrator.engine.flow.loops import index_of, loop_of
from orchestrator.engine.operations import repairs
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Fault, Frame, InstanceState, Kind, Role, Track, Value, Waiter
from orchestrator.engine.state.frames import outward
from orchestrator.errors import NotFound
from orchestrator.models.instances import trees
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages.addresses import parse_public_id, public_id
from orchestrator.models.queries.listings import Listing
from orchestrator.models.queries.stopped_tracks import StoppedTracks, TrackFilter
from orchestrator.models.transaction import Transaction
from orchestrator.service.operations.repair import no_instance
from orchestrator.wording import counted, when

OVERDUE_AFTER = 5  # Seconds.
SCANNED = 500  # How many tracks a search for an item reads at once.


def explain(
    tx: Transaction,
    instance_id: str,
    *,
    only: TrackFilter,
    decimals: bool,
    after: int,
    limit: int,
    track_id: str | None = None,
) -> records.InstanceExplanation:
    if (place := trees.locate(tx, instance_id)) is None:
        raise NotFound(no_instance(instance_id))
    tree = trees.view(tx, [place[0]])[place[0]]
    instance, step, zone = tree.instance(place[1]), tree.step, tx.settings.zone
    if track_id is not None:
        named = parse_public_id(track_id)
        only = replace(only, track=named[1] if named and named[0] == tree.id else 0)
    calls = any(isinstance(node, CallActivity | JobTask) for node in instance.deployed.process.nodes.values())
    stops = StoppedTracks(tx, tree.id, instance, calls=calls)
    # The run only evaluates, and nothing of this tree is ever flushed.
    run = Run(tree, tx.moment, tx.settings)

    def matching(beyond: int, *, backwards: bool = False) -> list[int]:
        pages = stops.pages(only, beyond, limit + 1 if only.item is None else SCANNED, backwards=backwards)
        return list(islice((each for ids in pages for each in _with_item(run, tree, ids, only.item)), limit + 1))

    later, earlier = matching(after), matching(after + 1, backwards=True) if after else []
    tree.tracks.load_lineages(later[:limit])
    listing = Listing(tx, decimals=decimals)
    tracks = tuple(_report(run, tree, listing, track) for track in filter(None, map(tree.track, later[:limit])))

    subject = f'Instance "{instance.id}" of process "{instance.deployed.process.id}"'
    if instance.state is not InstanceState.ACTIVE and instance.ended_at:
        fate = "completed" if instance.state is InstanceState.COMPLETED else "was cancelled"
        reason = f"{subject} {fate} at {when(instance.ended_at, zone)}."
    elif step and step.halted:
        reason = f"{subject} is halted, because a step keeps crashing. Retry its step_crashed incident, or cancel it."
    elif tree.suspended_at:
        command = shlex.join(["orchestrator", "resume", tree.root.id])
        reason = f"{subject} has been suspended since {when(tree.suspended_at, zone)}. Let it go on with: {command}"
    elif unwinding.has_begun(run.track(instance.number)):
        reason = f"{subject} is being cancelled, and ends when its compensation handlers have run."
    elif step:
        reason = f"{subject} waits for a worker to {'finish a long step' if tracks else 'run its next step'}."
    else:
        waiting, incidents = stops.totals()
        parts = [counted(count, noun) for count, noun in ((incidents, "incident"), (waiting, "waiter")) if count]
        reason = (
            f"{subject} has {' and '.join(parts)}." if parts else f"{subject} waits for a process that it has called."
        )
    return records.InstanceExplanation(
        instance_id=instance.id,
        state=instance.state.value,
        reason=reason,
        tracks=tracks,
        next=str(later[limit - 1]) if later[limit:] else None,
        previous=str(earlier[limit] if earlier[limit:] else 0) if earlier else None,
    )


def _with_item(run: Run, tree: StoredTree, ids: list[int], wanted: str | None) -> list[int]:
    """The tracks in an iteration whose item is this, or has it in a field."""
    if wanted is None:
        return ids
    tree.tracks.load_lineages(ids)
    return [
        track.id
        for track in filter(None, map(tree.track, ids))
        if any(item and _contains(item.get(), wanted) for item in map(partial(_item, run), run.lineage(track)))
    ]


def _item(run: Run, track: Track) -> Value | None:
    loop = loop_of(run, track) if track.role is Role.ITERATION else None
    return track.own.get(loop.item) if isinstance(loop, MultiInstance) and loop.item else None


def _contains(value: object, wanted: str) -> bool:
    if isinstance(value, dict | list):
        return any(_contains(each, wanted) for each in (value.values() if isinstance(value, dict) else value))
    return key_text(value) == wanted


def _iteration(run: Run, listing: Listing, track: Track) -> records.Iteration | None:
    if (iteration := repairs.iteration_around(run, track)) is None:
        return None
    item = _item(run, iteration)
    return records.Iteration(
        instance_id=run.instance(iteration).id,
        element_id=iteration.element_id,
        number=index_of(iteration) + 1,
        item=listing.document({"": item})[""] if item else None,
    )


def _report(run: Run, tree: StoredTree, listing: Listing, track: Track) -> records.Track:
    waiters = tree.waiters_of(track)
    incidents = [incident for incident in map(tree.incident, track.incidents) if incident]
    instance, loops = run.instance(track), [each for each in run.lineage(track) if each.role is Role.ITERATION]
    inner: Frame = {}
    for each in reversed(list(outward(tree, track))):
        inner |= {} if each.role is Role.PROCESS else each.own | each.local
    return records.Track(
        id=public_id(tree.id, track.id),
        instance_id=instance.id,
        element_id=track.element_id,
        iterations=tuple(index_of(each) + 1 for each in reversed(loops)),
        iteration=_iteration(run, listing, track),
        variables=listing.document(inner | ({} if run.is_loop(track) else track.result)),
        waiters=tuple(listing.waiter(tree, waiter) for waiter in waiters),
        incidents=tuple(
            listing.incident(tree.id, instance.id, instance.business_key, incident) for incident in incidents
        ),
        findings=(
            *(f"{each.message} Resume it with: orchestrator retry {public_id(tree.id, each.id)}" for each in incidents),
            *(finding for waiter in waiters for finding in _findings(run, track, waiter)),
        ),
    )


def _findings(run: Run, track: Track, waiter: Waiter) -> Iterator[str]:
    waiter_id, job = public_id(run.tree.id, waiter.id), waiter.state.job
    if waiter.kind is Kind.MESSAGE and (now := _current_key(run, track, waiter)) != waiter.key:
        current = (
            f'now gives "{now}". Take that up with: orchestrator rekey {waiter_id}' if now else "now gives no key."
        )
        yield f'It subscribed with key "{waiter.key}", but its key expression {current}'
    elif waiter.kind is Kind.JOIN:
        arrived = joins.waiting(run.scope(track), waiter.element_id)
        missing = [
            f'"{flow.id}" from "{flow.source_id}"' for flow in run.node(track).incoming if flow.id not in arrived
        ]
        if missing:
            yield f"The join has no token yet on {', '.join(missing)}."
    elif run.tree.suspended_at and job.error is None:  # No job begins, and no timer fires.
        return
    elif waiter.kind is Kind.JOB and not job.attempt:
        yield f'No worker has begun this job. It needs one on its queue that has a task named "{waiter.name}".'
    elif waiter.kind is Kind.JOB and job.error is not None and not job.running:
        yield f"Attempt {job.counted}{'' if job.granted else f' of {job.attempts}'} failed: {job.error}"
    elif waiter.kind is Kind.TIMER and waiter.due_at and (run.now - waiter.due_at).total_seconds() > OVERDUE_AFTER:
        due = when(waiter.due_at, run.settings.zone)
        yield f"The timer was due at {due}. Check that beat and a worker run: orchestrator doctor"


def _current_key(run: Run, track: Track, waiter: Waiter) -> str | None:
    message = events_of(run.node(track, waiter.element_id))[waiter.event]
    assert isinstance(message, Message)
    try:
        return subscriptions.own_key(run, track, message, waiter.name or "")
    except Fault:
        return None
