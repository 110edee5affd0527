"""Each item of a batch takes effect once and in its turn, whatever dies, is lost or runs twice."""

from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest
from sqlalchemy import event

from orchestrator.models import hooks, tables
from orchestrator.models.hooks import Before
from orchestrator.models.newer_data import NewerData
from orchestrator.models.scheduling.wakeups import RunBatch
from orchestrator.service.batches import migrating, running
from tests.support import drawing as d
from tests.support.manual_sandbox import Death


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(running, "CHUNK", 2)


def deploy(stack, then):
    stack.deploy(d.bpmn(d.message("paid", "=id"), d.process("order", d.row(d.receive("wait", "paid"), d.task(then)))))


def outdated(stack, amount):
    deploy(stack, "ship")
    ids = [stack.started("order", {"id": key}) for key in range(amount)]
    deploy(stack, "courier")
    return ids


def counts(stack, batch_id):
    batch = stack.batch(batch_id)
    return batch.state, batch.succeeded, batch.failed


def finish(stack, batch_id):
    """With beat, and with workers that are replaced when they die."""
    for _ in range(20):
        with suppress(Death):
            stack.work()
        if stack.batch(batch_id).state != "running":
            return counts(stack, batch_id)
        stack.advance(600)
        stack.beat()
    pytest.fail("The batch does not end.")


@pytest.mark.parametrize("operation", ["migrate", "set_variables"])
def test_a_death_at_any_commit_neither_loses_nor_repeats_an_item(either_stack, operation):
    stack = either_stack
    ids = outdated(stack, 3)
    for victim in count():
        reached = count()

        def listen(at, victim=victim, reached=reached):
            if at is Before.COMMIT and next(reached) == victim:
                raise Death

        if operation == "migrate":
            batch = stack.migrate_all("order", version=2 - victim % 2)
        else:
            batch = stack.set_variables_all({"round": victim}, process_id="order")
        hooks.listeners.append(listen)
        try:
            stack.work()
        except Death:
            pass
        else:
            break
        finally:
            hooks.listeners.remove(listen)
        assert finish(stack, batch) == ("done", 3, 0)
        assert [sum(each.batch_id == batch for each in stack.history(id)) for id in ids] == [1, 1, 1]
    assert victim > 1


def test_a_task_that_runs_twice_starts_no_second_series(either_stack):
    stack = either_stack
    outdated(stack, 5)
    batch = stack.migrate_all("order")
    first = stack.take(RunBatch)
    for wakeup in (first, first, replace(first, again=True)):
        stack.run(wakeup)
    assert (counts(stack, batch), len(stack.queue)) == (("running", 2, 0), 1)
    stack.queue.clear()
    assert finish(stack, batch) == ("done", 5, 0)


def test_a_stopped_batch_takes_no_further_item(either_stack):
    stack = either_stack
    outdated(stack, 5)
    batch = stack.migrate_all("order")
    stack.run(stack.take(RunBatch))
    stack.stop_batch(batch)
    stack.pass_time(1200, 600)
    assert (counts(stack, batch), [each.version for each in stack.instances()]) == (("stopped", 2, 0), [2, 2, 1, 1, 1])
    assert len(list(stack.batch_items(batch, "pending"))) == 3


def test_a_delivery_is_served_between_two_chunks(stack):
    ids = outdated(stack, 5)
    batch = stack.migrate_all("order")
    stack.send("paid", key=0)
    stack.run(stack.queue.pop(0))
    stack.run(stack.queue.pop(0))
    assert (stack.state(ids[0]), stack.batch(batch).state) == ("completed", "running")


@pytest.mark.parametrize("workers", [False, True])
def test_an_earlier_message_takes_effect_in_the_old_version(request, stack, workers):
    if workers:
        request.getfixturevalue("like_workers")
    ids = outdated(stack, 2)
    stack.send("paid", key=1)
    batch = stack.migrate_all("order")
    stack.run(stack.take(RunBatch))
    assert [(each.state, each.version) for each in stack.instances()] == [("active", 2), ("completed", 1)]
    assert [(each.id, "is completed" in each.reason) for each in stack.batch(batch).failures] == [(ids[1], True)]


@pytest.mark.parametrize(("fault", "reason"), [(Death, "worker died"), (KeyError, "raised KeyError")])
def test_an_item_that_keeps_crashing_fails_alone(stack, monkeypatch, crashes, fault, reason):
    ids, migrate = outdated(stack, 3), migrating.migrate_locked

    def faulty(work, tree, *others):
        if tree.root.id == ids[0]:
            raise fault
        return migrate(work, tree, *others)

    monkeypatch.setattr(migrating, "migrate_locked", faulty)
    batch = stack.migrate_all("order")
    assert finish(stack, batch) == ("done", 2, 1)
    assert [(each.id, reason in each.reason) for each in stack.batch(batch).failures] == [(ids[0], True)]


@pytest.mark.parametrize("later", [{"operation": "archive"}, {"arguments": '{"gently":true}'}])
def test_a_batch_of_a_later_release_is_left_to_that(stack, later):
    outdated(stack, 1)
    batch = stack.cancel_all("order")
    stack._store.write(lambda tx: tx.change(tables.batches.update().values(later)))
    with pytest.raises(NewerData):
        stack.work()
    assert counts(stack, batch) == ("running", 0, 0)


def test_a_chunk_costs_as_many_statements_for_twenty_instances_as_for_two(stack, monkeypatch):
    monkeypatch.setattr(running, "CHUNK", 100)
    outdated(stack, 2)
    engine = stack._store.peek(lambda tx: tx.connection.engine)

    def statements(version):
        seen = []

        def note(connection, cursor, statement, *others):
            seen.append(statement)

        batch = stack.migrate_all("order", version=version)
        event.listen(engine, "before_cursor_execute", note)
        stack.work()
        event.remove(engine, "before_cursor_execute", note)
        return stack.batch(batch).succeeded, len(seen)

    _, few = statements(2)
    for key in range(2, 20):
        stack.started("order", {"id": key})
    migrated, many = statements(1)
    assert migrated == 20
    assert 0 < many <= few


def test_a_batch_that_resumes_offers_the_withheld_jobs_without_beat(either_stack):
    stack = either_stack
    stack.deploy(d.bpmn(d.process("work", d.row(d.job("do")))))
    ids = [stack.started("work") for _ in range(3)]
    stack.suspend_all("work")
    stack.work()
    stack.handlers["do"] = lambda: None
    stack.resume_all("work")
    stack.work()
    assert [stack.state(each) for each in ids] == ["completed"] * 3
