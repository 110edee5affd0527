"""What a deployment does to timer starts, and what an outdated one does not do."""

from contextlib import nullcontext
from datetime import timedelta

import pytest

from tests.behaviour.engine.observing import only
from tests.conftest import NOW
from tests.support.drawing import bpmn, chain, end, process, row, start, task, timer


def report(text, step, kind="Cycle", id="due"):
    return bpmn(process("report", chain(start(id, timer(text, kind)), task(step), end())))


def starts(box):
    return [(each.version, each.started_at - NOW) for each in box.instances()]


def test_daily_deployments_do_not_put_off_a_weekly_start(box):
    for day in range(15):
        box.deploy(report("R/P7D", f"step{day}", id=f"due{day}"))
        box.advance("P1D")
    assert starts(box) == [(7, timedelta(days=7)), (14, timedelta(days=14))]


@pytest.mark.parametrize(("text", "kind"), [("2030-03-04T13:00:00Z", "Date"), ("R1/PT1H", "Cycle")])
def test_a_start_that_has_fired_does_not_fire_again(lite, text, kind):
    for step in ("one", "two", "three"):
        lite.deploy(report(text, step, kind))
        lite.advance("PT2H")
    assert starts(lite) == [(1, timedelta(hours=1))]


@pytest.mark.parametrize("following", ["0 13 * * *", "0 3 * * *"], ids=["unchanged", "changed"])
@pytest.mark.parametrize("workers_are_down", [False, True])
def test_an_overdue_occurrence_starts_the_version_of_its_time(box, following, workers_are_down):
    box.deploy(report("0 13 * * *", "one"))
    with box.outage() if workers_are_down else nullcontext():
        box.advance("PT2H")
        box.deploy(report(following, "two"))
        box.deploy(report(following, "three"))
    box.advance("P1D")
    assert starts(box) == [(1, timedelta(hours=1)), (3, timedelta(hours=25 if "13" in following else 15))]


def test_each_version_fires_once_for_all_that_it_missed_and_the_cycle_keeps_its_rhythm(lite):
    with lite.outage():
        for step in ("one", "two", "three"):
            lite.deploy(report("R/PT1H", step))
            lite.advance("PT150M")
    lite.advance("PT30M")
    assert starts(lite) == [(version, timedelta(hours=hours)) for version, hours in ((1, 1), (2, 3), (3, 6), (3, 8))]


def test_an_older_file_does_not_become_the_latest_version_unless_it_is_a_rollback(box, caplog):
    old, new = (bpmn(process("p", row(task(step)))) for step in ("old", "new"))
    box.deploy(old)
    box.deploy(new)
    again = box.deploy(old)
    assert [(each.version, each.changed) for each in again.processes] == [(1, False)]
    assert "version 2 stays the latest" in str(only(again.problems))
    assert "version 2 stays the latest" in caplog.text
    assert box.instance(box.start("p")).version == 2
    assert [only(box.deploy(old, rollback=True).processes).version for _ in range(2)] == [3, 3]
    assert not box.deploy(old).problems
