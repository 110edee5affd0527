"""Why a message missed, and why an instance waits."""

import pytest

from tests.support.drawing import (
    boundary,
    bpmn,
    call,
    chain,
    correlation_key,
    end,
    for_each,
    gateway,
    job,
    learns,
    message,
    on,
    process,
    receive,
    row,
    scope,
    script,
    start,
    timer,
)

PAID = message("paid", "=id")
INVOICE = bpmn(
    PAID, process("invoice", row(receive("wait", "paid")), chain(boundary("late", "wait", timer("P2D")), end()))
)
ORDER = bpmn(
    correlation_key("order", {"confirm": "order"}),
    correlation_key("sku", {"confirm": "line.sku"}),
    process(
        "order",
        row(receive("wait", "confirm", for_each("item", "=items"), per_item=("sku", "=item"))),
        learns("order", "id"),
    ),
)


def closest(box, sent):
    miss = box.explain(sent).near_misses[0]
    return miss.instance_id, miss.cause


def repaired(box, sent):
    """Whether the closest miss's own advice gets the message delivered."""
    miss = box.explain(sent).near_misses[0]
    return box.message(box.replay(sent, **miss.changes)).receivers == (miss.instance_id,)


@pytest.mark.parametrize(
    ("own", "sent"), [("INV-17", "inv 17"), ("Zoë", "ZOE"), ("0042", 42), ("invoice-2031", "invocie-2031")]
)
def test_another_spelling_of_the_key_comes_first(box, own, sent):
    box.deploy(INVOICE)
    invoice = box.start("invoice", {"id": own})
    for number in range(5):
        box.start("invoice", {"id": f"unrelated-{number}"})
    missed = box.send("paid", key=sent, message_id="m 1")
    explanation = box.explain(missed)
    assert [(each.instance_id, each.cause) for each in explanation.near_misses] == [(invoice, "different_key")]
    assert explanation.repair.startswith("orchestrator replay 'm 1' --key ")
    assert repaired(box, missed)


def test_a_misspelt_name_is_found_for_keyed_and_keyless_catches(box):
    box.deploy(INVOICE)
    box.deploy(bpmn(process("parcel", row(receive("wait", "picked-up")))))
    invoice, parcel = box.start("invoice", {"id": 1}), box.start("parcel")
    for instance, sent in ((invoice, box.send("payment-received", key=1)), (parcel, box.send("pickedUp"))):
        assert closest(box, sent) == (instance, "different_name")
        assert "no deployed process catches" in box.explain(sent).reason
        assert repaired(box, sent)


def test_a_key_sent_to_a_keyless_catch_is_pointed_out(box):
    box.deploy(bpmn(process("parcel", row(receive("wait", "scan")))))
    parcels = [box.start("parcel", business_key=key) for key in "abc"]
    sent = box.send("scan", key="b")
    assert closest(box, sent) == (parcels[1], "waiter_has_no_key")
    assert repaired(box, sent)


def test_a_key_missing_from_the_payload_names_its_path(box):
    box.deploy(ORDER)
    box.start("order", {"id": 1, "items": ["a"]})
    order = box.start("order", {"id": 2, "items": ["a"]})
    [miss] = box.explain(box.send("confirm", {"order": 2, "sku": "a"})).near_misses
    assert (miss.instance_id, miss.cause) == (order, "key_missing")
    assert "`line.sku`" in miss.detail


def test_a_different_conversation_value_is_named(box):
    box.deploy(ORDER)
    order = box.start("order", {"id": "A-17", "items": ["a"]})
    [miss] = box.explain(box.send("confirm", {"order": "a17", "line": {"sku": "a"}})).near_misses
    assert (miss.instance_id, miss.cause) == (order, "different_key")
    assert 'order is "A-17"' in miss.detail


def test_a_wrong_address_is_named(box):
    box.deploy(INVOICE)
    invoice = box.start("invoice", {"id": 1}, business_key="acme")
    sent = box.send("paid", key=1, business_key="ACME")
    assert box.explain(sent).near_misses[0].changes == {"business_key": "acme"}
    assert 'there is no instance "gone"' in box.explain(box.send("paid", key=1, instance_id="gone")).reason
    assert box.instance(invoice).state == "active"


@pytest.mark.parametrize(
    ("close", "closer"),
    [
        (lambda box, invoice: box.advance("P3D"), '"late" closed it at 2030-03-06 12:00:00'),
        (lambda box, invoice: box.cancel(invoice), "An operator closed it"),
        (lambda box, invoice: box.send("paid", key=1), 'Another message served "wait"'),
    ],
    ids=["timer", "operator", "message"],
)
def test_a_late_message_is_told_what_closed_its_waiter_and_when(box, close, closer):
    box.deploy(INVOICE)
    invoice = box.start("invoice", {"id": 1}, business_key="acme")
    close(box, invoice)
    for address in ({}, {"business_key": "acme"}):
        explanation = box.explain(box.send("paid", key=1, **address))
        [miss] = explanation.near_misses
        assert (miss.instance_id, miss.cause, explanation.repair) == (invoice, "waiter_closed", None)
        assert closer in miss.detail


def test_an_expired_message_is_told_of_the_waiter_that_came_after_it(box):
    box.deploy(INVOICE)
    sent = box.send("paid", key=1, ttl=1)
    box.advance(2)
    assert box.explain(sent).near_misses == ()
    invoice = box.start("invoice", {"id": 1})
    assert closest(box, sent) == (invoice, "waiter_opened_too_late")
    assert repaired(box, sent)


def test_an_ambiguous_message_lists_who_could_have_had_it(box):
    box.deploy(INVOICE)
    invoices = [box.start("invoice", {"id": 1}) for _ in range(3)]
    sent = box.send("paid", key=1)
    box.cancel(invoices[0])
    misses = box.explain(sent).near_misses
    assert [(each.instance_id, each.cause) for each in misses] == [
        (each, "several_candidates") for each in (*invoices[1:], invoices[0])
    ]
    assert repaired(box, sent)


def test_a_message_held_behind_its_start_key_names_the_active_instance(box):
    box.deploy(bpmn(process("parcel", chain(start("scanned", on("message", "scan")), job("sort"), end()))))
    first, second = box.send("scan", key="P1"), box.send("scan", key="P1")
    [receiver] = box.message(first).receivers
    assert box.explain(first).reason == f'"scan" with key "P1" was delivered to instance "{receiver}".'
    assert f'instance "{receiver}" was started with the same key' in box.explain(second).reason


def test_an_instance_says_what_each_track_waits_for_and_what_looks_wrong(box):
    branches = [
        chain(start("begin"), gateway("parallel", "fork"), gateway("parallel", "join"), end()),
        chain("fork", receive("wait", "paid"), "join"),
        chain("fork", scope("lines", row(job("pack")), for_each("item", '=["a", "b"]')), end()),
        chain("fork", call("child", "broken"), end()),
    ]
    box.deploy(
        bpmn(PAID, process("order", branches), process("broken", row(script("sum", "x", "=1", for_each("i", "=1")))))
    )
    order = box.start("order", {"id": "old"})
    box.set_variables(order, {"id": "new"})

    explanation = box.explain_instance(order)
    assert explanation.reason.endswith("has 1 incident and 4 waiters.")
    tracks = {(each.element_id, each.iterations): each for each in explanation.tracks}
    assert set(tracks) == {("join", ()), ("wait", ()), ("pack", (1,)), ("pack", (2,)), ("sum", ())}
    assert tracks["pack", (2,)].variables == {"item": "b", "loopCounter": 2}
    findings = {element: " ".join(each.findings) for (element, _), each in tracks.items()}
    assert '"wait.join" from "wait"' in findings["join"]
    assert 'key "old", but its key expression now gives "new"' in findings["wait"]
    assert 'a task named "pack"' in findings["pack"]
    assert "must be a list" in findings["sum"]

    first = box.explain_instance(order, limit=3)
    assert first.tracks + box.explain_instance(order, first.next, limit=3).tracks == explanation.tracks
    assert box.explain_instance(tracks["sum", ()].instance_id).tracks == (tracks["sum", ()],)


@pytest.mark.parametrize(
    ("key", "until", "detail"), [(1, None, 'Another message served "wait"'), (2, "=true", '"wait" closed it')]
)
def test_an_element_that_closed_its_own_subscription_may_not_have_had_a_message(box, key, until, detail):
    box.deploy(bpmn(PAID, process("quorum", row(receive("wait", "paid", for_each("id", "=[1, 2]", until=until))))))
    box.start("quorum")
    box.send("paid", key=1)
    assert box.explain(box.send("paid", key=key)).near_misses[0].detail.startswith(detail)
