"""However its tasks are repeated, reordered and cut into chunks, a process ends the same and cleans up after itself."""

import os
from collections import Counter, deque
from random import Random
from unittest.mock import patch

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from orchestrator import current_job
from orchestrator.models.deployments.catalog import CatalogCache
from orchestrator.models.scheduling.wakeups import Advance, RunJob
from orchestrator.testing import Sandbox
from tests.behaviour.engine.observing import leftovers
from tests.behaviour.properties.processes import ROUND, Model, blocks, calm_blocks
from tests.conftest import NOW

PADDING = " " * 600  # Makes each result large enough to be stored apart from its frames.
FEWEST_RUNS, MOST_RUNS = 6, 40


def examples(count):
    """PROPERTY_SCALE=20 tries twenty times as many."""
    count *= int(os.environ.get("PROPERTY_SCALE", "1"))
    return settings(
        max_examples=count, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


class Unruly(Sandbox):
    """Runs the waiting tasks in any order, each twice, and then one of the old ones again."""

    def __init__(self, seed, *, chunk_size, restarts=False, **options):
        self._random, self._restarts, self._done = Random(seed), restarts, []
        with patch.dict(os.environ, ORCHESTRATOR_CHUNK_SIZE=str(chunk_size)):
            super().__init__(NOW, **options)

    def _perform(self, wakeup):
        self._done.append(wakeup)
        for each in (wakeup, wakeup, self._random.choice(self._done)):
            super()._perform(each)
        if self._restarts:
            self._store._cache = CatalogCache()
        waiting = list(dict(self._queue).items())
        self._random.shuffle(waiting)
        if any(isinstance(each, Advance) for each, _ in waiting):
            # A job that finds its tree busy is put off until the clock moves, which would shift the timers after it.
            waiting.sort(key=lambda each: isinstance(each[0], RunJob))
        self._queue = deque(waiting)


def begin(box, model):
    box.handlers["work"] = lambda path: {current_job().element_id: path + PADDING}
    box.handlers["undo"] = lambda: None
    box.deploy(model.source)
    return box.start("p", {"path": "root", "count": 0})


def play_round(box):
    with box.outage():
        for waiter in list(box.waiters(kind="message")) * 2:
            box.send(waiter.name, {waiter.name: waiter.key + PADDING}, key=waiter.key, message_id=waiter.id)
    box.advance(ROUND)


def outcome(box, model):
    """What happened how often, and the variables that it led to."""
    with box:
        root = begin(box, model)
        while list(box.waiters(kind="message")) or list(box.waiters(kind="timer")):
            play_round(box)
        assert (box.instance(root).state, list(box.incidents()), leftovers(box)) == ("completed", [], [])
        assert {each.state for each in box.messages()} <= {"delivered"}
        events = Counter(
            (each.element_id, each.event) for instance in box.instances() for each in box.history(instance.id)
        )
        variables = box.instance(root).variables
        return events, {name: variables.get(name) for name in model.names}


def small(block):
    model = Model(block)
    assume(FEWEST_RUNS <= model.runs.total() <= MOST_RUNS)
    return model


@examples(20)
@given(calm_blocks)
def test_each_step_runs_as_often_as_the_shape_of_the_process_says(block):
    model = small(block)
    events, _ = outcome(Sandbox(NOW), model)
    assert {element: events[element, "completed"] for element in model.runs} == dict(model.runs)


@examples(10)
@given(blocks, st.integers(), st.sampled_from([1, 1, 7]))
def test_a_process_ends_the_same_in_tiny_chunks_with_tasks_repeated_and_reordered(block, seed, chunk_size):
    model = small(block)
    assert outcome(Unruly(seed, chunk_size=chunk_size), model) == outcome(Sandbox(NOW), model)


@examples(6)
@given(blocks, st.integers())
def test_a_process_ends_the_same_when_the_engine_forgets_everything_after_each_task(block, seed):
    model = small(block)
    assert outcome(Unruly(seed, chunk_size=2000, restarts=True), model) == outcome(Sandbox(NOW), model)


@examples(3)
@given(block=blocks, seed=st.integers())
def test_a_process_ends_the_same_on_postgresql(postgres, block, seed):
    model, url = small(block), postgres.new_database()
    try:
        assert outcome(Unruly(seed, chunk_size=25, database_url=url), model) == outcome(Sandbox(NOW), model)
    finally:
        postgres.drop_database(url)


class Interrupted(Sandbox):
    """Loses every task after the first few."""

    tasks_left = 0

    def _perform(self, wakeup):
        if self.tasks_left > 0:
            self.tasks_left -= 1
            super()._perform(wakeup)


@examples(15)
@given(blocks, st.integers(0, 150))
def test_cancelling_between_any_two_operations_leaves_nothing_behind(block, tasks):
    with patch.dict(os.environ, ORCHESTRATOR_CHUNK_SIZE="2"), Interrupted(NOW) as box:
        box.tasks_left = tasks
        root = begin(box, small(block))
        while box.tasks_left and box.instance(root).state == "active":
            play_round(box)
        box.cancel(root)
        events = Counter(each.event.removeprefix("loop_") for each in box.history(root) if each.element_id != "p")
        assert events["started"] == events["completed"] + events["cancelled"]
        assert (list(box.instances(state="active")), leftovers(box)) == ([], [])
