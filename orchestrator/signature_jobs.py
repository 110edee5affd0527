"""The jobs of a canvas: a task's arguments as Celery would pass them, and its outcome as a report."""

import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial, reduce
from typing import Any

from celery.exceptions import ChordError, TaskRevokedError

from orchestrator.bpmn.definitions import SIDE_PATH
from orchestrator.canvas import compiling
from orchestrator.canvas.encoding import restored, stored
from orchestrator.compat import celery_canvas
from orchestrator.engine.operations import jobs, signatures
from orchestrator.engine.state.entities import Value
from orchestrator.errors import InvalidInput, TaskFailed, Unavailable
from orchestrator.service.jobs import reports
from orchestrator.service.jobs.attempts import Attempt
from orchestrator.service.jobs.parameters import Arguments
from orchestrator.service.jobs.reports import LONGEST_MESSAGE, Report
from orchestrator.service.jobs.signatures import SignatureJob
from orchestrator.service.operations import canvases
from orchestrator.settings import Limits
from orchestrator.values import Document, checked

LONGEST_TRACEBACK = 20_000


# What goes in


def _call(job: SignatureJob) -> Document:
    return job.call if isinstance(job.call, dict) else {}


def arguments(job: SignatureJob, function: Callable[..., Any]) -> Arguments:
    args, kwargs = restored(_call(job).get("args", [])), restored(_call(job).get("kwargs", {}))
    if not (isinstance(job.call, dict) and isinstance(args, list) and isinstance(kwargs, dict)):
        raise InvalidInput(
            f'The variable "{job.definition.call}" must be an object, with a list args and object kwargs.'
        )
    if job.call.get("complete") or not (job.definition.previous or job.definition.failure):
        return tuple(args), kwargs
    if job.definition.previous:
        return (restored(job.previous), *args), kwargs
    failure = restored(job.previous)
    if not celery_canvas.takes_exception(function, args, kwargs):
        return (failure.get("id"), *args), kwargs
    request = celery_canvas.request_with(task=failure["job"], id=failure.get("id"), **failure.get("request", {}))
    error = _exception_from(failure)
    if job.call.get("header_failed"):
        cause, error = error, ChordError(f"Dependency {request.id} raised {error!r}")
        error.__cause__ = cause
    return (request, error, failure.get("traceback"), *args), kwargs


def request_fields(job: SignatureJob) -> dict[str, Any]:
    """What the signature's options add to `self.request`."""
    headers, stamps = _call(job).get("headers"), _call(job).get("stamps")
    fields = celery_canvas.custom_headers(restored(headers)) if isinstance(headers, dict) else {}
    return fields | ({"stamps": restored(stamps), "stamped_headers": list(stamps)} if isinstance(stamps, dict) else {})


def expiry_report(attempt: Attempt, job: SignatureJob, default: object, limits: Limits) -> Report | None:
    """None unless the attempt begins too late. `default` is the task's own `expires`."""
    expires: Any = _call(job).get("expires", default)
    if expires is None or not isinstance(job.call, dict):
        return None
    try:
        if isinstance(expires, str | datetime):
            deadline = datetime.fromisoformat(expires) if isinstance(expires, str) else expires
            late = job.claimed_at > (deadline if deadline.tzinfo else deadline.replace(tzinfo=UTC))
        else:
            late = (job.claimed_at - job.opened_at).total_seconds() > expires
    except (TypeError, ValueError):
        return reports.failure_report("Its expires is neither a time nor a number of seconds.", final=True)
    if not late:
        return None
    details = _details(attempt, job, TaskRevokedError("expired"), limits)
    return partial(signatures.expire, signature=job.definition, message="It expired before it began.", details=details)


# What comes out


def result_report(result: object, limits: Limits) -> Report:
    def completion() -> Report:
        whole = checked({"result": stored(result, "The result")}, "The result", limits)["result"]
        return partial(jobs.complete, result={}, whole=Value(whole))

    return reports.or_rejection(completion, succeeded=True)


def failure_report(attempt: Attempt, job: SignatureJob, error: BaseException, text: str, limits: Limits) -> Report:
    details = _details(attempt, job, error, limits)
    return partial(jobs.fail, message=text[:LONGEST_MESSAGE], final=True, details=details)


def retry_arguments(job: SignatureJob, args: Any, kwargs: Any) -> Document:
    """The variable that a retry with other arguments changes. They are complete: no previous result comes first."""
    given = stored({"args": args, "kwargs": kwargs}, "An argument of the retry")
    return {job.definition.call: _call(job) | given | {"complete": True}}


def replacement_report(attempt: Attempt, job: SignatureJob, replacement: object, limits: Limits) -> Report:
    settings, aside = job.store.settings, attempt.job.element_id.startswith(SIDE_PATH)
    try:
        process = compiling.compiled(compiling.read(replacement, settings), None, settings, aside=aside)
        canvases.deploy_replacement(job.store, job.process, process)
    except InvalidInput as error:
        return failure_report(attempt, job, error, f"It cannot replace itself. {error}", limits)
    except Unavailable:
        return partial(jobs.release, pause=timedelta(seconds=1))
    variables = canvases.frame_for(process)
    return partial(signatures.replace, process_id=process.process_id, tag=process.model.tag, variables=variables)


# A failure, on its way to the errbacks


def _details(attempt: Attempt, job: SignatureJob, error: BaseException, limits: Limits) -> Document:
    call, kind = _call(job), type(error)
    exception: Document = {"module": kind.__module__, "type": kind.__qualname__, "args": [str(error)[:LONGEST_MESSAGE]]}
    request: Document = {"retries": attempt.job.attempt - 1, "root_id": attempt.job.instance_id}
    with suppress(InvalidInput, TypeError):  # These are left out if they are too large.
        previous = [job.previous] if job.definition.previous and not call.get("complete") else []
        attributes = {name: _storable(value) for name, value in vars(error).items() if not name.startswith("_")}
        args = error.__reduce__()[1] if kind.__module__ == "builtins" else error.args  # With an OSError's file name.
        raised = {"args": list(map(_storable, args)), "attributes": attributes}
        given = {"args": [*previous, *call.get("args", ())], "kwargs": call.get("kwargs", {})}
        room = " " * 2 * LONGEST_TRACEBACK  # For the rest of the failure.
        fitting = checked({"exception": raised, "request": given, "rest": room}, "The failure", limits)
        exception, request = exception | fitting["exception"], request | fitting["request"]
    text = "".join(traceback.format_exception(error))[-LONGEST_TRACEBACK:]
    return {"id": attempt.job.idempotency_key, "exception": exception, "request": request, "traceback": text}


def _storable(value: object) -> Any:
    try:
        return stored(value, "It")
    except InvalidInput:
        return repr(value)


def _exception_from(failure: Document) -> BaseException:
    """Of the same class, if this worker has loaded that. A user's class is not called: it may take other arguments."""
    if (described := failure.get("exception")) is None:  # No task has raised: a wait timed out, or a worker died.
        return (TimeoutError if failure.get("timed_out") else TaskFailed)(failure["message"])
    module, name, args = described["module"], described["type"], described["args"]
    with suppress(Exception):
        kind: Any = reduce(getattr, name.split("."), sys.modules[module])
        if issubclass(kind, BaseException):
            error: BaseException = kind(*args) if module == "builtins" else kind.__new__(kind, *args)
            error.args = error.args if module == "builtins" else tuple(args)
            vars(error).update(described.get("attributes", {}))
            return error
    stand_in: BaseException = type(name.rpartition(".")[2], (Exception,), {"__module__": module})(*args)
    return stand_in
