"""Compensation and transactions."""

import pytest

from orchestrator import check, current_job
from orchestrator.engine.state.tree import PAGE
from tests.behaviour.engine.observing import faults, finish, only, passed, run, state, variables, waiting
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
    node,
    on,
    process,
    receive,
    row,
    scope,
    script,
    side_by_side,
    start,
    task,
    throw,
    timer,
    undone_by,
    when,
)


def undoable(*names):
    return [undone_by(name, job(f"un{name}", type="undo")) for name in names]


def undo_all(box, shown="element"):
    """Complete handlers for as long as there are any, and there must never be two."""
    undone = []
    while handlers := list(box.waiters(name="undo")):
        current = only(handlers)
        undone.append(current.element_id if shown == "element" else current.variables[shown])
        box.complete(current.id)
    return undone


def test_handlers_run_one_at_a_time_in_reverse_order_of_completion_across_iterations(box):
    each = scope("each", row(job("a"), job("b")), undoable("a", "b"), for_each("item", "=[1, 2]"))
    order = run(box, row(each, throw("t", compensate())))
    for name, position, mark in [("a", 1, "a2"), ("a", 0, "a1"), ("b", 0, "b2"), ("b", 0, "b1")]:
        box.complete(list(box.waiters(name=name))[position].id, {"mark": mark})
    assert undo_all(box, "mark") == ["b1", "b2", "a1", "a2"]
    assert state(box, order) == "completed"


def test_a_handler_has_the_variables_that_its_activity_ended_with(lite):
    steps = script("a", "x", "=1", inputs={"local": "=7"}), script("later", "x", "=2"), throw("t", compensate())
    order = run(lite, row(*steps), undoable("a"))
    assert only(lite.waiters()).variables == {"x": 1, "local": 7}
    finish(lite, "undo", refunded=True)
    assert variables(lite, order) == {"x": 2, "refunded": True}


@pytest.mark.parametrize("outer", [{}, {"item": "outer", "loopCounter": 9}])
@pytest.mark.parametrize(
    "loop",
    [
        lambda each: (job("a", each), undoable("a")),
        lambda each: (scope("each", row(job("a")), undoable("a"), each), []),
        lambda each: (scope("each", row(scope("inner", row(job("a")), undoable("a"))), each), []),
    ],
    ids=["the activity", "its scope", "a scope further out"],
)
def test_a_handler_does_not_publish_the_locals_of_an_iteration_that_has_ended(lite, loop, outer):
    activity, handlers = loop(for_each("item", "=[1]", output=("prices", "=price")))
    order = run(lite, row(job("before"), activity, throw("t", compensate())), handlers)
    finish(lite, "before", **outer)
    finish(lite, "a", price=5, status="charged")
    finish(lite, "undo", **only(lite.waiters()).variables | {"status": "refunded"})
    assert variables(lite, order) == outer | {"prices": [5], "status": "refunded"}


def test_a_handler_inside_a_running_iteration_writes_to_its_locals(lite):
    steps = row(job("a"), throw("t", compensate()))
    order = run(lite, row(scope("each", steps, undoable("a"), for_each("item", "=[1]", output=("prices", "=price")))))
    finish(lite, "a", price=5)
    finish(lite, "undo", price=0)
    assert variables(lite, order) == {"prices": [0]}


def test_a_throw_can_name_one_activity_and_nothing_is_undone_twice(lite):
    run(
        lite,
        row(*map(task, "abc"), throw("one", compensate("b")), throw("rest", compensate()), throw("none", compensate())),
        undoable(*"abc"),
    )
    assert undo_all(lite) == ["unb", "unc", "una"]


def test_a_throw_reaches_only_its_own_scope(lite):
    inside = scope("s", chain(start("in"), task("b"), end("e", compensate())), undoable("b"))
    run(lite, row(task("a"), inside), undoable("a"))
    assert undo_all(lite) == ["unb"]


def test_the_handler_of_a_scope_replaces_those_inside_it(lite):
    run(lite, row(scope("s", row(task("a")), undoable("a")), throw("t", compensate())), undoable("s"))
    assert undo_all(lite) == ["uns"]


@pytest.mark.parametrize(
    ("thrown", "expected"), [(None, ["own"]), (compensate(), ["own", "unb", "una"]), (compensate("a"), ["own", "una"])]
)
def test_a_compensation_event_sub_process_chooses_what_to_undo_and_leaves_nothing_behind(lite, thrown, expected):
    handling = handler("h", chain(start("c", compensate()), job("own", type="undo"), throw("inner", thrown)))
    order = run(
        lite,
        row(scope("s", row(task("a"), task("b")), undoable("a", "b"), handling), throw("t", compensate())),
        big="x" * 999,
    )
    assert (undo_all(lite), state(lite, order)) == (expected, "completed")


def test_cancelling_during_a_compensation_event_sub_process_leaves_nothing_behind(lite):
    handling = handler("h", chain(start("c", compensate()), job("own")))
    order = run(lite, row(scope("s", row(task("a")), undoable("a"), handling), throw("t", compensate())))
    lite.cancel(order)
    assert passed(lite, order, "own", event="cancelled") == ["own"]


def test_an_error_handler_undoes_the_scope_around_it(lite):
    handling = handler("h", chain(start("c", on("error")), end("t", compensate())))
    run(lite, row(task("a"), job("b")), undoable("a", "b"), handling)
    lite.throw(only(lite.waiters()).id, "boom")
    assert undo_all(lite) == ["una"]


@pytest.mark.parametrize(("interrupted", "expected"), [(None, []), (True, [3, 1])])
def test_the_steps_of_a_cancelled_fan_out_are_undone_only_on_request(box, interrupted, expected):
    each = scope("each", row(job("a"), job("hold")), undoable("a"), for_each("item", "=[1, 2, 3]"))
    order = run(
        box, row(each), chain(boundary("late", "each", timer("PT1M")), throw("t", compensate(interrupted=interrupted)))
    )
    for waiter in list(box.waiters(name="a"))[::2]:
        box.complete(waiter.id)
    finish(box, "hold")
    box.advance(60)
    assert (undo_all(box, "item"), state(box, order)) == (expected, "completed")


def test_a_job_that_a_worker_had_begun_is_undone_once_it_has_ended(box):
    events = []

    def book():
        box.set_variables(only(box.instances()).id, {"stop": True})
        events.append(("still booking", waiting(box, name="undo")))

    box.handlers |= {"book": book, "undo": lambda: events.append("undone")}
    interruption = chain(boundary("b", "book", when("=stop")), throw("t", compensate(interrupted=True)))
    order = run(box, row(job("book")), undoable("book"), interruption)
    assert (events, state(box, order)) == ([("still booking", []), "undone"], "completed")


def test_more_records_than_a_page_cross_scopes_and_are_undone_in_order(sandboxes):
    box, undone = sandboxes(chunk_size=150), []
    box.handlers["undo"] = lambda item: undone.append(item)
    inner = scope("s", row(task("a", for_each("item", "=items"))), undoable("a"))
    run(box, row(inner, throw("t", compensate())), items=list(range(PAGE + 5)))
    assert undone == list(range(PAGE + 5))[::-1]


def test_a_failed_handler_holds_the_rest_until_it_is_retried(lite):
    run(lite, row(task("a"), task("b"), throw("t", compensate())), undoable("a", "b"))
    lite.throw(only(lite.waiters()).id, "boom")
    assert (faults(lite), waiting(lite)) == ([("unb", "uncaught_error")], [])
    lite.retry(only(lite.incidents()).id)
    assert undo_all(lite) == ["unb", "una"]


def test_a_handler_can_be_a_loop_a_scope_or_a_call(lite):
    handlers = (
        undone_by("a", job("una", for_each("i", "=[1, 2]", sequential=True), type="undo")),
        undone_by("b", scope("unb", row(job("inside", type="undo")))),
        undone_by("c", call("unc", "child")),
    )
    order = run(
        lite,
        row(*map(task, "abc"), throw("t", compensate())),
        handlers,
        roots=[process("child", row(job("called", type="undo")))],
    )
    assert (undo_all(lite), state(lite, order)) == (["called", "inside", "una", "una"], "completed")


def test_a_cancelled_transaction_stops_its_tracks_undoes_its_steps_and_leaves_by_its_border(box):
    inside = side_by_side([task("a"), task("b"), end("e", on("cancel"))], job("open")), undoable("a", "b", "open")
    run(
        box,
        row(node("transaction", "tx", inside), job("success")),
        chain(boundary("c", "tx", on("cancel")), job("cancelled")),
    )
    assert waiting(box) == ["unb"]
    assert (undo_all(box), waiting(box)) == (["unb", "una"], ["cancelled"])


def test_an_error_leaves_a_transaction_without_undoing_it(lite):
    inside = chain(start("in"), task("a"), end("e", on("error", "boom"))), undoable("a")
    run(lite, row(node("transaction", "tx", inside)), chain(boundary("c", "tx", on("error")), job("failed")))
    assert waiting(lite) == ["failed"]


def test_check_warns_of_a_cancellation_that_nothing_catches():
    report = check(bpmn(process("p", row(node("transaction", "tx", chain(start("in"), end("e", on("cancel"))))))))
    assert "cancel boundary event" in only(report.problems).message


def test_a_called_handler_returns_what_it_has_changed_and_not_the_old_values_that_it_got(lite):
    steps = task("a", for_each("item", "=[1]")), script("later", "x", "=2"), throw("t", compensate())
    order = run(
        lite, row(*steps), undone_by("a", call("una", "child")), roots=[process("child", row(job("undo")))], x=1, y=1
    )
    finish(lite, "undo", y=True)
    assert variables(lite, order) == {"x": 2, "y": True}
    assert variables(lite, order)["y"] is True


def test_a_throw_passes_over_more_records_than_a_chunk_to_find_its_activity(sandboxes):
    box = sandboxes(chunk_size=20)
    run(
        box,
        row(task("a"), task("b", for_each("i", "=for i in 1..70 return i")), throw("t", compensate("a"))),
        undoable("a", "b"),
    )
    assert undo_all(box) == ["una"]


def test_no_event_sub_process_can_turn_a_cancelled_transaction_into_a_success(lite):
    late = handler("h", chain(start("late", timer("PT1M")), end()))
    inside = chain(start("in"), task("a"), end("e", on("cancel"))), undoable("a"), late
    order = run(lite, row(node("transaction", "tx", inside)), boundary("c", "tx", on("cancel")))
    lite.advance(60)
    assert (undo_all(lite), passed(lite, order, "h", "tx", "c")) == (["una"], ["c"])


def test_a_receive_task_that_started_its_instance_can_be_undone(lite):
    lite.deploy(
        bpmn(process("p", chain(receive("r", "open", instantiate=True), throw("t", compensate())), undoable("r")))
    )
    lite.send("open", {"n": 1})
    assert undo_all(lite, "n") == [1]


def test_a_handler_can_time_out_and_the_rest_are_still_undone(lite):
    giving_up = chain(boundary("late", "unb", timer("PT1M")), task("note"), end()), undoable("note")
    order = run(lite, row(task("a"), task("b"), throw("t", compensate())), undoable("a", "b"), giving_up)
    lite.advance(60)
    assert (undo_all(lite), state(lite, order)) == (["una"], "completed")


def undoing_on_message():
    return handler("h", chain(start("stop", on("message", "stop")), throw("again", compensate())))


@pytest.mark.parametrize("done", [0, 1, 2])
def test_the_next_throw_runs_the_handlers_that_an_interrupted_one_had_not_finished(lite, done):
    order = run(lite, row(*map(task, "abc"), throw("t", compensate())), undoable(*"abc"), undoing_on_message())
    for _ in range(done):
        finish(lite, "undo")
    lite.send("stop")
    assert (undo_all(lite), state(lite, order)) == (["unc", "unb", "una"][done:], "completed")


@pytest.mark.parametrize(("thrown", "expected"), [(compensate(), ["unb", "una"]), (compensate("b"), ["unb"])])
def test_what_an_interrupted_throw_owed_is_undone_from_outside_its_interrupted_scopes(lite, thrown, expected):
    inner = scope("inner", row(task("a"), task("b"), throw("t", thrown)), undoable("a", "b"))
    late = chain(boundary("late", "outer", timer("PT1M")), throw("again", compensate()))
    order = run(lite, row(scope("outer", row(task("c"), inner), undoable("c"))), late)
    lite.advance(60)
    assert (undo_all(lite), state(lite, order)) == (expected, "completed")


def test_a_handler_with_an_incident_is_run_again_after_an_interruption(lite):
    run(lite, row(task("a"), throw("t", compensate())), undoable("a"), undoing_on_message())
    lite.throw(only(lite.waiters(name="undo")).id, "boom")
    lite.send("stop")
    assert (faults(lite), undo_all(lite)) == ([], ["una"])


def test_a_handler_whose_result_cannot_be_stored_is_not_run_again_after_an_interruption(lite):
    runs = []
    lite.handlers["undo"] = lambda: runs.append("undo") or {"receipt": object()}
    order = run(lite, row(task("a"), throw("t", compensate())), undoable("a"), undoing_on_message())
    lite.send("stop")
    assert (runs, state(lite, order)) == (["undo"], "completed")


@pytest.mark.parametrize(("fails", "expected"), [(False, ["unb", "una"]), (True, ["unb", "unb", "una"])])
def test_a_handler_that_is_interrupted_on_its_worker_runs_again_only_if_it_fails(box, fails, expected):
    runs, beside = [], []

    def undo():
        runs.append((current_job().element_id, current_job().idempotency_key))
        if len(runs) == 1:
            box.set_variables(only(box.instances()).id, {"stop": True})
            beside.extend(waiting(box, kind="job"))
            if fails:
                raise ConnectionError

    box.handlers["undo"] = undo
    steps = scope("s", row(task("a"), task("b"), throw("t", compensate())), undoable("a", "b"))
    order = run(box, row(steps), chain(boundary("stopped", "s", when("=stop")), throw("again", compensate())))
    assert ([element for element, _ in runs], beside, state(box, order)) == (expected, [], "completed")
    assert len(set(runs)) == 2


def test_an_interrupted_compensation_event_sub_process_goes_on_with_the_steps_that_are_left(lite):
    handling = handler("own", chain(start("c", compensate()), throw("inner", compensate())))
    steps = scope("s", row(task("a"), task("b")), undoable("a", "b"), handling)
    order = run(lite, row(steps, throw("t", compensate())), undoing_on_message())
    finish(lite, "undo")
    lite.send("stop")
    assert (undo_all(lite), state(lite, order)) == (["una"], "completed")


def test_a_handler_whose_error_is_caught_is_not_run_again(lite):
    handling = handler("h", chain(start("c", on("error")), throw("again", compensate())))
    run(lite, row(task("a"), task("b"), throw("t", compensate())), undoable("a", "b"), handling)
    lite.throw(only(lite.waiters()).id, "boom")
    assert undo_all(lite) == ["una"]


def test_a_handler_that_has_timed_out_is_not_run_by_a_later_throw(lite):
    steps = row(task("a"), throw("t", compensate()), throw("again", compensate()))
    order = run(lite, steps, undoable("a"), boundary("late", "una", timer("PT1M")))
    lite.advance(60)
    assert state(lite, order) == "completed"


def test_throws_from_parallel_branches_take_turns_and_none_goes_on_early(lite):
    branches = [chain("fork", throw(f"t{n}", compensate()), job(f"after{n}")) for n in range(3)]
    run(lite, chain(start("s"), *map(task, "abc"), node("parallelGateway", "fork")), branches, undoable(*"abc"))
    for name in ("unc", "unb", "una"):
        assert waiting(lite) == [name]
        finish(lite, "undo")
    assert sorted(waiting(lite)) == ["after0", "after1", "after2"]


def test_a_throw_takes_over_when_the_one_before_it_is_interrupted(lite):
    inside = (
        chain(start("go", on("message", "go"), isInterrupting=False), node("parallelGateway", "fork")),
        chain("fork", throw("first", compensate())),
        chain("fork", receive("r", "stop"), end("e", on("terminate"))),
    )
    steps = row(task("a"), task("b"), job("hold"), throw("second", compensate()))
    order = run(lite, steps, undoable("a", "b"), handler("h", inside))
    lite.send("go")
    finish(lite, "hold")
    assert waiting(lite, name="undo") == ["unb"]
    lite.send("stop")
    assert (undo_all(lite), state(lite, order)) == (["unb", "una"], "completed")


def test_cancelling_an_instance_with_throws_in_turn_leaves_nothing_behind(box):
    branches = [chain("fork", throw(f"t{n}", compensate())) for n in range(2)]
    steps = chain(start("s"), task("a"), node("parallelGateway", "fork"))
    order = run(box, steps, branches, undoable("a"), big="x" * 999)
    box.cancel(order)
    assert state(box, order) == "cancelled"
