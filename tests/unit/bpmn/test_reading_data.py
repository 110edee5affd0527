import pytest

from tests.unit.bpmn.sketches import (
    CAMUNDA,
    FLOWABLE,
    assigned,
    extended,
    model_of,
    node_of,
    only_problem,
    process_of,
    value,
)

ORDER = '<dataObject id="object" name="order"/><dataObjectReference id="ref" dataObjectRef="object"/>'


def association(direction, source, target, content=""):
    ends = f"<sourceRef>{source}</sourceRef><targetRef>{target}</targetRef>"
    return f"<data{direction}Association>{ends}{content}</data{direction}Association>"


def task(*content, port=""):
    ports = f'<ioSpecification><dataInput id="in" name="{port}"/><dataOutput id="out" name="{port}"/></ioSpecification>'
    return f'{ORDER}<serviceTask id="x">{ports}{"".join(content)}</serviceTask>'


def multi_instance(*content, attributes=""):
    return f"<multiInstanceLoopCharacteristics {attributes}>{''.join(content)}</multiInstanceLoopCharacteristics>"


@pytest.mark.parametrize("port", ["", "Data Input 1", "order", "__targetRef_placeholder"])
def test_an_association_that_is_only_drawn_changes_nothing(port):
    node = node_of(task(association("Input", "ref", "in"), association("Output", "out", "ref"), port=port))
    assert (node.inputs, node.outputs) == ((), ())


def test_a_named_input_or_output_renames_a_variable_and_never_blanks_it():
    node = node_of(task(association("Input", "ref", "in"), association("Output", "out", "ref"), port="cart"))
    assert assigned(node.inputs, order=1) == {"cart": 1}
    assert (assigned(node.outputs, order=1, cart=2), assigned(node.outputs, order=1)) == ({"order": 2}, {"order": 1})
    assert node.keeps_result


def test_transformations_and_assignments_are_mappings():
    node = node_of(
        task(
            association("Input", "ref", "in", "<transformation>order.total * 2</transformation>"),
            association("Output", "out", "ref", "<assignment><from>${cart}</from><to>${order.paid}</to></assignment>"),
            port="cart",
        )
    )
    assert assigned(node.inputs, order={"total": 4}) == {"cart": 8}
    assert (assigned(node.outputs, cart=True), node.keeps_result) == ({"order.paid": True}, False)


def test_a_sub_process_s_named_data_objects_are_local_before_its_mappings():
    mapping = extended('<zeebe:ioMapping><zeebe:input source="=1" target="order"/></zeebe:ioMapping>')
    drawn = '<dataObject id="nameless"/><dataObjectReference id="r" name="invoice" dataObjectRef="nameless"/>'
    node = node_of(f'<subProcess id="x">{mapping}{ORDER}{drawn}</subProcess>')
    assert [(each.target, value(each.source)) for each in node.inputs] == [(("order",), None), (("order",), 1)]


def test_flowable_s_data_objects_have_typed_initial_values():
    body = ORDER + "".join(
        f'<dataObject id="{kind}" name="{kind}" itemSubjectRef="xsd:{kind}">{extended(f"<c:value>{text}</c:value>")}'
        "</dataObject>"
        for kind, text in [("int", "17"), ("boolean", "true"), ("string", "17")]
    )
    assert assigned(process_of(body, "", FLOWABLE).defaults) == {"int": 17, "boolean": True, "string": "17"}


def test_the_standard_s_loop_data_is_followed_to_its_variables():
    loop = multi_instance(
        "<loopDataInputRef>in</loopDataInputRef><loopDataOutputRef>out</loopDataOutputRef>",
        '<inputDataItem id="i" name="line"/><outputDataItem id="o" name="price"/>',
    )
    body = task(association("Input", "ref", "in"), association("Output", "out", "prices"), loop, port="all")
    node = node_of('<property id="prices"/>' + body)
    assert (node.loop.collection.variable, node.loop.item) == ("order", "line")
    assert (node.loop.output_element.variable, node.loop.output_collection) == ("price", "prices")
    assert (node.inputs, node.outputs) == ((), ())


def test_a_zeebe_loop_names_its_collections():
    data = '<zeebe:loopCharacteristics inputCollection="=a" inputElement="b" outputElement="=c" outputCollection="d"/>'
    content = extended(data), "<completionCondition>=e</completionCondition>"
    loop = node_of(task(multi_instance(*content, attributes='isSequential="true"'))).loop
    assert (loop.collection.variable, loop.item, loop.output_element.variable, loop.output_collection) == tuple("abcd")
    assert (loop.sequential, loop.completion_condition.variable) == (True, "e")


@pytest.mark.parametrize("collection", ["lines", "${lines}"])
def test_a_classic_collection_is_a_name_or_an_expression(collection):
    attributes = f'c:collection="{collection}" c:elementVariable="line" c:elementIndexVariable="i"'
    loop = node_of(task(multi_instance(attributes=attributes)), "", CAMUNDA).loop
    assert (loop.collection.variable, loop.item, loop.index_variable) == ("lines", "line", "i")


COMPLEX = """<complexBehaviorDefinition><condition>=late</condition>
    <event><signalEventDefinition signalRef="s"/></event></complexBehaviorDefinition>"""


@pytest.mark.parametrize(
    ("attributes", "content", "expected"),
    [
        ('behavior="All"', "", []),
        ('behavior="None" noneBehaviorEventRef="d"', "", [("done", False, None)]),
        ('behavior="One" oneBehaviorEventRef="d"', "", [("done", True, None)]),
        ('behavior="Complex"', COMPLEX, [("done", False, "late")]),
    ],
)
def test_a_loop_s_behavior_says_what_its_iterations_throw(attributes, content, expected):
    roots = '<signal id="s" name="done"/><signalEventDefinition id="d" signalRef="s"/>'
    loop = node_of(
        task(multi_instance("<loopCardinality>3</loopCardinality>", content, attributes=attributes)), roots
    ).loop
    events = [
        (each.event.name.literal, each.first_only, each.condition and each.condition.variable) for each in loop.events
    ]
    assert (value(loop.cardinality), events) == (3, expected)


def test_a_standard_loop_has_its_condition_and_maximum():
    xml = """<standardLoopCharacteristics testBefore="true" loopMaximum="3"><loopCondition>more</loopCondition>
        </standardLoopCharacteristics>"""
    loop = node_of(task(xml)).loop
    assert (loop.condition.variable, loop.test_before, loop.maximum) == ("more", True, 3)


@pytest.mark.parametrize(
    ("loop", "severity"),
    [
        (multi_instance(), "error"),
        (multi_instance("<loopCardinality>=-1</loopCardinality>"), "error"),
        ('<standardLoopCharacteristics loopMaximum="-1"/>', "error"),
        ("<standardLoopCharacteristics/>", "warning"),
        (multi_instance(extended('<zeebe:loopCharacteristics inputCollection="=a" outputCollection="b"/>')), "warning"),
    ],
)
def test_an_incomplete_loop_is_reported(loop, severity):
    assert only_problem(model_of(task(loop))).severity == severity
