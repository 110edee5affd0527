"""Which processes let their messages be delivered side by side: those in which none can lead to a wait for another."""

import pytest

from orchestrator.engine.links import waits_once
from tests.support import drawing as d
from tests.unit.bpmn.sketches import read_text


def wait(*content, id="wait"):
    return d.receive(id, "paid", *content)


def timeout(then):
    return d.chain(d.boundary("late", "wait", d.timer("PT1H")), then)


ONCE = {
    "no wait": d.row(d.job("work")),
    "one wait among jobs": d.row(d.job("before"), wait(), d.job("after")),
    "a wait with a timeout": [d.row(wait()), timeout(d.end())],
    "a parallel fan-out": d.row(wait(d.for_each("item", "=items"))),
}
AGAIN = {
    "two waits": d.row(wait(), wait(id="second")),
    "a sequential fan-out": d.row(d.scope("each", d.for_each("item", "=items", sequential=True), d.row(wait()))),
    "a flow back": [d.row(wait(), d.task("next")), d.link("next", "wait")],
    "a flow back from a boundary": [d.row(wait()), timeout("wait")],
    "a call": d.row(wait(), d.call("child", "other")),
    "a message start": d.chain(d.start("begin", d.on("message", "paid")), d.end()),
    "a condition": d.side_by_side([wait()], [d.catch("ready", d.when("=ok"))]),
    "an event sub-process": [d.row(wait()), d.handler("on", d.chain(d.start("s", d.timer("PT1H")), d.end()))],
}


@pytest.mark.parametrize("case", ONCE | AGAIN)
def test_only_a_single_wait_that_cannot_repeat_counts(case):
    [process] = read_text(d.bpmn(d.process("p", (ONCE | AGAIN)[case])).decode()).processes
    assert waits_once(process) == (case in ONCE)
