"""Reports: what the outcome of an attempt, or a client's word on a job, does to the job."""

from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial

from orchestrator import arguments
from orchestrator.engine.operations import jobs
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Value, Waiter, frame_of
from orchestrator.errors import BpmnError, InvalidInput
from orchestrator.settings import Limits
from orchestrator.values import checked, unpacked

Report = Callable[[Run, Waiter], None]

LONGEST_MESSAGE = 2000


def result_report(result: object, wants_whole: bool, limits: Limits) -> Report:
    return or_rejection(partial(_completion, result, wants_whole, limits), succeeded=True)


def raised_report(error: BpmnError, limits: Limits) -> Report:
    return or_rejection(partial(error_report, error.code, error.message, error.variables, limits), succeeded=False)


def or_rejection(make_report: Callable[[], Report], *, succeeded: bool) -> Report:
    """The task has run to its end, so nothing that goes wrong from here on may count as a failed attempt."""
    try:
        return make_report()
    except InvalidInput as error:
        reason = str(error)
    except Exception as error:  # Reading a value can run the user's code, as in a lazy mapping.
        reason = f"Reading it raised {type(error).__name__}."
    return partial(jobs.reject, reason=reason[:LONGEST_MESSAGE], succeeded=succeeded)


def _completion(result: object, wants_whole: bool, limits: Limits) -> Report:
    result = unpacked(result)
    if isinstance(result, Mapping):
        return partial(jobs.complete, result=checked(result, "The result", limits))
    whole = checked({"result": result}, "The result", limits)["result"] if wants_whole else None
    return partial(jobs.complete, result={}, whole=Value(whole))


def text_of(error: BaseException) -> str:
    return str(error) if isinstance(error, InvalidInput) else f"{type(error).__name__}: {error}"


def failure_report(message: object, *, final: bool = False, raised: BaseException | None = None) -> Report:
    classes = [each.__name__ for each in type(raised).__mro__] if raised else []
    return partial(jobs.fail, message=str(message)[:LONGEST_MESSAGE], final=final, classes=classes)


def retry_report(message: str, when: float | datetime, changed: Mapping[str, object], limits: Limits) -> Report:
    """`when` is a time, or seconds from now. The next attempt gets the `changed` arguments."""
    try:
        frame = frame_of(checked(changed, "The retry's arguments object", limits))
    except InvalidInput as error:
        return failure_report(error, final=True)
    return partial(jobs.retry, message=message[:LONGEST_MESSAGE], when=when, changed=frame)


def error_report(code: object, message: object, variables: object, limits: Limits) -> Report:
    return partial(
        jobs.throw,
        code=arguments.text(code, "The error's code", limits),
        message=str(message)[:LONGEST_MESSAGE],
        payload=frame_of(checked(variables, "The error's variables object", limits)),
    )
