"""The job of a canvas, as its handler gets it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from orchestrator.bpmn.definitions import SignatureCall
from orchestrator.engine.operations import jobs
from orchestrator.engine.state.entities import Frame, Waiter
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.store import Store


@dataclass(frozen=True, slots=True, kw_only=True)
class SignatureJob:
    """Its values are as they are stored."""

    definition: SignatureCall
    call: Any
    previous: Any  # The result before it, or for an errback the failure.
    opened_at: datetime
    claimed_at: datetime
    store: Store
    process: int  # The key of its model's definition.


def signature_job(store: Store, tree: StoredTree, waiter: Waiter, frame: Frame) -> SignatureJob | None:
    instance = tree.instance(waiter.instance)
    if (job := jobs.job_of(instance, waiter)) is None or (definition := job.signature) is None:
        return None
    call, previous = frame.get(definition.call), frame.get(definition.previous or definition.failure or "")
    return SignatureJob(
        definition=definition,
        call=call and call.get(),
        previous=previous and previous.get(),
        opened_at=waiter.since,
        claimed_at=tree.tx.now,
        store=store,
        process=instance.deployed.key,
    )
