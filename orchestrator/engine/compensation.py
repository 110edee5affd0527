"""Undoing completed activities, one at a time, the latest first.

An activity with a handler leaves a record, with its variables, on the scope that it ran in. A scope that ends hands its
records to the one around it, marked if it was interrupted. So a throw finds all that it may undo in its own scope.
"""

from typing import Any

from orchestrator.bpmn.definitions import Activity, Compensation, EventSubProcess, SubProcess, events_of
from orchestrator.engine.agenda import Verb
from orchestrator.engine.frames import Variables, private_names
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
    running = job if job and job.notes.get("running") else None
    notes = {"via": node.id, "handler": node.compensation_id, "interrupted": True, "job": running and running.id}
    _shelve(run, track, dict(snapshot), **notes)
    if running:
        track.waiters.remove(running.id)
        running.kind = Kind.CANCELLED_JOB


def job_ended(run: Run, job: Waiter) -> None:
    run.tree.remove_waiter(job, job.element_id)
    for track_id in job.notes.get("awaited_by", ()):
        if track := run.tree.track(track_id):
            run.queue(Verb.COMPENSATE, track)


def pass_on(run: Run, track: Track, *, interrupted: bool) -> None:
    """A scope has ended. Hand its records outward, or drop them where no throw could ever reach them."""
    if inner := track.notes.pop("inner", None):  # What a compensation event sub-process has chosen not to undo.
        run.then(Verb.HAND_OVER, track, inner, None, None, False)
    if not track.notes.pop("undoable", None):
        return
    unreachable = track.role in (Role.PROCESS, Role.UNDO) or (
        interrupted and not run.deployed(track).compensates_interrupted
    )
    heir = None if unreachable else run.scope(track)
    if heir:
        heir.notes["undoable"] = True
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
    owners, activity_id, include_interrupted = track.notes["undoing"]
    run.rewind(track)
    newest = [each for owner in owners for each in run.tree.newest_records(owner, Shelf.UNDO, 1, track.notes["before"])]
    if not newest:
        del track.notes["undoing"]
        run.then(Verb.THROW, track)
        return
    record = max(newest, key=lambda each: each.position)
    wanted = activity_id in (None, record.notes["via"]) and (include_interrupted or not record.notes.get("interrupted"))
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
    if private := record.notes.get("private"):
        handler.notes["private"] = private
    if start_id := record.notes.get("start"):
        handler.notes |= {"entry": [start_id, None], "inner": record.notes["inner"]}
    run.queue(Verb.ENTER, handler)
