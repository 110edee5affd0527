"""The text of an unforeseen exception may quote data, so a log has only its type and stack."""

import logging

from celery import Celery

from orchestrator.cli.running import _PlainLines
from orchestrator.service.runtime import sweep
from orchestrator.tasks import beat
from orchestrator.tasks.runtime import Runtime

SECRET = "4111-secret-1111"


def test_beat_logs_a_crash_once_and_without_its_text(monkeypatch, caplog):
    monkeypatch.setattr(sweep, "housekeeping", lambda work: int(SECRET))
    runtime = Runtime(Celery(broker="memory://", set_as_current=False), "sqlite://")
    monkeypatch.setattr(beat, "PAUSE_AFTER_FAILURE", 0)
    ticker = beat.Ticker(runtime)
    ticker.tick()
    ticker.tick()
    runtime.store.close()
    assert (caplog.text.count("Timers are waiting. ValueError"), SECRET in caplog.text) == (1, False)


def test_dev_shows_an_exceptions_text_only_for_the_users_own_loggers():
    try:
        int(SECRET)
    except ValueError as error:
        crash = {"exc_info": (ValueError, error, error.__traceback__)}
    ours, theirs = (
        _PlainLines().format(logging.makeLogRecord(crash | {"name": name})) for name in ("orchestrator.web", "shop")
    )
    assert ("ValueError" in ours, SECRET in ours, SECRET in theirs) == (True, False, True)
