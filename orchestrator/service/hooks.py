"""Hooks: the user's tasks that run after an incident has opened, an instance has ended or a message has expired.

A call is claimed in one transaction, runs outside any, and is deleted in a second. The claim already says when the call
is due again, so a worker that dies loses nothing.
"""

import inspect
import logging
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from orchestrator.bpmn.definitions import RESERVED_PREFIXES
from orchestrator.errors import InvalidInput, NotFound
from orchestrator.logs import traceback_of
from orchestrator.models.access.audit import Subject
from orchestrator.models.scheduling import hook_calls
from orchestrator.models.scheduling.wakeups import RunHook
from orchestrator.service.jobs.coroutines import awaited
from orchestrator.service.jobs.parameters import Parameters
from orchestrator.service.operations.migrate import target_of
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.unit_of_work import UnitOfWork
from orchestrator.values import Document, decode

log = logging.getLogger("orchestrator")

LONGEST_PAUSE = 3600  # Seconds.
# Every call has them all, so that one task can serve several events.
ARGUMENTS = (
    *("event", "call_id", "attempt", "at", "instance_id", "business_key", "process_id", "version", "caller_id"),
    *("state", "outcome", "incident_id", "element_id", "code", "message", "message_id", "name", "key"),
)


def add(dispatcher: Dispatcher, event: str, task: str, process_id: str | None) -> None:
    if task.startswith(RESERVED_PREFIXES):
        raise InvalidInput(f'"{task}" is a task of Celery or of the engine. Name one of your own.')
    if event == "message_expired" and process_id is not None:
        raise InvalidInput("A message that expires belongs to no process. Leave out process_id.")

    def store(work: UnitOfWork) -> None:
        if process_id is not None:
            target_of(work.tx, process_id, None)
        work.changed([Subject(task)] if hook_calls.add_hook(work.tx, event, task, process_id) else [])

    dispatcher.transact(store)


def remove(dispatcher: Dispatcher, event: str, task: str, process_id: str | None) -> None:
    def store(work: UnitOfWork) -> None:
        if not hook_calls.remove_hook(work.tx, event, task, process_id):
            of = f'process "{process_id}"' if process_id else "every process"
            raise NotFound(f'There is no hook "{task}" for {event} in {of}.')
        work.changed([Subject(task)])

    dispatcher.transact(store)


def run_hook(dispatcher: Dispatcher, wakeup: RunHook, task: Callable[..., Any] | None) -> None:
    """`task` is a Celery task or a function. It is None if this worker has none of that name."""
    if (given := dispatcher.transact(lambda work: _claim(work, wakeup))) is None:
        return
    if (error := _attempt(wakeup, task, given) if task else "A worker has no task of that name.") is None:
        dispatcher.transact(lambda work: hook_calls.finish(work.tx, wakeup.call))
        return
    if task is None:
        log.error("Hook %s cannot run, because this worker has no task of that name.", wakeup.task)
    pause = _pause(given["attempt"])
    dispatcher.transact(lambda work: hook_calls.fail(work.tx, wakeup.call, error, work.tx.now + pause))


def _claim(work: UnitOfWork, wakeup: RunHook) -> Document | None:
    tx = work.tx
    if (found := hook_calls.lock_enqueued(tx, wakeup.call)) is None:
        return None
    call, event = found
    attempt = call.attempts + 1
    hook_calls.begin_attempt(tx, call.seq, tx.now + timedelta(seconds=tx.settings.job_lease) + _pause(attempt))
    own = {"event": event, "call_id": str(call.seq), "attempt": attempt, "at": call.at.isoformat()}
    given: Document = dict.fromkeys(ARGUMENTS) | decode(call.facts) | decode(call.data or "{}") | own
    return given


def _attempt(wakeup: RunHook, task: Callable[..., Any], given: Document) -> str | None:
    """What has gone wrong, without the exception's text, which may quote the data."""
    try:
        args, kwargs = Parameters(getattr(task, "run", task), decimals=False).arguments(given)
    except InvalidInput:
        log.error("Hook %s has a parameter that it cannot be given. There are: %s.", wakeup.task, ", ".join(ARGUMENTS))
        return "Its parameters do not fit the arguments of a hook."
    try:
        if inspect.isawaitable(result := task(*args, **kwargs)):
            awaited(result)
    except Exception as error:
        details = (given["attempt"], wakeup.call, wakeup.task, type(error).__name__, traceback_of(error))
        log.warning("Attempt %s at call %s of hook %s raised %s.\n%s", *details)
        return f"It raised {type(error).__name__}; see the worker's log."
    return None


def _pause(attempt: int) -> timedelta:
    return timedelta(seconds=min(2 ** min(attempt - 1, 12), LONGEST_PAUSE))
