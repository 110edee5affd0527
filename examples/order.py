"""Order fulfilment: one webhook per item, reminders, and a cancellation that undoes the reservations."""

from orchestrator.builder import Process

order = Process("order")
order.conversation_key("order_id")
order.searchable("customer")

with order.for_each("item", "items", collect="parcel", into="parcels") as packing:
    order.job("shop.reserve", undo="shop.release")
    packed = order.receive("packed", key="item.sku", payload_key="sku")
    with packed.every("P1D", times=3):
        order.job("shop.remind_warehouse")

with packing.on_message("cancelled"):
    order.compensate()
    order.end("Withdrawn")

with packing.timeout("P30D"):
    order.compensate()
    order.job("shop.apologise")
    order.end("Given up")

order.job("shop.ship")
order.end("Shipped")
