"""A track can go on at another element, and the scopes and joins around it follow."""

import pytest

from orchestrator import InvalidInput
from tests.behaviour.engine.observing import faults, finish, keys, only, passed, run, state, variables, waiting
from tests.support.drawing import (
    boundary,
    bpmn,
    call,
    chain,
    end,
    for_each,
    gateway,
    handler,
    job,
    message,
    on,
    process,
    receive,
    row,
    scope,
    side_by_side,
    start,
    timer,
    undone_by,
)


def move(box, element_id, to, **values):
    box.move(next(box.waiters(element_id=element_id)).id, to, values)


def deadline(id, activity):
    return chain(boundary(id, activity, timer("P1D")), end())


def branches(kind="parallel"):
    first = chain(start("begin"), job("before"), gateway(kind, "fork"), job("a"), gateway(kind, "join"), job("after"))
    return [first, chain("fork", job("b"), "join"), chain("after", end())]


def test_a_step_is_done_again_with_new_variables_and_takes_a_held_message(box):
    instance = run(box, row(receive("wait", "paid"), job("ship")), roots=message("paid", "=id"), id=1)
    box.send("paid", key=1)
    move(box, "ship", "wait", id=2)
    assert (keys(box), waiting(box)) == (["2"], ["wait"])
    moved = only(each for each in box.history(instance) if each.event == "moved")
    assert (moved.element_id, moved.detail) == ("ship", "wait")
    assert passed(box, instance, "ship", event="cancelled") == ["ship"]
    box.send("paid", key=3)
    move(box, "wait", "wait", id=3)
    assert waiting(box) == ["ship"]


def test_scopes_are_entered_with_their_inputs_and_events_and_left_with_all_in_them(lite):
    inner = scope("inner", row(job("passed_over"), job("deep")), inputs={"y": "=x + 1"})
    outer = scope("outer", row(inner), inputs={"x": "=n + 1"})
    first = scope("first", side_by_side(job("a"), job("b")))
    instance = run(lite, row(first, outer), deadline("first_late", "first"), deadline("outer_late", "outer"))
    move(lite, "a", "deep", n=1)
    assert waiting(lite) == ["outer_late", "deep"]
    assert only(lite.waiters(kind="job")).variables == {"n": 1, "x": 2, "y": 3}
    finish(lite, "deep")
    assert (state(lite, instance), variables(lite, instance)) == ("completed", {"n": 1})


def test_an_iteration_moves_alone_and_takes_its_loop_with_it_when_it_leaves(lite):
    lines = scope("lines", row(job("pick"), job("pack")), for_each("item", "=items"))
    run(lite, row(lines, job("ship")), items=[1, 2])
    move(lite, "pick", "pack")
    assert [(each.name, each.variables["item"]) for each in lite.waiters()] == [("pick", 2), ("pack", 1)]
    move(lite, "pack", "ship")
    assert waiting(lite) == ["ship"]


def test_a_called_instance_is_left_for_an_element_of_its_caller(lite):
    lite.deploy(bpmn(process("called", row(job("inner")))))
    run(lite, row(call("call", "called"), job("after")))
    move(lite, "inner", "after")
    assert (waiting(lite), only(lite.instances("called")).state) == (["after"], "cancelled")


def test_an_incident_is_left_behind(lite):
    run(lite, row(call("call", "missing"), job("after")))
    lite.move(only(lite.incidents()).id, "after")
    assert (waiting(lite), faults(lite)) == (["after"], [])


def test_coming_back_from_an_interrupting_handler_arms_it_again(lite):
    run(lite, row(job("work")), handler("stop", chain(start("stopped", on("message", "stop")), job("tidy"), end())))
    lite.send("stop")
    move(lite, "tidy", "work")
    assert waiting(lite) == ["stopped", "work"]


@pytest.mark.parametrize("kind", ["parallel", "inclusive"])
def test_one_branch_is_done_again_without_the_other_and_arrives_at_its_join(lite, kind):
    instance = run(lite, branches(kind))
    finish(lite, "before")
    move(lite, "a", "join")
    assert waiting(lite) == ["b", "join"]
    finish(lite, "b")
    move(lite, "after", "a")
    finish(lite, "a")
    finish(lite, "after")
    assert state(lite, instance) == "completed"


def test_a_scope_that_is_entered_on_one_branch_does_not_wait_for_the_other(lite):
    run(lite, row(job("first"), scope("block", branches())))
    move(lite, "first", "b")
    finish(lite, "b")
    assert waiting(lite) == ["after"]


@pytest.mark.parametrize("to", ["before", "after"])
@pytest.mark.parametrize("kind", ["parallel", "inclusive"])
def test_a_branch_leaves_its_join_once_the_others_have_arrived(lite, kind, to):
    run(lite, branches(kind))
    finish(lite, "before")
    with pytest.raises(InvalidInput, match=r'still at service task "b".*Move that one to "join" first'):
        move(lite, "a", to)
    move(lite, "b", "join")
    move(lite, "a", to)
    assert waiting(lite) == [to]


def test_an_inclusive_join_goes_on_when_the_branch_that_it_waits_for_is_moved_aside(lite):
    run(lite, branches("inclusive"), chain(boundary("late", "before", timer("P1D")), job("aside"), end()))
    finish(lite, "before")
    finish(lite, "a")
    move(lite, "b", "aside")
    assert waiting(lite) == ["aside", "after"]


def test_a_track_crosses_from_an_inner_branch_to_an_outer_one_that_has_ended(lite):
    inner = chain("fork", gateway("parallel", "split"), job("c"), gateway("parallel", "merge"), "join")
    run(lite, branches(), inner, chain("split", "merge"))
    finish(lite, "before")
    finish(lite, "a")
    move(lite, "c", "a")
    finish(lite, "a")
    finish(lite, "b")
    assert waiting(lite) == ["after"]


def test_a_join_that_was_skipped_waits_again_when_the_track_comes_back(lite):
    run(lite, branches())
    finish(lite, "before")
    finish(lite, "a")
    lite.skip(only(lite.waiters(kind="join")).id)
    with pytest.raises(InvalidInput, match="has gone on without this branch"):
        move(lite, "b", "after")
    with pytest.raises(InvalidInput, match="a branch has yet to reach it"):
        move(lite, "after", "before")
    move(lite, "after", "a")
    finish(lite, "b")
    finish(lite, "a")
    assert waiting(lite) == ["after"]


def test_a_refusal_says_what_to_do_and_changes_nothing(box):
    instance = run(
        box,
        row(job("work"), scope("lines", row(job("pick")), for_each("item", "=items"))),
        chain(boundary("late", "work", timer("P1D")), job("chase"), end()),
        handler("stop", chain(start("stopped", on("message", "stop")), job("tidy"), end())),
        undone_by("work", job("undo")),
    )
    before = list(box.waiters()), list(box.history(instance))
    for element_id, to, text in [
        ("work", "chas", 'no element "chas". Did you mean "chase"'),
        ("work", "pick", 'Move to "lines" itself'),
        ("work", "late", 'Move to "chase"'),
        ("work", "tidy", "Skip the waiter of its start event"),
        ("work", "stop", "begins only with its event"),
        ("work", "undo", "only as compensation"),
        ("stopped", "work", "the whole process"),
    ]:
        with pytest.raises(InvalidInput, match=text):
            move(box, element_id, to, n=1)
    assert (list(box.waiters()), list(box.history(instance))) == before


def test_a_suspended_instance_is_moved_and_migrated_before_it_goes_on(lite):
    def model(last):
        return row(job("first"), scope("block", row(job("second"), job(last))))

    instance = run(lite, model("old"))
    lite.suspend(instance)
    move(lite, "first", "old")
    lite.deploy(bpmn(process("p", model("new"))))
    assert 'about to begin at "old"' in only(lite.migrate(instance, dry_run=True).problems).message
    lite.migrate(instance, mapping={"old": "new"})
    lite.resume(instance)
    assert waiting(lite) == ["new"]
