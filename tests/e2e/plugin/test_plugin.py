import subprocess
import sys
from datetime import UTC, datetime

import pytest

from orchestrator.builder import Process
from orchestrator.testing.report import describe
from tests.behaviour.builder.test_manual import python_in

pytestmark = pytest.mark.sandbox(now=datetime(2030, 1, 1, tzinfo=UTC), handlers={"charge": lambda: 1 / 0})

A_USERS_TESTS = """
import sys
import pytest

loaded = set(sys.modules)

def test_that_has_no_use_for_it():
    assert "orchestrator.testing.plugin" in loaded
    assert not {"sqlalchemy", "celery", "kombu", "lxml", "lark"} & loaded

def test_that_fails_without_it():
    assert False

def test_that_comes_after_a_failure():
    assert not {"sqlalchemy", "celery"} & set(sys.modules)

@pytest.fixture
def shop(sandbox):
    from orchestrator.builder import Process
    order = Process("order")
    order.receive("paid", key="order_id")
    sandbox.deploy(order.to_bpmn())
    return sandbox

def test_that_fails_with_it(shop):
    assert shop.instance(shop.start("order", {"order_id": "A1"})).state == "completed"

def test_that_passes_with_a_fresh_one(sandbox):
    assert list(sandbox.instances()) == []

def test_that_breaks_it(sandbox):
    sandbox.instances = None
    assert False

@pytest.mark.sandbox("2030-01-01")
def test_that_misuses_the_marker(sandbox):
    pass
"""


def test_in_a_users_project_it_loads_nothing_until_used_and_explains_failures(tmp_path):
    (tmp_path / "test_shop.py").write_text(A_USERS_TESTS)
    (tmp_path / "test_the_manual.py").write_text(python_in("testing.md"))
    # Other installed plugins import Celery themselves, so only this one is loaded, by the name of its entry point.
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "orchestrator", "--strict-markers"]
    command += ["test_shop.py", "test_the_manual.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120).stdout
    assert "3 failed, 5 passed, 1 error" in output
    assert output.count("- Sandbox -") == 2
    assert 'paid: waits for message "paid" with key "A1"' in output
    assert "The sandbox cannot be read" in output
    assert "keyword arguments only" in output


@pytest.mark.sandbox(now=datetime(2031, 1, 1, tzinfo=UTC))
def test_the_closest_marker_wins_argument_by_argument(sandbox):
    assert (sandbox.now.year, list(sandbox.handlers)) == (2031, ["charge"])


def test_the_report_shows_waiters_incidents_and_messages_that_missed(sandbox):
    p = Process("order")
    with p.parallel():
        p.job("charge", attempts=1)
        p.job("ship")
        p.assign("begun", "true")
        with p.receive("paid", key='"A1"').timeout("P2D"):
            pass
    sandbox.deploy(p.to_bpmn())
    sandbox.start("order", business_key="first", instance_id="i")
    sandbox.send("paid", key="a1")
    lines = describe(sandbox).splitlines()
    assert lines[:2] == [
        "The clock stands at 2030-01-01T00:00:00+00:00.",
        'Instance i of "order" (business key "first") is active.',
    ]
    assert lines[2].startswith("  charge: incident job_failed: ")
    assert "ZeroDivisionError" in lines[2]
    assert set(lines[3:7]) == {
        '  ship: waits for job "ship", which has no handler',
        "  join: waits for the other branches",
        '  paid: waits for message "paid" with key "A1"',
        "  paid_timeout: waits for timer, due in 2 days, 0:00:00",
    }
    assert lines[7].startswith('Message "paid" is held: ')
    assert lines[8].startswith("  paid: ")


def test_the_report_shows_why_a_job_waits_for_its_next_attempt(sandbox):
    p = Process("order")
    p.job("charge")
    sandbox.deploy(p.to_bpmn())
    assert describe(sandbox).endswith("No instance has started.")
    sandbox.start("order")
    assert "after attempt 1 failed: ZeroDivisionError" in describe(sandbox)


def test_the_report_of_a_large_fan_out_is_short(sandbox):
    p = Process("order")
    with p.for_each("item", "for n in 1..50 return n"):
        p.receive("packed", key="item")
    sandbox.deploy(p.to_bpmn())
    sandbox.start("order")
    assert describe(sandbox).splitlines()[12:] == ["  ... and more"]
