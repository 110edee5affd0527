"""Reports: what the outcome of an attempt, or a client's word on a job, does to the job."""

from collections.abc import Callable, Mapping
from functools import partial

from orchestrator import arguments
from orchestrator.engine.operations import jobs
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Value, Waiter, frame_of
from orchestrator.errors import BpmnError, InvalidInput
from orchestrator.settings import Limits
from orchestrator.values import checked

Report = Callable[[Run, Waiter], None]

LONGEST_MESSAGE = 2000


def or_rejection(make_report: Callable[[], Report], *, succeeded: bool) -> Report:
    """The task has run to its end, so nothing that goes wrong from here on may count as a failed attempt."""
    try:
        return make_report()
    except InvalidInput as error:
        reason = str(error)
    except Exception as error:  # Reading a value can run the user's code, as in a lazy mapping.
        reason = f"Reading it raised {type(error).__name__}."
    return partial(jobs.reject, reason=reason[:LONGEST_MESSAGE], succeeded=succeeded)


def result_report(result: object, wants_whole: bool, limits: Limits) -> Report:
    if isinstance(result, Mapping):
        return partial(jobs.complete, result=checked(result, "The result", limits))
    whole = checked({"result": result}, "The result", limits)["result"] if wants_whole else None
    return partial(jobs.complete, result={}, whole=Value(whole))


def raised_report(error: BpmnError, limits: Limits) -> Report:
    return error_report(error.code, error.message, error.variables, limits)


def failure_report(message: object) -> Report:
    return partial(jobs.fail, message=str(message)[:LONGEST_MESSAGE])


def error_report(code: object, message: object, variables: object, limits: Limits) -> Report:
    return partial(
        jobs.throw,
        code=arguments.text(code, "The error's code", limits),
        message=str(message)[:LONGEST_MESSAGE],
        payload=frame_of(checked(variables, "The error's variables object", limits)),
    )
