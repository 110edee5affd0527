"""An upgrade gives what was stored before it the outcomes and index entries that it would have now."""

from contextlib import suppress

from sqlalchemy import delete, select, update

from orchestrator.models import backfills, hooks, tables
from tests.support.drawing import (
    boundary,
    bpmn,
    call,
    catch,
    chain,
    correlation_key,
    end,
    learns,
    on,
    process,
    receive,
    start,
    timer,
)
from tests.support.manual_sandbox import Death, ManualSandbox, die

MODEL = bpmn(
    correlation_key("order", {"paid": "order"}),
    process(
        "order",
        chain(start("placed"), receive("wait", "paid"), call("send", "carrier"), end("shipped")),
        chain(boundary("late", "wait", timer("P7D")), end("unpaid")),
        chain(boundary("due", "wait", timer("P1D"), interrupts=False), catch("slow", timer("P9D")), end("reminded")),
        chain(boundary("failed", "send", on("error", "lost")), end("refunded")),
        learns("order", "id"),
    ),
    process("carrier", chain(start("taken"), end("lost", on("error", "lost")))),
)


def derived(tx):
    outcomes = select(tables.instances.c.seq, tables.instances.c.outcome)
    return [sorted(tx.all(each)) for each in (outcomes, select(tables.search_entries), select(tables.message_keys))]


def as_schema_0001_left_it(tx):
    tx.change(update(tables.instances).values(outcome=None))
    tx.change(delete(tables.search_entries))
    tx.change(delete(tables.message_keys))
    backfills.note(tx.connection, "0001")


def test_an_upgrade_that_is_interrupted_fills_in_the_rest_when_it_runs_again(database_url, monkeypatch):
    with ManualSandbox(database_url) as stack:
        stack.deploy(MODEL)
        for number in "ABC":
            stack.started("order", {"id": number}, instance_id=number)
        stack.send("paid", {"order": "A"})
        stack.send("paid", {"order": "Z"}, business_key="other")
        stack.work()
        stack.cancel("B")
        stack.pass_time(11 * 86_400, step=86_400)
        stack.started("order", {"id": "D"})
        assert [each.outcome for each in stack.instances()] == ["refunded", None, "unpaid", "lost", None]
        store, expected = stack._store, stack._store.read(derived)

        store.write(as_schema_0001_left_it)
        monkeypatch.setitem(backfills._FILLS, "instances", (backfills._instances, 2))
        assert store.write(backfills.fill_some)
        with stack.before(hooks.Before.COMMIT, die), suppress(Death):
            store.upgrade()
        assert store.read(derived) != expected
        store.upgrade()
        assert store.read(derived) == expected
        assert not store.write(backfills.fill_some)
