"""Undoing completed activities, one at a time, the latest first.

An activity with a handler leaves a record, with its variables, on the scope that it ran in. A scope that ends hands its
records to the one around it, marked if it was interrupted. So a throw finds all that it may undo in its own scope.

The throws of one scope run in the order in which they came. When one is interrupted, its running handler's record is
put back, and all that it had yet to undo is marked as owed: the next throw that reaches such a record never skips it.

A scope that completes while paths outlive it notes its `heir`, and adds itself to its records' `within`. By these a
throw on such a path still finds them.
"""

from typing import Any

from orchestrator.bpmn.definitions import Activity, Compensation, EventSubProcess, SubProcess, events_of
from orchestrator.engine.agenda import Verb
from orchestrator.engine.frames import Variables, outward, private_names
from orchestrator.engine.run import Run
from orchestrator.engine.state import Frame, Kind, Record, Role, Shelf, Track, Waiter
from orchestrator.engine.tree import PAGE


def has_records(track: Track) -> bool:
    return bool(track.notes.get("undoable") or track.notes.get("inner"))


def _shelve(run: Run, track: Track, frame: Frame, **notes: Any) -> None:
    owner = run.scope(track)
    owner.notes["undoable"] = True
    run.tree.add_record(Record(owner.id, Shelf.UNDO, run.tree.next_id(), frame, _leaving(run, track, notes)))


def _leaving(run: Run, track: Track, notes: dict[str, Any]) -> dict[str, Any]:
    """The notes of a record that outlives this track. Its handler must not publish an iteration's locals."""
    names = private_names(run, track)
    return notes | {"private": sorted(names.union(notes.get("private", ())))} if names else notes


def remember(run: Run, track: Track, node: Activity) -> None:
    """An activity, or one iteration of it, has completed."""
    if not run.deployed(track).compensates:
        return
    inner_start = None if node.compensation_id else _compensation_start(run, track, node)
    if track.role is Role.UNDO or not (node.compensation_id or inner_start):
        pass_on(run, track, interrupted=False)
        return
    # A scope's own handler replaces those inside it. Only an event sub-process can still throw at them.
    inner = run.tree.next_id() if inner_start else None
    if track.notes.pop("undoable", None):
        run.then(Verb.HAND_OVER, track, track.id, inner, None, False)
    handler_id = node.compensation_id or run.node(track, inner_start).scope_id
    snapshot = Variables(run.tree, track).snapshot()
    _shelve(run, track, snapshot, via=node.id, handler=handler_id, start=inner_start, inner=inner)


def _compensation_start(run: Run, track: Track, node: Activity) -> str | None:
    for handler_id in node.contents.event_sub_process_ids if isinstance(node, SubProcess) else ():
        handler = run.node(track, handler_id)
        assert isinstance(handler, EventSubProcess)
        for start_id in handler.contents.start_ids:
            if any(isinstance(event, Compensation) for event in events_of(run.node(track, start_id))):
                return start_id
    return None


def remember_begun_job(run: Run, track: Track) -> None:
    """A cancelled job may have done its work all the same, so it can be undone once its worker has let go."""
    if not run.deployed(track).compensates_interrupted or track.role not in (Role.FLOW, Role.ITERATION):
        return
    node = run.node(track)
    if not isinstance(node, Activity) or not node.compensation_id or not track.notes.get("worked"):
        return
    job = next((waiter for waiter in run.tree.waiters_of(track) if waiter.kind is Kind.JOB), None)
    snapshot = job.frame if job and job.frame else Variables(run.tree, track).snapshot()
    running = _keep_running_job(run, track)
    notes = {"via": node.id, "handler": node.compensation_id, "interrupted": True, "job": running and running.id}
    _shelve(run, track, dict(snapshot), **notes)


def _keep_running_job(run: Run, track: Track) -> Waiter | None:
    """The job that a worker is running for a cancelled track. It stays in the store until the worker reports."""
    for waiter in run.tree.waiters_of(track):
        if waiter.kind is Kind.JOB and waiter.notes.get("running"):
            track.waiters.remove(waiter.id)
            waiter.kind = Kind.CANCELLED_JOB
            return waiter
    return None


def job_opened(track: Track, identity: tuple[int, int]) -> None:
    """If the job is a handler, it keeps its idempotency key when it is interrupted and run again."""
    if "undoes" in track.notes:
        track.notes["undoes"]["notes"]["repeats"] = list(identity)


def handler_finished(track: Track) -> None:
    """If the track runs a handler, that has had its outcome, and no interruption brings its record back."""
    track.notes.pop("undoes", None)


def put_back(run: Run, handler: Track, by: str) -> None:
    """A track is being cancelled. If it runs a handler, a later throw must run that again."""
    if (undoes := handler.notes.pop("undoes", None)) is None:
        return
    node = run.node(handler)
    if isinstance(node, Activity) and by in node.boundary_ids:  # The model itself has given this handler up.
        return
    handler.notes.pop("inner", None)  # The record refers to them again.
    running = _keep_running_job(run, handler)
    if running:
        running.notes["record"] = [undoes["owner"], undoes["position"]]
    notes = undoes["notes"] | {"owed": True, "job": running and running.id}
    run.tree.add_record(Record(undoes["owner"], Shelf.UNDO, undoes["position"], dict(handler.own), notes))


def abandon(run: Run, track: Track) -> None:
    """A track is being cancelled. If it throws compensation, what it has not undone stays owed."""
    if "undoing" not in track.notes:
        return
    owners, activity_id, include_interrupted = track.notes["undoing"]
    for owner in filter(None, map(run.tree.track, owners)):
        owner.notes.setdefault("owed", []).append([activity_id, include_interrupted, track.notes["before"]])
    _end_throw(run, track)


def job_ended(run: Run, job: Waiter, *, succeeded: bool) -> None:
    """A cancelled job's worker has reported. If the job was a handler and has succeeded, it does not run again."""
    if succeeded and "record" in job.notes:
        owner, position = job.notes["record"]
        if record := run.tree.record(owner, Shelf.UNDO, position):
            run.tree.remove_record(record)
    run.tree.remove_waiter(job, job.element_id)
    for track_id in job.notes.get("awaited_by", ()):
        if track := run.tree.track(track_id):
            run.queue(Verb.COMPENSATE, track)


def pass_on(run: Run, track: Track, *, interrupted: bool) -> None:
    """A scope has ended. Hand its records outward, or drop them where no throw could ever reach them."""
    handler_finished(track)
    if track.children:
        track.notes["heir"] = run.scope(track).id
    if inner := track.notes.pop("inner", None):  # What a compensation event sub-process has chosen not to undo.
        run.then(Verb.HAND_OVER, track, inner, None, None, False)
    if not track.notes.pop("undoable", None):
        return
    unreachable = track.role in (Role.PROCESS, Role.UNDO) or (
        interrupted and not run.deployed(track).compensates_interrupted and "owed" not in track.notes
    )
    heir = None if unreachable else run.scope(track)
    if heir:
        heir.notes["undoable"] = True
        if "owed" in track.notes:
            heir.notes.setdefault("owed", [])
    run.then(Verb.HAND_OVER, track, track.id, heir and heir.id, track.element_id, interrupted)


def hand_over(run: Run, track: Track, source: int, target: int | None, via: str | None, interrupted: bool) -> None:
    page = run.tree.newest_records(source, Shelf.UNDO, PAGE)
    run.budget -= len(page)
    if len(page) == PAGE:
        run.then(Verb.HAND_OVER, track, source, target, via, interrupted)
    for record in page:
        run.tree.remove_record(record)
        if target is not None:
            notes = _leaving(run, track, record.notes) | {"via": via} if via else record.notes
            notes = notes | {"interrupted": True} if interrupted else notes
            if track.children:
                notes = notes | {"within": [*record.notes.get("within", ()), track.id]}
            if any(_is_wanted(record, *throw) for throw in track.notes.get("owed", ())):
                notes = notes | {"owed": True}
            if (job_id := record.notes.get("job")) and (job := run.tree.waiter(job_id)) and "record" in job.notes:
                job.notes["record"] = [target, record.position]
            run.tree.add_record(Record(target, Shelf.UNDO, record.position, record.frame, notes))
        elif record.notes.get("inner"):
            run.then(Verb.HAND_OVER, track, record.notes["inner"], None, None, False)


def begin(run: Run, track: Track, activity_id: str | None, include_interrupted: bool) -> None:
    """The track throws compensation, and goes on with its next event when the last handler has ended."""
    scope = run.scope(track)
    owners = [scope.id]
    if scope.role is not Role.PROCESS and isinstance(run.node(scope), EventSubProcess):
        owners.append(scope.notes.get("inner") or run.scope(scope).id)
    track.notes["undoing"] = [owners, activity_id, include_interrupted]
    track.notes["before"] = run.tree.next_id()
    run.then(Verb.COMPENSATE, track)


def proceed(run: Run, track: Track) -> None:
    throws = _shared_scope(run, track).notes.setdefault("throws", [])
    if track.id not in throws:
        throws.append(track.id)
    if throws[0] != track.id:
        return
    owners, activity_id, include_interrupted = track.notes["undoing"]
    run.rewind(track)
    scope = run.scope(track)
    if is_late := "heir" in scope.notes:
        owners = {owner for each in outward(run.tree, scope) for owner in (each.id, each.notes.get("heir")) if owner}
    newest = [each for owner in owners for each in run.tree.newest_records(owner, Shelf.UNDO, 1, track.notes["before"])]
    if not newest:
        _end_throw(run, track)
        run.then(Verb.THROW, track)
        return
    record = max(newest, key=lambda each: each.position)
    wanted = _is_wanted(record, activity_id, include_interrupted, track.notes["before"])
    if is_late and record.owner != scope.id:
        wanted = wanted and scope.id in record.notes.get("within", ())
    if wanted and record.notes.get("job") and (job := run.tree.waiter(record.notes["job"])):
        job.notes.setdefault("awaited_by", []).append(track.id)
        return
    track.notes["before"] = record.position
    if not wanted:
        run.then(Verb.COMPENSATE, track)
        return

    run.tree.remove_record(record)
    handler = run.spawn(track, record.notes["handler"], Role.UNDO)
    handler.own = dict(record.frame)
    if is_late:  # The record's owner may have ended by the time that it is put back.
        scope.notes["undoable"] = True
    owner = scope.id if is_late else record.owner
    handler.notes["undoes"] = {"owner": owner, "position": record.position, "notes": dict(record.notes)}
    handler.notes |= {name: record.notes[name] for name in ("private", "repeats") if record.notes.get(name)}
    if start_id := record.notes.get("start"):
        handler.notes |= {"entry": [start_id, None], "inner": record.notes["inner"]}
    run.queue(Verb.ENTER, handler)


def _is_wanted(record: Record, activity_id: str | None, include_interrupted: bool, before: int) -> bool:
    skipped = record.notes.get("interrupted") and not (include_interrupted or record.notes.get("owed"))
    return record.position < before and activity_id in (None, record.notes["via"]) and not skipped


def _shared_scope(run: Run, track: Track) -> Track:
    """The scope that lists a throw. One in an event sub-process takes turns with those of the scope around that."""
    if "listed_in" not in track.notes:
        scope = run.scope(track)
        if "heir" in scope.notes:  # Its records may be anywhere further out.
            scope = next(each for each in run.lineage(scope) if each.role in (Role.PROCESS, Role.UNDO))
        while scope.role is Role.FLOW and isinstance(run.node(scope), EventSubProcess):
            scope = run.scope(scope)
        track.notes["listed_in"] = scope.id
    return run.track(track.notes["listed_in"])


def _end_throw(run: Run, track: Track) -> None:
    del track.notes["undoing"]
    scope = _shared_scope(run, track)
    throws = scope.notes.pop("throws", [])
    if others := [each for each in throws if each != track.id]:
        scope.notes["throws"] = others
        if throws[0] == track.id:
            run.queue(Verb.COMPENSATE, run.track(others[0]))
    elif scope.notes.get("outliving"):  # It may have waited only for its throws.
        run.queue(Verb.DRAINED, scope)
