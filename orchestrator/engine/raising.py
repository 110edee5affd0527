"""Errors and escalations, which climb outward, across calls too, to the nearest catch."""

from itertools import takewhile

from orchestrator.bpmn.definitions import Error, Escalation, Node, events_of
from orchestrator.engine import arming, catching, compensation, evaluation
from orchestrator.engine.run import Run
from orchestrator.engine.state import Code, Fault, Frame, Role, Track, Value


def raise_error(run: Run, track: Track, code: str | None, message: str, payload: Frame) -> None:
    found = _catch(run, track, Error, code)
    if found is None:
        what = f'the error "{code}"' if code else "an error without a code"
        raise Fault(
            Code.UNCAUGHT_ERROR,
            f"nothing catches {what}{f' ({message})' if message else ''}. "
            "Catch it with an error boundary event or event sub-process.",
        )
    guarded, node, event = found
    assert isinstance(event, Error)
    left = takewhile(lambda each: each is not guarded, run.lineage(track))
    if handler := next((each for each in left if each.role is Role.UNDO), None):
        compensation.handler_finished(handler)  # The error is its outcome. Another run would only raise it again.
    extras = {event.code_variable: code, event.message_variable: message}
    catching.handle(run, guarded, node, payload | {name: Value(data) for name, data in extras.items() if name})


def escalate(run: Run, track: Track, code: str | None, payload: Frame) -> None:
    """An escalation that nothing catches is no fault."""
    if found := _catch(run, track, Escalation, code):
        guarded, node, event = found
        catching.handle(
            run, guarded, node, payload | ({event.code_variable: Value(code)} if event.code_variable else {})
        )


def _catch(
    run: Run, track: Track, kind: type[Error] | type[Escalation], code: str | None
) -> tuple[Track, Node, Error | Escalation] | None:
    came_from = None
    for guarded in run.lineage(track):
        inside = arming.event_sub_process_starts(run, guarded) if guarded.active else []
        starts = [node for node in inside if node.scope_id != came_from]
        for nodes in (starts, arming.boundary_events(run, guarded)):
            catches = [(node, event) for node in nodes for event in events_of(node) if isinstance(event, kind)]
            # A catch for this very code beats one for every code.
            for node, event in sorted(catches, key=lambda catch: catch[1].code is None):
                if event.code is None or evaluation.text(run, guarded, event.code) == code:
                    return guarded, node, event
        came_from = guarded.element_id
    return None
