"""Cycles that began before their timer was armed."""

import pytest

from tests.behaviour.engine.observing import passed, run, state
from tests.support.drawing import boundary, catch, chain, job, row, task, timer

OVER = "R3/2020-01-01T00:00:00Z/P1D"


def test_a_catch_event_waits_for_the_next_occurrence(box):
    instance = run(box, row(catch("wait", timer("R/2020-01-01T13:00:00Z/P1D", "Cycle"))))
    box.advance("PT59M")
    assert state(box, instance) == "active"
    box.advance("PT1M")
    assert state(box, instance) == "completed"


def test_a_catch_event_does_not_wait_for_a_cycle_that_is_over(box):
    assert state(box, run(box, row(catch("wait", timer(OVER, "Cycle"))))) == "completed"


@pytest.mark.parametrize("interrupts", [True, False])
def test_a_cycle_that_is_over_is_a_missed_deadline_but_no_reminder(box, interrupts):
    late = boundary("late", "work", timer(OVER, "Cycle"), interrupts=interrupts)
    instance = run(box, row(job("work")), chain(late, task("handled")))
    assert passed(box, instance, "handled") == (["handled"] if interrupts else [])
