"""Processes whose steps are a team's own trivial tasks.

Everyone has two worker processes and one sending thread, and the clock includes the sending. Our workers are solo ones
that serve both default queues, and each instance has 2 KB of variables.
"""

from functools import partial
from time import time

from benchmarks.contenders.chains import BareChain, DurableChain
from benchmarks.contenders.chord import Chord
from benchmarks.contenders.jobs import ProductWithJobs
from benchmarks.rows import orders
from benchmarks.samples import Outcome, Sample, at_least, at_most
from benchmarks.stage import Stage, require


def three_jobs(stage: Stage) -> Outcome:
    """Processes of three jobs, beside DBOS workflows of three steps from its queue.

    1,000 are started one by one while the workers run. The clock runs from the first start to the commit of the last
    completion. DBOS polls its queue every 10 ms and every 100 ms, in place of its default second, and the faster
    counts.
    """
    from benchmarks.contenders.dbos import QueuedDbos, RarelyPollingDbos

    kinds = [ProductWithJobs, QueuedDbos, RarelyPollingDbos]
    ours, *theirs = orders.compare(stage, kinds, partial(orders.sent, batch=None), stage.size(1000), 3)
    best_first = sorted((series.rate() for series in theirs), key=lambda rate: -rate.median)
    verdict = at_least(1.1, "Processes of three jobs (the aim is 1.5)", ours.rate(), *best_first)
    return Outcome([verdict], [ours], theirs)


def one_process(stage: Stage) -> Outcome:
    """One process of three jobs alone, beside DBOS.

    Each of 100 delays runs from just before the start to the commit of the completion. DBOS polls its queue every 10 ms
    and every millisecond, and the faster counts.
    """
    from benchmarks.contenders.dbos import OftenPollingDbos, QueuedDbos

    kinds = [ProductWithJobs, QueuedDbos, OftenPollingDbos]
    ours, *theirs = orders.compare(stage, kinds, orders.one_at_a_time, stage.size(100), 3)
    best_first = sorted((series.delay(50) for series in theirs), key=lambda delay: delay.median)
    return Outcome([at_most(1, "One process of three jobs alone, median", ours.delay(50), *best_first)], [ours], theirs)


def durable_chain(stage: Stage) -> Outcome:
    """Durable chains of three tasks, beside the same process in BPMN and a bare Celery chain.

    1,000 are built and started one by one while the workers run. The clock runs from the first start to the last
    completion.
    """
    kinds = [DurableChain, ProductWithJobs, BareChain]
    ours, drawn, bare = orders.compare(stage, kinds, partial(orders.sent, batch=None), stage.size(1000), 3)
    verdict = at_least(0.9, "Durable chains of three, beside BPMN", ours.rate(), drawn.rate(), bare.rate())
    return Outcome([verdict], [ours, drawn], [bare])


def job_fan_out(stage: Stage) -> Outcome:
    """A fan-out of 2,000 jobs and its join, beside a Celery chord.

    The clock runs from just before the start to the join, which must have collected every result in order.
    """
    items = list(range(stage.size(2000)))

    def turn(contender: ProductWithJobs | Chord) -> dict[str, Sample]:
        with contender.turn(), contender.metered(len(items)) as sample:
            began = time()
            ended, collected = contender.fan_out(items)
            sample.seconds = ended - began
        require(collected == [2 * item for item in items], f"{contender.name} collected the wrong results.")
        return {contender.name: sample}

    with ProductWithJobs(stage) as product, Chord(stage) as chord:
        taken = stage.interleave({each.name: partial(turn, each) for each in (product, chord)}, 5)
    ours, theirs = taken[product.name], taken[chord.name]
    return Outcome([at_least(0.6, "A fan-out of jobs and its join", ours.rate(), theirs.rate())], [ours], [theirs])
