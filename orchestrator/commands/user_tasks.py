"""The operations on user tasks, other than `complete`. `operations.py` says how they are declared."""

from typing import Annotated

from orchestrator.commands.argument_types import JsonObject, RecordId, UserName
from orchestrator.commands.declaration import Cli, Http, Section, operation
from orchestrator.commands.operations import Json, Key
from orchestrator.identity import Role


class UserTaskOperations:
    @operation(
        "orchestrator.service.operations.user_tasks:claim",
        Section.REQUESTS,
        Http("POST", "/waiters/{waiter_id}/claim"),
        Cli("{user} has {waiter_id}."),
        role=Role.WORKER,
    )
    def claim(self, waiter_id: Annotated[str, RecordId()], user: Annotated[Key, UserName("Who takes it")]) -> None:
        """Give a user task to a user, unless somebody else has it."""

    @operation(
        "orchestrator.service.operations.user_tasks:release",
        Section.REQUESTS,
        Http("POST", "/waiters/{waiter_id}/release"),
        Cli("Released {waiter_id}."),
        role=Role.WORKER,
    )
    def release(self, waiter_id: Annotated[str, RecordId()]) -> None:
        """Take a user task from its assignee, so that a candidate can claim it."""

    @operation(
        "orchestrator.service.operations.user_tasks:assign",
        Section.REQUESTS,
        Http("POST", "/waiters/{waiter_id}/assign"),
        Cli("{user} has {waiter_id}."),
        role=Role.OPERATOR,
    )
    def assign(self, waiter_id: Annotated[str, RecordId()], user: Annotated[Key, UserName("Who gets it")]) -> None:
        """Give a user task to a user, whoever has it."""

    @operation(
        "orchestrator.service.operations.user_tasks:save_draft",
        Section.REQUESTS,
        Http("POST", "/waiters/{waiter_id}/draft", body="variables"),
        Cli("Saved the draft of {waiter_id}."),
        role=Role.WORKER,
    )
    def save_draft(
        self,
        waiter_id: Annotated[str, RecordId()],
        variables: Annotated[Json, JsonObject("The answers so far", label="The draft")],
    ) -> None:
        """Keep unfinished answers with a user task. They are not checked, and the process does not see them."""
