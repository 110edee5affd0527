"""Jobs that are claimed in the transaction before them, and the window of a fan-out's jobs on the broker."""

from collections import Counter
from contextlib import suppress
from datetime import timedelta

import pytest

from orchestrator import current_job
from orchestrator.models.hooks import Before
from orchestrator.models.instances.job_window import PER_RUNNING_JOB, WINDOW
from orchestrator.models.scheduling.wakeups import Advance, RunJob
from orchestrator.service.jobs import next_job, pace, routing
from tests.support.drawing import boundary, bpmn, chain, end, for_each, job, on, process, row, side_by_side, timer
from tests.support.manual_sandbox import Death, die

MANY = 10 * WINDOW
EACH = for_each("item", "=items", output=("all", "=doubled"))
MODEL = bpmn(
    process("three", row(job("a"), job("b"), job("c"))),
    process("both", side_by_side(job("a"), job("b"))),
    process("many", row(job("double", EACH))),
    process("mixed", row(job("each", EACH, type='=if item < 40 then "stuck" else "double"'))),
)


@pytest.fixture
def stack(either_stack, monkeypatch):
    monkeypatch.setattr(next_job, "LONGEST_RUN", 3600)
    monkeypatch.setattr(pace, "LARGEST_BATCH", 1)
    stack, stack.ran = either_stack, []

    def note():
        stack.ran.append(current_job().type)

    stack.handlers |= dict.fromkeys("abc", note) | {"double": lambda item: {"doubled": 2 * item}}
    stack.at_once = set("abc")
    stack.deploy(MODEL)
    return stack


def queued(stack):
    return [each.type for each in stack.queue if isinstance(each, RunJob)]


def opened(stack, process_id, size=MANY):
    instance = stack.start(process_id, {"items": list(range(size))})
    while any(isinstance(each, Advance) for each in stack.queue):
        stack.run(stack.take(Advance))
    return instance


def test_a_process_of_quick_jobs_needs_only_the_task_of_its_start(stack):
    instance = stack.start("three")
    stack.run(stack.take(Advance))
    assert (stack.ran, stack.queue, stack.state(instance)) == (["a", "b", "c"], [], "completed")


def test_a_job_that_this_worker_may_not_run_goes_to_the_broker(stack):
    stack.at_once.remove("b")
    stack.start("three")
    stack.run(stack.take(Advance))
    assert (stack.ran, queued(stack)) == (["a"], ["b"])


def test_a_worker_whose_time_is_up_leaves_the_next_job_to_the_broker(stack, monkeypatch):
    stack.handlers["a"] = lambda: monkeypatch.setattr(next_job, "monotonic", lambda: float("inf"))
    stack.start("three")
    stack.run(stack.take(Advance))
    assert queued(stack) == ["b"]


def test_parallel_jobs_all_go_to_the_broker(stack):
    stack.start("both")
    stack.run(stack.take(Advance))
    assert (stack.ran, queued(stack)) == ([], ["a", "b"])


def test_a_job_does_not_run_on_a_claim_that_was_rolled_back(stack, crashes):
    stack.start("three")
    with stack.before(Before.COMMIT, lambda: 1 / 0):
        stack.work()
    assert stack.ran == ["a", "b", "c"]


def test_a_job_whose_worker_dies_after_the_job_before_it_is_attempted_again(stack):
    note, stack.handlers["b"] = stack.handlers["b"], die
    instance = stack.start("three")
    with suppress(Death):
        stack.work()
    assert [(each.name, each.attempt) for each in stack.waiters()] == [("b", 1)]
    stack.handlers["b"] = note
    stack.pass_time(40, step=10)
    assert (stack.ran, stack.state(instance)) == (["a", "b", "c"], "completed")


@pytest.mark.parametrize("event", ["timer", "message", "signal"])
def test_what_happened_before_a_late_start_interrupts_its_first_job_before_that_runs(stack, event):
    trigger = timer((stack.now + timedelta(seconds=5)).isoformat(), "Date") if event == "timer" else on(event, "stop")
    stack.deploy(bpmn(process("guarded", row(job("a")), chain(boundary("stop", "a", trigger), end()))))
    instance = stack.start("guarded")
    stack.advance(1)
    stack.signal("stop") if event == "signal" else stack.send("stop", ttl="PT1H")
    stack.advance(10)
    stack.work()
    assert (stack.ran, stack.state(instance)) == ([], "completed")


@pytest.mark.parametrize("chunk_size", [2000, 30])
@pytest.mark.parametrize("at_once", [set(), {"double"}], ids=["by broker", "at once"])
def test_a_fan_out_keeps_only_a_window_of_its_jobs_in_the_queue(stack, at_once, chunk_size):
    object.__setattr__(stack._store.settings, "chunk_size", chunk_size)
    stack.at_once, instance, longest = at_once, opened(stack, "many", 5 * WINDOW), 0
    assert len(stack.queue) == WINDOW
    while stack.queue:
        longest = max(longest, len(stack.queue))
        stack.run(stack.queue.pop(0))
    assert longest == WINDOW + PER_RUNNING_JOB
    assert stack.instance(instance).variables["all"] == [2 * item for item in range(5 * WINDOW)]


def test_the_window_grows_with_the_jobs_that_are_running(stack):
    opened(stack, "many")
    lengths = []

    def keep_running():
        lengths.append(len(stack.queue))
        stack.advance(0.01)
        if len(lengths) < 10:
            stack.run(stack.take(RunJob))

    stack.handlers["double"] = keep_running
    stack.run(stack.take(RunJob))
    assert lengths == [WINDOW + PER_RUNNING_JOB * running for running in range(1, 11)]


def test_jobs_that_no_worker_takes_hold_up_none_of_another_type(stack):
    opened(stack, "mixed")
    stack.work()
    assert Counter(each.name for each in stack.waiters()) == {"stuck": 40}


def test_jobs_that_are_routed_to_a_slow_queue_hold_up_none_for_another(stack):
    opened(stack, "many")
    while stack.queue:
        if (wakeup := stack.queue.pop(0)).route is None:
            with stack._dispatcher() as dispatcher:
                routing.route_by_arguments(dispatcher, wakeup, None, lambda given: f"queue {given['item'] // 40}")
        elif wakeup.route == "queue 1":
            stack.run(wakeup)
    assert len(list(stack.waiters())) == 40


def test_a_fan_out_goes_on_when_the_jobs_of_its_window_are_cancelled_and_its_tasks_are_lost(stack):
    instance = opened(stack, "many", 4 * WINDOW)
    for waiter in list(stack.waiters())[:WINDOW]:
        stack.cancel_iteration(waiter.track_id)
    stack.queue.clear()
    stack.pass_time(10)
    assert stack.instance(instance).variables["all"] == [None] * WINDOW + [2 * n for n in range(WINDOW, 4 * WINDOW)]
