"""Standard loops and multi-instance activities, in the standard's spelling and in the vendors'."""

import re

from orchestrator.bpmn.definitions import IterationEvent, MultiInstance, StandardLoop
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.data import collection_read, collection_written
from orchestrator.bpmn.reading.formulas import expression, formal, is_marked, unwrapped
from orchestrator.bpmn.reading.layout import EVENT_DEFINITIONS, Layout, definitions_in, trigger_of
from orchestrator.bpmn.reading.mappings import variable_name
from orchestrator.bpmn.reading.messages import names_message
from orchestrator.bpmn.reading.tags import ORCH, Tag
from orchestrator.bpmn.reading.triggers import thrown
from orchestrator.expressions import Expression, variable

_ITERATION_TRIGGERS = ("message", "signal", "error", "escalation")
# Showing the outputs so far takes time in proportion to their number, at each iteration. A larger loop shows them only
# if its model reads them.
_SHOWN_TO_JOBS = 100
_ANY_NUMBER = 2**62


def loop_of(node: Tag, layout: Layout) -> MultiInstance | StandardLoop | None:
    if loop := node.child("multiInstanceLoopCharacteristics"):
        if node.child("standardLoopCharacteristics"):
            node.warn("its standard loop is ignored, because it is also multi-instance. Remove one of them.")
        return _multi_instance(node, loop, layout)
    if loop := node.child("standardLoopCharacteristics"):
        return _standard_loop(loop)
    return None


def _standard_loop(loop: Tag) -> StandardLoop | None:
    condition = formal(loop.child("loopCondition"), "its loop condition")
    maximum = loop.whole_number("loopMaximum", loop.get("loopMaximum"), minimum=0)
    if not condition and not loop.get("loopMaximum"):
        loop.warn("its loop has neither a condition nor a maximum, so it runs once. Give it one, or remove the marker.")
        return None
    return StandardLoop(condition=condition, test_before=loop.flag("testBefore"), maximum=maximum)


def _multi_instance(node: Tag, loop: Tag, layout: Layout) -> MultiInstance:
    zeebe = loop.zeebe("loopCharacteristics")
    collection = _collection(node, loop, zeebe)
    cardinality = formal(loop.child("loopCardinality"), "its cardinality")
    if collection and cardinality:
        loop.warn("its cardinality is ignored, because it has a collection. Remove one of them.")
        cardinality = None
    elif not collection and not cardinality:
        loop.error("it is multi-instance, but has neither a collection nor a cardinality. Give it one, such as =items.")
    elif (count := unwrapped(loop.child_text("loopCardinality"))).removeprefix("-").isdigit():
        loop.whole_number("its cardinality", count, minimum=0)

    item = (zeebe.get("inputElement") if zeebe else "") or loop.classic("elementVariable") or _item(loop, "input")
    output_element, output_collection = _output(node, loop, zeebe)
    sequential, classic = loop.flag("isSequential"), loop.source.is_classic
    completion = formal(loop.child("completionCondition"), "its completion condition")
    shown = 0
    if zeebe and loop.source.is_zeebe and output_collection:
        decides = completion and output_collection in completion.names
        if decides or (sequential and _reads(node, zeebe, output_collection)):
            shown = _ANY_NUMBER
        elif sequential:
            shown = _SHOWN_TO_JOBS
    return MultiInstance(
        first_counter=0 if classic else 1,
        shows_counts=classic,
        shows_outputs_up_to=shown,
        shares_variables=classic and not _correlates_iterations(node),
        sequential=sequential,
        collection=collection,
        cardinality=cardinality,
        item=variable_name(loop, "the name of its item", item),
        index_variable=variable_name(loop, "the name of its index", loop.classic("elementIndexVariable")),
        output_element=output_element,
        output_collection=output_collection,
        completion_condition=completion,
        events=_iteration_events(loop, layout),
    )


def _correlates_iterations(node: Tag) -> bool:
    """Our own extension asks for each payload to stay in its iteration."""
    return next(node.element.iter(f"{{{ORCH}}}iterationCorrelation"), None) is not None


def _reads(node: Tag, declaration: Tag, name: str) -> bool:
    """Whether any text in the activity names a variable."""
    parts = (each for each in node.element.iter() if each is not declaration.element)
    texts = [declaration.get("outputElement"), *(text for each in parts for text in (each.text, *each.values()))]
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", str(text)) for text in texts if text)


def _collection(node: Tag, loop: Tag, zeebe: Tag | None) -> Expression | None:
    if zeebe and (text := zeebe.get("inputCollection")):
        return expression(loop, "its collection", text)
    text = loop.classic("collection")
    reference = loop.child_text("loopDataInputRef")
    if is_marked(text or reference):
        return expression(loop, "its collection", text or reference)
    if text:
        return variable(text)
    return collection_read(node, reference) if reference else None


def _item(loop: Tag, direction: str) -> str:
    item = loop.child(f"{direction}DataItem")
    return (item.get("name") or item.id) if item else ""


def _output(node: Tag, loop: Tag, zeebe: Tag | None) -> tuple[Expression | None, str | None]:
    element = expression(loop, "its output element", zeebe.get("outputElement")) if zeebe else None
    collection = zeebe.get("outputCollection") if zeebe else ""
    if not element and (item := _item(loop, "output")):
        element = variable(item)
    if not collection and (reference := loop.child_text("loopDataOutputRef")):
        collection = collection_written(node, reference)
    if element and collection:
        return element, variable_name(loop, "the name of its output collection", collection)
    if element or collection:
        loop.warn("it collects nothing, because that takes both an output element and an output collection. Set both.")
    return None, None


def _iteration_events(loop: Tag, layout: Layout) -> tuple[IterationEvent, ...]:
    behavior = loop.get("behavior").lower() or "all"
    if behavior in ("none", "one"):
        definition = loop.follow(loop.get(f"{behavior}BehaviorEventRef"), "event definition", EVENT_DEFINITIONS)
        if definition and _can_be_thrown(definition):
            return (IterationEvent(event=thrown(definition, layout), first_only=behavior == "one"),)
    elif behavior == "complex":
        return tuple(
            IterationEvent(
                event=thrown(definition, layout),
                condition=formal(rule.child("condition"), "the condition of its behavior"),
            )
            for rule in loop.children("complexBehaviorDefinition")
            for event in rule.children("event")
            for definition in definitions_in(event)
            if _can_be_thrown(definition)
        )
    elif behavior != "all":
        loop.error(f"its behavior is {quoted(loop.get('behavior'))}. Write All, None, One or Complex.")
    return ()


def _can_be_thrown(definition: Tag) -> bool:
    trigger = trigger_of(definition)
    if trigger not in _ITERATION_TRIGGERS:
        definition.error(f"an iteration cannot throw a {trigger} event. Use a signal, message, escalation or error.")
    elif trigger == "message" and not names_message(definition):
        definition.error("the event that its iterations throw names no message. Choose one for it.")
    return trigger in _ITERATION_TRIGGERS
