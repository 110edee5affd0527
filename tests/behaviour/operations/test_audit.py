"""Who has changed what."""

import asyncio

import pytest
from celery import signature
from sqlalchemy import create_engine, event, select

from orchestrator import AsyncClient, Client, InvalidInput, NotFound
from orchestrator.client import store_of, with_identity
from orchestrator.commands.listing import all_operations
from orchestrator.errors import Forbidden
from orchestrator.identity import Identity, Role
from orchestrator.models import hooks, tables
from orchestrator.testing import Sandbox
from tests.e2e.web.shop import HANDLERS, ORDER, RENAMED, place

PRIVATE = "private-4111"


@pytest.fixture
def shop(box):
    box.handlers.update(HANDLERS)
    box.deploy(ORDER)
    return box


def trail(client, **filters):
    return [(each.actor, each.action, each.instance_id) for each in client.audit(**filters)]


def one(results):
    [found] = results
    return found


def test_each_change_has_one_entry_without_its_data(shop):
    ann, data = shop.acting_as("ann", reason="asked for"), {"note": PRIVATE}
    order = place(ann, PRIVATE, PRIVATE, "b", "c", "d", total=2000, card="expired")
    task = one(shop.waiters(kind="user_task"))
    ann.complete(task.id, data)
    ann.set_variables(order, {"card": PRIVATE})
    ann.retry(one(shop.incidents()).id)
    ann.rekey(one(shop.waiters(key="b")).id)
    ann.skip(one(shop.waiters(key="b")).id, data)
    ann.cancel_iteration(one(shop.waiters(key="c")).track_id)
    ann.reschedule(one(shop.waiters(kind="timer")).id, "2031-01-01T00:00:00Z")
    ann.suspend(order)
    ann.resume(order)
    ann.send("confirm", data, key=PRIVATE, instance_id=order)
    ann.move(one(shop.waiters(kind="timer")).id, "approve", data)
    ann.deploy(RENAMED)
    ann.migrate(order)
    ann.cancel(order)
    ann.signal("sale", data, signal_id="s")
    ann.send_many([{"name": "lost", "payload": data, "message_id": each} for each in "mn"])
    ann.replay("m", key=PRIVATE)
    ann.revoke_token(ann.create_token("bob", "viewer").name)
    ann.prune(0)

    of_order = "start complete set_variables retry rekey skip cancel_iteration reschedule suspend resume send move"
    assert trail(shop, instance_id=order) == [("ann", each, order) for each in f"{of_order} migrate cancel".split()]
    assert [(each.action, each.target) for each in shop.audit() if not each.instance_id] == [
        ("deploy", "order"),
        ("signal", "s"),
        ("send_many", "m"),
        ("send_many", "n"),
        ("replay", "m"),
        ("create_token", "bob"),
        ("revoke_token", "bob"),
        ("prune", f"before {shop.now.isoformat()}"),
    ]
    done = one(shop.audit(target=task.id))
    assert (done.at, done.element_id, done.reason) == (shop.now, "approve", "asked for")
    assert PRIVATE not in repr(store_of(shop).read(lambda tx: tx.all(select(tables.audit))))
    assert {each.action for each in shop.audit()} <= {each.name for each in all_operations()}


def test_what_changes_nothing_leaves_no_entry(shop):
    def requests(client):
        client.deploy(ORDER)
        client.start("order", {"items": ["a"], "total": 1}, instance_id="open")
        client.start("order", {"items": [], "total": 1}, instance_id="ended")
        client.send("lost", message_id="m")
        client.signal("sale", signal_id="s")
        client.retry_all(everything=True, batch_id="b")

    requests(shop)
    requests(ann := shop.acting_as("ann"))
    ann.cancel("ended")
    ann.resume("open")
    ann.stop_batch("b")
    ann.migrate("open", dry_run=True)
    ann.migrate_all("order", dry_run=True)
    ann.prune("P1D")
    with pytest.raises(NotFound):
        ann.complete("1_999")
    with pytest.raises(InvalidInput):
        ann.set_variables("ended", {"a": 1})
    assert trail(shop) == []


def test_earlier_triggers_that_a_request_serves_are_not_its_doing(shop):
    order = place(shop, "A-1", "a")
    with shop.outage():
        shop.send("confirm", key="a")
        shop.acting_as("ann").set_variables(order, {"late": True})
    assert trail(shop) == [("ann", "set_variables", order)]


@pytest.mark.parametrize("operation", ["cancel", "suspend", "set_variables"])
def test_a_batch_names_who_started_it_on_each_item_that_it_changes(shop, operation):
    orders = [place(shop, f"A-{n}", f"item-{n}") for n in range(3)]
    arguments = {"variables": {"a": 1}} if operation == "set_variables" else {}
    with shop.outage():
        batch = getattr(shop.acting_as("ann", reason="recall"), f"{operation}_all")(process_id="order", **arguments)
        shop.cancel(orders[1])
    assert [(each.action, each.instance_id, each.target, each.batch_id) for each in shop.audit(actor="ann")] == [
        (f"{operation}_all", None, batch, None),
        (operation, orders[0], None, batch),
        (operation, orders[2], None, batch),
    ]
    assert {each.reason for each in shop.audit()} == {"recall"}


def test_a_batch_records_migrations_and_replays_but_not_the_items_that_fail(shop):
    moved, _ = place(shop, "A-1", "a", total=2000), place(shop, "A-2", "b")
    shop.deploy(RENAMED)
    shop.send("lost", message_id="m")
    shop.acting_as("ann").migrate_all("order", batch_id="migration")
    shop.acting_as("ann").replay_all("lost", batch_id="replays")
    assert shop.batch("migration").failed == 1
    items = [(each.action, each.instance_id, each.target) for each in shop.audit() if each.batch_id]
    assert items == [("migrate", moved, None), ("replay", None, "m")]


def test_roles_hold_for_the_client_that_a_route_gets(shop):
    order = place(shop, "A-1", "a", total=2000)
    place(shop, "A-2", "b")
    ann, sam = (
        with_identity(shop, Identity(name, {Role.WORKER}, {group}))
        for name, group in (("ann", "finance"), ("sam", "sales"))
    )
    assert list(sam.waiters()) == []
    for refused in (lambda: sam.complete(one(ann.waiters()).id), lambda: ann.cancel(order)):
        with pytest.raises(Forbidden):
            refused()
    ann.complete(one(ann.waiters()).id)
    assert trail(shop) == [("ann", "complete", order)]


def test_a_change_and_its_entry_commit_together(shop, monkeypatch):
    order, ann = place(shop, "A-1", "a"), shop.acting_as("ann")

    def die(point):
        if point is hooks.Before.COMMIT:
            raise KeyboardInterrupt

    for change in (lambda: ann.cancel(order), lambda: ann.send("lost"), lambda: place(ann, "A-2", "b")):
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patched.setattr(hooks, "reach", die)
            change()
    assert (one(shop.instances()).state, list(shop.messages()), trail(shop)) == ("active", [], [])


def test_an_entry_rolls_back_with_the_callers_transaction(database_url):
    engine = create_engine(database_url.replace("postgresql://", "postgresql+psycopg://"))
    with Sandbox(database_url=database_url, handlers=HANDLERS) as shop, Client(database_url, actor="billing") as client:
        shop.deploy(ORDER)
        order = place(shop, "A-1", "a")
        for end in ("rollback", "commit"):
            assert trail(client) == []
            with engine.connect() as connection:
                client.send("lost", connection=connection)
                client.cancel(order, connection=connection)
                client.run(signature("add", (1, 2)), instance_id="sum", connection=connection)
                getattr(connection, end)()
        assert trail(client) == [("billing", "send", None), ("billing", "cancel", order), ("billing", "run", "sum")]
    engine.dispose()


def test_a_client_without_an_actor_still_sends_and_starts_in_one_statement(postgres_url):
    with Client(postgres_url) as client:
        client.deploy(ORDER)
        place(client, "A-0", "a"), client.send("confirm", key="a")
        statements = []
        event.listen(store_of(client).engine, "before_cursor_execute", lambda *given: statements.append(given[2]))
        place(client, "A-1", "a"), client.send("confirm", key="a")
        assert (len(statements), trail(client)) == (2, [])


def test_a_reason_needs_an_actor_and_any_text_is_kept(shop):
    with pytest.raises(InvalidInput, match="no actor"):
        shop.acting_as(reason="why")
    with pytest.raises(InvalidInput, match="actor must be text"):
        shop.acting_as("")
    odd = "é\0\ud800'"
    asyncio.run(AsyncClient.of(shop).acting_as(odd).acting_as(reason=odd).signal("sale"))
    assert one(shop.audit(actor=odd)).reason == odd


def test_a_sandbox_that_acts_as_somebody_shares_the_clock(shop):
    ann = shop.acting_as("ann")
    order = place(ann, "A-1", "a")
    ann.advance("P2D")
    assert (ann.now, ann.wait(order).state) == (shop.now, "completed")
