"""Why an instance is where it is: each track that waits or has stopped, and what looks wrong about it."""

import shlex
from collections.abc import Iterator

from orchestrator import records
from orchestrator.bpmn.definitions import Message, events_of
from orchestrator.engine.events import subscriptions
from orchestrator.engine.flow import joins, unwinding
from orchestrator.engine.flow.loops import index_of
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Fault, Frame, InstanceState, Kind, Role, Track, Waiter
from orchestrator.engine.state.frames import iterations_around, outward
from orchestrator.errors import NotFound
from orchestrator.models.instances import trees
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages.addresses import public_id
from orchestrator.models.queries.listings import Listing
from orchestrator.models.transaction import Transaction
from orchestrator.service.diagnostics.near_misses import when
from orchestrator.service.operations.repair import no_instance
from orchestrator.wording import counted

OVERDUE_AFTER = 5  # Seconds.


def explain(
    tx: Transaction, instance_id: str, *, decimals: bool, after: int, limit: int
) -> records.InstanceExplanation:
    if (place := trees.locate(tx, instance_id)) is None:
        raise NotFound(no_instance(instance_id))
    tree = trees.view(tx, [place[0]])[place[0]]
    instance, step = tree.instance(place[1]), tree.step
    listing = Listing(tx, decimals=decimals, after=after, limit=limit)
    stops = listing.stopped_tracks(*place)
    tree.tracks.load_lineages(stops.items)
    # The run only evaluates, and nothing of this tree is ever flushed.
    run = Run(tree, tx.moment, tx.settings)
    tracks = tuple(_report(run, tree, listing, track) for track in filter(None, map(tree.track, stops.items)))

    subject = f'Instance "{instance.id}" of process "{instance.deployed.process.id}"'
    if instance.state is not InstanceState.ACTIVE and instance.ended_at:
        fate = "completed" if instance.state is InstanceState.COMPLETED else "was cancelled"
        reason = f"{subject} {fate} at {when(instance.ended_at)}."
    elif step and step.halted:
        reason = f"{subject} is halted, because a step keeps crashing. Retry its step_crashed incident, or cancel it."
    elif tree.suspended_at:
        command = shlex.join(["orchestrator", "resume", tree.root.id])
        reason = f"{subject} has been suspended since {when(tree.suspended_at)}. Let it go on with: {command}"
    elif unwinding.has_begun(run.track(instance.number)):
        reason = f"{subject} is being cancelled, and ends when its compensation handlers have run."
    elif step:
        reason = f"{subject} waits for a worker to {'finish a long step' if tracks else 'run its next step'}."
    else:
        waiting, incidents = listing.totals(*place)
        parts = [counted(count, noun) for count, noun in ((incidents, "incident"), (waiting, "waiter")) if count]
        reason = (
            f"{subject} has {' and '.join(parts)}." if parts else f"{subject} waits for a process that it has called."
        )
    cursor = None if stops.next is None else str(stops.next)
    return records.InstanceExplanation(
        instance_id=instance.id, state=instance.state.value, reason=reason, tracks=tracks, next=cursor
    )


def _report(run: Run, tree: StoredTree, listing: Listing, track: Track) -> records.Track:
    waiters = tree.waiters_of(track)
    incidents = [incident for incident in map(tree.incident, track.incidents) if incident]
    inner: Frame = {}
    for each in reversed(list(outward(tree, track))):
        inner |= {} if each.role is Role.PROCESS else each.own | each.local
    return records.Track(
        id=public_id(tree.id, track.id),
        instance_id=run.instance(track).id,
        element_id=track.element_id,
        iterations=tuple(index_of(each) + 1 for each in reversed(iterations_around(run, track))),
        variables=listing.document(inner | ({} if run.is_loop(track) else track.result)),
        waiters=tuple(listing.waiter(tree, waiter) for waiter in waiters),
        incidents=tuple(listing.incident(tree.id, run.instance(track).id, incident) for incident in incidents),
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
        yield f"The timer was due at {when(waiter.due_at)}. Check that beat and a worker run: orchestrator doctor"


def _current_key(run: Run, track: Track, waiter: Waiter) -> str | None:
    message = events_of(run.node(track, waiter.element_id))[waiter.event]
    assert isinstance(message, Message)
    try:
        return subscriptions.own_key(run, track, message, waiter.name or "")
    except Fault:
        return None
