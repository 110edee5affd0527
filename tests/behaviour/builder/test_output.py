"""Whatever is built is standard BPMN, with a place for everything."""

from functools import cache
from importlib.metadata import distribution

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from examples.approval import approval
from examples.order import order
from orchestrator import check
from orchestrator.bpmn.reading.layout import FLOW_NODES
from orchestrator.builder import Process

NAMES = st.sampled_from(["a", "A", "p", "start", "end", "1st", "注文", "a <b> & c", "from_a", "definitions"])
STEPS = st.tuples(
    st.sampled_from(["job", "receive", "user_task", "call", "send", "signal", "receive_signal", "escalate"]), NAMES
)
BLOCKS = st.sampled_from(
    ["if", "while", "parallel", "each", "timeout", "every", "message", "error", "inclusive", "first"]
)
PROGRAMS = st.recursive(STEPS, lambda inner: st.tuples(BLOCKS, inner, inner), max_leaves=10)


@cache
def schema():
    return etree.XMLSchema(
        file=distribution("SpiffWorkflow").locate_file("SpiffWorkflow/bpmn/parser/schema/BPMN20.xsd")
    )


def assert_standard(model):
    root = etree.fromstring(model)
    schema().assertValid(root)
    kinds = (*FLOW_NODES, "sequenceFlow", "association", "participant")
    placed = [each.get("bpmnElement") for each in root.iter("{*}BPMNShape", "{*}BPMNEdge")]
    assert sorted(placed) == sorted(each.get("id") for each in root.iter(*(f"{{*}}{kind}" for kind in kinds)))


def write(p, program):
    kind, first, *rest = program
    if kind == "job":
        p.job(first, undo=first, inputs={"x": "y"}, outputs={})
    elif kind == "receive":
        p.receive(first, key="item", payload_key="id", undo=first, into="got")
    elif not rest:
        getattr(p, kind)(first)
    elif kind == "if":
        with p.if_("x"):
            write(p, first)
        with p.elif_("y"):
            write(p, rest[0])
            p.throw("BAD")
    elif kind == "parallel":
        with p.parallel():
            for each in (first, *rest):
                with p.branch():
                    write(p, each)
    elif kind == "inclusive":
        with p.inclusive():
            for each in (first, *rest):
                with p.branch(when="x"):
                    write(p, each)
    elif kind == "first":
        with p.first_of():
            p.wait_until("x")
            for each in (first, *rest):
                with p.branch():
                    p.sleep_until("=due")
                    write(p, each)
    elif kind in ("while", "each"):
        with p.while_("x") if kind == "while" else p.for_each("item", "items", until="x"):
            write(p, first)
            write(p, rest[0])
    else:
        with p.block(kind) as step:
            write(p, first)
            with p.if_("x"):
                p.end(instance=True)
        method = {"message": "on_message", "error": "on_error"}.get(kind, kind)
        with getattr(step, method)("P1D"):
            write(p, rest[0])


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(PROGRAMS)
def test_any_program_is_valid_by_the_schema_and_has_no_stuck_join(program):
    p = Process("p")
    write(p, program)
    with p.timeout("P9D"):
        p.compensate()
    model = p.to_bpmn()
    assert_standard(model)
    assert not [each for each in check(model).problems if each.severity == "error" or "gateway" in each.message]


@pytest.mark.parametrize("process", [order, approval], ids=lambda process: process.id)
def test_the_examples_are_valid_by_the_schema_and_have_no_problems(process):
    assert_standard(process.to_bpmn())
    assert check(process.to_bpmn()).problems == ()


def test_building_again_gives_the_same_bytes():
    assert order.to_bpmn() == order.to_bpmn()


def test_ids_come_from_names_and_are_numbered_when_they_repeat(p):
    steps = [p.job("shop.charge"), p.job("bank.charge"), p.receive("order.paid"), p.user_task("2nd look"), p.job("p")]
    assert [step.id for step in steps] == ["charge", "charge_2", "order_paid", "_2nd_look", "p_2"]
