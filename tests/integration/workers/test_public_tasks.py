"""The three tasks that a bare producer enqueues, on one prefork worker that logs all it can."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import uuid4

import pytest

from orchestrator import Client
from tests.conftest import available
from tests.integration.workers.orders import PAYMENT
from tests.support import drawing as d
from tests.support.servers import Redis
from tests.support.waiting import eventually
from tests.support.workers import Stack

DELIVER, SIGNAL, START = (f"orchestrator.{name}" for name in ("deliver_message", "broadcast_signal", "start_process"))
NAME_AND_OBJECT = {DELIVER: ("name", "payload"), SIGNAL: ("name", "payload"), START: ("process_id", "variables")}
SECRET, PASSWORD = "4111-secret-1111", "hunter2-password"
MIB = 2**20

SALE = d.bpmn(
    d.process("sale", d.row(d.catch("opened", d.on("signal", "open")), d.catch("shut", d.on("signal", "shut"))))
)


@pytest.fixture(scope="module")
def stack(postgres, tmp_path_factory):
    database_url = postgres.new_database().replace("test@", f"test:{PASSWORD}@")
    with (
        available(Redis, options=("--save", "", "--user", "shop", "on", f">{PASSWORD}", "~*", "&*", "+@all")) as redis,
        Stack(database_url, redis.url.replace("//", f"//shop:{PASSWORD}@"), tmp_path_factory.mktemp("public")) as stack,
    ):
        stack.start(stack.worker(pool="prefork", level="DEBUG"), stack.beat(level="DEBUG"))
        stack.client.deploy(PAYMENT)
        stack.client.deploy(SALE)
        yield stack


@pytest.fixture(autouse=True)
def _logs_stay_free_of_payloads_and_passwords(stack):
    yield
    assert [line[:300] for line in stack.logs().splitlines() if SECRET in line or PASSWORD in line] == []


def done(stack, task_id, times=1):
    eventually(lambda: stack.logs().count(f"[{task_id}] succeeded") >= times, lambda: stack.logs()[-4000:])
    return task_id


def enqueue(stack, task, /, *positional, **named):
    return done(stack, stack.producer.send_task(task, positional, named).id)


def enqueue_raw(stack, body, content_type="application/json", headers=None):
    task_id = str(uuid4())
    headers = {"task": DELIVER, "id": task_id} if headers is None else headers
    with stack.producer.producer_or_acquire() as producer:
        options = {"content_type": content_type, "content_encoding": "utf-8", "headers": headers}
        producer.publish(body.replace("TASK_ID", task_id), routing_key="orchestrator", **options)
    return done(stack, task_id)


def reason_of(stack, task_id):
    message = stack.client.message(task_id)
    assert message.state == "rejected"
    return message.reason


def nested(depth):
    return '{"a":' * (depth - 1) + "{}" + "}" * (depth - 1)


def test_the_task_id_is_the_id_when_none_is_given(stack):
    instance_id = enqueue(stack, START, process_id="payment", variables={"id": "k1"}, business_key="order 1")
    message_id = enqueue(stack, DELIVER, name="paid", key="k1", payload={"card": SECRET})
    instance = stack.client.instance(instance_id)
    assert (instance.state, instance.business_key, instance.variables["card"]) == ("completed", "order 1", SECRET)
    assert stack.client.message(message_id).receivers == (instance_id,)


def test_a_given_id_counts_once_however_many_tasks_carry_it(stack):
    for attempt in (1, 2):
        enqueue(stack, START, "payment", {"id": "k2", "started": attempt}, instance_id="once")
        enqueue(stack, DELIVER, "paid", {"paid": attempt}, key="k2", message_id="paid once")
    assert stack.client.instance("once").variables == {"id": "k2", "started": 1, "paid": 1}
    assert [each.id for each in stack.client.messages() if each.key == "k2"] == ["paid once"]


def test_a_signal_counts_once_by_its_id_or_else_by_its_task_id(stack):
    def waits_at(instance_id):
        return [each.element_id for each in stack.client.waiters(instance_id)]

    first = enqueue(stack, START, "sale")
    task_id = enqueue(stack, SIGNAL, name="open", payload={"card": SECRET})
    eventually(lambda: waits_at(first) == ["shut"], stack.logs)
    second = enqueue(stack, START, "sale")
    enqueue(stack, SIGNAL, name="open", signal_id=task_id)
    enqueue(stack, SIGNAL, name="shut", payload='{"by": "night"}')
    assert stack.client.wait(first, 30).variables == {"card": SECRET, "by": "night"}
    assert waits_at(second) == ["opened"]


def test_a_task_that_the_broker_brings_twice_is_accepted_once(stack):
    for times in (1, 2):
        stack.producer.send_task(DELIVER, kwargs={"name": "twice"}, task_id="same task")
        done(stack, "same task", times)
    assert [each.state for each in stack.client.messages(name="twice")] == ["held"]


def test_json_text_arrives_unaltered(stack):
    text = '{"sum": 0.1000000000000000000001, "big": 123456789012345678901234567890, "nul": "a\\u0000\\u00e9", '
    text += '"odd": {"__type__": "nothing", "__value__": 1}}'
    sent = json.loads(text, parse_float=Decimal)
    message_id, instance_id = enqueue(stack, DELIVER, "exact", text), enqueue(stack, START, "sale", text)
    with Client(stack.database_url, decimals=True) as client:
        assert client.message(message_id).payload == client.instance(instance_id).variables == sent


def test_values_at_the_limits_are_accepted(stack):
    longest = "n" * 1024
    assert enqueue(stack, DELIVER, longest, nested(100), key=longest, business_key=longest, message_id=longest)
    assert stack.client.message(longest).state == "held"
    largest = enqueue(stack, DELIVER, "large", {"a": "x" * (4 * MIB - len('{"a":""}'))})
    assert stack.client.message(largest).state == "held"


@pytest.mark.parametrize("task", [DELIVER, SIGNAL, START])
def test_an_object_past_a_limit_or_not_json_is_rejected_with_the_reason(stack, task):
    name, body = NAME_AND_OBJECT[task]
    for value, cause in [
        ({"card": SECRET, "a": "x" * 4 * MIB}, "ORCHESTRATOR_MAX_PAYLOAD_BYTES"),
        (json.loads(nested(101)), "ORCHESTRATOR_MAX_NESTING"),
        (json.loads(nested(600)), "ORCHESTRATOR_MAX_NESTING"),
        (nested(100_000), "ORCHESTRATOR_MAX_NESTING"),
        ({SECRET: float("nan")}, "NaN"),
        ('{"a": Infinity}', "not JSON"),
        (f'{{"card": {SECRET}', "not JSON"),
        ([SECRET], "JSON object"),
        ({"card": {"__type__": "nothing", "__value__": SECRET}}, "JSON text"),
    ]:
        assert cause in reason_of(stack, enqueue(stack, task, **{name: "payment", body: value}))


@pytest.mark.parametrize(
    ("task", "names"),
    [
        (DELIVER, ["name", "key", "business_key", "instance_id", "message_id"]),
        (SIGNAL, ["name", "signal_id"]),
        (START, ["process_id", "business_key", "instance_id"]),
    ],
)
def test_a_name_id_or_key_that_is_too_long_or_not_text_is_rejected(stack, task, names):
    for name in names:
        for value, cause in (("n" * 1025, "ORCHESTRATOR_MAX_NAME_LENGTH"), (["a"], "must be text"), ("", "empty")):
            assert cause in reason_of(stack, enqueue(stack, task, **{names[0]: "payment"} | {name: value}))


def test_a_malformed_request_is_rejected_with_the_reason(stack):
    stack.client.send("first name", message_id="taken")
    for task, positional, named, cause in [
        (DELIVER, [], {}, "name must be text"),
        (DELIVER, ["paid"], {"colour": "red"}, "'colour' is not an argument"),
        (DELIVER, ["paid"], {"self": 1, "task": 2}, "'self' is not an argument"),
        (DELIVER, ["paid"], {"ttl": "soon"}, "ttl must be"),
        (DELIVER, ["paid"], {"ttl": -1}, "negative"),
        (DELIVER, ["paid"], {"ttl": 1e300}, "too long"),
        (DELIVER, ["paid"], {"on_many": ["all"]}, "on_many must be"),
        (DELIVER, ["paid", {}, "key"], {}, "positional"),
        (DELIVER, ["paid"], {"name": "again"}, "twice"),
        (DELIVER, ["paid"], {"message_id": "taken"}, "first name"),
        (SIGNAL, ["open"], {"key": "a"}, "'key' is not an argument"),
        (START, ["nowhere"], {}, "not deployed"),
    ]:
        assert cause in reason_of(stack, enqueue(stack, task, *positional, **named))


def test_a_rejected_request_keeps_its_sound_arguments_and_leaves_its_id_free(stack):
    kept = stack.client.message(enqueue(stack, DELIVER, "late", {"card": SECRET}, key="k", ttl="?", message_id="free"))
    assert (kept.state, kept.name, kept.key, kept.payload) == ("rejected", "late", "k", {"card": SECRET})
    enqueue(stack, DELIVER, "late", message_id="free")
    assert stack.client.message("free").state == "held"


def test_a_task_id_that_is_too_long_is_rejected_under_its_beginning(stack):
    done(stack, stack.producer.send_task(DELIVER, ["paid"], task_id="t" * 1025).id)
    assert "ORCHESTRATOR_MAX_NAME_LENGTH" in reason_of(stack, "t" * 1024)


def test_a_body_that_celery_would_drop_is_rejected(stack):
    assert "cannot decode" in reason_of(stack, enqueue_raw(stack, f"[[], {SECRET}"))
    assert "cannot decode" in reason_of(stack, enqueue_raw(stack, f'[["paid", {nested(100_000)}], {{}}, {{}}]'))
    assert "not Celery's" in reason_of(stack, enqueue_raw(stack, f'[[], "{SECRET}", {{}}]'))
    assert "serializer" in reason_of(stack, enqueue_raw(stack, SECRET, content_type="application/x-yaml"))


def test_a_producer_that_speaks_celerys_first_protocol_is_understood(stack):
    body = {"task": DELIVER, "id": "TASK_ID", "args": ["old"], "kwargs": {"payload": {"card": SECRET}}}
    message = stack.client.message(enqueue_raw(stack, json.dumps(body), headers={}))
    assert (message.name, message.state, message.payload) == ("old", "held", {"card": SECRET})


def test_the_tasks_can_be_links_of_a_chain(stack):
    start = stack.producer.signature(START, ["payment", {"id": "k3"}], {"instance_id": "chained"}, immutable=True)
    deliver = stack.producer.signature(DELIVER, ["paid"], {"key": "k3"}, immutable=True)
    done(stack, (start | deliver).delay().id)
    assert stack.client.instance("chained").state == "completed"


def test_a_process_past_a_limit_on_its_work_stops_with_an_incident_that_names_it(stack):
    too_many = d.xml("multiInstanceLoopCharacteristics", d.xml("loopCardinality", "1000001"))
    stack.client.deploy(
        d.bpmn(
            d.process("deep", d.row(d.call("again", "deep"))),
            d.process("costly", d.row(d.script("count", "all", "=for i in 1..5000001 return i"))),
            d.process("wide", d.row(d.node("task", "many", too_many))),
            d.process(
                "endless", d.chain(d.start("in"), d.node("task", "spin"), d.gateway("exclusive", "back"), "spin")
            ),
        )
    )
    for process_id, limit in (
        ("deep", "MAX_DEPTH"),
        ("costly", "MAX_EXPRESSION_STEPS"),
        ("wide", "MAX_ITERATIONS"),
        ("endless", "MAX_STEPS"),
    ):
        enqueue(stack, START, process_id)
        eventually(lambda limit=limit: any(limit in each.message for each in stack.client.incidents()), limit)


@pytest.mark.parametrize(("task", "kind"), [(DELIVER, "message"), (SIGNAL, "signal")])
def test_a_payload_that_asks_for_too_much_work_ends_in_incidents_that_name_the_limits(stack, task, kind):
    many = d.task("many", d.xml("multiInstanceLoopCharacteristics", d.xml("loopCardinality", "=n")))
    costly = d.script("costly", "all", "=for i in 1..n return card")
    beginning = d.chain(d.start("in", d.on(kind, "overdo")), d.gateway("parallel", "fork"))
    stack.client.deploy(d.bpmn(d.process(kind, beginning, d.chain("fork", many), d.chain("fork", costly))))
    enqueue(stack, task, "overdo", {"n": 5_000_001, "card": SECRET})
    [instance] = eventually(lambda: list(stack.client.instances(kind)), stack.logs)
    eventually(lambda: len(list(stack.client.incidents(instance.id))) == 2, stack.logs)
    causes = {each.element_id: each.message for each in stack.client.incidents(instance.id)}
    assert ("MAX_ITERATIONS" in causes["many"], "MAX_EXPRESSION_STEPS" in causes["costly"]) == (True, True)
    assert SECRET not in str(causes)
    assert stack.client.instance(instance.id).variables == {"n": 5_000_001, "card": SECRET}


@pytest.mark.parametrize("text", ["a\x00b", "\ud83d"], ids=["NUL", "half a pair"])
def test_any_text_survives_as_name_id_key_and_value(stack, text):
    enqueue(stack, START, "payment", {"id": text}, instance_id=text, business_key=text)
    enqueue(stack, SIGNAL, text, {text: text}, signal_id=text)
    enqueue(stack, DELIVER, "paid", {text: text}, key=text, message_id=text)
    assert stack.client.wait(text, 30).variables == {"id": text, text: text}
    assert text in reason_of(stack, enqueue(stack, START, text))


def test_a_producer_can_pass_dates_ids_and_decimals(stack):
    id, day = uuid4(), date(2031, 1, 2)
    given = {"at": datetime(2031, 1, 2, 3, tzinfo=UTC), "day": day, "id": id, "total": Decimal("0.5")}
    message = stack.client.message(enqueue(stack, DELIVER, "dated", given, key=day))
    assert message.payload == {"at": "2031-01-02T03:00:00+00:00", "day": "2031-01-02", "id": str(id), "total": 0.5}
    assert message.key == "2031-01-02"
