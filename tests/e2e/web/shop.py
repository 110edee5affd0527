"""The model that the web tests share."""

from tests.support.drawing import (
    boundary,
    bpmn,
    chain,
    end,
    for_each,
    gateway,
    job,
    link,
    message,
    node,
    process,
    receive,
    start,
    timer,
    xml,
)

_ASSIGNED = xml("zeebe:assignmentDefinition", assignee="=reviewer", candidateGroups="finance")


def _named(element, name):
    element.set("name", name)
    return element


_ORDER = process(
    "order",
    chain(
        start("placed", name="Order placed"),
        gateway("exclusive", "large", otherwise="cleared", name="Large order?"),
    ),
    link("large", "approve", "=total > 1000"),
    chain(node("userTask", "approve", name="Approve the order", extensions=[_ASSIGNED]), "cleared"),
    chain(
        "large",
        gateway("exclusive", "cleared"),
        job("charge", retries=1, name="Charge the card"),
        _named(receive("await_item", "confirm", for_each("item", "=items")), "Wait for each item"),
        job("ship", name="Ship the order"),
        end("shipped", name="Shipped"),
    ),
    chain(
        boundary("deadline", "await_item", timer("P2D"), name="2 days"),
        job("refund", name="Refund"),
        end("refunded", name="Refunded"),
    ),
)
ORDER = bpmn(_named(_ORDER, "Order"), message("confirm", "=item"))
RENAMED = ORDER.replace(b"await_item", b"await_stock")


def charge(card=None):
    if card == "expired":
        raise ValueError("the card has expired")


HANDLERS = {"charge": charge, "ship": lambda: None, "refund": lambda: None}


def place(client, business_key, *items, **variables):
    return client.start("order", {"items": list(items), "total": 25, **variables}, business_key=business_key)
