"""Undoing completed activities, one at a time, the latest first.

When an activity with a handler completes, it leaves an `Undo` record, with its variables, on the scope that it ran in.
A scope that ends hands its records to the scope around it, and marks them if it was interrupted. So a throw finds
everything that it may undo in its own scope.

The throws of one scope run in the order in which they came. When a throw is interrupted, the record of its running
handler is put back, and every record that it had yet to undo is marked as owed. A later throw never skips an owed one.

A scope can complete while paths outlive it (see `detaching.py`). It then stores which scope took its records (`heir`)
and adds itself to each record's `within`, so that a throw on such a path still finds them.
"""

from dataclasses import replace

from orchestrator.bpmn.definitions import Activity, Compensation, EventSubProcess, SubProcess, events_of
from orchestrator.engine.agenda import Verb
from orchestrator.engine.run import Run
from orchestrator.engine.state.element_state import (
    JobIdentity,
    RecordPlace,
    StartTrigger,
    TakenUndo,
    Undo,
    UndoFilter,
    UndoRequest,
)
from orchestrator.engine.state.entities import Frame, Kind, Record, Role, Shelf, Track, Waiter
from orchestrator.engine.state.frames import Variables, outward, private_names
from orchestrator.engine.state.tree import PAGE


def has_records(track: Track) -> bool:
    state = track.state.compensation
    return state.has_records or state.inner is not None


def undo_of(record: Record) -> Undo:
    assert record.undo is not None
    return record.undo


def _add_record(run: Run, track: Track, frame: Frame, undo: Undo) -> None:
    owner = run.scope(track)
    owner.state.compensation.has_records = True
    run.tree.add_record(Record(owner.id, Shelf.UNDO, run.tree.next_id(), frame, _leaving(run, track, undo)))


def _leaving(run: Run, track: Track, undo: Undo) -> Undo:
    """The record outlives this track. If the track is an iteration, the handler must not publish its locals."""
    names = private_names(run, track)
    return replace(undo, private=tuple(sorted(names.union(undo.private)))) if names else undo


def remember(run: Run, track: Track, node: Activity) -> None:
    """An activity, or one iteration of it, has completed."""
    if not run.deployed(track).compensates:
        return
    start_id = None if node.compensation_id else _compensation_start(run, track, node)
    handler_id = run.node(track, start_id).scope_id if start_id else node.compensation_id
    if track.role is Role.UNDO or handler_id is None:
        pass_on(run, track, interrupted=False)
        return
    # A scope's own handler replaces the handlers inside it. Only an event sub-process can still run those.
    inner = run.tree.next_id() if start_id else None
    if track.state.compensation.has_records:
        track.state.compensation.has_records = False
        run.then(Verb.HAND_OVER, track, track.id, inner, None, False)
    _add_record(run, track, Variables(run.tree, track).snapshot(), Undo(node.id, handler_id, start_id, inner))


def _compensation_start(run: Run, track: Track, node: Activity) -> str | None:
    for handler_id in node.contents.event_sub_process_ids if isinstance(node, SubProcess) else ():
        handler = run.node(track, handler_id)
        assert isinstance(handler, EventSubProcess)
        for start_id in handler.contents.start_ids:
            if any(isinstance(event, Compensation) for event in events_of(run.node(track, start_id))):
                return start_id
    return None


def remember_begun_job(run: Run, track: Track) -> None:
    """A cancelled job may still have done its work, so it can be undone once its worker has finished with it."""
    if not run.deployed(track).compensates_interrupted or track.role not in (Role.FLOW, Role.ITERATION):
        return
    node = run.node(track)
    if not isinstance(node, Activity) or not node.compensation_id or not track.state.work.attempted:
        return
    job = next((waiter for waiter in run.tree.waiters_of(track) if waiter.kind is Kind.JOB), None)
    snapshot = job.frame if job and job.frame else Variables(run.tree, track).snapshot()
    running = _keep_running_job(run, track)
    undo = Undo(node.id, node.compensation_id, interrupted=True, job=running.id if running else None)
    _add_record(run, track, dict(snapshot), undo)


def _keep_running_job(run: Run, track: Track) -> Waiter | None:
    """The job that a worker is running for a cancelled track. It stays in the store until the worker reports."""
    for waiter in run.tree.waiters_of(track):
        if waiter.kind is Kind.JOB and waiter.state.job.running:
            track.waiters.remove(waiter.id)
            waiter.kind = Kind.CANCELLED_JOB
            return waiter
    return None


def job_opened(track: Track, identity: JobIdentity) -> None:
    """If the job is a handler, it keeps its idempotency key when it is interrupted and run again."""
    state = track.state.compensation
    if state.taken:
        state.taken = state.taken._replace(undo=replace(state.taken.undo, repeats=identity))


def handler_finished(track: Track) -> None:
    """If the track runs a handler, the handler has an outcome now, so an interruption must not put its record back."""
    track.state.compensation.taken = None


def put_back(run: Run, handler: Track, by: str) -> None:
    """A track is being cancelled. If it runs a handler, a later throw must run that handler again."""
    state = handler.state.compensation
    if (taken := state.taken) is None:
        return
    state.taken = None
    node = run.node(handler)
    if isinstance(node, Activity) and by in node.boundary_ids:  # Its own boundary event ends the handler for good.
        return
    state.inner = None  # The inner records belong to the record that is put back.
    running = _keep_running_job(run, handler)
    if running:
        running.state.cancelled_job.undo_record = RecordPlace(taken.owner, taken.position)
    undo = replace(taken.undo, owed=True, job=running.id if running else None)
    run.tree.add_record(Record(taken.owner, Shelf.UNDO, taken.position, dict(handler.own), undo))


def abandon(run: Run, track: Track) -> None:
    """A track is being cancelled. If it throws compensation, what it has not undone stays owed."""
    state = track.state.compensation
    if (request := state.request) is None:
        return
    left = UndoFilter(request.activity_id, request.include_interrupted, state.before)
    for owner in filter(None, map(run.tree.track, request.owners)):
        owner.state.compensation.owed = [*(owner.state.compensation.owed or ()), left]
    _end_throw(run, track)


def job_ended(run: Run, job: Waiter, *, succeeded: bool) -> None:
    """A cancelled job's worker has reported. If the job was a handler and has succeeded, it does not run again."""
    state = job.state.cancelled_job
    place = state.undo_record
    if succeeded and place and (record := run.tree.record(place.owner, Shelf.UNDO, place.position)):
        run.tree.remove_record(record)
    run.tree.remove_waiter(job, job.element_id)
    for track_id in state.awaited_by:
        if track := run.tree.track(track_id):
            run.queue(Verb.COMPENSATE, track)


def pass_on(run: Run, track: Track, *, interrupted: bool) -> None:
    """A scope has ended. Hand its records outward, or drop them where no throw could ever reach them."""
    handler_finished(track)
    state = track.state.compensation
    if track.children:
        state.heir = run.scope(track).id
    if state.inner:  # Drop the records that a compensation event sub-process has not undone.
        run.then(Verb.HAND_OVER, track, state.inner, None, None, False)
        state.inner = None
    if not state.has_records:
        return
    state.has_records = False
    unreachable = track.role in (Role.PROCESS, Role.UNDO) or (
        interrupted and state.owed is None and not _may_undo_interrupted(run, track)
    )
    heir = None if unreachable else run.scope(track)
    if heir:
        heir.state.compensation.has_records = True
        if state.owed is not None and heir.state.compensation.owed is None:
            heir.state.compensation.owed = []
    run.then(Verb.HAND_OVER, track, track.id, heir and heir.id, track.element_id, interrupted)


def _may_undo_interrupted(run: Run, track: Track) -> bool:
    return run.deployed(track).compensates_interrupted or run.track(track.instance).state.cancellation.clearing


def hand_over(run: Run, track: Track, source: int, target: int | None, via: str | None, interrupted: bool) -> None:
    """Move a page of records to another owner, or drop them if `target` is None. `via` is the scope that they leave."""
    page = run.tree.newest_records(source, Shelf.UNDO, PAGE)
    run.budget -= len(page)
    if len(page) == PAGE:
        run.then(Verb.HAND_OVER, track, source, target, via, interrupted)
    for record in page:
        run.tree.remove_record(record)
        undo = undo_of(record)
        if target is not None:
            if undo.job and (job := run.tree.waiter(undo.job)) and job.state.cancelled_job.undo_record:
                job.state.cancelled_job.undo_record = RecordPlace(target, record.position)
            moved = replace(
                _leaving(run, track, undo) if via else undo,
                activity_id=via or undo.activity_id,
                interrupted=interrupted or undo.interrupted,
                within=(*undo.within, track.id) if track.children else undo.within,
                owed=undo.owed or any(_is_wanted(record, each) for each in track.state.compensation.owed or ()),
            )
            run.tree.add_record(Record(target, Shelf.UNDO, record.position, record.frame, moved))
        elif undo.inner:
            run.then(Verb.HAND_OVER, track, undo.inner, None, None, False)


def begin(run: Run, track: Track, activity_id: str | None, include_interrupted: bool) -> None:
    """The track throws compensation, and goes on with its next event when the last handler has ended."""
    scope = run.scope(track)
    owners = [scope.id]
    if scope.role is not Role.PROCESS and isinstance(run.node(scope), EventSubProcess):
        owners.append(scope.state.compensation.inner or run.scope(scope).id)
    track.state.compensation.request = UndoRequest(owners, activity_id, include_interrupted)
    track.state.compensation.before = run.tree.next_id()
    run.then(Verb.COMPENSATE, track)


def proceed(run: Run, track: Track) -> None:
    """Start the handler of the throw's next record, or end the throw if none is left."""
    throws = _shared_scope(run, track).state.compensation.throws
    if track.id not in throws:
        throws.append(track.id)
    if throws[0] != track.id:
        return
    state = track.state.compensation
    assert state.request is not None
    run.rewind(track)
    scope = run.scope(track)
    is_detached = scope.state.compensation.heir is not None
    owners = _owners_around(run, scope) if is_detached else state.request.owners
    newest = [each for owner in owners for each in run.tree.newest_records(owner, Shelf.UNDO, 1, state.before)]
    if not newest:
        _end_throw(run, track)
        if track.role is Role.CANCELLATION:
            run.end(track)
        else:
            run.then(Verb.THROW, track)
        return
    record = max(newest, key=lambda each: each.position)
    undo = undo_of(record)
    wanted = _is_wanted(record, UndoFilter(state.request.activity_id, state.request.include_interrupted, state.before))
    if is_detached and record.owner != scope.id:
        wanted = wanted and scope.id in undo.within
    if wanted and undo.job and (job := run.tree.waiter(undo.job)):
        job.state.cancelled_job.awaited_by.append(track.id)
        return
    state.before = record.position
    if not wanted:
        run.then(Verb.COMPENSATE, track)
        return
    if is_detached:  # If the record is put back, it goes to this scope, because its owner may have ended by then.
        scope.state.compensation.has_records = True
    _start_handler(run, track, record, scope.id if is_detached else record.owner)


def _owners_around(run: Run, scope: Track) -> set[int]:
    """Every scope that may have a detached scope's records by now."""
    return {owner for each in outward(run.tree, scope) for owner in (each.id, each.state.compensation.heir) if owner}


def _start_handler(run: Run, throw: Track, record: Record, owner: int) -> None:
    undo = undo_of(record)
    run.tree.remove_record(record)
    handler = run.spawn(throw, undo.handler_id, Role.UNDO)
    handler.own = dict(record.frame)
    handler.state.compensation.taken = TakenUndo(owner, record.position, undo)
    handler.state.variables.private = undo.private
    handler.state.work.repeats = undo.repeats
    if undo.start_id:
        handler.state.scope.trigger = StartTrigger(undo.start_id)
        handler.state.compensation.inner = undo.inner
    run.queue(Verb.ENTER, handler)


def _is_wanted(record: Record, wanted: UndoFilter) -> bool:
    undo = undo_of(record)
    skipped = undo.interrupted and not (wanted.include_interrupted or undo.owed)
    return record.position < wanted.before and wanted.activity_id in (None, undo.activity_id) and not skipped


def _shared_scope(run: Run, track: Track) -> Track:
    """The scope in which a throw waits for its turn. For a throw in an event sub-process it is the scope around."""
    state = track.state.compensation
    if state.queued_in is None:
        scope = run.scope(track)
        if scope.state.compensation.heir is not None:  # Its records may be anywhere further out.
            scope = next(each for each in run.lineage(scope) if each.role in (Role.PROCESS, Role.UNDO))
        while scope.role is Role.FLOW and isinstance(run.node(scope), EventSubProcess):
            scope = run.scope(scope)
        state.queued_in = scope.id
    return run.track(state.queued_in)


def _end_throw(run: Run, track: Track) -> None:
    track.state.compensation.request = None
    scope = _shared_scope(run, track)
    throws = scope.state.compensation.throws
    others = scope.state.compensation.throws = [each for each in throws if each != track.id]
    if others:
        if throws[0] == track.id:
            run.queue(Verb.COMPENSATE, run.track(others[0]))
    elif scope.state.outliving.children:  # The throws may have been all that kept the scope from completing.
        run.queue(Verb.DRAINED, scope)
