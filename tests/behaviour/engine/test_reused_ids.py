"""An id counts once. With another request it would lose that request, so it is refused."""

import pytest

from orchestrator import InvalidInput
from tests.support.drawing import bpmn, correlation_key, process, receive, row

MODEL = bpmn(
    correlation_key("order", {"paid": "number"}), process("p", row(receive("wait", "paid"))), process("q", row())
)
FIRST = {"name": "paid", "payload": {"number": "A"}, "message_id": "m"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"key": 1}, "key"),
        ({"business_key": 1}, "business_key"),
        ({"instance_id": 1}, "instance_id"),
        ({"payload": {"number": "B"}}, 'value of "order"'),
    ],
)
def test_a_message_id_with_another_key_or_address(box, change, cause):
    box.deploy(MODEL)
    with pytest.raises(InvalidInput, match=f"with another {cause}"):
        box.send_many([FIRST, FIRST | change])
    assert not list(box.messages())
    box.send(**FIRST)
    box.send(**FIRST | {"payload": {"number": "A", "attempt": 2}, "ttl": 5})
    with pytest.raises(InvalidInput, match=f'message_id "m" belongs to a "paid" message with another {cause}'):
        box.send(**FIRST | change)
    assert [each.payload for each in box.messages()] == [{"number": "A"}]


def test_a_signal_id_with_another_name(box):
    box.signal("open", signal_id="s")
    with pytest.raises(InvalidInput, match='named "open", not "close"'):
        box.signal("close", signal_id="s")


def test_an_instance_id_with_another_process_or_business_key(box):
    box.deploy(MODEL)
    for _ in range(2):
        box.start("p", instance_id="i", business_key=1)
    with pytest.raises(InvalidInput, match='process "p", not "q"'):
        box.start("q", instance_id="i", business_key=1)
    with pytest.raises(InvalidInput, match="another business_key"):
        box.start("p", instance_id="i", business_key=2)
