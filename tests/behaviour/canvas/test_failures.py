"""Retries, errbacks, incidents, and tasks that replace themselves."""

import pytest
from celery import chord, group
from celery.exceptions import ChordError

from orchestrator import StillActive, TaskFailed
from orchestrator.canvas import sleep
from tests.behaviour.canvas.tasks import (
    Declined,
    add,
    alert,
    alert_by_id,
    become,
    broken,
    count_down,
    echo,
    endless,
    fragile,
    named,
    note,
    persistent,
    seen,
)


def mend(box):
    broken.clear()
    for incident in list(box.incidents()):
        box.retry(incident.id)


def test_a_task_fails_once_and_a_retry_keeps_the_finished_steps(box):
    broken.add(3)
    run = box.run(add.s(1, 1) | group(add.s(n) | fragile.s() for n in (0, 1)) | echo.s())
    box.advance("P1D")
    with pytest.raises(TaskFailed, match="Declined: declined with 3") as failure:
        box.result(run)
    assert (failure.value.incident.code, named("fragile")) == ("job_failed", [(2,), (3,)])
    seen.clear()
    mend(box)
    assert (box.result(run), seen) == ([2, 3], [("fragile", 3)])


def test_a_map_goes_on_at_the_item_that_failed(sandbox):
    broken.add(2)
    run = sandbox.run(fragile.map([1, 2, 3]))
    mend(sandbox)
    assert (sandbox.result(run), named("fragile")) == ([1, 2, 3], [(1,), (2,), (2,), (3,)])


def test_a_task_retries_as_it_says_and_its_errbacks_wait_for_the_end(sandbox):
    broken.add(1)
    sandbox.run(persistent.s(1).on_error(alert.s()))
    sandbox.advance(39)
    assert (len(named("fragile")), len(named("alert"))) == (4, 0)
    sandbox.advance("P1D")
    assert (len(named("fragile")), len(named("alert"))) == (5, 1)


def test_the_new_arguments_of_a_retry_replace_the_previous_result(sandbox):
    run = sandbox.run(echo.s(4) | count_down.s(step=2))
    sandbox.advance("PT2H")
    assert (sandbox.result(run), named("count_down")) == ("done", [(4, 0), (2, 1), (0, 2)])


def test_errbacks_get_what_celery_gives_them(box):
    broken.add(7)
    errbacks = [alert.s("more"), alert_by_id.s(), note.si("immutable")]
    run = box.run((echo.s(7) | fragile.s() | note.s("never")).set(link_error=errbacks))
    [(request, error, traceback, more)] = named("alert")
    assert (request.task, request.args, request.root_id, more) == ("shop.fragile", [7], run, "more")
    assert (type(error), error.code, str(error)) == (Declined, 7, "declined with 7")
    assert "raise Declined" in traceback
    assert (named("alert_by_id"), named("note")) == ([(request.id,)], [("immutable",)])


def test_an_errback_gets_a_built_in_error_whole(sandbox):
    def read(*_):
        raise FileNotFoundError(2, "No such file", "orders.csv")

    sandbox.handlers["shop.echo"] = read
    sandbox.run(echo.s().on_error(alert.s()))
    [(_, error, _)] = named("alert")
    assert (type(error), error.errno, error.filename) == (FileNotFoundError, 2, "orders.csv")


def test_each_failed_member_has_its_errback_and_the_body_of_a_chord_one(box):
    broken.update([1, 2])
    for other in ([], [echo.s(3)]):
        seen.clear()
        header = [*(fragile.s(n).on_error(note.si(n)) for n in range(3)), *other]
        run = box.run(chord(header, echo.s().on_error(alert.s())))
        [(_, error, _)] = named("alert")
        assert (type(error), type(error.__cause__), named("note")) == (ChordError, Declined, [(1,), (2,)])
    mend(box)
    assert (box.result(run), box.instance(run).state) == ([0, 1, 2, 3], "completed")


def test_the_errback_of_a_chain_runs_once_for_a_group_in_it(sandbox):
    broken.update([1, 2])
    sandbox.run((echo.s(0) | group(fragile.si(1), fragile.si(2)) | echo.s() | echo.s()).on_error(alert.s()))
    assert len(named("alert")) == 1


def test_a_callback_or_errback_that_fails_is_an_incident_of_its_own(box):
    broken.update(["main", "link", "errback"])
    member = fragile.s("main").set(link=fragile.si("link")).on_error(fragile.si("errback"))
    run = box.run(chord([member], (sleep(5) | echo.s()).on_error(alert.s())))
    broken.remove("main")
    with pytest.raises(TaskFailed, match="with main") as failure:
        box.result(run)
    box.retry(failure.value.incident.id)
    with pytest.raises(StillActive):
        box.result(run)
    box.advance(5)
    assert (box.result(run), len(list(box.incidents())), len(named("alert"))) == (["main"], 2, 1)
    mend(box)
    assert box.instance(run).state == "completed"


def test_errbacks_run_when_a_client_fails_the_job(sandbox):
    del sandbox.handlers["shop.add"]
    run = sandbox.run(add.s(1, 1).on_error(alert.s()))
    for _ in range(3):
        sandbox.fail(next(sandbox.waiters(run)).id, "out of paper")
    assert [str(error) for _, error, _ in named("alert")] == ["out of paper"]


@pytest.mark.parametrize(
    ("replacement", "expected"),
    [
        (add.s(1, 2), 3),
        (add.s(1, 2) | add.s(3), 6),
        (group(echo.s(1), echo.s(2)), [1, 2]),
        (chord([echo.s(1)], add.s([2])), [1, 2]),
        (become.s(echo.s("deep")), "deep"),
    ],
)
def test_a_replacement_gives_the_result_of_its_task(box, replacement, expected):
    run = box.run(echo.s(0) | group(become.s(replacement).set(link=note.s()), echo.s()) | echo.s())
    assert (box.result(run), named("note")) == ([expected, 0], [(expected,)])


def test_a_replacement_that_fails_has_the_errbacks_of_its_task(box):
    broken.add(1)
    run = box.run(become.s(fragile.s(1) | add.s(1)).on_error(alert.s()))
    with pytest.raises(TaskFailed, match="declined"):
        box.result(run)
    mend(box)
    assert (box.result(run), len(named("become")), len(named("alert"))) == (2, 1, 1)


def test_a_replacement_is_cancelled_with_its_instance(sandbox):
    sandbox.cancel(sandbox.run(become.s(sleep("P1D"))))
    assert [each.state for each in sandbox.instances()] == ["cancelled"] * 2


def test_a_replacement_that_cannot_run_fails_its_task(monkeypatch, request):
    monkeypatch.setenv("ORCHESTRATOR_MAX_DEPTH", "10")
    sandbox = request.getfixturevalue("sandbox")
    with pytest.raises(TaskFailed, match=r'cannot replace itself\. The option "shadow"'):
        sandbox.result(sandbox.run(become.s(echo.s(1).set(shadow="other"))))
    with pytest.raises(TaskFailed, match="MAX_DEPTH"):
        sandbox.result(sandbox.run(endless.s()))
