import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from itertools import product
from urllib.parse import quote

from celery import signature

from orchestrator import Client
from tests.conftest import NOW
from tests.e2e.web.conftest import served
from tests.e2e.web.shop import ORDER, place
from tests.support.drawing import boundary, bpmn, chain, end, job, message, on, process, receive, row, start


def refusal(response):
    return response.status_code, response.json()["code"]


def items(http, path, **query):
    response = http.get(f"/api/{path}", params=query)
    assert response.status_code == 200, response.text
    return response.json()["items"]


def test_the_result_of_a_canvas_is_pending_then_failed_then_there(shop, http):
    run = shop.run(signature("weigh"))
    path = f"/api/instances/{run}/result"
    assert http.get(path, params={"wait": 0.05}).json()["state"] == "pending"
    shop.handlers["weigh"] = lambda: 1 / 0
    shop.advance(0)
    failed = http.get(path).json()
    assert (failed["state"], "ZeroDivisionError" in failed["error"]) == ("failed", True)
    shop.handlers["weigh"] = lambda: [2.0, b"kg"]
    http.post(f"/api/incidents/{failed['incident']['id']}/retry")
    assert ascii(http.get(path).json()["result"]) == ascii([2.0, {"__type__": "bytes", "__value__": "kg"}])
    assert refusal(http.get("/api/instances/nobody/result")) == (404, "not_found")


def test_an_order_runs_from_deployment_to_its_end(box):
    with served(box) as http:
        deployed = http.post("/api/deployments", content=ORDER).json()
        assert deployed["processes"] == [{"id": "order", "version": 1, "changed": True}]
        started = http.post("/api/processes/order/instances?business_key=A-1", json={"items": ["a"], "total": 5})
        order = started.json()["id"]
        [charge] = items(http, "waiters", kind="job", instance_id=order)
        assert (started.status_code, charge["name"], charge["variables"]["total"]) == (202, "charge", 5)
        assert http.post(f"/api/waiters/{charge['id']}/complete", json={"paid": True}).status_code == 204

        sent = http.post("/api/messages/confirm?key=a", json={"from": "Lyon"}, headers={"Idempotency-Key": "m-1"})
        assert (sent.status_code, sent.json()) == (202, {"id": "m-1"})
        assert http.get("/api/messages/m-1").json()["receivers"] == [order]
        [ship] = items(http, "waiters", name="ship")
        http.post(f"/api/waiters/{ship['id']}/complete")

        [instance] = items(http, "instances", business_key="A-1")
        assert (instance["state"], datetime.fromisoformat(instance["ended_at"])) == ("completed", NOW)
        assert instance["variables"] == {"items": ["a"], "total": 5, "paid": True, "from": "Lyon"}
        assert "shipped" in {each["element_id"] for each in items(http, f"instances/{order}/history")}


def test_numbers_keep_every_digit_although_the_servers_client_returns_floats(shop, http):
    numbers = '{"price":0.1000000000000000000000001,"count":123456789012345678901234567890}'
    sent = http.post("/api/messages/confirm", content=numbers).json()["id"]
    assert f'"payload":{numbers}' in http.get(f"/api/messages/{sent}").text
    assert shop.message(sent).payload["price"] == 0.1


def test_names_ids_and_keys_may_have_any_characters(shop, http):
    for text in ("a/b/explanation", "100%25 +?#&=", "zoë 🙂\0\n", "🙂" * 1024):
        encoded = quote(text, safe="")
        http.post(f"/api/messages/{encoded}?key={encoded}&message_id={encoded}", json={text: "\0"})
        found = http.get(f"/api/messages/{encoded}").json()
        assert (found["id"], found["name"], found["key"], found["payload"]) == (text, text, text, {text: "\0"})
        assert http.get(f"/api/messages/{encoded}/explanation").json()["message_id"] == text

    sent = http.post("/api/messages/orders/paid", content='{"half": "\\ud800"}').json()["id"]
    found = http.get(f"/api/messages/{sent}").json()
    assert (found["name"], found["payload"]) == ("orders/paid", {"half": "\ud800"})
    assert http.post("/api/signals/s", headers={"Idempotency-Key": "zoë".encode()}).json() == {"id": "zoë"}


def test_a_repeated_idempotency_key_counts_once(shop, http):
    for _ in range(2):
        http.post("/api/messages/confirm?key=a", headers={"Idempotency-Key": "m"})
        http.post("/api/processes/order/instances", json={"total": 1, "items": []}, headers={"Idempotency-Key": "i"})
    assert ([each.id for each in shop.messages()], [each.id for each in shop.instances()]) == (["m"], ["i"])


def test_bad_input_is_refused_with_its_cause_and_stores_nothing(shop, http):
    for path, body, cause in [
        ("messages/confirm", "{", "not JSON"),
        ("messages/confirm", "[1]", "JSON object"),
        ("messages/confirm", '{"a": NaN}', "JSON"),
        ("messages/confirm", '{"a": 1e999999999}', "digits"),
        ("messages/confirm", b'{"a": "\xff"}', "Unicode"),
        ("messages/confirm", '{"a":' * 101 + "1" + "}" * 101, "MAX_NESTING"),
        ("messages/confirm", "[" * 200_000, "MAX_NESTING"),
        ("messages/confirm", json.dumps({"a": "x" * 4 * 2**20}), "MAX_PAYLOAD_BYTES"),
        (f"messages/{'n' * 1025}", "", "MAX_NAME_LENGTH"),
        ("messages/", "", "name"),
        ("messages/%ff", "", "UTF-8"),
        ("messages/confirm?key=%ff", "", "UTF-8"),
        ("messages/confirm?key=", "", "key must be"),
        ("messages/confirm?keys=a", "", "'keys' is not a query parameter"),
        ("messages/confirm?key=a&key=b", "", "twice"),
        ("messages/confirm?ttl=soon", "", "ttl"),
        ("messages/confirm?ttl=-1", "", "negative"),
        (f"messages/confirm?ttl={'9' * 400}", "", "ttl"),
        ("messages/confirm?on_many=all", "", "on_many"),
        ("messages", "", "list of envelopes"),
        ("messages", '[{"name": "confirm"}, {"key": 1}]', "Envelope 2"),
        ("processes/order/instances", "7", "JSON object"),
        ("instances/x/cancel?dry_run=true", "", "This call has none"),
        ("waiters/1_1/fail", "{}", "needs message"),
        ("waiters/1_1/throw", '{"code": "x", "cod": 1}', "'cod' is not an argument"),
        ("waiters/1_1/throw", '{"cod": 1}', "'cod' is not an argument. They are code, message, variables."),
        ("waiters/1_1/throw", '{"code": "x", "\\ud800": 1}', "'\\ud800' is not an argument"),
        ("waiters/1_1/fail", "[]", "The body must be a JSON object with message."),
        ("replays/x", '{"keys": 1}', "'keys' is not an argument"),
        ("waiters/1_1/reschedule", '{"due_at": 5}', "due_at"),
        ("prune", '{"older_than": 0, "dry_run": "no"}', "true or false"),
    ]:
        response = http.post(f"/api/{path}", content=body)
        assert refusal(response) == (400, "invalid_input"), path
        assert cause in response.json()["detail"], path
    for path in ("waiters?limit=0", "waiters?cursor=x", "waiters?kind=x", "instances/x?wait=nan", "messages?state=x"):
        assert refusal(http.get(f"/api/{path}")) == (400, "invalid_input"), path
    assert (list(shop.messages()), list(shop.instances())) == ([], [])


def test_no_kind_of_value_in_any_argument_crashes_a_call(shop, http):
    place(shop, "A-1", "a")
    shop.deploy(bpmn(process("p", row(job("work")))))
    envelope = ("name", "payload", "key", "business_key", "instance_id", "message_id", "ttl", "on_many")
    calls = [
        (lambda: "messages", {"name": "n"}, envelope),
        (lambda: f"replays/{shop.send('n')}", {}, envelope),
        (lambda: f"waiters/{next(shop.waiters(shop.start('p'))).id}/fail", {}, ["message"]),
        (lambda: f"waiters/{next(shop.waiters(shop.start('p'))).id}/throw", {"code": "c"}, ["code", "message"]),
        (lambda: f"waiters/{next(shop.waiters(kind='timer')).id}/reschedule", {}, ["due_at"]),
        (lambda: "prune", {"dry_run": True}, ["older_than"]),
    ]
    values = ("null", "true", "[{}]", "1e3000", "9" * 400, '"\\ud800\\u0000"', '"P99999999999Y"')
    for path_of, given, names in calls:
        for name, value in product(names, values):
            body, path = json.dumps(given | {name: "?"}).replace('"?"', value), path_of()
            answer = http.post(f"/api/{path}", content=f"[{body}]" if path == "messages" else body)
            assert answer.status_code in (200, 202, 204, 400), (path, body)


def test_a_payload_at_the_limit_is_taken_however_it_is_escaped(shop, http):
    text = "é" * (2 * 2**20 - 8)
    sent = http.post("/api/messages/confirm", content=json.dumps({"a": text}))
    assert shop.message(sent.json()["id"]).payload == {"a": text}


def test_what_does_not_exist_is_a_404(http):
    for path in ("instances/x", "instances/x/history", "messages/x", "processes/x/model", "nothing"):
        assert refusal(http.get(f"/api/{path}")) == (404, "not_found"), path
    for path in ("processes/x/instances", "waiters/9_9/complete", "incidents/x/retry", "replays/x"):
        assert refusal(http.post(f"/api/{path}")) == (404, "not_found"), path
    assert refusal(http.delete("/api/waiters")) == (405, "method_not_allowed")


def test_a_model_is_checked_or_refused_with_its_problems(http, tmp_path):
    broken = bpmn(process("p", row(receive("wait", "paid"))), message("paid", "=1 +"))
    refused = http.post("/api/deployments", content=broken)
    assert refusal(refused) == (422, "model_error")
    assert refused.json()["problems"] == http.post("/api/checks", content=broken).json()["problems"] != []

    (path := tmp_path / "order.bpmn").write_bytes(ORDER)
    assert refusal(http.post("/api/checks", content=str(path))) == (422, "model_error")
    assert "MAX_MODEL_BYTES" in http.post("/api/deployments", content=ORDER + b" " * 2**24).json()["detail"]

    assert [each["id"] for each in items(http, "processes")] == ["order"]
    assert http.get("/api/processes/order/model?version=1").content == ORDER
    assert 'data-element="await_item"' in http.get("/api/processes/order/diagram").text


def test_lists_are_paged_in_either_order(shop, http):
    place(shop, "A-1", *"abcde")
    for order, expected in (({}, "abcde"), ({"newest_first": True}, "edcba")):
        keys, query = [], {"kind": "message", "limit": 2, **order}
        while (page := http.get("/api/waiters", params=query).json())["next"]:
            keys, query = keys + page["items"], query | {"cursor": page["next"]}
        assert "".join(each["key"] for each in keys + page["items"]) == expected

    shop.advance(60)
    assert [len(items(http, "waiters", key="a", older_than=age)) for age in ("59.5", "PT2M")] == [1, 0]
    assert [(each["kind"], each["count"]) for each in items(http, "waiters/counts")] == [("message", 5), ("timer", 1)]


def test_a_user_task_is_listed_and_completed_once(shop, http):
    order = place(shop, "A-1", "a", total=5000, reviewer="accounts")
    [task] = items(http, "user-tasks")
    assert (task["name"], task["assignee"], task["candidate_groups"]) == ("Approve the order", "accounts", ["finance"])
    answers = [http.post(f"/api/waiters/{task['id']}/complete", json={"approved": True}) for _ in range(2)]
    assert [each.status_code for each in answers] == [204, 404]
    assert shop.instance(order).variables["approved"] is True


def test_a_job_fails_is_retried_and_throws(shop, http):
    caught = chain(boundary("caught", "work", on("error", "no_stock")), end())
    shop.deploy(bpmn(process("p", row(job("work", retries=1)), caught)))
    instance = shop.start("p")
    http.post(f"/api/waiters/{next(shop.waiters()).id}/fail", json={"message": "out of paper"})
    [incident] = items(http, "incidents", code="job_failed")
    assert "out of paper" in incident["message"]
    http.post(f"/api/incidents/{incident['id']}/retry")
    http.post(f"/api/waiters/{next(shop.waiters()).id}/throw", json={"code": "no_stock", "variables": {"left": 0}})
    assert (shop.instance(instance).state, shop.instance(instance).variables) == ("completed", {"left": 0})


def test_a_miss_is_explained_and_replayed(shop, http):
    order = place(shop, "A-1", "SKU-1")
    [sent] = http.post("/api/messages", json=[{"name": "confirm", "key": "sku-1", "ttl": 0.5}]).json()["ids"]
    [miss] = http.get(f"/api/messages/{sent}/explanation").json()["near_misses"]
    assert http.post(f"/api/replays/{sent}", json=miss["changes"]).status_code == 202
    assert shop.instance(order).state == "completed"
    assert refusal(http.post(f"/api/replays/{sent}")) == (400, "invalid_input")


def test_tracks_are_repaired_and_the_instance_cancelled_and_pruned(shop, http):
    order = place(shop, "A-1", "a", "b")
    loop, first, second = http.get(f"/api/instances/{order}/explanation").json()["tracks"]
    http.patch(f"/api/instances/{order}/variables?track_id={first['id']}", json={"item": "z"})
    http.post(f"/api/waiters/{first['waiters'][0]['id']}/rekey")
    http.post(f"/api/tracks/{second['id']}/cancel-iteration")
    http.post(f"/api/waiters/{loop['waiters'][0]['id']}/reschedule", json={"due_at": "2030-03-04T14:00:00+01:00"})
    assert [each.key or each.due_at for each in shop.waiters()] == [NOW + timedelta(hours=1), "z"]

    http.post(f"/api/instances/{order}/cancel")
    shop.advance(60)
    assert http.post("/api/prune", json={"older_than": 1}).json()["trees"] == 1
    assert list(shop.instances()) == []


def test_an_instance_is_migrated_once_its_problem_is_mended(shop, http):
    shop.deploy(bpmn(process("p", chain(start("begin"), receive("wait", "go"), end("done")))))
    path = f"/api/instances/{shop.start('p')}/migrate"
    shop.deploy(bpmn(process("p", chain(start("begin"), receive("await_go", "go"), end("done")))))
    assert [each["element_id"] for each in http.post(path, json={"dry_run": True}).json()["problems"]] == ["wait"]
    assert [http.post(path, json=body).status_code for body in ({}, {"version": 3}, {"mapping": []})] == [400, 404, 400]
    assert http.post(path, json={"mapping": {"wait": "await_go"}}).json()["version"] == 2
    assert [each.element_id for each in shop.waiters(process_id="p")] == ["await_go"]


def test_an_instance_is_steered_suspended_and_undone(shop, http):
    shop.deploy(bpmn(process("p", chain(start("begin"), receive("a", "go"), receive("b", "go"), end("done")))))
    instance = shop.start("p")

    def on_waiter(action, body):
        return http.post(f"/api/waiters/{next(shop.waiters(instance)).id}/{action}", json=body).status_code

    assert [on_waiter("skip", {"n": 1}), on_waiter("move", {"to": "c"}), on_waiter("move", {})] == [204, 400, 400]
    assert on_waiter("move", {"to": "a", "variables": {"m": 2}}) == 204
    assert http.post(f"/api/instances/{instance}/suspend").status_code == 204
    [listed] = http.get("/api/instances?suspended=true").json()["items"]
    assert (listed["suspended"], listed["variables"]) == (True, {"n": 1, "m": 2})
    assert http.post(f"/api/instances/{instance}/cancel", json={"compensate": True}).status_code == 204
    assert "compensating" in [each.event for each in shop.history(instance)]


def test_a_signal_starts_a_process(shop, http):
    shop.deploy(bpmn(process("p", chain(start("go", on("signal", "sale")), end()))))
    assert http.post("/api/signals/sale", json={"off": 10}).status_code == 202
    assert [each.variables for each in shop.instances("p")] == [{"off": 10}]


def test_waiting_ends_with_the_instance_or_with_the_time(shop, http):
    order = place(shop, "A-1", "a")
    assert http.get(f"/api/instances/{order}?wait=0.05").json()["state"] == "active"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(http.get, f"/api/instances/{order}?wait=50")
        http.post("/api/messages/confirm?key=a")
        assert waiting.result().json()["state"] == "completed"


def test_the_openapi_document_has_every_call_of_the_client(http):
    document = http.get("/api/openapi.json").json()
    operations = {each["operationId"]: each for path in document["paths"].values() for each in path.values()}
    only_in_python = {"acting_as", "close", "run", "wait", "wait_for_batch"}
    calls = {name for name in dir(Client) if not name.startswith("_")} - only_in_python
    assert calls <= set(operations)
    assert all("4XX" in each["responses"] and "422" not in each["responses"] for each in operations.values())
    assert "timer_definition_id" in document["components"]["schemas"]["Waiter"]["properties"]
    assert [http.get(path).status_code for path in ("/docs", "/redoc")] == [404, 404]


def test_a_batch_is_started_once_and_read(shop, http):
    orders = [place(shop, f"A-{n}", "a") for n in range(2)]
    assert refusal(http.post("/api/batches/cancel")) == (400, "invalid_input")
    for _ in range(2):
        started = http.post("/api/batches/cancel", json={"process_id": "order"}, headers={"Idempotency-Key": "b/1"})
        assert (started.status_code, started.json()) == (202, {"id": "b/1"})
    batch = http.get("/api/batches/b%2F1?wait=5").json()
    assert (batch["state"], batch["succeeded"], items(http, "batches", state="done")) == ("done", 2, [batch])
    assert [each["id"] for each in items(http, "batches/b%2F1/items", state="succeeded")] == orders
    assert http.post("/api/batches/b%2F1/stop").status_code == 204
    assert http.post("/api/batches/migrate", json={"process_id": "order", "dry_run": True}).status_code == 202
    assert http.post("/api/batches/replay", json={"name": "a", "changes": {"ttl": 1.5}}).status_code == 202
    assert refusal(http.get("/api/batches/other")) == (404, "not_found")
