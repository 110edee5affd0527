"""An attempt of a job, as its handler gets it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from uuid import UUID

from orchestrator import tracing
from orchestrator.engine.operations import jobs
from orchestrator.engine.state.entities import Kind, Waiter, document_of
from orchestrator.errors import NotFound, Unavailable
from orchestrator.models.columns import digest
from orchestrator.models.instances import trees
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages.addresses import public_id
from orchestrator.models.store import Store
from orchestrator.models.transaction import Transaction
from orchestrator.service.jobs.current import Job
from orchestrator.service.jobs.signatures import SignatureJob, signature_job
from orchestrator.values import Document, exported


@dataclass(frozen=True, slots=True)
class AttemptId:
    tree: int
    waiter: int
    fence: int  # It rises with every claim, also where `Job.attempt` does not.


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    id: AttemptId
    job: Job
    variables: Document  # Those that the handler names.
    wants_whole_result: bool
    stated_attempts: int | None  # None if the model leaves the number to the task.
    is_last: bool  # Unless the task asks for another, and the model states no number.
    signature: SignatureJob | None = None  # In a canvas it has the arguments, in place of `variables`.
    trace_context: str | None = None  # Its instance's.

    def span(self) -> AbstractContextManager[object]:
        """The spans that the user's code makes in the block are children of this one."""
        job = self.job
        ids = {"instance_id": job.instance_id, "element_id": job.element_id, "job_id": job.id}
        return tracing.work(f"job {job.type}", self.trace_context, {**ids, "attempt": job.attempt})

    @property
    def fence(self) -> int:
        return self.id.fence


def claimed(store: Store, tree: StoredTree, waiter: Waiter, wanted: frozenset[str] | None, decimals: bool) -> Attempt:
    """The running attempt of a job, with the `wanted` variables. None means all of them."""
    instance, state = tree.instance(waiter.instance), waiter.state.job
    definition, (number, tick) = jobs.job_of(instance, waiter), jobs.identity(waiter)
    attempt_id = AttemptId(tree.id, waiter.id, state.attempt)
    job = Job(
        id=public_id(tree.id, waiter.id),
        type=waiter.name or "",
        # Outside systems remember keys for longer than a database may live, and a new one counts from 1 again.
        idempotency_key=str(UUID(bytes=digest(instance.id, public_id(tree.id, number), str(tick)), version=4)),
        attempt=state.counted,
        instance_id=instance.id,
        element_id=waiter.element_id,
        headers=dict(definition.headers) if definition else {},
        _load_variables=partial(_variables, store, attempt_id, decimals),
        _is_cancelled=partial(_is_cancelled, store, attempt_id),
    )
    if signature := signature_job(store, tree, waiter, waiter.frame):
        wanted = frozenset()
    return Attempt(
        id=attempt_id,
        job=job,
        variables={name: value.get() for name, value in waiter.frame.items() if wanted is None or name in wanted},
        wants_whole_result=bool(definition and definition.result_variable),
        stated_attempts=state.attempts if definition and definition.states_attempts else None,
        is_last=jobs.is_last(waiter),
        signature=signature,
        trace_context=instance.trace_context,
    )


def _waiter(tx: Transaction, attempt: AttemptId) -> Waiter | None:
    tree = trees.view(tx, [attempt.tree]).get(attempt.tree)
    return tree.waiter(attempt.waiter) if tree else None


def _variables(store: Store, attempt: AttemptId, decimals: bool) -> Document:
    def read(tx: Transaction) -> Document:
        if (waiter := _waiter(tx, attempt)) is None:
            raise NotFound("The job has ended or was cancelled, so its variables are gone.")
        variables: Document = exported(document_of(waiter.frame), decimals)
        return variables

    return store.read(read)


def _is_cancelled(store: Store, attempt: AttemptId) -> bool:
    try:
        waiter = store.read(lambda tx: _waiter(tx, attempt))
    except Unavailable:  # An outage must not fail the task that asks.
        return False
    return waiter is None or waiter.kind is Kind.CANCELLED_JOB or not jobs.is_current(waiter, attempt.fence)
