"""Warnings for whatever an element holds that the reader did not take up."""

from orchestrator.bpmn.document import Element, split_name
from orchestrator.bpmn.reading.layout import FLOW_NODES, SCOPES
from orchestrator.bpmn.reading.tags import BPMN, CLASSIC_PREFIXES, ORCH, ZEEBE, Tag

# The namespaces of engines. Those of drawing tools hold nothing that could run.
_PREFIXES = CLASSIC_PREFIXES | {
    ZEEBE: "zeebe",
    ORCH: "orch",
    "http://spiffworkflow.org/bpmn/schema/1.0/core": "spiffworkflow",
    "http://www.jboss.org/drools": "drools",
}
# These describe a model, or tune what the engine does in its own way: every wait is a commit, and history is pruned.
_HARMLESS = frozenset(
    {
        *("async", "asyncBefore", "asyncAfter", "asyncLeave", "exclusive", "historyTimeToLive", "historyLevel"),
        *("modelerTemplate", "modelerTemplateVersion", "modelerTemplateIcon", "diagramRelationId", "metaData"),
        *("isStartableInTasklist", "userTask", "userTaskForm", "formFieldValidation", "autoStoreVariables"),
        *("properties", "property", "packageName", "version", "taskName", "category", "localization"),
        *("fallbackToDefaultTenant", "inheritBusinessKey", "formRefBinding", "formRefVersion", "versionTag"),
    }
)
_FORMS_OF_START = frozenset({"formKey", "formRef", "formDefinition"})
_LISTENER = "Model its work as a service task."
_FORM = "Only a user task or a plain start event has a form, and only one."
_PRIORITY = "Only a user task has that. Give a job priority to other elements."
_ACCESS = "Check permissions in your application."
_REMEDIES = {
    **dict.fromkeys(("executionListener", "executionListeners", "taskListener", "taskListeners"), _LISTENER),
    **dict.fromkeys(("eventListener", "preScript", "postScript", "onEntry-script", "onExit-script"), _LISTENER),
    **dict.fromkeys(("formData", "formProperty", "formHandlerClass"), _FORM),
    **dict.fromkeys(("priority", "priorityDefinition"), _PRIORITY),
    **dict.fromkeys(("candidateStarterUsers", "candidateStarterGroups", "potentialStarter"), _ACCESS),
    "variableEvents": "Any change of its variables is looked at.",
    "errorEventDefinition": "Raise BpmnError in the job.",
    "followUpDate": "Use a timer on the task's boundary.",
    "skipExpression": "Lead a flow around the element with an exclusive gateway.",
    "scope": "A signal reaches every instance; use a message to reach one.",
    "taskDefinition": "Make the element a service task.",
    "iterationCorrelation": "Put it on an element that catches a message.",
    "includeInterrupted": "Put it on the compensateEventDefinition of a throw event.",
    "onlyInputs": "Put it on a send task or throw event whose message the engine sends.",
    "searchable": "Put it on the process.",
    "endsInstance": "Put it on a terminateEventDefinition.",
    "failsActivity": "Put it on an interrupting boundary event of a receive task.",
    "outlivesScope": "Put it on a boundary event that does not interrupt.",
}
# What the standard allows in a process or sub-process beside flow nodes and sequence flows.
_STANDARD_CONTENT = frozenset(
    {
        *("documentation", "extensionElements", "auditing", "monitoring", "categoryValueRef", "incoming", "outgoing"),
        *("laneSet", "association", "group", "textAnnotation", "supports", "supportedInterfaceRef", "ioBinding"),
        *("ioSpecification", "property", "dataObject", "dataObjectReference", "dataStoreReference", "dataStore"),
        *("dataInputAssociation", "dataOutputAssociation", "correlationSubscription", "completionCondition"),
        *("resourceRole", "performer", "humanPerformer", "potentialOwner"),
        *("standardLoopCharacteristics", "multiInstanceLoopCharacteristics"),
    }
)
_OWNERS = FLOW_NODES | {"sequenceFlow"}


def report_unexecuted(tag: Tag) -> None:
    """Look through an element, but not through the nodes and flows inside it, which answer for themselves."""
    if tag.kind in SCOPES or tag.kind == "process":
        for part in tag.children():
            if part.kind not in _OWNERS and part.kind not in _STANDARD_CONTENT:
                part.as_owner().warn("it is not an element that a process executes. Check its spelling, or remove it.")
    stack = [tag.element]
    while stack:
        element = stack.pop()
        _report_attributes(tag, element)
        for child in reversed(element):
            namespace, kind = split_name(child.tag)
            if (namespace == BPMN and kind not in _OWNERS) or (child, None) in tag.source.used:
                stack.append(child)
            elif namespace in _PREFIXES:
                _report_element(tag, child)


def _report_attributes(tag: Tag, element: Element) -> None:
    own_namespace, kind = split_name(element.tag)
    for attribute, value in element.items():
        namespace, name = split_name(attribute)
        if (element, str(attribute)) in tag.source.used or value.strip() in ("", "false") or name == "id":
            continue
        if namespace in _PREFIXES:
            _report(tag, f"{_PREFIXES[namespace]}:{name}", name)
        elif not namespace and own_namespace in _PREFIXES and kind != "formDefinition":
            _report(tag, f"the attribute {name} of {_PREFIXES[own_namespace]}:{kind}", name)


def _report_element(tag: Tag, element: Element) -> None:
    namespace, kind = split_name(element.tag)
    if kind == "properties" and any(child.get("name") == "inbound.type" for child in element):
        tag.warn("its inbound connector is not executed. Have your application send the message.")
    elif len(element) or element.attrib or (element.text or "").strip():
        _report(tag, f"{_PREFIXES[namespace]}:{kind}", kind)


def _report(tag: Tag, feature: str, name: str) -> None:
    if name not in _HARMLESS and not (tag.kind == "startEvent" and name in _FORMS_OF_START):
        remedy = _REMEDIES.get(name, "Remove it, or model what it does with other elements.")
        tag.warn(f"{feature} is not executed. {remedy}")
