import json
import logging
import math
import subprocess
import sys

import httpx
from prometheus_client.parser import text_string_to_metric_families

from orchestrator import Client
from orchestrator.logs import JsonFormatter
from orchestrator.models.queries import statistics
from tests.e2e.web.conftest import TOKEN, served
from tests.e2e.web.pages import parsed, text_of
from tests.e2e.web.shop import HANDLERS, ORDER, place
from tests.support.servers import free_port


def metrics(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return {
        " ".join([sample.name.removeprefix("orchestrator_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


def test_metrics_count_fates_waiters_incidents_backlog_and_lateness(box):
    box.handlers.update(HANDLERS)
    box.deploy(ORDER)
    place(box, "A-1", "a", "b", "c")
    place(box, "A-2", "d", card="expired")
    box.send("confirm", key="a")
    box.send("confirm", key="z", ttl=1)
    box.advance("P1D")
    with served(box) as http, box.outage():
        box.advance("PT25H")
        box.send("confirm", key="b")
        box.advance(30)
        assert {name: value for name, value in metrics(http).items() if value} == {
            "messages delivered": 1,
            "messages expired": 1,
            "messages pending": 1,
            "waiters message": 2,
            "waiters timer": 1,
            "oldest_waiter_age_seconds message": 49 * 3600 + 30,
            "oldest_waiter_age_seconds timer": 49 * 3600 + 30,
            "incidents job_failed": 1,
            "backlog engine": 2,
            "backlog_age_seconds engine": 3630,
            "overdue_timers": 1,
            "timer_lateness_seconds": 3630,
            "beat_age_seconds": math.inf,
        }


def test_counting_messages_stops_at_its_bound(shop, http, monkeypatch):
    monkeypatch.setattr(statistics, "MOST", 3)
    shop.send_many([{"name": "confirm", "key": "a"}] * 5)
    assert metrics(http)["messages held"] == 3


def test_without_its_database_the_server_says_503_and_later_recovers(tmp_path):
    (obstacle := tmp_path / "folder").touch()
    with Client(f"sqlite:///{obstacle}/store.db") as client, served(client) as http:
        refused = http.post("/api/messages/confirm")
        assert (refused.status_code, refused.json()["code"]) == (503, "unavailable")
        assert "Retry-After" in refused.headers
        assert (http.get("/metrics").status_code, http.get("/healthz").json()) == (503, {"status": "unavailable"})
        assert "out of reach" in text_of(parsed(http.get("/"), 503))

        obstacle.unlink()
        assert (http.get("/healthz").status_code, http.post("/api/messages/confirm").status_code) == (200, 202)


def test_serve_logs_json_lines_without_payloads_keys_or_the_token(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_API_TOKEN", TOKEN)
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", "sqlite://")
    port = free_port()
    program = f"from orchestrator import Client; import orchestrator.web.server as s; s.serve(Client(), port={port})"
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert str(port) in json.loads(server.stderr.readline())["message"]
            url, bearer = f"http://127.0.0.1:{port}/api/messages/paid", {"Authorization": f"Bearer {TOKEN}"}
            with httpx.Client(trust_env=False, timeout=60, headers=bearer, params={"key": "private-key"}) as http:
                answers = [http.post(url, content=body) for body in ('{"card": "private-card"}', "private-text")]
        finally:
            server.terminate()
        log = server.stderr.read()
    lines = [json.loads(line) for line in log.splitlines()]
    assert [(each["request_id"], each["path"], each["status"]) for each in lines] == [
        (answers[0].headers["X-Request-Id"], "/api/messages/paid", 202),
        (answers[1].headers["X-Request-Id"], "/api/messages/paid", 400),
    ]
    assert ("private" in log, TOKEN in log) == (False, False)


def test_the_formatter_passes_ids_on_and_holds_data_back():
    extra = {"instance_id": "i-1", "attempt": 2, "key": "private", "api_token": "private", "order": {"a": "private"}}
    try:
        int("private")
    except ValueError:
        record = logging.makeLogRecord({"msg": "Job %s\nfailed", "args": (7,), "exc_info": sys.exc_info(), **extra})
    text = JsonFormatter().format(record)
    line = json.loads(text)
    assert (line["message"], line["instance_id"], line["attempt"]) == ("Job 7\nfailed", "i-1", 2)
    assert (line["exception"], "test_monitoring.py" in line["stack"][0]) == ("ValueError", True)
    assert ("private" in text, "\n" in text) == (False, False)


def test_a_crash_is_a_500_that_names_its_line_of_the_log(http, monkeypatch, caplog):
    monkeypatch.setattr(statistics, "last_beat", lambda tx: int("private"))
    answer = http.get("/metrics")
    [crash] = [each for each in caplog.records if each.exc_info]
    assert (answer.status_code, crash.request_id in answer.text, "private" in answer.text) == (500, True, False)
