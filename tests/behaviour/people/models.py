import json

from tests.support.drawing import bpmn, node, process, row, xml

PEOPLE = [
    xml("zeebe:assignmentDefinition", assignee="=a", candidateUsers="=u", candidateGroups="=g"),
    xml("zeebe:taskSchedule", dueDate="=due"),
    xml("zeebe:priorityDefinition", priority="=priority"),
]
ASKING = bpmn(*(process(name, row(node("userTask", f"{name}_task", extensions=PEOPLE))) for name in ("ask", "other")))


def form_file(*components, id="details", **more):
    return json.dumps({"id": id, "type": "default", "components": components} | more, indent=2).encode()


def field(type, key, validate=None, hide=None, **more):
    return {"type": type, "key": key, "validate": validate or {}, "conditional": {"hide": hide}} | more


def with_form(**binding):
    reference = xml("zeebe:formDefinition", formId="details", **binding)
    return bpmn(process("fill", row(node("userTask", "fill_in", extensions=[reference], name="Fill in"))))


def opened(sandbox, process_id, variables=None):
    return next(sandbox.waiters(sandbox.start(process_id, variables), kind="user_task"))


def task_with(sandbox, *components, variables=None):
    sandbox.deploy(form_file(*components))
    sandbox.deploy(with_form())
    return opened(sandbox, "fill", variables)
