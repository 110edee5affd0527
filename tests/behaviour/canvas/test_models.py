"""The shape makes the model, and the arguments are variables."""

from copy import deepcopy

import pytest
from celery import chord, group, signature
from sqlalchemy import create_engine, text

from orchestrator import InvalidInput, TaskFailed, check, diagrams
from orchestrator.canvas import sleep, wait_for
from orchestrator.testing import Sandbox
from tests.behaviour.canvas.tasks import add, alert, app, echo, note
from tests.support import drawing as d


def order(n):
    header = [add.s(each).set(countdown=each, queue=f"q{each}") for each in range(n)]
    return echo.s(n) | wait_for("paid", key=n, timeout=n) | chord(header, echo.s()) | sleep(n)


def test_runs_of_one_shape_make_one_version(box):
    for n in (2, 3, 9):
        box.run(order(n))
    assert [(each.name, each.version) for each in box.processes()] == [("echo", 1)]


def test_a_group_of_one_task_is_one_multi_instance_activity(sandbox):
    with sandbox.outage():
        run = sandbox.run(group(add.s(n, n) for n in range(10_000)))
        model = sandbox.model(sandbox.instance(run).process_id)
        sandbox.cancel(run)
    assert [model.count(each) for each in (b"<bpmn:serviceTask", b"<bpmn:multiInstanceLoop")] == [1, 1]


def test_the_shapes_of_a_name_are_its_versions_in_any_order(sandbox):
    runs = [sandbox.run(each, name="sum") for each in (add.s(1, 2), echo.s(4), add.s(2, 3))]
    assert [(sandbox.instance(each).version, sandbox.result(each)) for each in runs] == [(1, 3), (2, 4), (1, 5)]


def test_a_name_must_be_free_and_fit_for_a_process(sandbox):
    sandbox.deploy(d.bpmn(d.process("drawn", d.row(d.job("work")))))
    with pytest.raises(InvalidInput, match="id of a deployed process"):
        sandbox.run(echo.s(1), name="drawn")
    with pytest.raises(InvalidInput, match="name is a process id"):
        sandbox.run(echo.s(1), name="two words")


def test_one_instance_id_runs_once(box):
    assert [box.run(add.s(n, 1), instance_id="once", business_key="b") for n in (1, 2)] == ["once"] * 2
    assert (box.result("once"), box.instance("once").business_key) == (2, "b")


def test_the_model_is_sound_and_can_be_drawn(sandbox):
    members = [echo.s().set(link=note.s()).on_error(alert.s()) | echo.s() for _ in range(2)]
    canvas = order(2) | chord([*members, echo.map([1])], echo.s().on_error(alert.s()))
    before = deepcopy(canvas)
    model = sandbox.model(sandbox.instance(sandbox.run(canvas)).process_id)
    assert check(model).problems == ()
    assert "paid" in diagrams.draw(model)
    assert canvas == before


@pytest.mark.parametrize("name", ["=1+1", "${x}", " padded ", 'quo"te<', "größe", "7", "if"])
def test_any_name_of_a_task_or_message_stays_text(sandbox, name):
    sandbox.handlers[name] = lambda value: value
    run = sandbox.run(signature(name, (1,)) | wait_for(name, key=name))
    sandbox.send(name, key=name)
    assert sandbox.result(run) == 1


def test_an_argument_can_be_corrected_before_a_retry(sandbox):
    run = sandbox.run(echo.s(1) | add.s("2"))
    with pytest.raises(TaskFailed, match="TypeError") as failure:
        sandbox.result(run)
    sandbox.set_variables(run, {"add_call": {"args": [2]}})
    sandbox.retry(failure.value.incident.id)
    assert sandbox.result(run) == 3


def test_an_argument_of_one_member_of_a_group_can_be_corrected(sandbox):
    run = sandbox.run(group(add.s(1, 1), add.s(1, "2"), add.s(1, 3)))
    [incident] = sandbox.incidents(run)
    sandbox.set_variables(run, {"add_call": {"args": [1, 2]}}, track_id=incident.track_id)
    sandbox.retry(incident.id)
    assert sandbox.result(run) == [2, 3, 4]


@pytest.mark.parametrize("isolation", [None, "SERIALIZABLE"])
def test_a_new_shape_commits_or_rolls_back_with_the_callers_transaction(database_url, isolation):
    engine = create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"), isolation_level=isolation)
    with Sandbox(handlers=app.tasks, database_url=database_url) as box, engine.connect() as connection:
        box.result(box.run(echo.s(0)))
        connection.execute(text("CREATE TABLE orders (n integer)"))
        connection.commit()
        for canvas, end in ((add.s(1, 1), connection.rollback), (echo.s(5) | sleep(0), connection.commit)):
            connection.execute(text("INSERT INTO orders VALUES (1)"))
            runs = [box.run(canvas, connection=connection) for _ in range(2)]
            end()
        assert [box.result(each) for each in runs] == [5, 5]
        assert box.result(box.run(add.s(1, 1))) == 2
        assert len(list(box.instances())) == 4
    engine.dispose()
