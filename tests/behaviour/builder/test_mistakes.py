"""Each mistake is reported at the line marked `# here`."""

from datetime import timedelta
from textwrap import dedent

import pytest

from orchestrator import ModelError
from orchestrator.builder import Process, constant

MISTAKES = {
    "A start comes before the first step": """
        p.job("a")
        p.start_on_message("placed")  # here
    """,
    "has this start already": """
        p.start_on_signal("s")
        p.start_on_signal("s")  # here
    """,
    "there are no variables yet": 'p.start_at("=due")  # here',
    "either an interval or cron": 'p.start_every("P1D", cron="@daily")  # here',
    "cannot limit cron": 'p.start_every(cron="@daily", times=2)  # here',
    'write "=due"': 'p.sleep_until("due")  # here',
    "2031-13-01": 'p.sleep_until("2031-13-01")  # here',
    "Nothing escalates": 'p.job("a").on_escalation()  # here',
    "begins with receive()": """
        with p.first_of():
            p.sleep(1)
            p.job("a")  # here
    """,
    "has no handlers and no undo": """
        with p.first_of():
            p.sleep(1)
            p.receive("a", undo="b")  # here
    """,
    "Only a branch of inclusive()": """
        with p.parallel():
            p.job("a")
            with p.branch(when="x"):  # here
                p.job("b")
    """,
    "else_() can never run": """
        with p.inclusive():
            p.job("a")
            with p.branch(when="x"):
                p.job("b")
            with p.else_():  # here
                p.job("c")
    """,
    "is not an ISO 8601 duration. Write PT15M": """
        paid = p.receive("paid")
        with paid.timeout("15 minutes"):  # here
            p.job("a")
    """,
    "The condition cannot be read": """
        with p.if_("a"):
            p.job("a")
        with p.elif_("total >"):  # here
            p.job("b")
    """,
    'The id "nap" is taken': """
        p.sleep("PT1M", id="nap")
        p.job("a", id="nap")  # here
    """,
    "celery.": 'p.job("a", undo="celery.chord")  # here',
    "The collection cannot be read": """
        with p.for_each("item", "items["):  # here
            p.job("a")
    """,
    "payload cannot be read": """
        p.receive("paid")
        p.conversation_key("order_id", payload="order..id")  # here
    """,
    "The variable cannot be read": """
        p.receive("paid")
        p.conversation_key("order..id", payload="id")  # here
    """,
    "the name of its message": 'p.receive("=a b (")  # here',
    "daily": """
        with p.every("daily"):  # here
            p.job("a")
    """,
    'no message "payed". It receives "paid"': """
        p.conversation_key("id", payload={"payed": "id"})  # here
        p.receive("paid")
    """,
    "applies to no message": 'p.conversation_key("id")  # here',
    "a conversation key already": """
        p.receive("paid")
        p.conversation_key("id")
        p.conversation_key("id")  # here
    """,
    "can never run": """
        p.end()
        p.job("a")  # here
    """,
    "leave() to leave only the block, or end(instance=True)": """
        with p.block("Open"):
            paid = p.receive("paid")
        with paid.timeout("P3D"):
            p.end("Unpaid")  # here
    """,
    "leave() to leave only the iteration": """
        with p.for_each("item", "items"), p.if_("item.missing"):
            p.end()  # here
    """,
    "leave() to leave only the handler": """
        p.receive("paid")
        with p.every("P1D"):
            p.end()  # here
    """,
    "leave() stands in no block": """
        with p.while_("open"):
            p.leave()  # here
    """,
    "runs no job": 'p.receive("paid").on_failure()  # here',
    "one of the two": 'p.receive("paid", into="payment", outputs={})  # here',
    "the name of one variable": 'p.receive("paid", into="order.payment")  # here',
    "To set a path": 'p.decide("fee", into="order.fee")  # here',
    "write constant('help@shop.example')": 'p.job("a", inputs={"to": "help@shop.example"})  # here',
    "write constant(3)": 'p.job("a", inputs={"copies": 3})  # here',
    "write constant('2031-10-10')": 'p.assign("due", "2031-10-10")  # here',
    "a set, which JSON cannot hold": "constant({1})  # here",
    "Write it after `with`": """
        p.receive("paid").timeout("P1D")  # here
        p.job("a")
    """,
    "right after the block of an if_": """
        with p.if_("a"):
            p.job("a")
        p.job("b")
        with p.else_():  # here
            p.job("c")
    """,
    "at least two": """
        with p.parallel():  # here
            p.job("a")
    """,
    "guards the whole process": """
        with p.block("Pay"):
            with p.timeout("P1D"):  # here
                pass
    """,
    "not finished": """
        with p.block("Pay"):
            p.to_bpmn()  # here
    """,
    "an expression in quotes": "p.if_(3 > 2)  # here",
    "Celery task or the name of one, not builtin_function": "p.job(print)  # here",
    "at least 1": 'p.job("a", attempts=0)  # here',
    "must map variables": 'p.job("a", inputs=["x"])  # here',
    "The message is empty": 'p.receive(" ")  # here',
    "control character": 'p.user_task("a\\0")  # here',
    "payload_key needs a key": 'p.receive("a", payload_key="id")  # here',
    "go together": 'p.for_each("item", "items", into="results")  # here',
    "not negative": "p.sleep(timedelta(days=-1))  # here",
    "A process's id": 'Process("my order")  # here',
}


def build(code):
    names = {"Process": Process, "constant": constant, "timedelta": timedelta, "p": Process("p")}
    exec(compile(dedent(code), "shop.py", "exec"), names)
    return names["p"].to_bpmn()


def marked_lines(code):
    return [number for number, line in enumerate(code.splitlines(), 1) if line.endswith("# here")]


@pytest.mark.parametrize(("words", "code"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_mistake_is_reported_at_its_line(words, code):
    with pytest.raises(ModelError) as caught:
        build(code)
    assert str(caught.value).startswith(f"shop.py:{marked_lines(code)[0]}: ")
    assert words in str(caught.value)


def test_all_errors_that_check_finds_are_reported_together():
    code = """
        p.sleep("soon")  # here
        p.job("a")
        p.job("orchestrator.prune")  # here
    """
    with pytest.raises(ModelError) as caught:
        build(code)
    assert [problem.line for problem in caught.value.problems] == marked_lines(code)


def test_a_warning_of_check_is_a_python_warning_at_its_line():
    code = """
        with p.for_each("item", "items"):
            p.receive("packed")  # here
    """
    with pytest.warns(UserWarning, match=r'receive task "Packed".* with the argument `key`') as caught:
        build(code)
    assert [(each.filename, each.lineno) for each in caught] == [("shop.py", *marked_lines(code))]
