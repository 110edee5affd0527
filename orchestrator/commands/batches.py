"""The operations that start and stop batches.

`x_all` repeats the operation `x`. It has the arguments of `x` but the first, and filters in place of that. On the
command line it is `x` with filters.
"""

# mypy: disable-error-code="empty-body"

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Annotated, Literal, get_args

from orchestrator.commands.argument_types import (
    Changes,
    Choice,
    Duration,
    Flag,
    IdMapping,
    JsonObject,
    NamedValues,
    NewId,
    Text,
    Time,
    Version,
)
from orchestrator.commands.declaration import Cli, Http, Method, Section, operation, operation_of
from orchestrator.commands.operations import Json, Key, Operations, Span, Where
from orchestrator.identity import Role
from orchestrator.records import InstanceState

Undelivered = Literal["held", "ambiguous", "expired", "failed", "rejected"]

BatchId = Annotated[Key | None, NewId("The id to give the batch. One id starts one batch")]
Everything = Annotated[bool, Flag("Take every one. A call without a filter needs this")]
OfProcess = Annotated[Key | None, Text("Only of this process")]
OfVersion = Annotated[int | None, Version("Only of this version of the process")]
OfInstance = Annotated[Key | None, Text("Only of this instance")]
WithBusinessKey = Annotated[Key | None, Text("Only with this business key")]
AtElement = Annotated[Key | None, Text("Only at this element")]
WithName = Annotated[Key | None, Text("Only with this name")]
WithKey = Annotated[Key | None, Text("Only with this key")]
FoundBy = Annotated[Key | None, Text("Only where some conversation key or searchable variable has this value")]
WithValues = Annotated[Where | None, NamedValues("Only with these values of conversation keys or searchable variables")]
OlderThan = Annotated[Span | None, Duration("Only those that have been open for longer")]

_VARIABLES = "The variables object"


def _batch_of(name: str) -> Callable[[Method], Method]:
    http = Http("POST", f"/batches/{name.replace('_', '-')}")
    role = operation_of(getattr(Operations, name)).role
    return operation(f"orchestrator.service.batches.starting:{name}_all", Section.REPAIR, http, cli=None, role=role)


class BatchOperations(Operations):
    """Each call that starts a batch stores it with its items, and returns its id. Workers do the rest."""

    @_batch_of("migrate")
    def migrate_all(
        self,
        process_id: Annotated[Key, Text("The process")],
        *,
        from_version: OfVersion = None,
        version: Annotated[int | None, Version("The version to go to, by default the latest")] = None,
        mapping: Annotated[Mapping[str, str] | None, IdMapping("The new id of each element whose id differs")] = None,
        dry_run: Annotated[bool, Flag("Report the changes and problems, and change nothing")] = False,
        variables: Annotated[Json | None, JsonObject("Variables that the new version needs", label=_VARIABLES)] = None,
        business_key: WithBusinessKey = None,
        batch_id: BatchId = None,
    ) -> str:
        """Start a batch that migrates a process's active instances of other versions, and return its id."""

    @_batch_of("cancel")
    def cancel_all(
        self,
        process_id: OfProcess = None,
        *,
        version: OfVersion = None,
        business_key: WithBusinessKey = None,
        key: FoundBy = None,
        where: WithValues = None,
        compensate: Annotated[bool, Flag("Undo their completed steps first")] = False,
        everything: Everything = False,
        batch_id: BatchId = None,
    ) -> str:
        """Start a batch that cancels the active instances that match, and return its id."""

    @_batch_of("suspend")
    def suspend_all(
        self,
        process_id: OfProcess = None,
        *,
        version: OfVersion = None,
        business_key: WithBusinessKey = None,
        key: FoundBy = None,
        where: WithValues = None,
        everything: Everything = False,
        batch_id: BatchId = None,
    ) -> str:
        """Start a batch that suspends the active instances that match, and return its id."""

    @_batch_of("resume")
    def resume_all(
        self,
        process_id: OfProcess = None,
        *,
        version: OfVersion = None,
        business_key: WithBusinessKey = None,
        key: FoundBy = None,
        where: WithValues = None,
        everything: Everything = False,
        batch_id: BatchId = None,
    ) -> str:
        """Start a batch that resumes the suspended instances that match, and return its id."""

    @_batch_of("set_variables")
    def set_variables_all(
        self,
        variables: Annotated[Json, JsonObject("The variables to set, while others stay as they are", label=_VARIABLES)],
        *,
        process_id: OfProcess = None,
        version: OfVersion = None,
        business_key: WithBusinessKey = None,
        key: FoundBy = None,
        where: WithValues = None,
        everything: Everything = False,
        batch_id: BatchId = None,
    ) -> str:
        """Start a batch that sets variables of the active instances that match, and return its id."""

    @_batch_of("retry")
    def retry_all(
        self,
        process_id: OfProcess = None,
        *,
        instance_id: OfInstance = None,
        element_id: AtElement = None,
        code: Annotated[Key | None, Text("Only with this code, such as job_failed")] = None,
        business_key: WithBusinessKey = None,
        everything: Everything = False,
        batch_id: BatchId = None,
    ) -> str:
        """Start a batch that retries the open incidents that match, and return its id."""

    @_batch_of("rekey")
    def rekey_all(
        self,
        process_id: OfProcess = None,
        *,
        instance_id: OfInstance = None,
        element_id: AtElement = None,
        name: WithName = None,
        key: WithKey = None,
        older_than: OlderThan = None,
        business_key: WithBusinessKey = None,
        everything: Everything = False,
        batch_id: BatchId = None,
    ) -> str:
        """Start a batch that evaluates the keys of the subscriptions that match again, and return its id."""

    @_batch_of("reschedule")
    def reschedule_all(
        self,
        due_at: Annotated[datetime | str, Time("When they fire")],
        *,
        process_id: OfProcess = None,
        instance_id: OfInstance = None,
        element_id: AtElement = None,
        older_than: OlderThan = None,
        business_key: WithBusinessKey = None,
        everything: Everything = False,
        batch_id: BatchId = None,
    ) -> str:
        """Start a batch that moves the timers that match, and return its id."""

    @_batch_of("replay")
    def replay_all(
        self,
        name: WithName = None,
        *,
        key: WithKey = None,
        business_key: WithBusinessKey = None,
        state: Annotated[
            Undelivered | None, Choice("Only in this state; by default all but rejected", words=get_args(Undelivered))
        ] = None,
        changes: Annotated[
            Json | None, Changes("Arguments of `send` to change in each copy", send=operation_of(Operations.send))
        ] = None,
        everything: Everything = False,
        batch_id: BatchId = None,
    ) -> str:
        """Start a batch that replays the undelivered messages that match, oldest first, and return its id."""

    @_batch_of("erase")
    def erase_all(
        self,
        process_id: OfProcess = None,
        *,
        version: OfVersion = None,
        state: Annotated[InstanceState | None, Choice("Only in this state", words=get_args(InstanceState))] = None,
        outcome: Annotated[Key | None, Text("Only those that have ended at this end event")] = None,
        business_key: WithBusinessKey = None,
        key: FoundBy = None,
        where: WithValues = None,
        everything: Everything = False,
        batch_id: BatchId = None,
    ) -> str:
        """Start a batch that erases the instances that match, ended or not, and return its id."""

    @operation(
        "orchestrator.service.batches.starting:stop_batch",
        Section.REPAIR,
        Http("POST", "/batches/{batch_id}/stop"),
        Cli("Stopped batch {batch_id}."),
        role=Role.OPERATOR,
    )
    def stop_batch(self, batch_id: Annotated[Key, Text()]) -> None:
        """Stop a batch. What it has done stays, and its other items are left as they are."""
