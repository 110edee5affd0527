"""Which span goes into which trace, also where one transaction serves many instances."""

import asyncio
import subprocess
import sys
from collections import Counter
from datetime import timedelta

import pytest
from celery import Celery, group
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased
from sqlalchemy import event, select

from orchestrator import AsyncClient
from orchestrator.builder import Process
from orchestrator.canvas import sleep
from orchestrator.models import tables
from orchestrator.models.hooks import Before
from orchestrator.service.jobs import batches, next_job, pace
from orchestrator.testing import Sandbox
from tests.support.manual_sandbox import Death, die

SECRET = "4111-1111"


class Spans:
    """Turns tracing on, for one test."""

    def __init__(self, monkeypatch, **options):
        self._exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False, **options)
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
        self.own = provider.get_tracer("test").start_as_current_span

    def all(self):
        return self._exporter.get_finished_spans()

    def named(self, name):
        return [each for each in self.all() if each.name == name]

    def below(self, parent):
        """Sorted, and each with what is below it, if anything."""
        children = [each for each in self.all() if each.parent and each.parent.span_id == parent.context.span_id]
        return sorted(((each.name, inner) if (inner := self.below(each)) else each.name for each in children), key=str)


@pytest.fixture
def spans(monkeypatch):
    return Spans(monkeypatch)


def links(span):
    return [each.context.span_id for each in span.links]


def deploy(box):
    order, child = Process("order"), Process("child")
    order.job("charge")
    order.receive("paid", key="number")
    order.call("child")
    child.sleep("PT1H")
    box.deploy(order.to_bpmn())
    box.deploy(child.to_bpmn())


def test_one_trace_has_an_instances_jobs_waits_and_calls_and_none_of_its_data(box, spans):
    def charge(card):
        with spans.own("bank"):
            pass
        if len(spans.named("bank")) == 1:
            raise ValueError(card)

    box.handlers["charge"] = charge
    deploy(box)
    with spans.own("checkout") as checkout:
        id = box.start("order", {"card": SECRET, "number": SECRET}, business_key=SECRET)
    box.advance("PT1H")
    with spans.own("webhook") as webhook:
        message = box.send("paid", {"card": SECRET}, key=SECRET)
    box.advance("PT1H")

    job, child = ("job charge", ["bank"]), ("start child", ["instance child", "wait sleep"])
    assert spans.below(checkout) == [("start order", [job, job, child, "deliver paid", "instance order", "wait paid"])]
    assert spans.below(webhook) == ["send paid"]
    [sent], [delivery], [nap] = (spans.named(each) for each in ("send paid", "deliver paid", "wait sleep"))
    assert links(delivery) == [sent.context.span_id]
    assert [delivery.attributes[f"orchestrator.{each}_id"] for each in ("instance", "message")] == [id, message]
    assert timedelta(microseconds=(nap.end_time - nap.start_time) / 1000) == timedelta(hours=1)
    assert [each.attributes.get("error.type") for each in spans.named("job charge")] == ["ValueError", None]
    assert not any(SECRET in each.to_json() for each in spans.all())


def test_what_an_instance_sends_starts_others_in_its_trace(box, spans):
    sender, listener = Process("sender"), Process("listener")
    sender.send("placed")
    sender.signal("news")
    listener.start_on_message("placed")
    listener.start_on_signal("news")
    listener.throw("UNCAUGHT")
    box.deploy(listener.to_bpmn())
    box.deploy(sender.to_bpmn())
    box.start("sender")

    def started(name):
        return [("start listener", [f"deliver {name}", "incident throw_uncaught"])]

    [root] = spans.named("start sender")
    assert spans.below(root) == [
        ("send placed", started("placed")),
        ("signal news", started("news")),
        "instance sender",
    ]


def test_a_held_message_one_for_each_and_a_signal_link_to_their_senders(box, spans):
    process = Process("p")
    process.receive("early", key="number")
    process.receive("all")
    process.receive_signal("news")
    process.user_task("Check")
    box.deploy(process.to_bpmn())
    for number in (1, 2):
        box.send("early", key=number)
        box.start("p", {"number": number})
    box.send("all", on_many="each")
    box.signal("news")
    with spans.own("click") as click:
        box.complete(next(box.waiters()).id)

    for name, verb, copies in (("early", "send", 1), ("all", "send", 2), ("news", "signal", 2)):
        senders = [[each.context.span_id] for each in spans.named(f"{verb} {name}")] * copies
        assert [links(each) for each in spans.named(f"deliver {name}")] == senders
    assert [links(each) for each in spans.named("wait check")] == [[click.context.span_id]]


def test_a_canvas_is_one_trace(spans):
    app = Celery(set_as_current=False)

    @app.task(name="add", shared=False)
    def add(a, b):
        return a + b

    with Sandbox() as box, spans.own("view") as view:
        box.handlers["add"] = add
        run = box.run(add.s(1, 2) | sleep("PT1M") | group(add.s(1), add.s(2)), name="sums")
        box.advance("PT1M")
        assert box.result(run) == [4, 5]
    [(start, below)] = spans.below(view)
    assert (start, [each.split()[0] for each in below]) == ("start sums", ["instance", "job", "job", "job", "wait"])


@pytest.mark.usefixtures("like_workers")
def test_batches_keep_each_job_and_delivery_in_its_own_trace(stack, spans, monkeypatch):
    monkeypatch.setattr(next_job, "LONGEST_RUN", 3600)
    monkeypatch.setattr(batches, "LONGEST_WAIT", 3600)
    monkeypatch.setattr(pace.Pace, "batch_size", lambda self, job_type: 5)
    quick, waiting, running = Process("quick"), Process("waiting"), []
    quick.job("charge")
    waiting.receive("paid", key="number")
    waiting.receive_signal("news")

    def charge(number):
        with spans.own(f"bank {number}"):
            running.append(sum(each.running for each in stack.waiters(kind="job")))

    stack.handlers["charge"], stack.at_once = charge, {"charge"}
    for process in (quick, waiting):
        stack.deploy(process.to_bpmn())
        for number in range(10):
            stack.start(process.id, {"number": number})
    stack.work()
    for number in range(10):
        stack.send("paid", key=number)
    stack.signal("news")
    commits = []
    event.listen(stack._store.database.engine, "commit", commits.append)
    stack.run(stack.queue.pop())
    stack.work()

    assert (max(running), len(commits) < 10) == (5, True)
    for number, (job, wait, sent) in enumerate(
        zip(*map(spans.named, ("start quick", "start waiting", "send paid")), strict=True)
    ):
        assert spans.below(job) == [("job charge", [f"bank {number}"]), "instance quick"]
        assert spans.below(wait) == ["deliver news", "deliver paid", "instance waiting", "wait news", "wait paid"]
        [delivery] = [each for each in spans.named("deliver paid") if each.context.trace_id == wait.context.trace_id]
        assert links(delivery) == [sent.context.span_id]


def test_a_step_that_is_rolled_back_leaves_no_span(stack, spans):
    deploy(stack)
    stack.handlers["charge"] = lambda: None
    stack.started("order", {"number": 1})
    stack.send("paid", key=1)
    [wakeup] = stack.queue
    with pytest.raises(Death), stack.before(Before.COMMIT, die):
        stack.run(wakeup)
    assert spans.named("deliver paid") == []
    stack.work()
    assert [len(spans.named(each)) for each in ("deliver paid", "wait paid", "start child")] == [1, 1, 1]


def test_tracing_adds_no_statement_and_without_it_no_context_is_stored(stack, monkeypatch):
    def run(number):
        statements.clear()
        stack.started("order", {"number": number})
        stack.send("paid", key=number)
        stack.signal("news")
        stack.work()
        return len(statements)

    def stored():
        columns = [each.c.trace_context for each in (tables.instances, tables.messages, tables.signals)]
        rows = stack._store.read(lambda tx: [row for each in columns for row in tx.all(select(each))])
        return Counter(len(context) for (context,) in rows if context is not None)

    deploy(stack)
    stack.handlers["charge"], statements = lambda: None, []
    event.listen(stack._store.database.engine, "before_cursor_execute", lambda *_: statements.append(1))
    run(0)
    untraced = run(1)
    assert stored() == {}
    Spans(monkeypatch)
    assert (run(2), stored()) == (untraced, {55: 4})


def test_an_instance_from_before_tracing_gets_one_trace(box, monkeypatch):
    deploy(box)
    box.handlers["charge"] = lambda: None
    box.start("order", {"number": 1})
    spans = Spans(monkeypatch)
    box.send("paid", key=1)
    box.advance("PT1H")
    [root] = spans.named("start order")
    child = ("start child", ["instance child", "wait sleep"])
    assert (root.parent, spans.below(root)) == (None, [child, "deliver paid", "instance order", "wait paid"])


def test_an_instance_that_was_not_sampled_stays_so(box, monkeypatch):
    deploy(box)
    box.handlers["charge"] = lambda: None
    Spans(monkeypatch, sampler=ParentBased(ALWAYS_OFF))
    box.start("order", {"number": 1})
    spans = Spans(monkeypatch)
    box.send("paid", key=1)
    assert [each.name for each in spans.all()] == ["send paid"]


def test_an_async_request_nests_under_its_caller(stack, postgres_url, spans):
    async def view():
        async with AsyncClient(postgres_url) as client:
            with spans.own("view") as span:
                await client.start("order")
        return span

    deploy(stack)
    assert spans.below(asyncio.run(view())) == ["start order"]


def test_a_program_without_opentelemetry_never_imports_it():
    program = """if True:
        import sys
        from orchestrator.builder import Process
        from orchestrator.testing import Sandbox
        (p := Process("p")).job("a")
        with Sandbox() as box:
            box.handlers["a"] = lambda: None
            box.deploy(p.to_bpmn())
            print(box.instance(box.start("p")).state, [each for each in sys.modules if "opentelemetry" in each])
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "completed []\n"
