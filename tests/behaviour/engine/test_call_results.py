"""What a called process writes back."""

import pytest

from tests.behaviour.engine.observing import finish, only, run, variables
from tests.support.drawing import call, for_each, job, node, process, row, scope, script, side_by_side, xml

CHILD = [process("child", row(job("work")))]
ALL_IN_AND_OUT = [xml("camunda:in", variables="all"), xml("camunda:out", variables="all")]
CALLS = {
    "zeebe": call("c", "child"),
    "plain": node("callActivity", "c", calledElement="child"),
    "classic": node("callActivity", "c", calledElement="child", extensions=ALL_IN_AND_OUT),
    "classic with a mapping": node(
        "callActivity",
        "c",
        calledElement="child",
        extensions=[*ALL_IN_AND_OUT, xml("camunda:out", sourceExpression="${status == 'new'}", target="done")],
    ),
}


@pytest.mark.parametrize("spelling", CALLS)
@pytest.mark.parametrize("size", [1, 999], ids=["small", "large"])
def test_a_call_keeps_what_a_parallel_branch_has_written_meanwhile(lite, spelling, size):
    order = run(lite, side_by_side(CALLS[spelling], job("approve")), roots=CHILD, status="new", note="a" * size, n=1)
    finish(lite, "approve", status="approved", note="b")
    finish(lite, "work", **only(lite.waiters()).variables | {"n": 2, "done": True})
    assert variables(lite, order) == {"status": "approved", "note": "b", "n": 2, "done": True}


def test_a_change_to_null_or_to_another_type_comes_back(box):
    order = run(box, row(call("c", "child")), roots=CHILD, a=1, b=1)
    finish(box, "work", a=None, b=True)
    assert [repr(value) for value in variables(box, order).values()] == ["None", "True"]


def test_an_output_mapping_reads_a_variable_that_the_called_process_left_alone(lite):
    calling = call("c", "child", outputs={"then": "=status"})
    order = run(lite, side_by_side(calling, job("approve")), roots=CHILD, status="new")
    finish(lite, "approve", status="approved")
    finish(lite, "work")
    assert variables(lite, order) == {"status": "approved", "then": "new"}


def test_a_call_in_a_parallel_iteration_hides_no_outer_variable(lite):
    steps = row(call("c", "child"), script("add", "total", "=total + item"))
    order = run(lite, row(scope("each", steps, for_each("item", "=[1, 2]"))), roots=CHILD, total=0)
    finish(lite, "work")
    finish(lite, "work")
    assert variables(lite, order) == {"total": 3}


def test_nested_calls_bring_back_only_the_innermost_change(lite):
    roots = [*CHILD, process("middle", row(call("inner", "child")))]
    order = run(lite, side_by_side(call("c", "middle"), job("approve")), roots=roots, status="new", n=1)
    finish(lite, "approve", status="approved")
    finish(lite, "work", n=2)
    assert variables(lite, order) == {"status": "approved", "n": 2}
