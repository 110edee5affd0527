"""`cancel(compensate=True)` undoes what has completed, and then cancels."""

import pytest

from orchestrator import InvalidInput
from tests.behaviour.engine.observing import finish, only, passed, run, state, waiting
from tests.support.drawing import (
    boundary,
    bpmn,
    call,
    chain,
    compensate,
    end,
    for_each,
    handler,
    job,
    on,
    process,
    receive,
    row,
    scope,
    start,
    task,
    throw,
    timer,
    undone_by,
)


def undoable(*ids):
    return [undone_by(id, job(f"undo_{id}", retries=1)) for id in ids]


def saga(*steps):
    return [row(task("a"), task("b"), *steps, receive("wait", "paid")), undoable("a", "b")]


def undo_all(box):
    """Complete each job as it is offered, and return them in order."""
    done = []
    while jobs := list(box.waiters(kind="job")):
        done.append(jobs[0])
        box.complete(jobs[0].id)
    return done


def test_all_waits_end_and_the_handlers_run_latest_first(box):
    stop = handler("stop", chain(start("stopped", on("message", "stop")), end()))
    instance = run(box, saga(), stop, chain(boundary("late", "wait", timer("P1D")), end()))
    box.cancel(instance, compensate=True)
    first = only(box.waiters())
    box.cancel(instance, compensate=True)
    assert (list(box.waiters()), state(box, instance)) == ([first], "active")
    assert "is being cancelled" in box.explain_instance(instance).reason
    assert [each.name for each in undo_all(box)] == ["undo_b", "undo_a"]
    events = [each.event for each in box.history(instance) if each.element_id == "p"]
    assert (state(box, instance), events) == ("cancelled", ["started", "compensating", "cancelled"])


def test_an_instance_with_nothing_to_undo_is_cancelled_at_once(lite):
    lite.deploy(bpmn(process("called", row(job("work")))))
    with lite.outage():
        lite.cancel(run(lite, row(call("call", "called"))), compensate=True)
        assert [each.state for each in lite.instances()] == ["cancelled", "cancelled"]


def test_running_iterations_and_called_instances_are_undone_from_the_inside(lite):
    lite.deploy(bpmn(process("leaf", row(task("d"), job("work")), undoable("d"))))
    lite.deploy(bpmn(process("called", row(task("c"), call("call", "leaf")), undoable("c"))))
    lines = scope("lines", row(task("line"), call("call", "called")), undoable("line"), for_each("item", "=items"))
    lite.cancel(run(lite, saga(lines), items=[1, 2]), compensate=True)
    done = [(each.name[5:], each.variables.get("item")) for each in undo_all(lite)]
    assert done == [("d", 1), ("d", 2), ("c", 1), ("c", 2), ("line", 2), ("line", 1), ("b", None), ("a", None)]
    assert {each.state for each in lite.instances()} == {"cancelled"}


def test_a_compensation_that_is_running_loses_no_handler_and_repeats_none_that_has_ended(lite):
    instance = run(lite, saga(throw("undo", compensate())))
    finish(lite, "undo_b")
    lite.cancel(instance, compensate=True)
    assert ([each.name for each in undo_all(lite)], state(lite, instance)) == (["undo_a"], "cancelled")


def test_a_failed_handler_is_skipped_but_not_left(lite):
    instance = run(lite, saga())
    lite.cancel(instance, compensate=True)
    lite.fail(only(lite.waiters()).id, "down")
    with pytest.raises(InvalidInput, match="cannot leave a compensation handler"):
        lite.move(only(lite.incidents()).id, "wait")
    lite.skip(only(lite.incidents()).id)
    assert waiting(lite) == ["undo_a"]


def test_a_plain_cancel_gives_up_the_remaining_handlers(lite):
    lite.deploy(bpmn(process("called", saga())))
    instance = run(lite, saga(call("call", "called")))
    lite.cancel(instance, compensate=True)
    lite.cancel(instance)
    assert ({each.state for each in lite.instances()}, waiting(lite)) == ({"cancelled"}, [])


def test_a_handler_is_mended_by_a_migration(lite):
    instance = run(lite, saga())
    lite.cancel(instance, compensate=True)
    mended = [undone_by(id, job(f"undo_{id}", type="mended")) for id in "ab"]
    lite.deploy(bpmn(process("p", saga()[0], mended)))
    lite.migrate(instance)
    assert ([each.name for each in undo_all(lite)], state(lite, instance)) == (["mended", "mended"], "cancelled")


def test_a_suspended_instance_is_undone_with_the_job_that_ended_meanwhile(box):
    instance = run(box, saga(job("c")), undoable("c"))
    box.suspend(instance)
    finish(box, "c")
    box.handlers.update(dict.fromkeys(["undo_a", "undo_b", "undo_c"], lambda: None))
    box.cancel(instance, compensate=True)
    assert passed(box, instance, "wait", *box.handlers) == ["undo_c", "undo_b", "undo_a"]
    assert state(box, instance) == "cancelled"


def test_a_batch_undoes_each_instance(lite):
    instances = [run(lite, saga()), lite.start("p")]
    assert lite.batch(lite.cancel_all("p", compensate=True)).succeeded == 2
    assert (len(undo_all(lite)), {state(lite, each) for each in instances}) == (4, {"cancelled"})
