"""Running a task through Celery's own tracer, without a message.

The tracer calls the task's hooks and sends Celery's signals, as on a worker. Three things differ: `retry` publishes
nothing, a coroutine is awaited, and the log shows no arguments, results or texts of exceptions. All three apply only
inside `Tracer.run`, so the same task still behaves as before when it is sent with `delay`.
"""

import inspect
import logging
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial, wraps
from threading import Lock
from typing import Any

from celery import _state, signals, states
from celery.app import trace
from celery.app.task import Context
from celery.exceptions import Ignore, Reject, Retry

HIDDEN_ARGS, HIDDEN_KWARGS, HIDDEN_RESULT = "(...)", "{...}", "..."

_trace: Any = trace  # Its functions are looked up late, because monitors such as Sentry replace them.
_tasks: Any = vars(_state)["_task_stack"]


@dataclass(frozen=True, slots=True)
class AskedRetry:
    """A call of `retry` that was within the limit."""

    retry: Retry
    cause: BaseException | None
    args: tuple[Any, ...]  # Empty, unless the call gave new ones.
    kwargs: dict[str, Any]


@dataclass(kw_only=True)
class Call:
    """One run of a task: what the caller decides, and then what has happened."""

    request: dict[str, Any]
    max_retries: int | None  # If given, it replaces the task's own.
    judge: Callable[["Call", Exception], Exception]  # What an exception counts as: a `Retry`, or else a failure.
    wait_for: Callable[[Awaitable[Any], Callable[[], AbstractContextManager[Any]]], Any]
    on_hook_error: Callable[[BaseException], None]
    may_replace: bool = False  # `replace` then publishes nothing, and only notes its signature.

    returned: list[Any] = field(default_factory=list)  # The result, once there is one.
    raised: Exception | None = None
    counts_as: Exception | None = None
    asked: AskedRetry | None = None
    refused: bool = False  # `retry` was called, but past the limit.
    replacement: object = None

    _entered: bool = False
    _einfo: object = None
    _escaped: Exception | None = None


_call: ContextVar[Call | None] = ContextVar("orchestrator_call", default=None)
_adapting = Lock()


class Tracer:
    """An `expected` exception is no fault: `autoretry_for` lets it pass, and monitors do not report it."""

    def __init__(self, task: Any, expected: type[Exception]) -> None:
        self._task = task
        adapt(task, expected)
        self._trace = _trace.build_tracer(task.name, task, Info=_Info, app=task.app)

    def run(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        with _during(call):
            try:
                result, failure, *_ = self._trace(call.request["id"], args, kwargs, _request(call))
                if failure is None:
                    call.returned[:] = [result]
            except (Reject, MemoryError) as error:  # The tracer passes these on from a hook.
                call.on_hook_error(error)
                if call.raised is None:
                    call.raised = call.counts_as = error
        if isinstance(call.raised, Reject) and not is_requeued(call.raised) and not call.returned:
            self._announce_rejection(call, call.raised, args, kwargs)

    def fail(self, call: Call, error: Exception, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Call the hooks and send the signals for an error that the task's own code has not raised."""
        request = Context(_request(call), args=args, kwargs=kwargs, called_directly=False)
        with _during(call), _as_current(self._task, request):
            try:
                raise error
            except Exception:
                info = _Info(states.FAILURE, error)
                info.handle_error_state(self._task, request)
            if info.state == states.FAILURE:
                with _hook(call):
                    self._task.after_return(info.state, error, request.id, args, kwargs, None)

    def _announce_rejection(self, call: Call, error: Reject, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """A worker's main process sends this signal, and not the tracer."""
        details = {"exception": error, "traceback": error.__traceback__, "einfo": call._einfo}
        signals.task_failure.send(sender=self._task, task_id=call.request["id"], args=args, kwargs=kwargs, **details)


def is_requeued(error: Any) -> bool:
    return isinstance(error, Reject) and bool(vars(error).get("requeue"))


def has_retry_options(task: Any) -> bool:
    stated = (
        name in vars(task) or _trace.task_has_custom(task, name) for name in ("max_retries", "default_retry_delay")
    )
    return hasattr(task, "_orig_run") or any(stated)


def validates_models(task: Any) -> bool:
    """Whether the task has `pydantic=True`."""
    return task._dump_pydantic_arguments is not None


def _request(call: Call) -> dict[str, Any]:
    shown = {"argsrepr": HIDDEN_ARGS, "kwargsrepr": HIDDEN_KWARGS}
    return {"delivery_info": {}, "ignore_result": True, **shown, **call.request}


@contextmanager
def _during(call: Call) -> Iterator[None]:
    token = _call.set(call)
    try:
        yield
    finally:
        _call.reset(token)


@contextmanager
def _as_current(task: Any, request: Any) -> Iterator[None]:
    _tasks.push(task)
    task.request_stack.push(request)
    try:
        yield
    finally:
        task.request_stack.pop()
        _tasks.pop()


@contextmanager
def _hook(call: Call) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        call.on_hook_error(error)


class _Info(_trace.TraceInfo):  # type: ignore[misc]
    """The tracer makes one of these for each exception."""

    def __init__(self, state: str, error: Exception) -> None:
        call = _call.get()
        assert call is not None
        call.raised = call.counts_as = error
        if state in (states.FAILURE, states.RETRY):
            call.counts_as = call.judge(call, error)
            state = states.RETRY if isinstance(call.counts_as, Retry) else states.FAILURE
        super().__init__(state, call.counts_as)
        self._call = call

    def handle_error_state(self, task: Any, request: Any, **_: object) -> None:
        # If a hook raised from here, the tracer would warn with the exception's text and report a second failure.
        with _hook(self._call):
            (self.handle_retry if self.state == states.RETRY else self.handle_failure)(
                task, request, store_errors=False
            )

    def _log_error(self, task: Any, request: Any, einfo: Any) -> None:
        """The caller logs it, without the exception's text."""
        self._call._einfo = einfo


def _without_data(record: logging.LogRecord) -> bool:
    if (call := _call.get()) is None:
        return True
    if isinstance(record.args, dict):
        if record.args.get("id") == call.request["id"]:
            cause = call.asked.cause if call.asked else call.raised
            record.args.update(return_value=HIDDEN_RESULT, exc=type(cause or call.raised).__name__)
        return True
    if record.exc_info and record.exc_info[1]:  # A hook raised.
        call.on_hook_error(record.exc_info[1])
        return False
    return True


_trace.logger.addFilter(_without_data)


# Changes to the task itself


def adapt(task: Any, expected: type[Exception]) -> None:
    """Prepare a task for `Tracer`. A monitor that wraps the task afterwards sees a coroutine's exceptions."""
    with _adapting:
        throws = tuple(task.throws) if isinstance(task.throws, tuple | list) else (task.throws,)
        task.throws = throws if expected in throws else (*throws, expected)
        _wrap(task, "retry", partial(_unpublished, task, expected=expected))
        _wrap(task, "replace", partial(_noting_replacement, task))
        autoretries = hasattr(task, "_orig_run")
        if not _trace.task_has_custom(task, "__call__"):
            _wrap(task, "_orig_run" if autoretries else "run", partial(_awaiting, task))
            return
        # Such a class may run the coroutine itself, so it gets that as it is.
        _wrap(type(task), "__call__", partial(_awaiting, task, then_autoretry=autoretries), task)
        if autoretries:
            _wrap(task, "_orig_run", partial(_raising_escaped, task))


def _wrap(owner: Any, name: str, wrap: Callable[[Any], Any], task: object = None) -> None:
    """Once for each task. The mark is on the wrapper, because a user's test may patch that away."""
    mark = id(owner if task is None else task)
    if getattr(getattr(owner, name), "_orchestrator_wraps", None) != mark:
        wrapper = wrap(getattr(owner, name))
        wrapper._orchestrator_wraps = mark
        setattr(owner, name, wrapper)


def _call_of(task: Any) -> Call | None:
    call = _call.get()
    return call if call and task.request.id == call.request["id"] else None


def _unpublished(task: Any, original: Callable[..., Any], expected: type[Exception]) -> Callable[..., Any]:
    @wraps(original)
    def retry(*positional: Any, **options: Any) -> Any:
        if (call := _call_of(task)) is None:
            return original(*positional, **options)
        options |= zip(("args", "kwargs", "exc", "throw", "eta", "countdown", "max_retries"), positional, strict=False)
        cause = options.get("exc")
        if isinstance(cause, expected) and cause is sys.exception():
            raise cause
        if call.max_retries is not None:
            options["max_retries"] = call.max_retries
        remember = partial(
            AskedRetry, cause=cause, args=tuple(options.get("args") or ()), kwargs=options.get("kwargs") or {}
        )
        task.request.is_eager = True  # An eager task's retry is returned or raised, and not published.
        try:
            call.asked = remember(original(**options))
        except Retry as raised:
            call.asked = remember(raised)
            raise
        except Exception:
            call.refused = True
            raise
        finally:
            task.request.is_eager = False
            if call.max_retries is not None:  # Celery keeps it on the task, for every later run.
                vars(task).pop("override_max_retries", None)
        return call.asked.retry

    return retry


def _noting_replacement(task: Any, original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def replace(sig: object) -> Any:
        if (call := _call_of(task)) is None or not call.may_replace:
            return original(sig)
        call.replacement = sig
        raise Ignore("Replaced by new task")

    return replace


def _awaiting(task: Any, original: Callable[..., Any], *, then_autoretry: bool = False) -> Callable[..., Any]:
    @wraps(original)
    def run(*args: Any, **kwargs: Any) -> Any:
        call = _call_of(task)
        if call is None or call._entered:
            return original(*args, **kwargs)
        call._entered = True
        result = original(*args, **kwargs)
        if inspect.isawaitable(result):
            try:
                result = call.wait_for(result, partial(_as_current, task, task.request))
            except Exception as error:
                if not then_autoretry:
                    raise
                call._escaped = error  # The coroutine ran after `autoretry_for` had returned it, so that gets it now.
                task.run()
        call.returned.append(result)
        return result

    return run


def _raising_escaped(task: Any, original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def run(*args: Any, **kwargs: Any) -> Any:
        if (call := _call_of(task)) and call._escaped:
            raise call._escaped
        return original(*args, **kwargs)

    return run
