"""What a batch takes, what it does to each item, and what it reports."""

from datetime import timedelta
from decimal import Decimal

import pytest

from orchestrator import InvalidInput, NotFound
from orchestrator.service.batches import running
from tests.conftest import NOW
from tests.support import drawing as d


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(running, "CHUNK", 2)


def deploy(box, wait="wait", name="paid", then="ship", more=()):
    steps = d.row(d.receive(wait, name), d.job(then))
    box.deploy(d.bpmn(d.message(name, "=id"), d.process("order", steps, *more)))


def deadline(text):
    return [d.chain(d.boundary("late", "wait", d.timer(text)), d.end())]


def orders(box, *keys):
    return [box.start("order", {"id": key}, business_key=f"b{key}") for key in keys]


def counts(box, batch_id):
    batch = box.batch(batch_id)
    return batch.state, batch.total, batch.succeeded, batch.failed


def versions(box):
    return [each.version for each in box.instances("order")]


def test_a_migration_goes_on_past_those_with_problems_and_groups_them_by_cause(box):
    deploy(box)
    ids = orders(box, *range(5))
    box.send_many([{"name": "paid", "key": key} for key in (0, 3)])
    deploy(box, then="courier", more=deadline("P1D"))
    waiters = list(box.waiters())

    plan = box.batch(box.migrate_all("order", dry_run=True))
    assert (plan.dry_run, versions(box), list(box.waiters())) == (True, [1] * 5, waiters)

    batch = box.batch(box.migrate_all("order"))
    assert (counts(box, batch.id), versions(box)) == (("done", 5, 3, 2), [1, 2, 2, 1, 2])
    assert (plan.causes, plan.changes, plan.failures) == (batch.causes, batch.changes, batch.failures)
    assert [(each.element_id, each.count, each.example_id) for each in batch.causes] == [("ship", 2, ids[0])]
    assert [(each.element_id, each.count) for each in batch.changes] == [("late", 3)]
    assert [(each.id, '"ship"' in each.reason) for each in batch.failures] == [(ids[0], True), (ids[3], True)]
    assert [each.batch_id for each in box.history(ids[1]) if each.event == "migrated"] == [batch.id]
    assert counts(box, box.migrate_all("order", mapping={"ship": "courier"})) == ("done", 2, 2, 0)


def test_one_mapping_serves_several_versions(box):
    for key, wait in enumerate(("first", "second", "second_again")):
        deploy(box, wait)
        orders(box, key)
    deploy(box, "wait")
    mapping = {"first": "wait", "second": "wait"}
    assert counts(box, box.migrate_all("order", mapping=mapping)) == ("done", 3, 2, 1)
    box.migrate_all("order", from_version=4, version=2, mapping={"wait": "second"}, business_key="b1")
    assert versions(box) == [4, 2, 3]


def test_migrated_subscriptions_take_held_messages_and_overdue_timers_fire(box):
    deploy(box, more=deadline("P9D"))
    overdue = orders(box, 1, 2, 3)
    box.advance("P2D")
    served, waiting = orders(box, 4, 5)
    box.send("settled", key=4)
    deploy(box, name="settled", more=deadline("P1D"))
    box.migrate_all("order")
    assert [each.id for each in box.instances(state="completed")] == overdue
    assert [each.element_id for each in box.waiters(served)] == ["ship"]
    assert [each.instance_id for each in box.waiters(name="settled")] == [waiting]


def test_called_instances_of_one_tree_all_migrate(box):
    deploy(box)
    box.deploy(d.bpmn(d.process("all", d.row(d.call("each", "order", d.for_each("id", "=ids"))))))
    box.start("all", {"ids": [1, 2, 3]})
    deploy(box, then="courier")
    assert (counts(box, box.migrate_all("order")), versions(box)) == (("done", 3, 3, 0), [2, 2, 2])
    [cause] = box.batch(box.cancel_all("order")).causes
    assert (cause.count, "Cancel the outermost caller" in cause.message) == (3, True)


def test_each_repair_takes_what_its_filters_match(box):
    deploy(box, more=deadline("P1D"))
    first, second, _ = orders(box, 1, 2, 3)
    box.set_variables_all({"id": 7, "price": Decimal("0.10"), "day": NOW.date()}, business_key="b1")
    assert counts(box, box.rekey_all("order", key=1, older_than=0)) == ("done", 1, 1, 0)
    assert [each.key for each in box.waiters(first, kind="message")] == ["7"]
    assert box.instance(first).variables == {"id": 7, "price": 0.1, "day": "2030-03-04"}
    box.reschedule_all(NOW + timedelta(hours=1), instance_id=second)
    box.advance("PT1H")
    deploy(box)
    orders(box, 4)
    assert counts(box, box.cancel_all("order", version=1)) == ("done", 2, 2, 0)
    assert [each.state for each in box.instances()] == ["cancelled", "completed", "cancelled", "active"]
    assert counts(box, box.cancel_all("order", version=1)) == ("done", 0, 0, 0)


def test_suspended_instances_migrate_and_lose_nothing_when_they_are_resumed(box):
    deploy(box, more=deadline("P9D"))
    working, finished, paid, late = ids = orders(box, 1, 2, 3, 4)
    box.send_many([{"name": "paid", "key": key} for key in (1, 2)])
    box.suspend(late)
    assert counts(box, box.suspend_all("order")) == ("done", 3, 3, 0)
    box.complete(next(box.waiters(finished)).id)
    box.send("paid", key=3, ttl="PT1H")
    shipped = []
    box.handlers["ship"] = lambda id: shipped.append(id)
    box.advance("P2D")
    deploy(box, more=deadline("P1D"))
    assert counts(box, box.migrate_all("order")) == ("done", 4, 4, 0)
    assert ([each.id for each in box.instances(suspended=True)], shipped) == (ids, [])

    assert counts(box, box.resume_all(everything=True)) == ("done", 4, 4, 0)
    assert ([box.instance(each).state for each in (working, finished, paid, late)], shipped) == (
        ["completed"] * 4,
        [1, 3],
    )


def test_a_retry_that_fails_again_is_not_taken_again(box):
    deploy(box)
    mended, *others = (box.start("order") for _ in range(3))
    box.set_variables(mended, {"id": 1})
    assert counts(box, box.retry_all("order", code="bad_key")) == ("done", 3, 3, 0)
    assert [each.instance_id for each in box.incidents()] == others
    assert [each.event for each in box.history(others[0])].count("retried") == 1


def test_replays_keep_their_order_and_take_the_changes(box):
    deploy(box)
    [order] = orders(box, 1)
    sent = [box.send("Paid", {"n": n}, key=1) for n in range(3)]
    batch = box.replay_all("Paid", changes={"name": "paid", "ttl": timedelta(minutes=5)})
    items = list(box.batch_items(batch))
    copies = [box.message(each.result_id) for each in items]
    assert ([each.id for each in items], [each.state for each in copies]) == (sent, ["delivered", "held", "held"])
    assert (box.instance(order).variables["n"], copies[1].expires_at) == (0, NOW + timedelta(minutes=5))
    assert batch in box.message(sent[0]).reason


@pytest.mark.parametrize(
    ("call", "arguments", "error", "words"),
    [
        ("cancel_all", {}, InvalidInput, "Give a filter"),
        ("cancel_all", {"process_id": ""}, InvalidInput, "process_id"),
        ("cancel_all", {"version": 1}, InvalidInput, "needs the process_id"),
        ("migrate_all", {"process_id": "oder"}, NotFound, "not deployed"),
        ("migrate_all", {"process_id": "order", "from_version": 3}, NotFound, "no version 3"),
        ("migrate_all", {"process_id": "order", "mapping": {"wiat": "wait"}}, InvalidInput, '"wiat"'),
        ("migrate_all", {"process_id": "order", "mapping": {"ship": "curier"}}, InvalidInput, '"curier"'),
        ("replay_all", {"state": "delivered"}, InvalidInput, "state"),
        ("replay_all", {"state": "rejected"}, InvalidInput, "correction"),
        ("replay_all", {"name": "a", "changes": {"message_id": "m"}}, InvalidInput, "many copies"),
        ("replay_all", {"name": "a", "changes": {"kee": "m"}}, InvalidInput, "kee"),
        ("stop_batch", {"batch_id": "none"}, NotFound, "no batch"),
    ],
)
def test_a_request_that_cannot_be_meant_starts_no_batch(sandbox, call, arguments, error, words):
    deploy(sandbox)
    deploy(sandbox, then="courier")
    with pytest.raises(error, match=words):
        getattr(sandbox, call)(**arguments)
    assert list(sandbox.batches()) == []


def test_one_id_starts_one_batch_until_it_is_pruned(box):
    deploy(box)
    orders(box, 1)
    box.cancel_all("order", batch_id="once")
    orders(box, 2)
    assert counts(box, box.cancel_all("order", batch_id="once")) == ("done", 1, 1, 0)
    with pytest.raises(InvalidInput, match="taken"):
        box.retry_all("order", batch_id="once")
    box.advance("P2D")
    assert (box.prune("P3D").batches, box.prune("P1D").batches, list(box.batches())) == (0, 1, [])
    assert [each.state for each in box.instances()] == ["active"]
