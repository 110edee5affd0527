"""Leaving a block, ending the instance, and handlers that run on beside both."""

import pytest

from orchestrator.builder import Process
from tests.behaviour.builder.running import down, record, start
from tests.behaviour.engine.observing import faults, finish, only, passed, state, variables, waiting

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_leave_goes_on_after_the_nearest_block(p, lite):
    with p.block("Outer"):
        with p.block("Inner"), p.parallel():
            p.receive("never")
            p.leave()
        p.job("a")
    p.job("b")
    ran = record(lite, "ab")
    assert (state(lite, start(lite, p)), ran) == ("completed", ["a", "b"])


def test_end_with_instance_ends_it_from_any_depth_and_no_handler_catches_that(p, lite):
    with p.block("Open") as opened, p.for_each("item", "[1, 2]"):
        p.job("a", undo="b")
        with p.receive("refused", key="item").on_error():
            p.job("b")
        p.end("Refused", instance=True)
    with opened.on_error():
        p.compensate()
    p.job("c")
    ran, id = record(lite, "abc"), start(lite, p)
    lite.send("refused", key=2)
    assert (state(lite, id), ran, waiting(lite)) == ("completed", ["a1", "a2"], [])
    assert passed(lite, id, "refused_2", "open", "p") == ["refused_2", "p"]


def test_a_handler_of_the_process_can_leave_itself_or_end_the_instance(p, lite):
    p.receive("paid")
    with p.on_message("note", interrupt=False):
        with p.if_("final"):
            p.end(instance=True)
        p.leave()
    id = start(lite, p)
    lite.send("note", {"final": False})
    assert state(lite, id) == "active"
    lite.send("note", {"final": True})
    assert state(lite, id) == "completed"


def test_ending_a_called_instance_lets_its_caller_go_on(p, lite):
    other = Process("other")
    with other.block("Inner"):
        other.assign("refused", "true")
        with other.if_("refused"):
            other.end(instance=True)
    other.job("b")
    lite.deploy(other.to_bpmn())
    p.call("other")
    p.job("a")
    ran, id = record(lite, "ab"), start(lite, p)
    assert (ran, variables(lite, id)) == (["a"], {"refused": True})


def test_a_failed_reminder_holds_up_no_block_around_it_and_can_be_retried(p, box):
    with p.block("Outer") as outer, p.block("Inner"), p.receive("paid").every("P1D", times=1):
        p.job("remind", attempts=1)
    with outer.timeout("P3D"):
        p.end()
    p.job("a")
    ran, id = record(box, "a"), start(box, p)
    box.handlers["remind"] = down
    box.advance("P1D")
    box.send("paid")
    box.advance("P9D")
    assert (ran, faults(box), state(box, id)) == (["a"], [("remind", "job_failed")], "active")
    box.handlers["remind"] = lambda: {"reminded": True}
    box.retry(only(box.incidents()).id)
    assert (ran, state(box, id), variables(box, id)) == (["a"], "completed", {"reminded": True})
    assert passed(box, id, "inner", "outer") == ["inner", "outer"]


@pytest.mark.parametrize("sequential", [False, True])
def test_a_handler_outlives_its_iteration_with_its_variables_and_joins(p, lite, sequential):
    with p.for_each("item", "[1, 2]", sequential=sequential, collect="parcel", into="parcels"):
        packed = p.receive("packed", key="item")
    with packed.on_message("note", key="item", interrupt=False):
        with p.parallel():
            p.job("slow")
            p.assign("seen", "true")
        p.job("b")
    p.job("a")
    ran, id = record(lite, "ab"), start(lite, p)
    for item in (1, 2):
        lite.send("note", key=item)
        lite.send("packed", {"parcel": item * 10}, key=item)
    assert (ran, variables(lite, id)["parcels"]) == (["a"], [10, 20])
    finish(lite, "slow", parcel=0)
    finish(lite, "slow", parcel=0)
    assert (ran, state(lite, id)) == (["a", "b1", "b2"], "completed")
    assert variables(lite, id) == {"parcels": [10, 20], "seen": True}


def test_a_block_in_a_loop_leaves_a_handler_behind_each_time(p, lite):
    with p.while_("n < 3"), p.block("Round"):
        with p.receive("go").every("PT1H"):
            p.job("slow")
        p.assign("n", "n + 1")
    p.job("a")
    ran, id = record(lite, "a"), start(lite, p, n=0)
    for _ in range(3):
        lite.advance("PT1H")
        lite.send("go")
    assert (ran, waiting(lite)) == (["a"], ["slow"] * 3)
    lite.cancel(id)
    assert waiting(lite) == []


def reminded(p):
    """A block with a step to undo and a wait, then another wait. Gives the `with` block of the first's reminder."""
    with p.block("Open") as opened:
        p.job("a", undo="undo")
        paid = p.receive("paid")
    with opened.timeout("P3D"):
        p.job("c")
    p.receive("shipped")
    return paid.every("P1D", times=1)


def test_a_handler_is_cancelled_with_its_block(p, lite):
    with reminded(p):
        p.job("slow")
    ran, _ = record(lite, "ac"), start(lite, p)
    lite.advance("P3D")
    assert (ran, waiting(lite)) == (["a", "c"], ["shipped"])


@pytest.mark.parametrize("late", [False, True])
def test_leave_in_a_handler_ends_nothing_but_its_block(p, lite, late):
    with reminded(p):
        p.job("slow")
        p.leave()
    record(lite, "a")
    start(lite, p)
    lite.advance("P1D")
    if late:
        lite.send("paid")
    finish(lite, "slow")
    assert waiting(lite) == ["shipped"]


def test_a_block_that_a_handler_is_undoing_waits_for_the_undo_alone(p, lite):
    with reminded(p):
        p.compensate()
        p.job("slow")
    record(lite, "a")
    start(lite, p)
    lite.advance("P1D")
    lite.send("paid")
    assert sorted(waiting(lite)) == ["open_timeout", "undo"]
    finish(lite, "undo")
    assert sorted(waiting(lite)) == ["shipped", "slow"]


@pytest.mark.parametrize("finished", [False, True])
def test_the_steps_of_a_block_and_of_a_handler_that_outlived_it_can_be_undone(p, lite, finished):
    with reminded(p):
        p.job("slow", undo="b")
        p.job("slower")
    with p.on_message("cancelled"):
        p.compensate()
    ran, id = record(lite, ["a", "b", "undo"]), start(lite, p)
    lite.advance("P1D")
    lite.send("paid")
    finish(lite, "slow")
    if finished:
        finish(lite, "slower")
    lite.send("cancelled")
    assert (ran, state(lite, id)) == (["a", "b", "undo"], "completed")


@pytest.mark.parametrize("loop_has_ended", [False, True])
def test_a_handler_that_has_outlived_its_iteration_undoes_that_iteration_alone(p, lite, loop_has_ended):
    p.job("a", undo="b")
    with p.block("Outer"), p.for_each("item", "[1, 2]"):
        p.job("a", undo="b")
        with p.receive("packed", key="item").on_message("withdrawn", key="item", interrupt=False):
            p.job("slow")
            p.compensate()
    p.receive("shipped")
    ran, id = record(lite, "ab"), start(lite, p)
    lite.send("withdrawn", key=1)
    lite.send("packed", key=1)
    if loop_has_ended:
        lite.send("packed", key=2)
    finish(lite, "slow")
    assert ran == ["a", "a1", "a2", "b1"]
    lite.cancel(id)


def test_an_undo_that_is_interrupted_in_a_handler_that_has_outlived_its_block_is_not_lost(p, lite):
    with reminded(p):
        p.job("slow")
        p.compensate()
    with p.on_message("cancelled"):
        p.compensate()
    record(lite, "a")
    id = start(lite, p)
    lite.advance("P1D")
    lite.send("paid")
    finish(lite, "slow")
    assert waiting(lite, kind="job") == ["undo"]
    lite.send("cancelled")
    finish(lite, "undo")
    assert state(lite, id) == "completed"
