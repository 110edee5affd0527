"""The operations. Each is a method of `Client` that has a signature and a docstring, and no body.

`@operation` names the function that implements it, its place over HTTP and on the command line, and the role that it
needs. Each parameter names its argument type, which checks the value. docs/contributing.md shows how to add one.
"""

# mypy: disable-error-code="empty-body"

import os
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, get_args
from uuid import UUID

from orchestrator import records
from orchestrator.commands.argument_types import (
    Changes,
    Choice,
    Duration,
    Envelopes,
    Flag,
    FreeText,
    IdMapping,
    JsonObject,
    ModelFile,
    NewId,
    RecordId,
    Signatures,
    Text,
    Time,
    Version,
)
from orchestrator.commands.declaration import Bulk, Cli, Http, Operation, Section, operation, operation_of
from orchestrator.identity import Role

Json = Mapping[str, Any]
Key = str | int | float | Decimal | UUID | date  # Each stands for its text.
Where = Mapping[str, Key] | str
# SQLAlchemy's or Django's, or on `AsyncClient` an asynchronous one. Their types belong to optional packages.
CallersConnection = object
Span = timedelta | float | str
OnMany = Literal["refuse", "oldest", "each"]

_WAITER_FILTERS = ("instance_id", "process_id", "name", "key", "element_id", "older_than", "business_key")
SUBSCRIPTIONS = Bulk("subscription", "waiters", _WAITER_FILTERS, {"kind": "message"})
TIMERS = Bulk(
    "timer", "waiters", ("instance_id", "process_id", "element_id", "older_than", "business_key"), {"kind": "timer"}
)
INCIDENTS = Bulk("incident", "incidents", ("instance_id", "process_id", "element_id", "code", "business_key"))
ACTIVE_INSTANCES = Bulk(
    "instance", "instances", ("process_id", "version", "business_key", "key", "where"), {"state": "active"}
)
ANY_INSTANCES = Bulk("instance", "instances", (*ACTIVE_INSTANCES.filters, "state", "outcome"))
UNSUSPENDED = Bulk("instance", "instances", ACTIVE_INSTANCES.filters, {"state": "active", "suspended": False})
SUSPENDED = Bulk("instance", "instances", ACTIVE_INSTANCES.filters, {"suspended": True})

_VARIABLES = "The variables object"


class Operations:
    """The half of `Client` that changes things."""

    def _submit(self, operation: Operation, given: Mapping[str, object], connection: object) -> Any:
        """Check the arguments and execute the command. Every method below ends here."""
        raise NotImplementedError

    @operation(
        "orchestrator.service.deployment.deploy:deploy",
        Section.MODELS,
        Http(
            "POST",
            "/deployments",
            body="source",
            description="Deploy a file. Content deployed before makes no new version, except as a `rollback`.",
        ),
        Cli(),
        role=Role.ADMIN,
    )
    def deploy(
        self,
        source: Annotated[str | os.PathLike[str] | bytes, ModelFile("A BPMN, DMN or form file")],
        *,
        rollback: Annotated[bool, Flag("Make the content of an older version the latest again")] = False,
    ) -> records.Deployment:
        """Deploy a BPMN, DMN or form file, given as a path or as bytes.

        Content that was deployed before makes no new version. With `rollback`, that of an older version does.
        """

    # Requests

    @operation(
        "orchestrator.service.operations.requests:start",
        Section.REQUESTS,
        Http("POST", "/processes/{process_id}/instances", body="variables"),
        Cli(help="Start the latest version of a process. Writes the instance's id."),
        role=Role.SENDER,
    )
    def start(
        self,
        process_id: Annotated[Key, Text()],
        variables: Annotated[Json | None, JsonObject("The first variables", label=_VARIABLES)] = None,
        *,
        business_key: Annotated[
            Key | None, Text("Your own name for the instance, by which messages can address it")
        ] = None,
        instance_id: Annotated[Key | None, NewId("The id to give it. Starting twice with one id starts once")] = None,
        connection: CallersConnection = None,
    ) -> str:
        """Start the latest version of a process, and return the instance's id. One `instance_id` starts once."""

    # A canvas is made of Python objects, so only Python can give one.
    @operation("orchestrator.service.operations.canvases:run", Section.REQUESTS, http=None, cli=None, role=Role.ADMIN)
    def run(
        self,
        canvas: Annotated[Mapping[str, Any], Signatures()],
        *,
        name: Annotated[Key | None, Text("The id of its process. Each shape is a version of that")] = None,
        business_key: Annotated[Key | None, Text("Your own name for the instance")] = None,
        instance_id: Annotated[Key | None, NewId("The id to give it. Running twice with one id runs once")] = None,
        connection: CallersConnection = None,
    ) -> str:
        """Start a Celery canvas as an instance, in place of `canvas.delay()`, and return the instance's id."""

    @operation(
        "orchestrator.service.operations.requests:send",
        Section.REQUESTS,
        Http("POST", "/messages/{name:path}", body="payload"),
        Cli(),
        role=Role.SENDER,
    )
    def send(
        self,
        name: Annotated[Key, Text(label="The message's name")],
        payload: Annotated[Json | None, JsonObject("What the message carries", label="The payload")] = None,
        *,
        key: Annotated[Key | None, Text("The key of the subscription that is meant")] = None,
        business_key: Annotated[Key | None, Text("Only for the instance with this business key")] = None,
        instance_id: Annotated[Key | None, Text("Only for this instance")] = None,
        message_id: Annotated[Key | None, NewId("The id to give it. One id counts once")] = None,
        ttl: Annotated[Span | None, Duration("How long it is held")] = None,
        on_many: Annotated[OnMany, Choice("If several instances accept it", words=get_args(OnMany))] = "refuse",
        connection: CallersConnection = None,
    ) -> str:
        """Send a message to the one subscription that accepts it, and return its id. One `message_id` counts once."""

    @operation(
        "orchestrator.service.operations.requests:send_many",
        Section.REQUESTS,
        Http("POST", "/messages", body="envelopes"),
        cli=None,  # It is `send --file`.
        role=Role.SENDER,
    )
    def send_many(
        self,
        envelopes: Annotated[Iterable[Json], Envelopes("The envelopes", send=operation_of(send))],
        *,
        connection: CallersConnection = None,
    ) -> list[str]:
        """Send messages, each a dict of `send`'s arguments, in order and in one transaction: all or none."""

    @operation(
        "orchestrator.service.operations.requests:signal",
        Section.REQUESTS,
        Http("POST", "/signals/{name:path}", body="payload"),
        Cli(help="Wake every waiter and start event of a signal. Writes its id."),
        role=Role.SENDER,
    )
    def signal(
        self,
        name: Annotated[Key, Text(label="The signal's name")],
        payload: Annotated[Json | None, JsonObject("What the signal carries", label="The payload")] = None,
        *,
        signal_id: Annotated[Key | None, NewId("The id to give it. One id counts once")] = None,
        connection: CallersConnection = None,
    ) -> str:
        """Wake every waiter and start event of that name, and return the signal's id. One `signal_id` counts once."""

    @operation(
        "orchestrator.service.operations.requests:complete",
        Section.REQUESTS,
        Http("POST", "/waiters/{waiter_id}/complete", body="variables"),
        Cli("Completed {waiter_id}.", help="Complete a job or user task."),
        role=Role.WORKER,
    )
    def complete(
        self,
        waiter_id: Annotated[str, RecordId()],
        variables: Annotated[Json | None, JsonObject("The result", label=_VARIABLES)] = None,
        *,
        connection: CallersConnection = None,
    ) -> None:
        """Complete a job or user task, with `variables` as its result. A form checks them, and takes only its own."""

    @operation(
        "orchestrator.service.operations.requests:fail",
        Section.REQUESTS,
        Http("POST", "/waiters/{waiter_id}/fail"),
        Cli("Used up one attempt of {waiter_id}."),
        role=Role.OPERATOR,
    )
    def fail(self, waiter_id: Annotated[str, RecordId()], message: Annotated[str, FreeText("What went wrong")]) -> None:
        """Use up one attempt of a job."""

    @operation(
        "orchestrator.service.operations.requests:throw",
        Section.REQUESTS,
        Http("POST", "/waiters/{waiter_id}/throw"),
        Cli("Ended {waiter_id} with the error {code}."),
        role=Role.OPERATOR,
    )
    def throw(
        self,
        waiter_id: Annotated[str, RecordId()],
        code: Annotated[Key, Text(label="The error's code")],
        message: Annotated[str, FreeText("What went wrong")] = "",
        variables: Annotated[
            Json | None, JsonObject("What is bound where the error is caught", label="The error's variables object")
        ] = None,
        *,
        connection: CallersConnection = None,
    ) -> None:
        """End a job or user task with a BPMN error."""

    # Repairs

    @operation(
        "orchestrator.service.operations.replay:replay",
        Section.REPAIR,
        Http("POST", "/replays/{message_id:path}", body="changes"),  # Any POST under /messages/ sends a message.
        Cli(),
        role=Role.OPERATOR,
    )
    def replay(
        self,
        message_id: Annotated[Key, Text()],
        /,
        **changes: Annotated[Any, Changes("What to change in the copy", send=operation_of(send))],
    ) -> str:
        """Send a copy of a message that was not delivered, with any of `send`'s arguments changed; return its id."""

    @operation(
        "orchestrator.service.operations.repair:rekey",
        Section.REPAIR,
        Http("POST", "/waiters/{waiter_id}/rekey"),
        Cli("Rekeyed", bulk=SUBSCRIPTIONS),
        role=Role.OPERATOR,
    )
    def rekey(self, waiter_id: Annotated[str, RecordId()]) -> None:
        """Evaluate a subscription's key again, over the variables as they are now. It gets a new id."""

    @operation(
        "orchestrator.service.operations.repair:retry",
        Section.REPAIR,
        Http("POST", "/incidents/{incident_id}/retry"),
        Cli("Retried", bulk=INCIDENTS),
        role=Role.OPERATOR,
    )
    def retry(self, incident_id: Annotated[str, RecordId()]) -> None:
        """Resume the track that an incident has stopped."""

    @operation(
        "orchestrator.service.operations.repair:set_variables",
        Section.REPAIR,
        Http("PATCH", "/instances/{instance_id}/variables", body="variables"),
        Cli("Updated", name="set", help="Set variables of an active instance.", bulk=ACTIVE_INSTANCES),
        role=Role.OPERATOR,
    )
    def set_variables(
        self,
        instance_id: Annotated[Key, Text()],
        variables: Annotated[Json, JsonObject("The variables to set, while others stay as they are", label=_VARIABLES)],
        *,
        track_id: Annotated[
            str | None, RecordId("Write them as this track would write a payload, so inside its iteration")
        ] = None,
    ) -> None:
        """Set variables of an active instance, or with `track_id` write them as that track would write a payload."""

    @operation(
        "orchestrator.service.operations.repair:reschedule",
        Section.REPAIR,
        Http("POST", "/waiters/{waiter_id}/reschedule"),
        Cli("Moved", help="Move a timer, or fire it with `now`.", bulk=TIMERS),
        role=Role.OPERATOR,
    )
    def reschedule(
        self, waiter_id: Annotated[str, RecordId()], due_at: Annotated[datetime | str, Time("When it fires")]
    ) -> None:
        """Move one timer. A time in the past fires it at once."""

    @operation(
        "orchestrator.service.operations.redirect:skip",
        Section.REPAIR,
        Http("POST", "/waiters/{waiter_id}/skip", body="variables"),
        Cli("Skipped {waiter_id}."),
        role=Role.OPERATOR,
    )
    def skip(
        self,
        waiter_id: Annotated[str, RecordId()],
        variables: Annotated[Json | None, JsonObject("Its result or payload", label=_VARIABLES)] = None,
    ) -> None:
        """End any wait as if it had completed. The id may also be an incident's."""

    @operation(
        "orchestrator.service.operations.redirect:move",
        Section.REPAIR,
        Http("POST", "/waiters/{waiter_id}/move"),
        Cli("Moved {waiter_id} to {to}."),
        role=Role.OPERATOR,
    )
    def move(
        self,
        waiter_id: Annotated[str, RecordId()],
        to: Annotated[Key, Text("The id of the element at which to go on")],
        variables: Annotated[Json | None, JsonObject("Variables to set on the way", label=_VARIABLES)] = None,
    ) -> None:
        """Cancel a wait, and go on at another element, earlier or later. The id may also be an incident's."""

    @operation(
        "orchestrator.service.operations.repair:cancel",
        Section.REPAIR,
        Http("POST", "/instances/{instance_id}/cancel"),
        Cli("Cancelled", bulk=ACTIVE_INSTANCES),
        role=Role.OPERATOR,
    )
    def cancel(
        self,
        instance_id: Annotated[Key, Text()],
        *,
        compensate: Annotated[bool, Flag("Undo its completed steps first, with their compensation handlers")] = False,
        connection: CallersConnection = None,
    ) -> None:
        """Cancel an instance, with every process that it has called."""

    @operation(
        "orchestrator.service.operations.repair:cancel_iteration",
        Section.REPAIR,
        Http("POST", "/tracks/{track_id}/cancel-iteration"),
        cli=None,  # It is `cancel --track-id`.
        role=Role.OPERATOR,
    )
    def cancel_iteration(self, track_id: Annotated[str, RecordId()]) -> None:
        """Cancel the multi-instance iteration that a track is in. It publishes nothing, and the others go on."""

    @operation(
        "orchestrator.service.operations.suspend:suspend",
        Section.REPAIR,
        Http("POST", "/instances/{instance_id}/suspend"),
        Cli("Suspended", bulk=UNSUSPENDED),
        role=Role.OPERATOR,
    )
    def suspend(self, instance_id: Annotated[Key, Text()]) -> None:
        """Hold an instance still, with its callers and all that it has called. Its messages and timers are kept."""

    @operation(
        "orchestrator.service.operations.suspend:resume",
        Section.REPAIR,
        Http("POST", "/instances/{instance_id}/resume"),
        Cli("Resumed", bulk=SUSPENDED),
        role=Role.OPERATOR,
    )
    def resume(self, instance_id: Annotated[Key, Text()]) -> None:
        """Let a suspended instance go on. What was kept for it is served in order, as after an outage."""

    @operation(
        "orchestrator.service.operations.migrate:migrate",
        Section.REPAIR,
        Http("POST", "/instances/{instance_id}/migrate"),
        Cli(),
        role=Role.ADMIN,
    )
    def migrate(
        self,
        instance_id: Annotated[Key, Text()],
        *,
        version: Annotated[int | None, Version("The version to go to, by default the latest")] = None,
        mapping: Annotated[Mapping[str, str] | None, IdMapping("The new id of each element whose id differs")] = None,
        variables: Annotated[Json | None, JsonObject("Variables that the new version needs", label=_VARIABLES)] = None,
        dry_run: Annotated[bool, Flag("Report the changes and problems, and change nothing")] = False,
    ) -> records.Migration:
        """Move an active instance to another version of its process, whole or not at all."""

    @operation(
        "orchestrator.service.operations.prune:prune_all",
        Section.MAINTAIN,
        Http("POST", "/prune"),
        Cli(options=("older_than",)),
        role=Role.ADMIN,
    )
    def prune(
        self,
        older_than: Annotated[Span, Duration("How long ago they must have ended")],
        *,
        dry_run: Annotated[bool, Flag("Count them, and delete nothing")] = False,
    ) -> records.Pruned:
        """Delete the trees and batches that ended longer ago, and the messages and signals that are done with."""

    @operation(
        "orchestrator.service.erasure.erase:erase",
        Section.MAINTAIN,
        Http("POST", "/instances/{instance_id}/erase"),
        Cli("Erased", bulk=ANY_INSTANCES),
        role=Role.ADMIN,
    )
    def erase(self, instance_id: Annotated[Key, Text()]) -> None:
        """Remove an instance for good, ended or not, with all that it has called and its messages' payloads."""
