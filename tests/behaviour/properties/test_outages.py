"""An outage, a backlog or a suspension changes when things happen, never what happens."""

import json
import os
from collections import deque
from contextlib import ExitStack, suppress
from random import Random

import pytest

from orchestrator import InvalidInput
from orchestrator.service.runtime import ordering
from orchestrator.testing import Sandbox
from tests.behaviour.properties.exchanges import KEYLESS, Scenario
from tests.conftest import NOW

SCALE = int(os.environ.get("PROPERTY_SCALE", "1"))


class Shuffling(Sandbox):
    """Runs the waiting tasks, those that beat has for it too, in any order."""

    def __init__(self, seed, **options):
        self._random = Random(seed)
        super().__init__(NOW, **options)

    def _perform(self, wakeup):
        self._queue.append((wakeup, self._round))
        self._beat()
        waiting = list(dict(self._queue).items())
        self._random.shuffle(waiting)
        self._queue = deque(waiting[1:])
        super()._perform(waiting[0][0])


class Suspending(Sandbox):
    """Suspends and resumes instances at random, and resumes the rest before the last half minute."""

    def __init__(self, seed, **options):
        self._random = Random(seed)
        super().__init__(NOW, **options)

    def advance(self, duration):
        for each in list(self.instances(state="active")):
            if duration == 30 or self._random.random() < 0.15:
                self.resume(each.id)
            elif self._random.random() < 0.5:
                with suppress(InvalidInput):  # In an outage, the triggers that go first may end it.
                    self.suspend(each.id)
        super().advance(duration)

    def cancel(self, instance_id):
        self.resume(instance_id)  # Or else it would be cancelled without what was kept for it.
        super().cancel(instance_id)


def apart(seed):
    """A scenario whose instances do not compete, since one that is suspended lets the others go ahead."""
    scenario, random = Scenario(seed, ties=False, rivals=False), Random(seed)
    for name, arguments, options in scenario.requests:
        if name == "send":
            options["ttl"] = random.choice([None, 0, 30.5, 200.5])
            if arguments[0] in KEYLESS and not {"business_key", "instance_id"} & set(options):
                options["instance_id"] = "i0"
    return scenario


def outcome(box, scenario, down=lambda: False):
    """Plays the requests. Before each, `down` says whether workers are."""
    with box, ExitStack() as outage:
        for name, arguments, options in scenario.requests:
            if not down():
                outage.close()
            elif not box._paused:
                outage.enter_context(box.outage())
            getattr(box, name)(*arguments, **options)
        box.advance(150)
        outage.close()
        box.advance(30)

        def described(instance):
            waits = [
                (each.element_id, each.key, each.since, each.due_at) for each in box.waiters(instance_id=instance.id)
            ]
            facts = [instance.process_id, instance.version, instance.started_at, instance.state, instance.variables]
            return json.dumps([*facts, sorted(waits, key=str)], default=str, sort_keys=True)

        instances = {each.id: described(box.instance(each.id)) for each in box.instances()}
        messages = [box.message(each.id) for each in box.messages()]
        fates = [
            (
                each.name,
                str(each.accepted_at),
                str(each.payload["n"]),
                each.state,
                sorted(map(instances.get, each.receivers)),
            )
            for each in messages
        ]
        return sorted(instances.values()), sorted(fates), sorted(each.code for each in box.incidents())


def outages(seed):
    """One that lasts throughout, or several."""
    random = Random(seed)
    return lambda: seed % 2 == 0 or random.random() < 0.85


def seeds(count):
    return pytest.mark.parametrize("seed", range(count * SCALE))


@seeds(16)
def test_outages_change_no_outcome(seed):
    scenario = Scenario(seed)
    assert outcome(Sandbox(NOW), scenario, outages(seed)) == outcome(Sandbox(NOW), scenario)


@seeds(6)
@pytest.mark.long
def test_nor_does_the_order_in_which_a_backlog_is_taken_up(seed):
    scenario = Scenario(1000 + seed, ties=False)
    assert outcome(Shuffling(seed), scenario, outages(seed)) == outcome(Sandbox(NOW), scenario)


@seeds(6)
def test_on_postgresql_with_its_batches_and_drains(seed, postgres_url):
    scenario = Scenario(2000 + seed, ties=seed % 3 == 0, rivals=seed % 3 == 0)
    assert outcome(Sandbox(NOW, database_url=postgres_url), scenario, outages(seed)) == outcome(Sandbox(NOW), scenario)


@seeds(6)
@pytest.mark.long
def test_on_postgresql_where_workers_take_tasks_side_by_side(seed, postgres_url, monkeypatch):
    scenario = Scenario(3000 + seed, ties=False)
    expected = outcome(Sandbox(NOW), scenario)
    monkeypatch.setattr(ordering, "side_by_side", lambda tx: True)
    assert outcome(Shuffling(seed, database_url=postgres_url), scenario, outages(seed)) == expected


@seeds(6)
def test_suspensions_change_no_outcome(seed):
    scenario = apart(4000 + seed)
    assert outcome(Suspending(seed), scenario) == outcome(Sandbox(NOW), scenario)


@seeds(2)
def test_nor_do_they_on_postgresql_or_between_outages(seed, postgres_url):
    scenario = apart(5000 + seed)
    suspending = Suspending(seed, database_url=postgres_url)
    assert outcome(suspending, scenario, outages(2 * seed + 1)) == outcome(Sandbox(NOW), scenario)


@pytest.mark.long
def test_the_scenarios_meet_every_fate_and_would_show_a_wrong_order(monkeypatch):
    scenarios = [Scenario(seed) for seed in range(6)]
    expected = [outcome(Sandbox(NOW), each) for each in scenarios]
    assert {fate[3] for _, fates, _ in expected for fate in fates} == {"delivered", "held", "expired", "ambiguous"}
    monkeypatch.setattr(ordering.Earlier, "in_group", lambda *arguments, **options: None)
    assert [outcome(Sandbox(NOW), each, lambda: True) for each in scenarios] != expected
