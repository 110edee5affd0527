"""Errors and escalations, which go outward to the nearest catch, also in a calling process."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from orchestrator.bpmn.definitions import JOB_FAILED, BoundaryEvent, Error, Escalation, Node, StartEvent, events_of
from orchestrator.engine import evaluation
from orchestrator.engine.events import arming, catching
from orchestrator.engine.flow import compensation, results
from orchestrator.engine.outcomes import is_error_end
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Code, Fault, Frame, Role, Track, Value, frame_of

Catch = tuple[Track, Node, Error | Escalation]


def raise_error(run: Run, track: Track, code: str | None, message: str, payload: Frame) -> None:
    found = _catch(run, track, Error, code)
    if found is None:
        what = f'the error "{code}"' if code else "an error without a code"
        raise Fault(
            Code.UNCAUGHT_ERROR,
            f"nothing catches {what}{f' ({message})' if message else ''}. "
            "Catch it with an error boundary event or event sub-process.",
        )
    _take(run, track, found, code, message, payload)


def catch_failure(run: Run, track: Track, job_type: str, message: str) -> bool:
    """A job has used up its attempts. False if no catch names the code `JOB_FAILED`.

    A catch outside a compensation handler does not get the failure, because the undo would then be lost.
    """
    for guarded, catches in _catches(run, track, Error):
        for node, event in catches:
            if event.code and event.code.literal == JOB_FAILED:
                details = {"job": job_type, "element_id": track.element_id, "message": message}
                payload = frame_of(details) if node.into or node.outputs else {}
                _take(run, track, (guarded, node, event), JOB_FAILED, message, payload)
                return True
        if guarded.role is Role.UNDO:
            break
    return False


def catch_exception(run: Run, track: Track, classes: Sequence[str], codes: Mapping[str, str], message: str) -> bool:
    """An attempt has raised an exception of these classes. False if no catch stands for one of them."""
    mapped = next((codes[each] for each in classes if each in codes), None)
    if mapped and (found := _catch(run, track, Error, mapped)):
        _take(run, track, found, mapped, message, {})
        return True
    for guarded, catches in _catches(run, track, Error):
        for name in classes:  # The nearest class first.
            for node, event in catches:
                if isinstance(event, Error) and event.code and event.exception == name:
                    _take(run, track, (guarded, node, event), event.code.literal, message, {})
                    return True
    return False


def _take(run: Run, track: Track, found: Catch, code: str | None, message: str, payload: Frame) -> None:
    guarded, node, event = found
    assert isinstance(event, Error)
    results.map_early(run, track, guarded, payload, leaves_guarded=isinstance(node, BoundaryEvent), ends=True)
    left = takewhile(lambda each: each is not guarded, run.lineage(track))
    if handler := next((each for each in left if each.role is Role.UNDO), None):
        compensation.handler_finished(handler)  # The error is its outcome. Another run would only raise it again.
    if guarded.instance != track.instance and is_error_end(run.deployed(track).process.nodes.get(track.element_id)):
        run.instance(track).outcome = track.element_id
    extras = {event.code_variable: code, event.message_variable: message}
    catching.handle(run, guarded, node, payload | {name: Value(data) for name, data in extras.items() if name})


def escalate(run: Run, track: Track, code: str | None, payload: Frame) -> None:
    """An escalation that nothing catches is no fault."""
    if found := _catch(run, track, Escalation, code):
        guarded, node, event = found
        ends = isinstance(node, BoundaryEvent | StartEvent) and node.interrupting
        results.map_early(run, track, guarded, payload, leaves_guarded=isinstance(node, BoundaryEvent), ends=ends)
        catching.handle(
            run, guarded, node, payload | ({event.code_variable: Value(code)} if event.code_variable else {})
        )


def _catch(run: Run, track: Track, kind: type[Error] | type[Escalation], code: str | None) -> Catch | None:
    for guarded, catches in _catches(run, track, kind):
        for node, event in catches:
            if event.code is None or evaluation.text(run, guarded, event.code) == code:
                return guarded, node, event
    return None


def _catches(
    run: Run, track: Track, kind: type[Error] | type[Escalation]
) -> Iterator[tuple[Track, list[tuple[Node, Error | Escalation]]]]:
    """Each track from this one outward, with its catches in the order in which they are tried."""
    came_from = None
    for guarded in run.lineage(track):
        inside = arming.event_sub_process_starts(run, guarded) if guarded.active else []
        starts = [node for node in inside if node.scope_id != came_from]
        ordered: list[tuple[Node, Error | Escalation]] = []
        for nodes in (starts, arming.boundary_events(run, guarded)):
            catches = [(node, event) for node in nodes for event in events_of(node) if isinstance(event, kind)]
            # A catch that names the code goes before one for every code.
            ordered += sorted(catches, key=lambda catch: catch[1].code is None)
        yield guarded, ordered
        came_from = guarded.element_id
