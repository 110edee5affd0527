"""Two real workers take up a backlog side by side, and it ends as if they had never been away."""

import pytest

from tests.support import drawing as d
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

NAMES = ("withdrawn", "paid")
MODEL = d.bpmn(
    [d.message(name, "=id") for name in NAMES],
    d.process(
        "offer",
        d.chain(d.start("begin"), d.catch("opened", d.on("signal", "open")), d.gateway("eventBased", "either")),
        [d.chain("either", d.catch(name, d.on("message", name)), d.end()) for name in NAMES],
    ),
)


def test_starts_a_signal_and_rival_messages_keep_their_order(stack):
    client, offers = stack.client, range(120)
    client.deploy(MODEL)
    for number in offers:
        client.start("offer", {"id": number})
    client.signal("open")
    for name in NAMES:
        large = {"notes": "x" * 70_000} if name == "withdrawn" else {}
        client.send_many([{"name": name, "key": n, "payload": large if n % 10 == 0 else {}} for n in offers])
    stack.start(stack.worker(), stack.worker(), stack.beat())
    eventually(lambda: not [*client.messages(state="pending"), *client.instances(state="active")], stack.logs)
    assert [each.name for each in client.messages(state="delivered")] == ["withdrawn"] * len(offers)
