"""One item of a batch, by the single operation's own code, and so with its checks and its order of triggers.

That works for any operation that takes effect in its first transaction of `in_turn`. What a caller would do after that,
such as helping a long step along, is left to the workers.
"""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from uuid import uuid4

from orchestrator.errors import InvalidInput, NotFound, OrchestratorError, Unavailable
from orchestrator.logs import described
from orchestrator.models.batches import batches
from orchestrator.models.batches.batches import Item, Result, StoredBatch
from orchestrator.models.instances.tree import StoredTree
from orchestrator.service.batches import migrating
from orchestrator.service.batches.kinds import operation_named
from orchestrator.service.batches.turns import RolledBack, Turn, TurnIsOver
from orchestrator.service.operations import execution
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.failures import MAX_ATTEMPTS
from orchestrator.service.runtime.outcomes import Outcome
from orchestrator.service.runtime.unit_of_work import UnitOfWork
from orchestrator.wording import GONE

log = logging.getLogger("orchestrator")

_IDS = re.compile(r'(?:(?<=Instance ")|(?<=Message ")|(?<=caller, "))[^"]*|\b\d+_\d+\b')


class _Counted(OrchestratorError):
    """The item is counted, by this task or by another."""


class _PutOff(OrchestratorError):
    """What has to come before the item cannot be done soon."""


class _CountingDispatcher(Dispatcher):
    """Counts an item as `result` in the transaction in which its operation takes effect, and ends the operation."""

    def __init__(self, turn: Turn, item: Item) -> None:
        super().__init__(turn.dispatcher.store, lambda wakeups: turn.dispatcher.wakeups.extend(wakeups))
        self._turn, self.result = turn, Result(item)

    def in_turn(self, function: Callable[[UnitOfWork], Outcome], *, overtaking: bool = False) -> None:
        def counting(work: UnitOfWork) -> Outcome:
            batch, pending = self._turn.lock(work.tx, [self.result.item])
            if not pending:
                return None
            work.tx.batch_id = batch.id
            if outcome := function(work):
                work.tx.batch_id = None  # It has only gone on with a step that the tree had.
                return outcome
            batches.count(work.tx, batch, [self.result])
            if work.audited is not False:
                batches.record(work.tx, batch, [self.result])
            return None

        raise _Counted if self.soon(counting, self._turn.longest_wait, overtaking=overtaking) else _PutOff


def serve(turn: Turn, batch: StoredBatch, item: Item) -> bool:
    """False if the item is put off."""
    if item.attempts is not None and item.attempts >= MAX_ATTEMPTS:
        turn.count([_failure(item, f"Its worker died during each of {MAX_ATTEMPTS} attempts.")])
        return True
    if item.attempts is not None:  # A worker that is killed cannot count its attempt afterwards.
        turn.dispatcher.transact(partial(_set_attempts, turn, item._replace(attempts=item.attempts + 1)))
    try:
        with _CountingDispatcher(turn, item) as dispatcher:
            (_migrate if batch.operation == "migrate" else _execute)(dispatcher, batch, item)
        turn.count([dispatcher.result])  # The operation has found nothing to do.
    except _Counted:
        pass
    except _PutOff:
        if item.attempts is not None:
            turn.dispatcher.transact(partial(_set_attempts, turn, item))
        return False
    except RolledBack as rolled_back:
        turn.count(rolled_back.results)
    except NotFound:
        turn.count([_failure(item, GONE)])
    except InvalidInput as error:
        turn.count([_failure(item, str(error))])
    except (Unavailable, TurnIsOver):
        raise
    except Exception as error:
        log.error("Item %r of batch %r crashed. %s", item.id, batch.id, described(error))
        turn.count([_failure(item, f"It raised {type(error).__name__}; see the worker's log.")])
    return True


def _execute(dispatcher: _CountingDispatcher, batch: StoredBatch, item: Item) -> None:
    operation, arguments = operation_named(batch.operation), batch.arguments
    if batch.operation == "replay":
        dispatcher.result = replace(dispatcher.result, result_id=str(uuid4()))
        arguments = {"changes": arguments["changes"] | {"message_id": dispatcher.result.result_id}}
    given = {next(iter(operation.parameters)): item.id} | arguments
    execution.execute(dispatcher, operation.command(given, dispatcher.store.settings))


def _migrate(dispatcher: _CountingDispatcher, batch: StoredBatch, item: Item) -> None:
    def apply(work: UnitOfWork, tree: StoredTree) -> None:
        dispatcher.result = migrating.migrate(work, batch, tree, item)
        if batch.arguments["dry_run"] or dispatcher.result.reason is not None:
            raise RolledBack([dispatcher.result])

    dispatcher.on_tree(item.tree, apply, GONE)


def _set_attempts(turn: Turn, item: Item, work: UnitOfWork) -> None:
    batches.set_attempts(work.tx, turn.lock(work.tx)[0], [item])


def _failure(item: Item, reason: str) -> Result:
    """Its cause is the reason without the ids, so that it is the same for all items that have failed alike."""
    cause = _IDS.sub("…", reason)
    return Result(item, reason, [(None, cause)])
