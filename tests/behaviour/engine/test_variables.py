"""Where payloads and results are written, and who sees them."""

import pytest

from tests.behaviour.engine.observing import finish, keys, passed, run, variables
from tests.support.drawing import (
    boundary,
    bpmn,
    catch,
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
    script,
    start,
    task,
)

GO = on("message", "go")
POSITIONS = {
    "intermediate event": lambda **mapped: row(catch("c", GO, **mapped), job("after")),
    "receive task": lambda **mapped: row(receive("c", "go", **mapped), job("after")),
    "gateway arm": lambda **mapped: row(gateway("eventBased", "g"), catch("c", GO, **mapped), job("after")),
    "boundary event": lambda **mapped: [row(job("work")), chain(boundary("c", "work", GO, **mapped), job("after"))],
    "boundary path": lambda **mapped: [
        row(job("work")),
        chain(boundary("c", "work", GO, interrupts=False, **mapped), job("after")),
    ],
    "event sub-process": lambda **mapped: [
        row(job("work")),
        handler("h", chain(start("c", GO, **mapped), job("after"))),
    ],
    "side handler": lambda **mapped: [
        row(job("work")),
        handler("h", chain(start("c", GO, isInterrupting=False, **mapped), job("after"))),
    ],
}


def seen_by(box, job_type):
    return [waiter.variables for waiter in box.waiters(kind="job", name=job_type)]


@pytest.mark.parametrize("position", POSITIONS)
def test_a_payload_is_bound_in_its_own_iteration_at_every_catch(box, position):
    each = scope("each", POSITIONS[position](), for_each("item", '=["a", "b"]'))
    order = run(box, row(each), roots=[message("go", "=item")], n=0)
    box.send("go", {"n": 2}, key="b")
    box.send("go", {"n": 1}, key="a")
    assert [(seen["item"], seen["n"]) for seen in seen_by(box, "after")] == [("b", 2), ("a", 1)]
    assert variables(box, order) == {"n": 0}


@pytest.mark.parametrize("position", POSITIONS)
def test_output_mappings_write_only_their_targets_at_every_catch(lite, position):
    order = run(lite, POSITIONS[position](outputs={"kept": "=n"}))
    lite.send("go", {"n": 1})
    assert seen_by(lite, "after") == [variables(lite, order)] == [{"kept": 1}]


def test_a_start_payload_is_bound_before_the_keys_of_its_instance_are_evaluated(box):
    guard = handler("h", chain(start("stop", on("message", "stop")), end()))
    box.deploy(bpmn(process("p", chain(start("s", GO), job("after")), guard), message("stop", "=id")))
    box.send("go", {"id": "one"})
    box.send("go", {"id": "two"})
    assert keys(box) == ["one", "two"]
    assert seen_by(box, "after") == [{"id": "one"}, {"id": "two"}]


@pytest.mark.parametrize("position", ["boundary path", "side handler"])
def test_a_second_trigger_cannot_change_what_the_first_handler_reads(lite, position):
    order = run(lite, POSITIONS[position]())
    lite.send("go", {"n": 1})
    lite.send("go", {"n": 2})
    assert seen_by(lite, "after") == [{"n": 1}, {"n": 2}]
    assert variables(lite, order) == {"n": 2}


def test_a_write_goes_to_the_nearest_frame_that_has_the_name(lite):
    order = run(lite, row(scope("s", row(job("write"), job("read")), inputs={"x": "=1"})), x=0)
    finish(lite, "write", x=2, y=3)
    assert seen_by(lite, "read") == [{"x": 2, "y": 3}]
    assert variables(lite, order) == {"x": 0, "y": 3}


def test_an_output_mapping_writes_past_the_local_of_the_same_name(lite):
    order = run(lite, row(job("j", inputs={"x": "=x + 1"}, outputs={"x": "=x * 10", "o.b": "=y"})), x=1, o={"a": 1})
    finish(lite, "j", y=5)
    assert variables(lite, order) == {"x": 20, "o": {"a": 1, "b": 5}}


def test_parallel_results_are_published_at_the_end_and_the_last_finisher_wins(lite):
    each = scope("each", row(job("write"), job("read")), for_each("item", "=[1, 2]", output=("all", "=out")))
    order = run(lite, row(each), x=0)
    finish(lite, "write", x="first", only_first=True, out=1)
    finish(lite, "write", x="second")
    first, second = lite.waiters(name="read")
    assert second.variables == {"x": "second", "item": 2, "loopCounter": 2, "out": None}
    lite.complete(second.id)
    assert variables(lite, order) == {"x": 0}
    lite.complete(first.id)
    assert variables(lite, order) == {"x": "first", "only_first": True, "all": [1, None]}


def test_only_a_mapping_or_script_that_names_an_outer_variable_writes_through(lite):
    steps = script("add", "sum", "=sum + item"), script("new", "fresh", "=item"), job("hold", outputs={"last": "=item"})
    order = run(lite, row(scope("each", row(*steps), for_each("item", "=[1, 2]"))), sum=0, last=0)
    finish(lite, "hold")
    assert variables(lite, order) == {"sum": 3, "last": 1}


def test_an_inner_output_collection_stays_in_its_outer_iteration(lite):
    inner = task("inner", for_each("n", "=group", output=("doubled", "=n * 2")))
    outer = scope("outer", row(inner, job("read")), for_each("group", "=[[1, 2], [3]]"))
    order = run(lite, row(outer), doubled=[])
    assert [seen["doubled"] for seen in seen_by(lite, "read")] == [[2, 4], [6]]
    assert variables(lite, order) == {"doubled": []}


def test_a_sequential_iteration_sees_the_results_before_it(lite):
    run(lite, row(job("j", for_each("item", "=[1, 2]", sequential=True))))
    finish(lite, "j", x=1)
    assert seen_by(lite, "j") == [{"x": 1, "item": 2, "loopCounter": 2}]


def test_a_completion_condition_sees_its_iteration_and_cancelled_ones_publish_nothing(lite):
    loop = for_each("item", "=[1, 2, 3]", output=("all", "=item"), until="=enough = true")
    order = run(lite, row(scope("each", row(job("one"), job("two")), loop)))
    finish(lite, "one", lost=True, enough=True)
    finish(lite, "one")
    lite.complete(list(lite.waiters(name="two"))[1].id, {"enough": True})
    assert variables(lite, order) == {"enough": True, "all": [None, 2, None]}
    assert passed(lite, order, "each", event="cancelled") == ["each"] * 2


def test_numbers_are_exact_and_any_text_survives(box):
    big, text = 10**30 + 1, "nul\0 \ud800 😀" * 100
    order = run(box, row(script("s", "sum", "=[a + b, big + 1]"), job("hold")), a=0.1, b=0.2, big=big, text=text)
    finish(box, "hold", **{"\0": "\0"})
    assert variables(box, order) == {"a": 0.1, "b": 0.2, "big": big, "text": text, "sum": [0.3, big + 1], "\0": "\0"}


def test_a_dotted_output_merges_into_the_outer_object_and_not_into_a_local_of_its_name(lite):
    order = run(lite, row(job("work", inputs={"order.draft": "=1"}, outputs={"order.total": "=sum"})), order={"id": 7})
    finish(lite, "work", sum=3)
    assert variables(lite, order) == {"order": {"id": 7, "total": 3}}


def test_an_output_element_is_what_the_output_mapping_wrote_and_not_an_input_of_its_name(lite):
    each = for_each("item", "=[1]", output=("totals", "=total"))
    order = run(lite, row(job("work", each, inputs={"total": "=0"}, outputs={"total": "=sum"})))
    finish(lite, "work", sum=3)
    assert variables(lite, order) == {"totals": [3]}


def test_a_local_is_still_read_after_a_dotted_output_of_its_name(lite):
    outputs = {"order.paid": "=true", "order.line": "=order.line", "was_paid": "=order.paid"}
    order = run(lite, row(task("work", inputs={"order": "={line: 2}"}, outputs=outputs)), order={"id": 7})
    assert variables(lite, order) == {"order": {"id": 7, "paid": True, "line": 2}, "was_paid": True}


def test_without_an_outer_object_a_dotted_output_merges_into_the_local_one(lite):
    each = for_each("n", "=[1]", output=("lines", "=line"))
    order = run(lite, row(job("work", each, inputs={"line": "={id: n}"}, outputs={"line.total": "=sum"})))
    finish(lite, "work", sum=3)
    assert variables(lite, order) == {"lines": [{"id": 1, "total": 3}]}
