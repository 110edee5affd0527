"""Quick jobs that are claimed together, and whose outcomes are stored together."""

from collections import Counter
from contextlib import suppress

import pytest

from orchestrator import BpmnError, current_job
from orchestrator.engine import driver
from orchestrator.engine.agenda import Verb
from orchestrator.models.hooks import Before
from orchestrator.models.scheduling.wakeups import Advance
from orchestrator.service.jobs import batches, next_job, pace
from tests.support.drawing import boundary, bpmn, chain, end, for_each, job, on, process, receive, row, scope
from tests.support.manual_sandbox import Death, die
from tests.support.waiting import eventually

BATCH, ITEMS = 5, list(range(30))
SLOW = 15  # The third job of the first batch. The broker's first job runs alone, and then twelve are enqueued.
DOUBLED = [2 * item for item in ITEMS]
EACH = for_each("item", "=items", output=("all", "=doubled"))
MODEL = bpmn(
    process("many", row(job("double", EACH))),
    process("once", row(job("double", EACH, retries=1))),
    process(
        "stopping", row(scope("all", row(job("double", EACH)))), chain(boundary("no", "all", on("error", "no")), end())
    ),
    process("two", row(job("double"), job("again", type="double"))),
    process("talking", row(job("double"), receive("wait", "paid"))),
)


@pytest.fixture
def stack(stack, monkeypatch):
    monkeypatch.setattr(next_job, "LONGEST_RUN", 3600)
    monkeypatch.setattr(batches, "LONGEST_WAIT", 3600)
    monkeypatch.setattr(pace.Pace, "batch_size", lambda self, job_type: BATCH)
    stack.runs, stack.once_at = [], {}

    def double(item):
        stack.runs.append((item, current_job().attempt, len(running(stack))))
        stack.once_at.pop(item, lambda: None)()
        return {"doubled": 2 * item}

    stack.handlers["double"], stack.at_once = double, {"double"}
    stack.deploy(MODEL)
    return stack


def running(stack):
    return [each for each in stack.waiters() if each.running]


def largest_batch(stack):
    return max(size for *_, size in stack.runs)


def test_a_type_of_job_gets_batches_only_while_it_is_quick():
    seen, sizes = pace.Pace(), []
    for seconds in [0.0001] * 40 + [0.5] + [0.004] * 40:
        sizes.append(seen.batch_size("a"))
        seen.note("a", seconds)
    assert set(sizes[:15]) == {1}
    assert (sizes[40], sizes[41], sizes[-1], seen.batch_size("b")) == (pace.LARGEST_BATCH, 1, 2, 1)


@pytest.mark.parametrize(("process_id", "size"), [("many", BATCH), ("once", 1)])
def test_a_fan_out_runs_in_batches_unless_its_jobs_have_one_attempt(stack, process_id, size):
    instance = stack.started(process_id, {"items": ITEMS})
    assert sorted(item for item, *_ in stack.runs) == ITEMS
    assert (largest_batch(stack), stack.instance(instance).variables["all"]) == (size, DOUBLED)


def test_a_job_that_turns_out_slow_holds_up_neither_the_outcomes_before_it_nor_the_jobs_after_it(stack, monkeypatch):
    def wait_for_the_others():
        timers[-1].function()
        stack.at_once.clear()
        stack.work()
        assert [each.variables["item"] for each in stack.waiters()] == [SLOW]

    timers, start = [], batches.Timer.start
    monkeypatch.setattr(batches.Timer, "start", lambda timer: timers.append(timer) or start(timer))
    stack.once_at[SLOW] = wait_for_the_others
    instance = stack.started("many", {"items": ITEMS})
    assert sorted(run[:2] for run in stack.runs) == [(item, 1) for item in ITEMS]
    assert (SLOW, 1, BATCH) in stack.runs
    assert stack.instance(instance).variables["all"] == DOUBLED


def test_a_batch_that_is_given_up_at_any_moment_runs_each_job_once(stack, monkeypatch):
    monkeypatch.setattr(batches, "LONGEST_WAIT", 0)
    stack.once_at[SLOW] = lambda: eventually(lambda: len(running(stack)) == 1, "the others to be given back")
    instance = stack.started("many", {"items": ITEMS})
    assert sorted(run[:2] for run in stack.runs) == [(item, 1) for item in ITEMS]
    assert stack.instance(instance).variables["all"] == DOUBLED


def test_a_death_in_a_batch_uses_no_attempt_and_each_of_its_jobs_then_runs_alone(stack):
    stack.once_at[SLOW] = die
    instance = stack.start("many", {"items": ITEMS})
    with suppress(Death):
        stack.work()
    stack.work()
    lost, stack.runs = {each.variables["item"] for each in stack.waiters()}, []
    assert len(lost) == BATCH
    stack.pass_time(30, step=10)
    assert sorted(run[:2] for run in stack.runs) == [(item, 1) for item in sorted(lost)]
    assert stack.instance(instance).variables["all"] == DOUBLED


def test_an_error_in_a_batch_interrupts_the_jobs_whose_outcomes_come_after_it(stack):
    def refuse():
        raise BpmnError("no")

    stack.once_at[SLOW] = refuse
    instance = stack.started("stopping", {"items": ITEMS})
    events = Counter(each.event for each in stack.history(instance) if each.element_id == "double")
    before = [item for item, *_ in stack.runs].index(SLOW)
    assert (stack.state(instance), events["completed"], list(stack.waiters())) == ("completed", before, [])


@pytest.mark.parametrize(("process_id", "size"), [("two", BATCH), ("talking", 1)])
def test_waiting_starts_make_a_batch_unless_their_process_has_messages(stack, process_id, size):
    instances = [stack.start(process_id, {"item": item}) for item in range(2 * BATCH + 1)]
    stack.work()
    assert largest_batch(stack) == size
    assert [stack.instance(each).variables["doubled"] for each in instances] == DOUBLED[: len(instances)]
    assert set(Counter(item for item, *_ in stack.runs).values()) == {2 if process_id == "two" else 1}


def test_an_instance_that_is_cancelled_during_a_batch_stays_cancelled(stack):
    instances = [stack.start("two", {"item": item}) for item in range(3)]
    stack.once_at[2] = lambda: stack.cancel(instances[1])
    stack.work()
    assert [stack.state(each) for each in instances] == ["completed", "cancelled", "completed"]


def test_a_start_that_crashes_the_batch_is_halted_alone(stack, crashes, monkeypatch):
    instances = [stack.start("two", {"item": item}) for item in range(3)]

    def enter(run, *arguments, plain=driver.OPERATIONS[Verb.ENTER]):
        assert run.tree.root.id != instances[1]
        plain(run, *arguments)

    monkeypatch.setitem(driver.OPERATIONS, Verb.ENTER, enter)
    stack.work()
    assert [stack.state(each) for each in instances] == ["completed", "active", "completed"]
    assert [(each.instance_id, each.code) for each in stack.incidents()] == [(instances[1], "step_crashed")]


def test_the_starts_of_a_batch_that_dies_before_its_commit_are_run_by_their_own_tasks(stack):
    instances = [stack.start("two", {"item": item}) for item in range(3)]
    with suppress(Death), stack.before(Before.COMMIT, die):
        stack.run(stack.take(Advance))
    stack.work()
    assert [stack.state(each) for each in instances] == ["active", "completed", "completed"]
