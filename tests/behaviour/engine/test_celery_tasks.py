"""A Celery task as a job: its retry options, its hooks and the exceptions that Celery gives a meaning."""

import asyncio
import logging
from datetime import timedelta

import pytest
from celery import Celery, Task
from celery.exceptions import Ignore, MaxRetriesExceededError, Reject, Retry

from orchestrator import BpmnError, current_job
from tests.behaviour.engine.observing import faults, only, passed, run, state, variables
from tests.support.drawing import boundary, chain, end, job, on, row

SECRET = "4111-secret"


@pytest.fixture
def box(sandboxes):
    return sandboxes()


@pytest.fixture
def as_job(box):
    """Makes a function the task of the job type "work"."""
    app = Celery(set_as_current=False)

    def decorate(**options):
        def register(function):
            box.handlers["work"] = app.task(function, name="work", shared=False, **options)
            return box.handlers["work"]

        return register

    return decorate


def seconds_of_attempts(box, as_job, body, retries=None, **options):
    began, times = box.now, []

    @as_job(bind=True, **options)
    def work(self):
        times.append((box.now - began).total_seconds())
        return body(self)

    run(box, row(job("work", retries=retries)))
    box.advance("P400D")
    return times


def raising(error):
    def body(task):
        raise error

    return body


DOWN = raising(ConnectionError("down"))
AUTO = {"autoretry_for": (ConnectionError,)}
YEAR = 365 * 86_400


@pytest.mark.parametrize(
    ("body", "options", "retries", "expected"),
    [
        (DOWN, {}, None, [0, 2, 10]),
        (lambda task: task.retry(), {}, None, [0, 180, 360, 540]),
        (lambda task: task.retry(), {"default_retry_delay": 7, "max_retries": 1}, None, [0, 7]),
        (lambda task: task.retry(countdown=YEAR, max_retries=1), {}, None, [0, YEAR]),
        (lambda task: task.retry(countdown=0, throw=False), {}, None, [0, 0, 0, 0]),
        (lambda task: task.retry(None, None, KeyError(), True, None, 5, 1), {}, None, [0, 5]),
        (DOWN, AUTO | {"retry_backoff": 10, "retry_backoff_max": 30, "retry_jitter": False}, None, [0, 10, 30, 60]),
        (DOWN, AUTO | {"retry_kwargs": {"max_retries": 1, "countdown": 4}}, None, [0, 4]),
        (lambda task: task.retry(countdown=1), {"autoretry_for": (Exception,)}, None, [0, 1, 2, 3]),
        (raising(KeyError()), AUTO, None, [0]),
        (DOWN, {"autoretry_for": (OSError,), "dont_autoretry_for": (ConnectionError,)}, None, [0]),
        (DOWN, {"max_retries": 0}, None, [0]),
        (raising(Retry()), {}, None, [0, 2, 10]),
        (raising(Ignore()), {}, 5, [0]),
        (raising(Reject("no")), {}, 5, [0]),
        (lambda task: task.retry(countdown="soon"), {}, None, [0]),
        (lambda task: task.retry(countdown=5), {"max_retries": None}, 2, [0, 5]),
        (lambda task: task.retry(countdown=5, max_retries=0), {}, 3, [0, 5, 10]),
        (DOWN, AUTO | {"max_retries": 0, "default_retry_delay": 9}, 3, [0, 9, 18]),
        (raising(KeyError()), AUTO, 3, [0, 2, 10]),
    ],
)
def test_the_attempts_and_pauses_are_the_tasks_unless_the_model_states_a_number(
    box, as_job, body, options, retries, expected
):
    assert seconds_of_attempts(box, as_job, body, retries, **options) == expected
    assert faults(box) == [("work", "job_failed")]
    assert not hasattr(box.handlers["work"], "override_max_retries") or retries is None


def test_without_a_limit_a_task_retries_for_as_long_as_it_asks_and_still_has_three_attempts_to_fail(box, as_job):
    def body(task):
        if task.request.retries < 12:
            raise task.retry(eta=box.now + timedelta(hours=1), max_retries=20)
        raise ConnectionError

    hours = [3600 * each for each in range(13)]
    assert seconds_of_attempts(box, as_job, body) == [*hours, hours[-1] + 2, hours[-1] + 10]


def test_max_retries_none_has_no_end(box, as_job):
    def body(task):
        return task.retry(countdown=1) if task.request.retries < 10 else None

    assert len(seconds_of_attempts(box, as_job, body, max_retries=None)) == 11
    assert only(box.instances()).state == "completed"


@pytest.mark.parametrize(("retries", "last"), [(None, 4), (2, 2)])
def test_a_task_learns_that_it_has_no_retry_left(box, as_job, retries, last):
    @as_job(bind=True)
    def work(self):
        try:
            self.retry(countdown=0)
        except MaxRetriesExceededError:
            return {"gave_up_at": current_job().attempt}

    assert variables(box, run(box, row(job("work", retries=retries)))) == {"gave_up_at": last}


def test_a_retry_can_change_the_arguments(box, as_job):
    @as_job(bind=True)
    def work(self, order, ticket=None):
        if ticket is None:
            raise self.retry(kwargs={"order": order, "ticket": "t-1"}, countdown=0)
        return {"polled": [order, ticket]}

    assert variables(box, run(box, row(job("work")), order=7)) == {"order": 7, "polled": [7, "t-1"]}


def test_a_requeued_job_uses_no_attempt(box, as_job):
    seen = []

    @as_job()
    def work():
        seen.append(current_job().attempt)
        if len(seen) < 5:
            raise Reject(requeue=True)

    order = run(box, row(job("work", retries=1)))
    box.advance("PT1M")
    assert (seen, state(box, order)) == ([1] * 5, "completed")


@pytest.mark.parametrize(("explicit", "attempts"), [(False, 1), (True, 4)])
def test_a_bpmn_error_passes_autoretry_unless_it_is_given_as_the_cause_of_a_retry(box, as_job, explicit, attempts):
    @as_job(bind=True, autoretry_for=(Exception,))
    def work(self):
        error = BpmnError("declined", variables={"attempts": current_job().attempt})
        raise self.retry(exc=error, countdown=0) if explicit else error

    order = run(box, row(job("work")), chain(boundary("b", "work", on("error", "declined")), end("refused")))
    assert (passed(box, order, "refused"), variables(box, order)) == (["refused"], {"attempts": attempts})


def recording(calls, fails=()):
    def hook(name):
        def record(self, *arguments):
            calls.append(name)
            if name in fails:
                raise KeyError(SECRET)

        return record

    names = ("before_start", "on_success", "on_retry", "on_failure", "after_return")
    return type("Recording", (Task,), {name: hook(name) for name in names})


def test_on_failure_is_called_only_when_the_job_has_failed_for_good(box, as_job):
    calls = []
    seconds_of_attempts(box, as_job, DOWN, base=recording(calls))
    assert calls == [*["before_start", "on_retry"] * 2, "before_start", "on_failure", "after_return"]


def test_a_missing_variable_reaches_on_failure_too(box, as_job):
    calls = []

    @as_job(base=recording(calls))
    def work(card):
        pass

    run(box, row(job("work", retries=1)))
    assert (calls, 'needs "card"' in only(box.incidents()).message) == (["on_failure", "after_return"], True)


@pytest.mark.parametrize("hook", ["on_success", "on_retry", "on_failure", "after_return"])
@pytest.mark.parametrize("succeeds", [True, False])
def test_a_hook_that_raises_changes_no_outcome_and_nothing_logs_a_variable(box, as_job, caplog, hook, succeeds):
    caplog.set_level(logging.DEBUG, "celery")
    calls = []

    @as_job(bind=True, base=recording(calls, fails=[hook]))
    def work(self, card):
        if self.request.retries == 0:
            raise self.retry(exc=ValueError(card), countdown=0)
        return {"echo": card} if succeeds else self.retry()

    order = run(box, row(job("work", retries=2)), card=SECRET)
    assert (state(box, order), calls.count("before_start")) == ("completed" if succeeds else "active", 2)
    assert ("A hook of work raised" in caplog.text) == (hook in calls)
    assert SECRET not in caplog.text + str([vars(each) for each in caplog.records])


class Wrapping(Task):
    def __call__(self, *args, **kwargs):
        return super().__call__(*args, **kwargs)


class RunningItself(Task):
    def __call__(self, *args, **kwargs):
        return asyncio.run(self.run(*args, **kwargs))


@pytest.mark.parametrize(("base", "options"), [(Task, AUTO), (Wrapping, AUTO), (RunningItself, {})])
@pytest.mark.parametrize("inside_a_loop", [False, True])
def test_an_async_task_is_awaited_and_retried(box, as_job, base, options, inside_a_loop):
    @as_job(bind=True, base=base, **options)
    async def work(self, amount):
        await asyncio.sleep(0)
        if self.request.retries == 0:
            raise ConnectionError
        return {"seen": [amount, self.request.id == current_job().idempotency_key]}

    def drive():
        order = run(box, row(job("work")), amount=5)
        box.advance("PT3M")
        return order

    async def drive_in_a_loop():
        return await asyncio.to_thread(drive) if base is RunningItself else drive()

    order = asyncio.run(drive_in_a_loop()) if inside_a_loop else drive()
    assert variables(box, order)["seen"] == [5, True]


def test_async_handlers_share_an_event_loop(box):
    loops = []

    async def work():
        loops.append(asyncio.get_running_loop())

    box.handlers["work"] = work
    run(box, row(job("one", type="work"), job("two", type="work")))
    assert loops == [loops[0]] * 2


def test_a_task_that_has_been_a_job_behaves_as_before_when_it_is_called_otherwise(box, as_job):
    @as_job(bind=True, max_retries=1)
    def work(self):
        return self.retry(countdown=0) if self.request.retries < 2 else None

    assert state(box, run(box, row(job("work", retries=3)))) == "completed"
    assert isinstance(work.apply().result, MaxRetriesExceededError)


def test_a_running_job_learns_that_it_was_cancelled(box):
    seen = []

    def work():
        seen.append(current_job().cancelled)
        box.cancel(only(box.instances()).id)
        seen.append(current_job().cancelled)

    box.handlers["work"] = work
    run(box, row(job("work")))
    assert seen == [False, True]
