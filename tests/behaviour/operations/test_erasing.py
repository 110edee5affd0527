"""Erasure leaves a customer's data in no table, and leaves everybody else's alone."""

import pytest
from sqlalchemy import inspect

from orchestrator import InvalidInput, NotFound
from tests.behaviour.engine.observing import only
from tests.support.drawing import (
    bpmn,
    call,
    catch,
    chain,
    correlation_key,
    end,
    for_each,
    job,
    learns,
    message,
    node,
    on,
    process,
    receive,
    row,
    side_by_side,
    start,
    throw,
    xml,
)

MODEL = bpmn(
    message("packed", "=item"),
    message("paid", "=order"),
    correlation_key("order", {"packed": "order"}),
    xml(
        "process",
        side_by_side(
            receive("packing", "packed", for_each("item", "=items", output=("notes", "=note"))),
            [catch("news", on("signal", "news")), receive("payment", "paid")],
            [throw("tell", on("message", "told")), throw("shout", on("signal", "shouted"))],
            node("userTask", "approve"),
            job("charge", retries=1),
            call("send", "parcel"),
        ),
        learns("order", "order"),
        id="order",
        isExecutable=True,
        orch__searchable="customer",
    ),
    xml("process", row(receive("wait", "collected")), id="parcel", isExecutable=True, orch__searchable="customer"),
    process("scan", chain(start("s", on("message", "scanned")), receive("wait", "sorted"), end())),
    process("listener", row(catch("hear", on("signal", "news")))),
)


def tables_with(box, text):
    """It asks the database for its tables, so that no later one is missed."""
    whole = "t.*" if box._store.sqlite else "CAST(t AS text)"
    with box._store.engine.connect() as connection:
        return {
            table.removeprefix("orchestrator_")
            for table in inspect(connection).get_table_names()
            if any(text in repr(tuple(row)) for row in connection.exec_driver_sql(f"SELECT {whole} FROM {table} t"))
        }


def spread(box, name, id):
    """An order whose customer's name gets into as many places as it can."""
    order, body = f"{name}-1", {"note": name}
    variables = {"order": order, "customer": name, "items": ["lamp", "desk", name], "letter": name * 200}
    box.start("order", variables, instance_id=id, business_key=f"{name}-b")
    box.fail(only(box.waiters(id, kind="job")).id, f"{name} is declined")
    box.save_draft(only(box.waiters(id, kind="user_task")).id, body)
    for key, changes in (("lamp", None), ("Lamp", None), ("typo", {"key": name})):
        sent = box.send("packed", {"order": order, **body}, key=key, message_id=f"{id}-{key}", ttl="P1D")
        if changes:
            box.replay(sent, **changes)
    box.replay(box.send("pakced", body, key="misspelt"), name="packed", key="lost", payload={"order": order, **body})
    box.send("paid", body, key=order, ttl="P1D")
    box.send("unknown", body, instance_id=id)
    box.send("unknown", body, business_key=f"{name}-b", ttl=0)
    box.send("collected", body, instance_id=id, on_many="each")
    box.set_variables_all({"remark": name}, business_key=f"{name}-b")
    box.resume_all(where={"customer": name})
    box.replay_all("packed", key="Lamp", changes={"key": "none", "payload": {"order": order, **body}})


@pytest.mark.parametrize("ended", [False, True], ids=["active", "ended"])
def test_no_table_holds_an_erased_value(box, ended):
    box.deploy(MODEL)
    for event in ("incident_opened", "instance_ended", "message_expired"):
        box.add_hook(event, "without a handler")
    acting = box.acting_as("dana")
    spread(acting, "zelda", "A")
    spread(acting, "bob", "B")
    box.signal("news", {"about": "zelda"})
    box.cancel("A") if ended else box.suspend("A")
    holding = {"instances", "tracks", "blobs", "history", "messages", "signals", "batches", "hook_calls"}
    holding |= {"search_entries", "closed_subscriptions", *(() if ended else ("waiters", "incidents", "records"))}
    assert tables_with(box, "zelda") >= holding
    box.set_variables("B", {"about": "nobody"})

    def bobs():
        return [each for each in box.messages() if "bob" in repr(each)], list(box.waiters("B")), list(box.history("B"))

    before = bobs()
    batch = box.batch(acting.erase_all(where={"customer": "zelda"}))

    assert (batch.total, batch.succeeded) == (1, 1)
    assert [each for each in box.messages() if "zelda" in repr(each)] == []
    assert tables_with(box, "zelda") == set()
    assert [each.id for each in box.instances("order")] == ["B"]
    assert bobs() == before
    assert [each.action for each in box.audit("A")][-1] == "erase"
    assert sum(each.count for each in box.count_instances()) == 2


def test_ids_still_count_once_until_they_are_pruned(box):
    box.deploy(MODEL)

    def ask():
        box.start("parcel", {"customer": "zelda"}, instance_id="A", business_key="zelda")
        box.send("collected", {"by": "zelda"}, business_key="zelda", message_id="m")

    ask()
    for _ in range(2):
        box.acting_as("dana").erase("A")
    ask()
    assert (list(box.instances()), tables_with(box, "zelda"), len(list(box.audit()))) == ([], set(), 1)
    assert (box.message("m").state, box.explain("m").repair) == ("erased", None)
    assert 'there is no instance "A"' in box.explain(box.send("collected", instance_id="A", ttl=1)).reason
    with pytest.raises(InvalidInput, match="was erased"):
        box.replay("m", key="other")
    for call_on_it in (box.instance, box.cancel, box.history):
        with pytest.raises(NotFound):
            call_on_it("A")

    box.advance(2)
    box.prune(0)
    ask()
    assert box.instance("A").state == "completed"


def test_a_message_that_waits_for_the_start_key_starts_nothing(lite):
    lite.deploy(MODEL)
    for _ in range(2):
        lite.send("scanned", {"name": "zelda"}, key="P1")
    lite.erase(only(lite.instances()).id)
    assert (list(lite.instances()), tables_with(lite, "zelda")) == ([], set())


def test_a_held_message_that_another_instance_may_take_stays(lite):
    lite.deploy(MODEL)
    for id in "AB":
        lite.start("order", {"order": id, "items": ["lamp"]}, instance_id=id, business_key="shared")
    lite.send("paid", key="B", business_key="shared", message_id="m")
    lite.erase("A")
    lite.signal("news")
    assert lite.message("m").receivers == ("B",)


def test_a_signal_keeps_its_payload_until_a_suspended_instance_has_had_it(box):
    box.deploy(MODEL)
    for id in "AB":
        box.start("listener", instance_id=id)
    box.suspend("B")
    box.signal("news", {"about": "zelda"})
    box.erase("A")
    box.advance("PT1H")
    box.resume("B")
    assert box.instance("B").variables == {"about": "zelda"}
    box.advance(10)
    assert tables_with(box, "zelda") == {"tracks"}


def test_a_running_batch_loses_its_variables_when_it_ends(lite):
    lite.deploy(MODEL)
    lite.start("parcel", instance_id="A")
    with lite.outage():
        lite.set_variables_all({"name": "zelda"}, process_id="parcel")
        lite.erase("A")
    assert tables_with(lite, "zelda") == set()


def test_a_called_instance_and_a_request_without_a_filter_are_refused(lite):
    lite.deploy(MODEL)
    lite.start("order", {"order": 1, "items": []}, instance_id="A")
    [failure] = lite.batch(lite.erase_all("parcel", batch_id="b")).failures
    assert 'Erase the outermost caller, "A"' in failure.reason
    with pytest.raises(InvalidInput, match="Give a filter"):
        lite.erase_all()
    with pytest.raises(NotFound):
        lite.erase("none")
    assert lite.erase_all(key="zelda", batch_id="c") == lite.erase_all(key="zelda", batch_id="c")
    with pytest.raises(InvalidInput, match="taken by another request"):
        lite.erase_all(key="bob", batch_id="c")
