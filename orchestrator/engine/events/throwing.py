"""Sending what a throw event, send task or loop throws, for the kinds of event after which the thrower goes on."""

from orchestrator.bpmn.definitions import Error, Escalation, EventDefinition, Message, Signal
from orchestrator.engine import evaluation
from orchestrator.engine.events import raising, signals, subscriptions
from orchestrator.engine.events.keys import derive, describe, key_text
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Code, Fault, Frame, Track, document_of
from orchestrator.engine.state.frames import Variables
from orchestrator.errors import InvalidInput
from orchestrator.values import Document, checked


def emit(run: Run, track: Track, event: EventDefinition) -> None:
    """Signals, errors and escalations carry the locals that the input mappings made."""
    if isinstance(event, Message):
        _send(run, track, event)
    elif isinstance(event, Signal):
        signals.throw(run, track, evaluation.text(run, track, event.name), _payload(run, track.local))
    elif isinstance(event, Error):
        code = evaluation.text(run, track, event.code) if event.code else None
        said = evaluation.compute(run, track, event.message).get() if event.message else None
        raising.raise_error(
            run, track, code, said if isinstance(said, str) else key_text(said) or "", dict(track.local)
        )
    elif isinstance(event, Escalation):
        raising.escalate(run, track, evaluation.text(run, track, event.code) if event.code else None, dict(track.local))


def _send(run: Run, track: Track, message: Message) -> None:
    name = evaluation.text(run, track, message.name)
    only_inputs = message.only_inputs or run.node(track).inputs
    payload = _payload(run, track.local if only_inputs else Variables(run.tree, track).snapshot())
    # A subscription's key is written for the receiver's variables. A sender that lacks them sends none.
    value = evaluation.compute(run, track, message.key).get() if message.key else None
    key = key_text(value)
    if key is None and message.key and message.needs_key:
        raise Fault(Code.BAD_KEY, f"the key {message.key.text} must be text or a number, but is {describe(value)}.")
    if key and len(key) > run.limits.max_name_length:
        raise Fault(Code.BAD_KEY, f"the key has more characters than {run.limits.describe('max_name_length')}.")
    run.tree.send_message(name, key, payload, track.instance)
    rules = run.deployed(track).keys_of(name).conversation
    carried = {rule.key: value for rule in rules if (value := derive(rule, payload, run.environment))}
    subscriptions.learn(run, run.track(track.instance), carried)


def _payload(run: Run, frame: Frame) -> Document:
    try:
        return checked(document_of(frame), "its payload", run.limits)
    except InvalidInput as error:
        raise Fault(Code.EXPRESSION_FAILED, f"{error} Choose what to send with input mappings.") from None
