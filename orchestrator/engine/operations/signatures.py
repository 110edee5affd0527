"""What only the job of a canvas can do: be replaced by another canvas, or expire."""

from typing import Any

from orchestrator.bpmn.definitions import SignatureCall
from orchestrator.engine.elements import calls
from orchestrator.engine.flow import compensation
from orchestrator.engine.operations import jobs
from orchestrator.engine.run import Run
from orchestrator.engine.state import frames, waiters
from orchestrator.engine.state.entities import Fault, Frame, Kind, Value, Waiter


def replace(run: Run, waiter: Waiter, process_id: str, tag: str, variables: Frame) -> None:
    """The job ends, and its track calls a process whose result it takes as its own."""
    if waiter.kind is Kind.CANCELLED_JOB:
        compensation.job_ended(run, waiter, succeeded=False)
        return
    track, called = run.track(waiter.track), run.tree.find_process(process_id, None, tag, None)
    assert called is not None
    try:
        calls.require_room(run, track)
    except Fault as fault:
        jobs.fail(run, waiter, f"it cannot replace itself, because {fault}", final=True)
        return
    waiters.close(run, track, waiter, by=waiter.element_id)
    calls.call(run, track, called, variables, run.instance(track).business_key)


def expire(run: Run, waiter: Waiter, signature: SignatureCall, message: str, details: dict[str, Any]) -> None:
    """The deadline is taken off the call, since an operator who retries it wants the task to run."""
    if waiter.kind is Kind.JOB:
        call = waiter.frame[signature.call].get() | {"expires": None}
        frames.write(run, run.track(waiter.track), {signature.call: Value(call)}, named=True)
    jobs.fail(run, waiter, message, final=True, details=details)
