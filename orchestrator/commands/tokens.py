"""The operations that manage named tokens. On the command line they are under `orchestrator tokens`."""

# mypy: disable-error-code="empty-body"

from collections.abc import Iterable
from typing import Annotated

from orchestrator import records
from orchestrator.commands.argument_types import Groups, RoleName, Text, UserName
from orchestrator.commands.declaration import Http, Section, operation
from orchestrator.commands.operations import Operations
from orchestrator.identity import Role


class TokenOperations(Operations):
    @operation(
        "orchestrator.service.access.tokens:create", Section.ACCESS, Http("POST", "/tokens"), cli=None, role=Role.ADMIN
    )
    def create_token(
        self,
        name: Annotated[str, UserName("Whose it is, as the audit trail and user tasks name them")],
        role: Annotated[str, RoleName("What it may do")],
        groups: Annotated[Iterable[str], Groups("The groups whose user tasks are its own")] = (),
    ) -> records.NewToken:
        """Create a named token, and return its secret this once. From now on, the server lets nobody in without one."""

    @operation(
        "orchestrator.service.access.tokens:revoke",
        Section.ACCESS,
        Http("DELETE", "/tokens/{name:path}"),
        cli=None,
        role=Role.ADMIN,
    )
    def revoke_token(self, name: Annotated[str, Text()]) -> None:
        """Stop a named token, and its console sessions, at once."""
