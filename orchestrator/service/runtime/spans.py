"""The spans of one tree's transaction. They are exported after its commit, so work that is rolled back leaves none.

No process lives as long as an instance, so no span stays open for it. Each instance stores the context of the short
span that started it, and its other spans are children of that one. A wait's span is made when it ends, with its true
beginning. The span that is current on a worker plays no part, since one task may serve many trees.
"""

from datetime import datetime
from functools import partial

from orchestrator import tracing
from orchestrator.engine.state.entities import Instance, InstanceState, Kind
from orchestrator.models.instances.tree import StoredTree, Thrown
from orchestrator.models.messages.addresses import public_id

_WAITS = frozenset({Kind.MESSAGE, Kind.SIGNAL, Kind.TIMER, Kind.CONDITION, Kind.USER_TASK})


def context_of(tree: StoredTree, instance: Instance) -> str | None:
    """An instance that no traced request has started gets its first span here, under its caller or its sender."""
    if instance.trace_context is None and tracing.is_on():
        caller = next((each for each in tree.loaded_instances if each.id == instance.caller_id), None)
        sender = tree.deliveries[0].sender if tree.deliveries and tree.is_new else None
        parent = context_of(tree, caller) if caller else sender
        span = tracing.Pending(f"start {instance.deployed.process.id}", parent, _ids(instance))
        tree.tx.after_commit.append(span.end)
        instance.trace_context = span.context
    return instance.trace_context


def of_thrown(tree: StoredTree, kind: Kind, thrown: Thrown, new_id: str) -> str | None:
    """The context of the span in which an instance sends a message or signal."""
    if not tracing.is_on():
        return None
    name = f"{'send' if kind is Kind.MESSAGE else 'signal'} {thrown.name}"
    return _add(tree, thrown.origin, name, {f"{kind}_id": new_id}, kind="PRODUCER").context


def record(tree: StoredTree) -> None:
    """Call it before the tree is flushed, which stores new contexts."""
    now, closer = tree.tx.now, tracing.current()
    for instance in tree.loaded_instances:
        if instance.state is InstanceState.ACTIVE:
            context_of(tree, instance)
    for each in tree.deliveries:
        _add(
            tree, each.instance, f"deliver {each.name}", {f"{each.kind}_id": each.id}, kind="CONSUMER", link=each.sender
        )
    for waiter, closed_by in tree.ended_waiters:
        if waiter.kind in _WAITS:
            ids = {"element_id": waiter.element_id, "waiter_id": public_id(tree.id, waiter.id)}
            ids |= {"waiter_kind": waiter.kind.value, "closed_by": closed_by}
            _add(tree, waiter.instance, f"wait {waiter.element_id}", ids, period=(waiter.since, now), link=closer)
    for incident in tree.new_incidents:
        ids = {"element_id": incident.element_id, "incident_id": public_id(tree.id, incident.id)}
        _add(tree, incident.instance, f"incident {incident.element_id}", ids, failure=incident.code.value)
    for instance in tree.ended_instances:
        name, period = f"instance {instance.deployed.process.id}", (instance.started_at, now)
        _add(tree, instance.number, name, {"state": instance.state.value}, period=period)


def _add(
    tree: StoredTree,
    number: int,
    name: str,
    ids: tracing.Ids,
    *,
    kind: tracing.Kind = "INTERNAL",
    period: tuple[datetime, datetime] | None = None,
    link: str | None = None,
    failure: str | None = None,
) -> tracing.Pending:
    instance, (since, until) = tree.instance(number), period or (None, None)
    parent, ids = context_of(tree, instance), {**_ids(instance), **ids}
    span = tracing.Pending(name, parent, ids, kind=kind, since=since, link=link, failure=failure)
    tree.tx.after_commit.append(partial(span.end, until))
    return span


def _ids(instance: Instance) -> tracing.Ids:
    deployed = instance.deployed
    return {"instance_id": instance.id, "process_id": deployed.process.id, "version": deployed.version}
