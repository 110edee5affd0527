"""Migrating waiting instances as a batch."""

from collections.abc import Sequence
from functools import partial
from itertools import count
from time import sleep, time

from benchmarks.contenders.contender import COMMITTED
from benchmarks.contenders.product import Product
from benchmarks.samples import Outcome, Sample, Verdict, at_most
from benchmarks.stage import Stage, require
from orchestrator.models.columns import digest
from tests.support import drawing as draw

PROBES, PROBE_EVERY = 200, 0.05  # Probing ends with the batch, so there may be fewer.

_ENDED = f"SELECT id, {COMMITTED} FROM orchestrator_batches WHERE id_digest = ANY(%s) AND state = 'done'"


def migration(stage: Stage) -> Outcome:
    """Migrating 10,000 waiting instances, beside delivering one message to each.

    The new version has another step behind the wait. The first clock runs from the call of `migrate_all` to the batch's
    last commit. Then a message is sent to each instance while the workers are stopped, and that clock runs from their
    release to the last completion. Between the two, the instances migrate back while other instances of the process get
    a message every 50 ms. Each of those delays runs from just before the send to the commit of the completion.
    """
    size, numbers = stage.size(10_000), count()
    with Product(stage) as product:
        migrated, probed, delivered = stage.interleave({"": lambda: _round(product, size, next(numbers))}, 3).values()
    delay = probed.delay(99)
    verdicts = [
        at_most(2, f"Migrating {size:,} waiting instances", migrated.cost(), delivered.cost()),
        Verdict("A delivery during that migration", [delay], None, "p99 ≤ 1 s", delay.median <= 1000),
    ]
    return Outcome(verdicts, [migrated, probed, delivered])


def _round(product: Product, size: int, number: int) -> dict[str, Sample]:
    old = _deploy(product, f"old_{number}")
    with product.turn():
        orders = product.new_orders(size)
    new = _deploy(product, f"new_{number}")
    product.settle()

    with product.turn(), product.metered(size) as migrated:
        began = time()
        batch_id = product.client.migrate_all("order", version=new)
        migrated.seconds = _finish(product, batch_id, size) - began
    with product.turn():
        probed = _probe(product, old, size, f"bystander_{number}", source=new)

    product.settle()
    product.send_many(orders)
    delivered = product.drain(product.completions, orders)
    product.pause()
    product.check_orders(orders)
    return {"migration": migrated, "delivery meanwhile": probed, "one message to each": delivered}


def _probe(product: Product, target: int, size: int, step: str, source: int) -> Sample:
    _deploy(product, step)
    bystanders, sent = product.new_orders(PROBES), {}
    with product.metered(0) as sample:
        batch_id = product.client.migrate_all("order", from_version=source, version=target)
        for key in bystanders:
            sent[key] = time()
            product.send(key)
            sleep(PROBE_EVERY)
            if _ended(product, [batch_id]):
                break
        _finish(product, batch_id, size)
    sample.delays = [at - sent[key] for key, at in product.completed(list(sent)).items()]
    sample.operations, sample.seconds = len(sent), sum(sample.delays)
    product.send_many(bystanders[len(sent) :])
    product.completed(bystanders)
    return sample


def _deploy(product: Product, step: str) -> int:
    steps = draw.row(draw.receive("wait", "paid"), draw.task(step))
    model = draw.bpmn(draw.process("order", steps), draw.message("paid", "=id"))
    return product.client.deploy(model).processes[0].version


def _ended(product: Product, ids: Sequence[str]) -> dict[str, float]:
    return dict(product.rows(_ENDED, [digest(each) for each in ids]))


def _finish(product: Product, batch_id: str, size: int) -> float:
    ended_at = product.all_committed(partial(_ended, product), [batch_id])[batch_id]
    batch = product.client.batch(batch_id)
    require(batch.succeeded == batch.total == size, f"It migrated {batch.succeeded:,} of {size:,} instances.")
    return ended_at
