"""Timers, and their races with messages."""

from datetime import UTC, datetime, timedelta

import pytest

from orchestrator.bpmn.definitions import Timer, TimerKind
from orchestrator.expressions import parse_text
from tests.behaviour.engine.observing import finish, only, passed, run, state
from tests.support.drawing import (
    boundary,
    bpmn,
    catch,
    chain,
    end,
    for_each,
    handler,
    job,
    process,
    receive,
    row,
    scope,
    side_by_side,
    start,
    task,
    timer,
)

# Berlin's clocks skip from 2:00 to 3:00 on 31 March 2030, and repeat that hour on 27 October.
BEFORE_SUMMER = datetime(2030, 3, 30, 11, tzinfo=UTC)
RACE = row(receive("wait", "paid"), task("won")), chain(boundary("late", "wait", timer("PT10M")), task("lost"))


def reminders(cycle):
    return row(job("work")), boundary("tick", "work", timer(cycle, "Cycle"), interrupts=False)


def times(box, instance, element):
    return [each.at for each in box.history(instance) if (each.element_id, each.event) == (element, "completed")]


def test_a_clone_has_a_fresh_id_and_shares_the_expression_of_its_template():
    template = Timer(id="template", kind=TimerKind.DURATION, expression=parse_text("=delay"))
    clone = template.clone("fresh")
    assert (template.id, clone.id, clone.kind) == ("template", "fresh", TimerKind.DURATION)
    assert clone.expression is template.expression


def test_every_instance_iteration_and_pass_arms_its_own_clone(box):
    each = scope("each", row(catch("t", timer("=delay", id="template"))), for_each("delay", "=delays"))
    run(box, row(scope("twice", row(each), for_each("i", "=[1, 2]", sequential=True))), delays=["PT1M", "PT2M"])
    box.start("p", {"delays": ["PT1H"]})
    armed = list(box.waiters())
    assert [(each.due_at - box.now).total_seconds() for each in armed] == [60, 120, 3600]
    box.advance("PT2M")
    ids = {each.timer_definition_id for each in [*armed, *box.waiters()]}
    assert len(ids - {"template"}) == 5


def test_the_timer_of_one_instance_leaves_the_other_waiting(box):
    first = run(box, row(catch("t", timer("PT10M"))))
    box.advance("PT4M")
    second = box.start("p")
    box.advance(timedelta(minutes=6, microseconds=-1))
    assert state(box, first) == "active"
    box.advance(timedelta(microseconds=1))
    assert (state(box, first), state(box, second)) == ("completed", "active")


@pytest.mark.parametrize(
    ("kind", "text", "due"),
    [
        ("Duration", "P1D", "2030-03-31T10:00"),
        ("Duration", "PT24H", "2030-03-31T11:00"),
        ("Duration", '="P" + "1D"', "2030-03-31T10:00"),
        ("Duration", '=duration("PT24H")', "2030-03-31T11:00"),
        ("Duration", '=duration("PT12H") * 3 + duration("PT90S")', "2030-03-31T23:01:30"),
        ("Duration", '=duration("P1M")', "2030-04-30T10:00"),
        ("Duration", "${'PT15M'}", "2030-03-30T11:15"),
        ("Date", "2030-03-31T02:30:00", "2030-03-31T01:00"),
        ("Date", "2030-04-01T00:00:00[Asia/Tokyo]", "2030-03-31T15:00"),
        ("Date", '=now() + duration("PT1H")', "2030-03-30T12:00"),
        ("Date", '=date("2030-04-02")', "2030-04-01T22:00"),
        ("Cycle", "R3/PT10S", "2030-03-30T11:00:10"),
        ("Cycle", '=cycle(2, duration("PT24H"))', "2030-03-31T11:00"),
        ("Cycle", "0 9 * * MON", "2030-04-01T07:00"),
        ("Cycle", "30 0 9 ? * 1", "2030-04-01T07:00:30"),
    ],
)
def test_a_catch_is_due_when_its_definition_says(sandboxes, kind, text, due):
    box = sandboxes(BEFORE_SUMMER, "Europe/Berlin")
    run(box, row(catch("t", timer(text, kind))))
    assert only(box.waiters()).due_at == datetime.fromisoformat(f"{due}Z")


def test_the_past_fires_at_once(lite):
    steps = catch("a", timer("2001-01-01", "Date")), catch("b", timer('=duration("-P2D")')), catch("c", timer("PT0S"))
    assert state(lite, run(lite, row(*steps))) == "completed"


def test_a_computed_timer_that_cannot_be_read_is_an_incident_that_shows_no_value(lite):
    order = run(lite, row(catch("t", timer("=delay"))), delay="top secret")
    incident = only(lite.incidents())
    assert "`=delay` cannot be used: its value is not an ISO 8601 duration" in incident.message
    lite.set_variables(order, {"delay": "PT1M"})
    lite.retry(incident.id)
    assert only(lite.waiters()).due_at == lite.now + timedelta(minutes=1)


def test_after_downtime_a_cycle_fires_once_and_keeps_its_rhythm(box):
    order, began = run(box, *reminders("R5/PT10S")), box.now
    with box.outage():
        box.advance(35)
    box.advance("PT1H")
    assert [(at - began).seconds for at in times(box, order, "tick")] == [35, 40, 50]


def test_a_repeated_hour_fires_once(sandboxes):
    box = sandboxes(datetime(2030, 10, 26, 12, tzinfo=UTC), "Europe/Berlin")
    order = run(box, *reminders("30 2 * * *"))
    box.advance("P2D")
    assert [f"{at:%d %H:%M}" for at in times(box, order, "tick")] == ["27 00:30", "28 01:30"]


def test_a_cycle_starts_an_event_sub_process_for_as_long_as_its_scope_lasts(lite):
    ticking = handler("h", chain(start("tick", timer("R/PT10S", "Cycle"), isInterrupting=False), end()))
    order = run(lite, row(catch("t", timer("PT45S"))), ticking)
    lite.advance("PT5M")
    assert (passed(lite, order, "h"), state(lite, order)) == (["h"] * 4, "completed")


@pytest.mark.parametrize(("sent_after", "outcome"), [(599, "won"), (600, "won"), (601, "lost")])
def test_time_decides_between_a_message_and_a_timer_however_long_workers_were_down(box, sent_after, outcome):
    order = run(box, *RACE)
    with box.outage():
        box.advance(sent_after)
        box.send("paid")
        box.advance("P1D")
    assert passed(box, order, "won", "lost") == [outcome]


def test_overdue_timers_of_an_instance_fire_in_due_order(lite):
    order = run(lite, side_by_side(*(catch(f"t{minutes}", timer(f"PT{minutes}M")) for minutes in (3, 1, 2))))
    with lite.outage():
        lite.advance("PT1H")
    assert passed(lite, order, "t1", "t2", "t3") == ["t1", "t2", "t3"]


def test_a_completed_job_beats_an_overdue_timer_that_has_not_fired(lite):
    order = run(lite, row(job("work")), boundary("late", "work", timer("PT1M")))
    with lite.outage():
        lite.advance("PT1H")
        finish(lite, "work")
    assert passed(lite, order, "work", "late") == ["work"]


def test_timer_start_events_belong_to_the_latest_version(box):
    for cycle in ("R/PT1M", "R2/PT1H"):
        box.deploy(bpmn(process("p", chain(start("s", timer(cycle, "Cycle")), end()))))
        box.advance("PT90S")
    box.advance("P1D")
    assert [each.version for each in box.instances()] == [1, 2, 2]


def test_a_message_that_waits_for_one_overdue_timer_still_beats_the_next(lite):
    work = scope("work", row(catch("pause", timer("PT10S")), receive("wait", "paid")))
    reminder = chain(boundary("remind", "work", timer("PT15S"), interrupts=False), end())
    order = run(lite, row(work, task("won")), reminder, chain(boundary("late", "work", timer("PT30S")), task("lost")))
    with lite.outage():
        lite.advance(20)
        lite.send("paid", ttl="P1D")
        lite.advance(100)
    assert passed(lite, order, "remind", "won", "lost") == ["remind", "won"]


@pytest.mark.parametrize(("moved_to", "fired"), [(0, [0, 120, 180]), (90, [90, 120, 180]), (150, [150, 180])])
def test_a_rescheduled_occurrence_of_a_cycle_fires_once(lite, moved_to, fired):
    began, instance = lite.now, run(lite, *reminders("R3/PT1M"))
    lite.reschedule(only(lite.waiters(kind="timer")).id, began + timedelta(seconds=moved_to))
    lite.advance("PT1H")
    assert [(each - began).total_seconds() for each in times(lite, instance, "tick")] == fired
