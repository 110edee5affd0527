"""Recording a command in the transaction in which it takes effect.

That is the first of the command's own transactions that commits: one of `transact` or `join`, or the last attempt of
`in_turn`. Other triggers that it serves on the way are not its doing. So a new operation is recorded with no code of
its own. One that has changed nothing, or knows better what it has changed, says so through `UnitOfWork.changed`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from orchestrator.commands.argument_types import NewId, RecordId
from orchestrator.commands.declaration import Command
from orchestrator.identity import Identity
from orchestrator.models.access.audit import Request, Subject
from orchestrator.models.instances import trees
from orchestrator.models.messages.addresses import parse_public_id
from orchestrator.models.transaction import Transaction
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.outcomes import Outcome
from orchestrator.service.runtime.unit_of_work import UnitOfWork

T = TypeVar("T")
R = TypeVar("R")


class AuditedDispatcher(Dispatcher):
    """Serves one command of a caller who has a name."""

    def __init__(self, plain: Dispatcher, command: Command, identity: Identity, reason: str | None) -> None:
        super().__init__(plain.store, plain._publish)
        self.identity = identity
        self._plain = plain
        self._command = command
        self._request = Request(identity.name, command.operation.name, reason)
        self._recorded = False
        self._in_turn = False

    def another(self) -> Any:
        return self._plain.another()

    def inside(self, connection: object) -> Any:
        joined = self._plain.inside(connection)
        assert self.identity
        return (
            self
            if joined is self._plain
            else AuditedDispatcher(joined, self._command, self.identity, self._request.reason)
        )

    def transact(self, function: Callable[[UnitOfWork], T], **options: Any) -> T:
        if self._recorded or self._in_turn:
            return super().transact(function, **options)
        options["one_statement"] = False
        result: T = self._record(partial(super().transact, **options), function)
        return result

    def join(self, connection: object, function: Callable[[UnitOfWork], None]) -> None:
        self._record(partial(super().join, connection), function)

    def in_turn(self, function: Callable[[UnitOfWork], Outcome], *, overtaking: bool = False) -> None:
        run = partial(super().in_turn, overtaking=overtaking)
        self._in_turn = True
        try:
            return run(function) if self._recorded else self._record(run, function)
        finally:
            self._in_turn = False

    def _record(self, run: Callable[[Callable[[UnitOfWork], T]], R], function: Callable[[UnitOfWork], T]) -> R:
        subject, attempts = self._subject(), []

        def recording(work: UnitOfWork) -> T:
            attempts.append(work)
            work.request = self._request
            result = function(work)
            if work.audited is None and not (self._in_turn and result):  # An outcome means "not yet".
                work.changed([subject])
            return result

        result = run(recording)
        self._recorded = bool(attempts[-1].audited)
        return result

    def _subject(self) -> Subject:
        """Looked up beforehand, because the change may close the waiter or incident that it names."""
        given, parameters = self._command.arguments, self._command.operation.parameters
        first = next(iter(parameters.values()))
        if isinstance(first.type, RecordId) and (place := parse_public_id(given[first.name])):
            return self.store.read(partial(_subject_at, place=place, target=str(given[first.name])))
        made = [name for name, each in parameters.items() if isinstance(each.type, NewId) and name != "instance_id"]
        target = given[(made or [first.name])[0]]
        is_id = isinstance(target, str) and first.name not in ("instance_id", "source")
        return Subject(target if is_id else None, given.get("instance_id"))


def _subject_at(tx: Transaction, place: tuple[int, int], target: str) -> Subject:
    tree_id, number = place
    tree = trees.view(tx, [tree_id]).get(tree_id)
    if tree is None or (found := tree.waiter(number) or tree.incident(number) or tree.track(number)) is None:
        return Subject(target)
    return Subject(target, tree.instance(found.instance).id, getattr(found, "element_id", None))
