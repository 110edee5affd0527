"""Short ways to run a model and to see where it stands."""

from collections import Counter

from sqlalchemy import select

from orchestrator.models import tables
from orchestrator.models.instances import trees
from tests.support.drawing import bpmn, process


def run(box, *content, roots=(), **variables):
    """Deploy the process "p" with this content, and start it."""
    box.deploy(bpmn(process("p", *content), roots))
    return box.start("p", variables)


def passed(box, instance, *elements, event="completed"):
    """Those of these elements that have completed, in order and with repetitions."""
    return [each.element_id for each in box.history(instance) if each.event == event and each.element_id in elements]


def waiting(box, instance=None, **filters):
    return [waiter.element_id for waiter in box.waiters(instance_id=instance, **filters)]


def keys(box, instance=None):
    return [waiter.key for waiter in box.waiters(instance_id=instance, kind="message")]


def only(found):
    (one,) = found
    return one


def finish(box, job_type, **result):
    """Complete the oldest job of a type."""
    box.complete(next(box.waiters(kind="job", name=job_type)).id, result)


def faults(box):
    return [(incident.element_id, incident.code) for incident in box.incidents()]


def state(box, instance):
    return box.instance(instance).state


def fate(box, message):
    return box.message(message).state


def variables(box, instance):
    return box.instance(instance).variables


def leftovers(box):
    """What ended trees still have in the store, other than their process tracks and the blobs that those use."""

    def read(tx):
        instances = tx.all(select(tables.instances))
        ended = {row.tree for row in instances} - {row.tree for row in instances if row.state == "active"}
        kept = {(row.tree, row.number) for row in instances}

        def rows(table):
            return [row for row in tx.all(select(table)) if row.tree in ended]

        found = [row for table in (tables.waiters, tables.records, tables.incidents) for row in rows(table)]
        found += [row for row in rows(tables.tracks) if (row.tree, row.id) not in kept]
        uses = Counter(
            (row.tree, value.id)
            for row in rows(tables.tracks)
            for value in trees.view(tx, [row.tree])[row.tree].track(row.id).local.values()
            if hasattr(value, "id")
        )
        return found + [row[:3] for row in rows(tables.blobs) if uses[row.tree, row.id] != row.uses]

    return box._store.read(read)
