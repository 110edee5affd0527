"""Jobs: attempts, leases and their results.

A worker claims a job for one attempt and holds a lease on it. The attempt's number fences its result: once the lease
has run out or the job is cancelled, that result changes nothing.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from orchestrator.bpmn.definitions import (
    RESERVED_PREFIXES,
    DecisionTask,
    JobDefinition,
    JobTask,
    Node,
    SignatureCall,
    ThrowEvent,
)
from orchestrator.bpmn.durations import ScheduleError
from orchestrator.bpmn.retry_cycles import RetryCycle
from orchestrator.engine import evaluation
from orchestrator.engine.agenda import Operation, Verb
from orchestrator.engine.events import catching, raising, timers
from orchestrator.engine.flow import compensation, listeners
from orchestrator.engine.run import Run
from orchestrator.engine.state import waiters
from orchestrator.engine.state.element_state import JobIdentity
from orchestrator.engine.state.entities import (
    Code,
    Fault,
    Frame,
    Incident,
    Instance,
    Kind,
    Track,
    Value,
    Waiter,
    frame_of,
)
from orchestrator.engine.state.frames import Variables
from orchestrator.expressions import Expression
from orchestrator.values import Document, encode

DEFAULT_ATTEMPTS = 3
FIRST_BACKOFF = timedelta(seconds=2)
LONGEST_BACKOFF = timedelta(minutes=30)
LONGEST_PAUSE = timedelta(days=365_000)  # That a task can ask for. A date must be able to hold its end.
PRIORITY_LEVELS = (0, 1, 5, 10, 25, 50, 75, 100, 1000)  # The least priority of each level from 1 to 9.
GRACE = 1 / 3  # Of a lease. Longer than the time between two renewals.


def open_job(run: Run, track: Track, job: JobDefinition) -> None:
    waiter = waiters.new(run, track, Kind.JOB)
    waiter.name = evaluation.text(run, track, job.type)
    if waiter.name.startswith(RESERVED_PREFIXES):
        raise evaluation.failure(job.type, "names a task of Celery or of the engine itself, which cannot be a job.")
    waiter.state.job.attempts = attempts_of(run, track, job)
    waiter.state.job.route = _route(run, track, job.signature) if job.signature else _level(run, track, job.priority)
    waiter.state.job.repeats, track.state.work.repeats = track.state.work.repeats, None
    compensation.job_opened(track, identity(waiter))
    waiters.add(run, track, waiter)
    timers.count_from_offer(run, track)


def _route(run: Run, track: Track, signature: SignatureCall) -> str | None:
    call = Variables(run.tree, track).get(signature.call)
    route = call.get("route") if isinstance(call, dict) else None
    return encode(route) if route and isinstance(route, dict) else None


def _level(run: Run, track: Track, priority: Expression | None) -> str | None:
    """A priority only orders jobs, so one that is no number stops nothing, and counts as 0."""
    if priority is None:
        return None
    number = 0
    with suppress(Fault, TypeError, ValueError):
        number = int(evaluation.compute(run, track, priority).get())
    return encode({"level": bisect_right(PRIORITY_LEVELS, number)})


def attempts_of(run: Run, track: Track, job: JobDefinition) -> int:
    if job.attempts:
        return max(evaluation.whole_number(run, track, job.attempts), 1)
    return _retry_cycle(run, track, job.retry_cycle).attempts if job.retry_cycle else DEFAULT_ATTEMPTS


def _retry_cycle(run: Run, track: Track, cycle: Expression) -> RetryCycle:
    try:
        return RetryCycle.parse(evaluation.text(run, track, cycle))
    except ScheduleError as error:
        raise timers.unusable(cycle, error) from None


def _next_attempt_at(run: Run, track: Track, job: JobDefinition | None, failures: int) -> datetime:
    if job and job.retry_cycle:
        with suppress(Fault, ScheduleError):  # It was usable when the job opened, and the failure must be stored.
            return _retry_cycle(run, track, job.retry_cycle).pause_after(failures).after(run.now, run.environment.zone)
    return run.now + backoff(failures)


def reopen(run: Run, waiter: Waiter) -> None:
    """Replace a job by one of the type that its element has now."""
    track, job = run.track(waiter.track), job_of(run.tree.instance(waiter.instance), waiter)
    assert job is not None
    waiters.close(run, track, waiter, by=waiter.element_id)
    open_job(run, track, job)


def _reopen_outdated(run: Run, waiter: Waiter) -> None:
    try:
        reopen(run, waiter)
    except Fault as fault:
        _stop(run, run.track(waiter.track), fault.code, str(fault))


def identity(waiter: Waiter) -> JobIdentity:
    """A job that repeats an earlier one has that one's identity, and so the same idempotency key."""
    return waiter.state.job.repeats or JobIdentity(waiter.id, waiter.tick)


def job_of(instance: Instance, waiter: Waiter) -> JobDefinition | None:
    return job_at(instance.deployed.process.nodes.get(waiter.element_id))  # A migration may remove a cancelled job's.


def job_at(node: Node | None) -> JobDefinition | None:
    return node.job if isinstance(node, JobTask | DecisionTask | ThrowEvent) else None


def is_current(waiter: Waiter, attempt: int) -> bool:
    return waiter.state.job.running and waiter.state.job.attempt == attempt


def is_last(waiter: Waiter) -> bool:
    job = waiter.state.job
    return job.counted >= job.attempts + job.granted


def claim(run: Run, waiter: Waiter) -> None:
    """Begin the next attempt. The first one fixes the variables."""
    track = run.track(waiter.track)
    if not waiter.state.job.attempt:
        waiter.frame = _snapshot(run, track, waiter)
    if run.deployed(track).compensates_interrupted:
        track.state.work.attempted = True
    waiter.state.job.attempt += 1
    waiter.state.job.running = True
    waiter.due_at = leased_until(run.now, run.settings.job_lease)


def _snapshot(run: Run, track: Track, waiter: Waiter) -> Frame:
    """The job of a canvas gets only its own arguments."""
    variables, job = Variables(run.tree, track), job_of(run.instance(track), waiter)
    if not (job and job.signature):
        return variables.snapshot()
    names = filter(None, (job.signature.call, job.signature.previous, job.signature.failure))
    return {name: value for name in names if (value := variables.value(name))}


def leased_until(now: datetime, lease: float) -> datetime:
    return now + timedelta(seconds=lease * (1 - GRACE))


def lapse(run: Run, waiter: Waiter) -> None:
    """A lease was not renewed in time.

    The database may have been down, so the worker first gets a grace period. The attempt fails if that passes too.
    If the worker had been told to stop, the attempt is given back instead.
    """
    job = waiter.state.job
    if not waiter.due_at or job.grace_until != waiter.due_at:
        waiter.due_at = job.grace_until = run.now + timedelta(seconds=run.settings.job_lease * GRACE)
    elif job.excused == job.attempt:
        interrupt(run, waiter)
    else:
        job.grace_until = None
        fail(run, waiter, "its worker stopped renewing the lease: it died or froze", back_off=False)


def complete(run: Run, waiter: Waiter, result: Document, whole: Value | None = None) -> None:
    """A job or user task is done. `whole` is what a result variable gets, if the job returned no object."""
    if waiter.kind is Kind.CANCELLED_JOB:
        compensation.job_ended(run, waiter, succeeded=True)
        return
    track, job = run.track(waiter.track), job_of(run.tree.instance(waiter.instance), waiter)
    if waiter.kind is Kind.USER_TASK and run.node(track).listeners:
        listeners.remember_task(track, waiter.state.user_task)
    waiters.settle(run, track, by=waiter.element_id)
    track.result = {job.result_variable: whole or Value(result)} if job and job.result_variable else frame_of(result)
    compensation.handler_finished(track)
    run.queue(Verb.COMPLETE, track)


def release(run: Run, waiter: Waiter, pause: timedelta | None = None) -> None:
    """Give the running attempt back, so that the job runs again and has as many attempts left as before."""
    if waiter.kind is Kind.CANCELLED_JOB:
        compensation.job_ended(run, waiter, succeeded=False)
        return
    if waiter.state.job.outdated:
        _reopen_outdated(run, waiter)
        return
    waiter.state.job.running, waiter.state.job.grace_until = False, None
    waiter.state.job.uncounted += 1
    waiter.due_at = run.now + pause if pause else None


def excuse(run: Run, waiter: Waiter) -> None:
    """The running attempt's worker has been told to stop, and may be killed before the attempt ends."""
    waiter.state.job.excused = waiter.state.job.attempt


def interrupt(run: Run, waiter: Waiter) -> None:
    """The running attempt's worker was stopped."""
    if waiter.kind is Kind.JOB:
        run.log(run.track(waiter.track), "attempt_interrupted", "its worker was stopped")
    release(run, waiter)


def retry(run: Run, waiter: Waiter, message: str, when: float | datetime, changed: Frame) -> None:
    """The task asks for another attempt, at a time or after some seconds. A number in the model still limits them."""
    job = job_of(run.tree.instance(waiter.instance), waiter)
    if not (job and job.states_attempts):
        waiter.state.job.granted += 1
    if waiter.kind is Kind.CANCELLED_JOB or is_last(waiter):
        fail(run, waiter, message)
        return
    fail(run, waiter, message, back_off=False)
    waiter.frame = waiter.frame | changed
    seconds = (when - run.now).total_seconds() if isinstance(when, datetime) else when
    if seconds > 0:
        waiter.due_at = run.now + timedelta(seconds=min(seconds, LONGEST_PAUSE.total_seconds()))


def fail(
    run: Run,
    waiter: Waiter,
    message: str,
    *,
    back_off: bool = True,
    final: bool = False,
    details: Document | None = None,
    classes: Sequence[str] = (),
) -> None:
    """Use up the running attempt, or else the next one. After a `final` failure there is no other.

    `details` are for the errbacks. `classes` name the exception's class and its bases, which a model may catch.
    """
    if waiter.kind is Kind.CANCELLED_JOB:
        compensation.job_ended(run, waiter, succeeded=False)
        return
    if not waiter.state.job.running:
        claim(run, waiter)
    track, attempt = run.track(waiter.track), waiter.state.job.counted
    waiter.state.job.running, waiter.state.job.error = False, message
    run.log(track, "attempt_failed", message)
    if waiter.state.job.outdated:
        _reopen_outdated(run, waiter)
        return
    job = job_of(run.instance(track), waiter)
    if classes and _is_caught(run, track, waiter, classes, message):
        return
    if not (final or is_last(waiter)):
        failures = attempt - waiter.state.job.granted
        waiter.due_at = _next_attempt_at(run, track, job, failures) if back_off else None
        return
    waiters.close(run, track, waiter, by=waiter.element_id)
    if raising.catch_failure(run, track, waiter.name or "", message):
        return
    times = "its only attempt" if attempt == 1 else f"all {attempt} attempts"
    _stop(run, track, Code.JOB_FAILED, f'job "{waiter.name}" failed {times}: {message}')
    catching.announce_failure(run, track, {"job": waiter.name, "message": message, **(details or {})})


def _is_caught(run: Run, track: Track, waiter: Waiter, classes: Sequence[str], message: str) -> bool:
    job = job_of(run.instance(track), waiter)
    try:
        if not raising.catch_exception(run, track, classes, job.exception_codes if job else {}, message):
            return False
    except Fault as fault:
        _stop(run, track, fault.code, str(fault))
    waiters.close(run, track, waiter, by=waiter.element_id)
    track.state.work.attempted = False
    return True


def backoff(failures: int) -> timedelta:
    pause: timedelta = FIRST_BACKOFF * 4 ** min(failures - 1, 10)
    return min(pause, LONGEST_BACKOFF)


def throw(run: Run, waiter: Waiter, code: str, message: str, payload: Frame) -> None:
    """A job or user task ends with a BPMN error."""
    if waiter.kind is Kind.CANCELLED_JOB:
        compensation.job_ended(run, waiter, succeeded=False)
        return
    track = run.track(waiter.track)
    waiters.close(run, track, waiter, by=waiter.element_id)
    track.state.work.attempted = False  # A job that reports an error has nothing to undo.
    try:
        raising.raise_error(run, track, code, message, payload)
    except Fault as fault:
        _stop(run, track, fault.code, str(fault))


def reject(run: Run, waiter: Waiter, reason: str, *, succeeded: bool) -> None:
    """The task has run to its end, but its result or BPMN error cannot be stored. Only an operator runs it again."""
    if waiter.kind is Kind.CANCELLED_JOB:
        compensation.job_ended(run, waiter, succeeded=succeeded)
        return
    track = run.track(waiter.track)
    waiters.close(run, track, waiter, by=waiter.element_id)
    track.state.work.repeats = identity(waiter)
    if succeeded:
        compensation.handler_finished(track)
    else:
        track.state.work.attempted = False
    outcome, call = ("succeeded", "complete") if succeeded else ("raised a BpmnError", "throw")
    _stop(
        run,
        track,
        Code.BAD_RESULT,
        f'job "{waiter.name}" {outcome}, but that cannot be stored. {reason} To go on without running the task again, '
        f"call {call} with this incident's id. A retry runs it again, with the same idempotency key.",
    )


def settle_rejected(run: Run, incident: Incident, report: Callable[[Run, Waiter], None]) -> None:
    """An operator reports the outcome that could not be stored."""
    track = run.track(incident.operation.track)
    track.incidents.remove(incident.id)
    run.tree.remove_incident(incident.id)
    report_without_job(run, track, report)


def report_without_job(run: Run, track: Track, report: Callable[[Run, Waiter], None]) -> None:
    """A job is opened only to take the report."""
    track.state.work.repeats = None
    waiter = waiters.new(run, track, Kind.JOB)
    waiters.add(run, track, waiter)
    report(run, waiter)


def _stop(run: Run, track: Track, code: Code, message: str) -> None:
    # Retrying opens a new job, with fresh variables and, unless it repeats a rejected one, a fresh idempotency key.
    verb = Verb.THROW if isinstance(run.node(track), ThrowEvent) else Verb.BEGIN
    run.stop(track, code, message, Operation(verb, track.id))
