"""The operations that start instances, send to them, and answer their jobs and user tasks."""

from collections.abc import Callable
from functools import partial
from typing import Any

from orchestrator import tracing
from orchestrator.commands.declaration import Command
from orchestrator.engine.operations import jobs
from orchestrator.engine.state.entities import Kind
from orchestrator.errors import NotFound
from orchestrator.models.access import audit
from orchestrator.models.transaction import Conflict
from orchestrator.service import forms
from orchestrator.service.jobs import reports, run_job
from orchestrator.service.messages import accept
from orchestrator.service.messages.envelopes import Request
from orchestrator.service.operations import repair
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.unit_of_work import UnitOfWork
from orchestrator.values import Document

_JOB_OR_USER_TASK = (Kind.JOB, Kind.USER_TASK)


def start(
    dispatcher: Dispatcher,
    process_id: str,
    variables: Document,
    business_key: str | None,
    instance_id: str,
    connection: object,
) -> str:
    def record(work: UnitOfWork) -> None:
        actor = dispatcher.identity.name if dispatcher.identity else None
        deployed = work.tx.catalog.find_process(process_id)
        if deployed and work.tx.assuming and forms.start_event(deployed):
            raise Conflict  # A refusal is left to the ordinary transaction, which knows what is deployed now.
        checked = forms.start_variables(work.tx, deployed, variables) if deployed else variables
        accept.start(work, process_id, checked, business_key, instance_id, actor)

    with tracing.request("start", process_id, process_id=process_id, instance_id=instance_id):
        store_request(dispatcher, record, connection, one_statement=True)
    return instance_id


def send(dispatcher: Dispatcher, connection: object, **envelope: Any) -> str:
    request = Request(**envelope)
    with tracing.request("send", request.name, message_id=request.message_id):
        store_request(dispatcher, partial(accept.send, requests=[request]), connection, one_statement=True)
    return request.message_id


def send_many(dispatcher: Dispatcher, envelopes: list[Command], connection: object) -> list[str]:
    requests = [Request(**each.arguments) for each in envelopes]
    if requests:
        with tracing.request("send", "many", count=len(requests)):
            store_request(dispatcher, partial(accept.send, requests=requests), connection)
    return [request.message_id for request in requests]


def signal(dispatcher: Dispatcher, name: str, payload: Document, signal_id: str, connection: object) -> str:
    with tracing.request("signal", name, signal_id=signal_id):
        store_request(dispatcher, lambda work: accept.signal(work, name, payload, signal_id), connection)
    return signal_id


def complete(dispatcher: Dispatcher, waiter_id: object, variables: Document, connection: object = None) -> None:
    dispatcher, report = dispatcher.inside(connection), partial(jobs.complete, result=variables)
    place, missing = repair.place_of(waiter_id, "job or user task")
    try:
        run_job.report_from_outside(dispatcher, place, report, _JOB_OR_USER_TASK, missing, variables)
    except NotFound:
        if actor := dispatcher.store.peek(lambda tx: audit.who_completed(tx, str(waiter_id))):
            raise NotFound(f'{missing} It was completed already, by "{actor}".') from None
        raise


def fail(dispatcher: Dispatcher, waiter_id: object, message: str) -> None:
    _report(dispatcher, waiter_id, reports.failure_report(message), (Kind.JOB,))


def throw(
    dispatcher: Dispatcher, waiter_id: object, code: str, message: str, variables: Document, connection: object = None
) -> None:
    report = reports.error_report(code, message, variables, dispatcher.store.settings.limits)
    _report(dispatcher.inside(connection), waiter_id, report, _JOB_OR_USER_TASK)


def store_request(
    dispatcher: Dispatcher, function: Callable[[UnitOfWork], None], connection: object, *, one_statement: bool = False
) -> None:
    """Store a request in a transaction of its own, or in the one that is open on the caller's connection."""
    if connection is None:
        dispatcher.transact(function, one_statement=one_statement)
    else:
        dispatcher.join(connection, function)


def _report(dispatcher: Dispatcher, waiter_id: object, report: reports.Report, kinds: tuple[Kind, ...]) -> None:
    place, missing = repair.place_of(waiter_id, "job or user task")
    run_job.report_from_outside(dispatcher, place, report, kinds, missing)
