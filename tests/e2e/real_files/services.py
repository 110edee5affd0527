"""The standalone app, with the jobs that the models name. Each reply is a bare task, as a service's would be."""

from orchestrator import BpmnError, current_job
from orchestrator.tasks import app


def command(reply, variable, answered=True):
    key = current_job().idempotency_key
    if answered:
        app.send_task("orchestrator.deliver_message", [reply, {reply: key}], {"key": key})
    return {variable: key}


@app.task(name="reserve-seats")
def reserve_seats(seats):
    if seats > 4:
        raise BpmnError("ErrorSeatsNotAvailable")
    return {"reservationId": "row 7"}


@app.task(name="retrieve-payment")
def retrieve_payment(seats=None, pays=True):
    if seats:
        return command("msg-payment-received", "paymentRequestId", answered=pays)
    return command("PaymentReceivedEvent", "CorrelationId_RetrievePayment")


@app.task(name="generate-ticket")
def generate_ticket(reservationId):
    return {"ticketId": f"ticket for {reservationId}"}


@app.task(name="fetch-goods")
def fetch_goods():
    return command("GoodsFetchedEvent", "CorrelationId_FetchGoods")


@app.task(name="ship-goods")
def ship_goods():
    return command("GoodsShippedEvent", "CorrelationId_ShipGoods")


@app.task(name="order-completed")
def order_completed():
    return {"announced": True}
