"""Every way in through the client refuses bad input and stores nothing, and odd but valid input survives."""

from datetime import timedelta
from decimal import Decimal
from uuid import UUID

import pytest

from orchestrator import InvalidInput, ModelError, NotFound, StillActive
from orchestrator.testing import Sandbox
from tests.support.drawing import bpmn, job, message, process, receive, row
from tests.unit.dmn.models import decision, definitions, literal

MODEL = bpmn(message("paid", "=id"), process("payment", row(receive("wait", "paid"))), process("work", row(job("do"))))


def nested(depth):
    return {"x": nested(depth - 1)} if depth > 1 else {}


def doubled(times):
    value = ["x"]
    for _ in range(times):
        value = [value, value]
    return {"x": value}


def circular():
    value = {}
    value["x"] = value
    return value


BAD_JSON = {
    "too large": ({"x": "é" * 600}, "ORCHESTRATOR_MAX_PAYLOAD_BYTES"),
    "large by sharing": (doubled(80), "ORCHESTRATOR_MAX_PAYLOAD_BYTES"),
    "too deep": (nested(101), "ORCHESTRATOR_MAX_NESTING"),
    "circular": (circular(), "ORCHESTRATOR_MAX_NESTING"),
    "infinite": ({"a": [1, float("inf")]}, r"at a\[1\], NaN or Infinity"),
    "not a number": ({"a": Decimal("sNaN")}, "NaN"),
    "huge exponent": ({"a": Decimal("1e999999999")}, "digits"),
    "huge integer": ({"a": 10**5000}, "digits"),
    "a set": ({"a": {"b": {1}}}, r"at a\.b, a set"),
    "a number as name": ({1: 2}, "not text"),
    "a list": ([1], "must be a JSON object"),
    "text": ("{}", "must be a JSON object"),
}


@pytest.mark.parametrize("case", BAD_JSON)
def test_bad_json_is_refused_at_every_way_in(monkeypatch, case):
    monkeypatch.setenv("ORCHESTRATOR_MAX_PAYLOAD_BYTES", "1000")
    value, cause = BAD_JSON[case]
    with Sandbox() as box:
        box.deploy(MODEL)
        instance = box.start("work")
        [waiter] = box.waiters()
        held = box.send("paid")
        for call in (
            lambda: box.send("paid", value),
            lambda: box.send_many([{"name": "paid"}, {"name": "paid", "payload": value}]),
            lambda: box.replay(held, payload=value),
            lambda: box.signal("go", value),
            lambda: box.start("work", value),
            lambda: box.complete(waiter.id, value),
            lambda: box.throw(waiter.id, "NO", variables=value),
            lambda: box.set_variables(instance, value),
        ):
            with pytest.raises(InvalidInput, match=cause):
                call()
        assert (list(box.waiters()), [each.state for each in box.messages()]) == ([waiter], ["held"])
        assert [each.variables for each in box.instances()] == [{}]


def test_a_list_counts_to_the_byte_and_one_far_too_long_is_refused_unread(monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_MAX_PAYLOAD_BYTES", "1001")
    with Sandbox() as box:
        box.send("paid", {"a": [0] * 497})
        for items in ([10] + [0] * 496, [object()] * 1000):
            with pytest.raises(InvalidInput, match="ORCHESTRATOR_MAX_PAYLOAD_BYTES"):
                box.send("paid", {"a": items})


def test_a_result_past_a_limit_is_an_incident():
    with Sandbox(handlers={"do": lambda: nested(101)}) as box:
        box.deploy(MODEL)
        box.start("work")
        [incident] = box.incidents()
        assert "ORCHESTRATOR_MAX_NESTING" in incident.message


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": ""}, "name must be text or a number, not empty"),
        ({"name": "n" * 1025}, "ORCHESTRATOR_MAX_NAME_LENGTH"),
        ({"key": True}, "key must be text or a number, not bool"),
        ({"key": ["a"]}, "not list"),
        ({"key": float("nan")}, "NaN"),
        ({"business_key": "b" * 1025}, "business_key has more characters"),
        ({"message_id": ""}, "message_id"),
        ({"ttl": -1}, "must not be negative"),
        ({"ttl": "-PT1S"}, "must not be negative"),
        ({"ttl": 1e30}, "too long"),
        ({"ttl": timedelta.max}, "too long"),
        ({"ttl": "P9000Y"}, "too long"),
        ({"ttl": True}, "not bool"),
        ({"ttl": Decimal("sNaN")}, "a number of seconds"),
        ({"on_many": "all"}, "refuse, oldest, each"),
        ({"correlation_key": 1}, "'correlation_key' is not an argument"),
        ({"message_id": "first", "name": "other"}, 'belongs to a message named "paid"'),
    ],
)
def test_one_bad_envelope_stops_the_whole_batch(arguments, cause):
    with Sandbox() as box:
        with pytest.raises(InvalidInput, match=cause):
            box.send_many([{"name": "paid", "message_id": "first"}, {"name": "paid"} | arguments])
        assert list(box.messages()) == []


def test_a_batch_that_reuses_an_id_under_another_name_stores_nothing(box):
    box.send("paid", message_id="taken")
    with pytest.raises(InvalidInput, match="belongs to"):
        box.send_many([{"name": "paid"}, {"name": "other", "message_id": "taken"}])
    assert box.send_many([{"name": "paid", "message_id": id} for id in ("new", "taken", "new")]) == [
        "new",
        "taken",
        "new",
    ]
    assert [each.id for each in box.messages()] == ["taken", "new"]


@pytest.mark.parametrize("text", ["a\x00b", "\x01" + "0000", "\ud83d", "🙂" * 1024, "%s :x ? '\"\\", " "], ids=range(6))
def test_any_text_survives_as_name_id_key_and_value(box, text):
    box.deploy(MODEL)
    box.deploy(bpmn(process("named", row(job("do", type="=id")))))
    box.start("payment", {"id": text}, business_key=text, instance_id=text)
    assert [(each.instance_id, each.key) for each in box.waiters(key=text)] == [(text, text)]
    box.send("paid", {text: [text * 2]}, key=text, business_key=text, instance_id=text, message_id=text)
    [instance] = box.instances(business_key=text)
    assert (instance.state, instance.variables) == ("completed", {"id": text, text: [text * 2]})
    assert (box.message(text).receivers, box.message(text).key) == ((text,), text)

    assert [each.id for each in (box.message(box.send(text)),)] == [each.id for each in box.messages(name=text)]
    box.signal(text, signal_id=text)
    box.start("named", {"id": text})
    [waiter] = box.waiters(name=text)
    box.fail(waiter.id, text)
    assert [each.last_error for each in box.waiters()] == [text]


@pytest.mark.parametrize(
    "model",
    [lambda id: bpmn(process(id, row())), lambda id: definitions(decision(id, literal("1")))],
    ids=["bpmn", "dmn"],
)
def test_what_is_deployed_has_an_id_within_the_limit(box, model):
    box.deploy(model("ü" * 1024))
    with pytest.raises(ModelError, match="ORCHESTRATOR_MAX_NAME_LENGTH"):
        box.deploy(model("ü" * 1025))


def test_the_two_halves_of_a_surrogate_pair_are_one_key_with_their_character(box):
    halves = "\ud83d" + "\ude42"
    box.deploy(MODEL)
    instance = box.start("payment", {"id": halves})
    box.send("paid", key=halves)
    assert (box.instance(instance).state, box.instance(instance).variables) == ("completed", {"id": "🙂"})


def test_numbers_stay_exact(database_url):
    values = {
        "long": 10**40 + 1,
        "fine": Decimal("0.1234567890123456789012345678901234567890"),
        "tiny": Decimal("1e-300"),
    }
    with Sandbox(database_url=database_url, decimals=True) as box:
        box.deploy(MODEL)
        instance = box.start("payment", {"id": 1, "whole": 17.0, "float": 0.1})
        box.send("paid", values | nested(100), key=Decimal("1.00"))
        variables = box.instance(instance).variables
    assert variables == {"id": 1, "whole": 17, "float": Decimal("0.1"), **values, **nested(100)}
    assert type(variables["whole"]) is int


def test_a_uuid_stands_for_its_text(box):
    box.deploy(MODEL)
    key = UUID(int=7)
    instance = box.start("payment", {"id": str(key)}, instance_id=key)
    box.send("paid", key=key)
    assert (instance, box.wait(instance).state) == (str(key), "completed")


def test_what_does_not_exist_is_not_found(box):
    box.deploy(MODEL)
    instance = box.start("work")
    for call in (box.instance, box.message, box.history, box.cancel, box.explain, box.replay, box.start, box.model):
        with pytest.raises(NotFound, match="nothing"):
            call("nothing")
    for call in (box.complete, box.retry, box.rekey, box.cancel_iteration):
        for identifier in ("nothing", "1_999", "999_1", "9" * 30 + "_1"):
            with pytest.raises(NotFound):
                call(identifier)
    with pytest.raises(StillActive, match="job waiter at do"):
        box.wait(instance, 10)


@pytest.mark.parametrize(
    ("name", "value"), [("MAX_STEPS", "many"), ("MAX_DEPTH", "0"), ("JOB_LEASE", "inf"), ("CHUNK_SIZE", "1.5")]
)
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"ORCHESTRATOR_{name}", value)
    with pytest.raises(InvalidInput, match=f"ORCHESTRATOR_{name} must be a positive"):
        Sandbox()
