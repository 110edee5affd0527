import pytest

from tests.unit.bpmn.sketches import extended, model_of, node_of, only_problem, process_of, value


def part(name, **paths):
    retrievals = "".join(
        f'<correlationPropertyRetrievalExpression messageRef="{message}"><messagePath>{path}</messagePath>'
        "</correlationPropertyRetrievalExpression>"
        for message, path in paths.items()
    )
    return f'<correlationProperty id="{name}">{retrievals}</correlationProperty>'


def key(name, *parts):
    references = "".join(f"<correlationPropertyRef>{each}</correlationPropertyRef>" for each in parts)
    return f'<collaboration><correlationKey id="{name}_id" name="{name}">{references}</correlationKey></collaboration>'


def subscription(key_name, part_name, path):
    return f"""<correlationSubscription correlationKeyRef="{key_name}_id">
        <correlationPropertyBinding correlationPropertyRef="{part_name}"><dataPath>{path}</dataPath>
        </correlationPropertyBinding></correlationSubscription>"""


def receive(attributes='key="itemKey" expression="=item"', message="packed"):
    declaration = extended(f"<orch:iterationCorrelation {attributes}/>") if attributes else ""
    return f'<receiveTask id="x" messageRef="{message}">{declaration}</receiveTask>'


def keyed_message(text):
    declaration = f'<zeebe:subscription correlationKey="{text}"/>'
    return f'<message id="keyed">{extended(declaration)}</message>'


ROOTS = "".join(
    [
        '<message id="packed"/><message id="shipped"/>',
        part("shop", packed="shop", shipped="shop"),
        part("number", packed="order.number"),
        part("sku", packed="sku", shipped="sku"),
        key("orderKey", "shop", "number"),
        key("shopKey", "shop"),
        key("itemKey", "sku"),
    ]
)


def names(rules):
    return [rule.key for rule in rules]


def test_a_message_carries_the_keys_whose_parts_it_all_has():
    keys = process_of(receive(""), ROOTS).message_keys
    assert names(keys["packed"].conversation) == ["orderKey", "shopKey", "itemKey"]
    assert names(keys["shipped"].conversation) == ["shopKey", "itemKey"]
    assert [value(each, shop="a", order={"number": 7}) for each in keys["packed"].conversation[0].parts] == ["a", 7]


def test_an_iteration_key_never_joins_the_conversation_of_any_process_in_the_file():
    model = model_of(receive(""), f'{ROOTS}<process id="other">{receive()}</process>')
    for keys in model.processes[0].message_keys.values():
        assert (names(keys.iteration), "itemKey" in names(keys.conversation)) == (["itemKey"], False)
    message = model.processes[1].nodes["x"].message
    assert (message.key.variable, message.iteration_key) == ("item", "itemKey")


def test_an_instance_learns_conversation_keys_but_no_iteration_key_from_its_data():
    model = model_of(receive() + subscription("shopKey", "shop", "tenant") + subscription("itemKey", "sku", "s"), ROOTS)
    [rule] = model.processes[0].data_keys
    assert (rule.key, rule.parts[0].variable, only_problem(model).severity) == ("shopKey", "tenant", "warning")


def test_the_own_key_is_the_iteration_s_or_else_the_subscription_s():
    roots = ROOTS + keyed_message("=id")
    assert node_of(receive("", "keyed"), roots).message.key.variable == "id"
    assert model_of(receive(message="keyed"), roots).processes[0].nodes["x"].message.key.variable == "item"


def test_a_throw_sends_the_published_key_or_else_the_subscription_s():
    for publication, name in [("", "id"), ('<zeebe:publishMessage correlationKey="=other"/>', "other")]:
        node = node_of(f'<sendTask id="x" messageRef="keyed">{extended(publication)}</sendTask>', keyed_message("=id"))
        assert node.message.key.variable == name


def test_a_broken_subscription_key_stops_a_catch_but_not_a_start():
    start = '<startEvent id="x"><messageEventDefinition messageRef="keyed"/></startEvent>'
    assert only_problem(model_of(receive("", "keyed"), keyed_message("=1 +"))).severity == "error"
    assert only_problem(model_of(start, keyed_message("=1 +"))).severity == "warning"


def test_a_broken_path_counts_only_where_its_message_is_used():
    roots = ROOTS + part("broken", shipped="1 +") + key("brokenKey", "broken")
    assert model_of(receive(""), roots).problems == ()
    problem = only_problem(model_of(receive("", "shipped"), roots))
    assert (problem.severity, problem.element_id) == ("error", "broken")


@pytest.mark.parametrize(
    ("body", "severity", "reason"),
    [
        (receive('key="itemKey"'), "error", "both attributes"),
        (receive('expression="=item"'), "error", "both attributes"),
        (receive('key="gone" expression="=item"'), "error", 'no correlationKey named "gone"'),
        (receive('key="orderKey" expression="=item"'), "warning", "several properties"),
        (receive(message="keyed"), "warning", "senders must pass a key"),
        (subscription("orderKey", "shop", "tenant"), "error", 'no data path for correlation property "number"'),
    ],
)
def test_a_key_that_cannot_work_is_reported(body, severity, reason):
    problem = only_problem(model_of(body, ROOTS + keyed_message("=id")))
    assert problem.severity == severity
    assert reason in problem.message
