"""A trace on real workers, beside Celery's own instrumentation."""

import json

from opentelemetry.propagate import inject

from orchestrator.builder import Process
from tests.integration.races.test_traces import Spans
from tests.support.waiting import eventually


def test_a_trace_goes_on_after_its_worker_was_killed(stack, monkeypatch):
    def exported():
        lines = (stack.folder / "spans").read_text().split("\n")[:-1]
        return [json.loads(each) for each in lines + [span.to_json() for span in own.all()]]

    def span(name):
        [found] = eventually(lambda: [each for each in exported() if each["name"] == name], stack.logs)
        return found

    def path(found):
        parents = [each for each in exported() if each["context"]["span_id"] == found["parent_id"]]
        return [*(path(parents[0]) if parents else []), found["name"]]

    order, own = Process("order"), Spans(monkeypatch)
    order.job("reserve")
    order.receive("paid", key="number")
    order.job("ship")
    stack.client.deploy(order.to_bpmn())
    [worker] = stack.start(stack.worker(pool="prefork", app="tests.integration.workers.traced_app"))
    with own.own("checkout"):
        id = stack.client.start("order", {"number": 1})
    eventually(lambda: list(stack.client.waiters(id, kind="message")), stack.logs)
    worker.restart()
    with own.own("webhook"):
        inject(headers := {})
        stack.producer.send_task("orchestrator.deliver_message", ["paid"], {"key": 1}, headers=headers)

    start = ["checkout", "start order"]
    for name in ("instance order", "wait paid", "deliver paid"):
        assert path(span(name)) == [*start, name]
    assert path(span("stock")) == [*start, "job reserve", "run/reserve", "stock"]
    assert path(span("carrier")) == [*start, "job ship", "run/ship", "carrier"]
    assert path(span("send paid")) == ["webhook", "run/orchestrator.deliver_message", "send paid"]
    assert [each["context"] for each in span("deliver paid")["links"]] == [span("send paid")["context"]]
    assert "Traceback" not in stack.logs()
