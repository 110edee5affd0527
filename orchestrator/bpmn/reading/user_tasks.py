"""User tasks: who is to do them, by when, and with which form."""

import re
from inspect import cleandoc

from orchestrator.bpmn.definitions import UserTask
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.fields import activity_fields
from orchestrator.bpmn.reading.forms import form_fields
from orchestrator.bpmn.reading.formulas import is_marked, text_or_expression
from orchestrator.bpmn.reading.jobs import headers_of
from orchestrator.bpmn.reading.layout import Layout
from orchestrator.bpmn.reading.tags import Tag
from orchestrator.bpmn.reading.timers import try_schedule
from orchestrator.bpmn.schedules import due_date_kind

_CANDIDATE = re.compile(r"(user|group)\((.*)\)", re.DOTALL)
_COMMA_OUTSIDE_EXPRESSIONS = re.compile(r"(?:[$#]\{[^{}]*\}|[^,])+")


def user_task(tag: Tag, body: Tag, layout: Layout) -> UserTask:
    def setting(extension: str, attribute: str) -> str:
        zeebe = body.zeebe(extension)
        return (zeebe.get(attribute) if zeebe else "") or body.classic(attribute)

    performers = _assigned(body, "humanPerformer") or _assigned(body, "performer")
    users, groups = _potential_owners(body)
    assignee = setting("assignmentDefinition", "assignee") or next(iter(performers), "")
    form = setting("formDefinition", "formKey") or setting("formDefinition", "formId") or body.classic("formRef")
    due = text_or_expression(body, "its due date", setting("taskSchedule", "dueDate"))
    if due and due.literal is not None:
        try_schedule(body, due_date_kind(due.literal), due.literal)
    priority = setting("priorityDefinition", "priority")
    if priority and not is_marked(priority) and not re.fullmatch(r"[-+]?[0-9]{1,18}", priority):
        body.warn(f"its priority is {quoted(priority)}, so it counts as 50. Write a whole number from 0 to 100.")
    documentation = "\n\n".join(
        each.raw_text for each in tag.children("documentation") or body.children("documentation")
    )
    return UserTask(
        **activity_fields(tag, layout),
        assignee=text_or_expression(body, "its assignee", assignee),
        candidate_users=text_or_expression(
            body, "its candidate users", setting("assignmentDefinition", "candidateUsers") or users
        ),
        candidate_groups=text_or_expression(
            body, "its candidate groups", setting("assignmentDefinition", "candidateGroups") or groups
        ),
        due=due,
        form_key=text_or_expression(body, "its form", form or setting("formDefinition", "externalReference")),
        **form_fields(body),
        priority=text_or_expression(body, "its priority", priority),
        documentation=cleandoc(documentation).strip() or None,
        headers=headers_of(body),
    )


def _assigned(body: Tag, role: str) -> list[str]:
    """Who the standard's resource roles of one kind name."""
    names = []
    for assigned in body.children(role):
        holder = assigned.child("resourceAssignmentExpression")
        resource = assigned.find(assigned.child_text("resourceRef"), ["resource"])
        if holder:
            names.append(holder.child_text("formalExpression") or holder.child_text("expression"))
        elif resource:
            names.append(resource.get("name") or resource.id)
    return list(filter(None, names))


def _potential_owners(body: Tag) -> tuple[str, str]:
    """Users and groups, each with commas between them. An owner that is not written `user(…)` is a group."""
    owners: dict[str, list[str]] = {"user": [], "group": []}
    for text in _assigned(body, "potentialOwner"):
        for owner in [text] if text.startswith("=") else _COMMA_OUTSIDE_EXPRESSIONS.findall(text):
            candidate = _CANDIDATE.fullmatch(owner.strip())
            kind, name = candidate.groups() if candidate else ("group", owner)
            owners[kind].append(name.strip())
    return ",".join(owners["user"]), ",".join(owners["group"])
