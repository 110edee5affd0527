"""Messages that each complete an order: an instance with 2 KB of variables and one receive task.

Everyone has two worker processes and one sending thread; the product also has beat. Orders are opened before the clock
starts. Afterwards each one must have ended with its variables and its own payload.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from time import time

from benchmarks.contenders.contender import Contender
from benchmarks.contenders.floor import Floor
from benchmarks.contenders.product import Product
from benchmarks.samples import Outcome, Sample, Series, at_least, at_most
from benchmarks.stage import Stage

BATCH = 500


def drain(stage: Stage) -> Outcome:
    """Draining single sends, beside the floor and SpiffWorkflow.

    2,000 messages are sent one by one while the workers are stopped. The clock runs from their release to the commit of
    the last completion.
    """
    from benchmarks.contenders.spiff import Spiff

    ours, floor, spiff = compare(stage, [Product, Floor, Spiff], _drained, stage.size(2000))
    verdict = at_least(0.8, "Draining single sends (the aim is 1.5)", ours.rate(), floor.rate(), spiff.rate())
    return Outcome([verdict], [ours], [floor, spiff])


def send(stage: Stage) -> Outcome:
    """Single sends with sending included, beside DBOS's `send` to `recv`.

    1,000 messages are sent one by one while the workers run. The clock runs from the first send to the commit of the
    last completion. Both systems have stored a message when its send returns. DBOS runs once with threads and once with
    asyncio, and the faster counts.
    """
    return _beside_dbos(stage, 1.5, "Single sends, sending included", batch=None)


def send_many(stage: Stage) -> Outcome:
    """`send_many` with sending included, beside DBOS's `send_bulk`.

    As for single sends, but the 1,000 messages go in calls of 500.
    """
    return _beside_dbos(stage, 5, "`send_many`, sending included", batch=BATCH)


def latency(stage: Stage) -> Outcome:
    """Send to completion, one at a time, beside the floor.

    Each of 100 delays runs from just before the send to the commit of the completion. The harness sleeps for 20 ms
    after a send before it first looks, and sends the next only when this one is done.
    """
    ours, floor = compare(stage, [Product, Floor], one_at_a_time, stage.size(100))
    verdict = at_most(2, "Send to completion, one at a time, median", ours.delay(50), floor.delay(50))
    return Outcome([verdict], [ours], [floor])


def _beside_dbos(stage: Stage, times: float, measure: str, batch: int | None) -> Outcome:
    from benchmarks.contenders.dbos import AsyncDbos, Dbos

    ours, *theirs = compare(stage, [Product, Dbos, AsyncDbos], partial(sent, batch=batch), stage.size(1000), 3)
    best_first = sorted((series.rate() for series in theirs), key=lambda rate: -rate.median)
    return Outcome([at_least(times, measure, ours.rate(), *best_first)], [ours], theirs)


def compare(
    stage: Stage,
    kinds: list[type[Contender]],
    run: Callable[[Contender, list[str]], Sample],
    amount: int,
    rounds: int = 5,
) -> list[Series]:
    def turn(contender: Contender) -> dict[str, Sample]:
        with contender.turn():
            keys = contender.new_orders(amount)
            sample = run(contender, keys)
        contender.check_orders(keys)
        return {contender.name: sample}

    with ExitStack() as stack:
        taken = stage.interleave({kind.name: partial(turn, stack.enter_context(kind(stage))) for kind in kinds}, rounds)
    return [taken[kind.name] for kind in kinds]


def _drained(contender: Contender, keys: list[str]) -> Sample:
    contender.pause()
    for key in keys:
        contender.send(key)
    return contender.drain(contender.completions, keys)


def sent(contender: Contender, keys: list[str], batch: int | None) -> Sample:
    with contender.metered(len(keys)) as sample:
        began = time()
        for first in range(0, len(keys), batch or 1):
            if batch:
                contender.send_many(keys[first : first + batch])
            else:
                contender.send(keys[first])
        sample.seconds = max(contender.completed(keys).values()) - began
    return sample


def one_at_a_time(contender: Contender, keys: list[str]) -> Sample:
    def send(key: str) -> str:
        contender.send(key)
        return key

    return contender.one_at_a_time(send, contender.completions, keys)
