"""The operations that add and remove hooks."""

# mypy: disable-error-code="empty-body"

from typing import Annotated, get_args

from orchestrator.commands.argument_types import RequiredChoice, TaskName, Text
from orchestrator.commands.declaration import Cli, Http, Section, operation
from orchestrator.commands.operations import Key, Operations
from orchestrator.identity import Role
from orchestrator.records import HookEvent

Event = Annotated[HookEvent, RequiredChoice("When it runs", words=get_args(HookEvent))]
Task = Annotated[object, TaskName("The Celery task's name")]
OfProcess = Annotated[Key | None, Text("Only for instances of this process")]


class HookOperations(Operations):
    @operation(
        "orchestrator.service.hooks:add",
        Section.MAINTAIN,
        Http("POST", "/hooks"),
        Cli("{task} runs after each {event}."),
        role=Role.ADMIN,
    )
    def add_hook(self, event: Event, task: Task, *, process_id: OfProcess = None) -> None:
        """Run a Celery task after each incident_opened, instance_ended or message_expired. One hook is added once."""

    @operation(
        "orchestrator.service.hooks:remove",
        Section.MAINTAIN,
        Http("POST", "/hooks/remove"),
        Cli("Removed the hook {task}."),
        role=Role.ADMIN,
    )
    def remove_hook(self, event: Event, task: Task, *, process_id: OfProcess = None) -> None:
        """Remove a hook, with the calls that are still owed to it."""
