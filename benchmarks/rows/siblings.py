"""A delivery to one iteration of a parallel multi-instance receive task."""

from contextlib import ExitStack
from functools import partial
from random import Random
from typing import TYPE_CHECKING

from benchmarks.contenders.product import Product
from benchmarks.samples import Outcome, Sample, at_least, at_most
from benchmarks.stage import Stage

if TYPE_CHECKING:
    from benchmarks.contenders.spiff import Spiff


def siblings(stage: Stage) -> Outcome:
    """A delivery among 10, 1,000 and 10,000 sibling iterations, and SpiffWorkflow's among 1,000. One worker each.

    Every size has its own database and worker, and every round fresh instances. Messages go to random iterations: to 5
    in each of 100 instances of 10, to 50 in each of 10 instances of 1,000 (one instance for SpiffWorkflow, whose cost
    is per instance), and to 500 in one instance of 10,000. So no instance ends. They are sent while the worker is
    stopped, and the clock runs from its release to the commit of the last delivery.

    A backlog for one instance can be served with less work than a backlog for a hundred, which flatters the large size.
    So at 10 and 10,000, 50 of the messages are kept back and then timed one at a time, from send to commit.
    """
    from benchmarks.contenders.spiff import Spiff

    middle, large = stage.size(1000, 20), stage.size(10_000, 200)
    singly = stage.size(50, 2)
    plans = {
        "among 10": (Product, stage.size(100, 2), 10, 5, singly),
        f"among {large:,}": (Product, 1, large, large // 20, singly),
        f"orchestrator among {middle:,}": (Product, 10, middle, middle // 20, 0),
        f"SpiffWorkflow among {middle:,}": (Spiff, 1, middle, middle // 20, 0),
    }
    with ExitStack() as stack:
        turns = {
            label: partial(_turn, label, stack.enter_context(kind(stage, workers=1)), Random(0), *sizes)
            for label, (kind, *sizes) in plans.items()
        }
        taken = stage.interleave(turns, 3)
    few, many, ours, spiff = (taken[label] for label in plans)
    few_singly, many_singly = (taken[f"{series.label}, singly"] for series in (few, many))
    verdicts = [
        at_most(1.3, "A delivery among sibling iterations, from a backlog", many.cost(), few.cost()),
        at_most(1.3, "The same, one at a time, median", many_singly.delay(50), few_singly.delay(50)),
        at_least(15, "Deliveries among sibling iterations, beside SpiffWorkflow", ours.rate(), spiff.rate()),
    ]
    return Outcome(verdicts, [few, many, few_singly, many_singly, ours], [spiff])


def _turn(
    label: str, contender: "Product | Spiff", random: Random, instances: int, iterations: int, served: int, singly: int
) -> dict[str, Sample]:
    with contender.turn():
        ids = contender.open_items(instances, iterations)
    places = [(id, item) for id in ids for item in random.sample(range(iterations), served)]
    random.shuffle(places)
    sent = {contender.send_item(*place): place for place in places[singly:]}
    samples = {label: contender.drain(contender.deliveries, list(sent))}

    def send(place: tuple[str, int]) -> str:
        sent[message_id := contender.send_item(*place)] = place
        return message_id

    if singly:
        samples[f"{label}, singly"] = contender.one_at_a_time(send, contender.deliveries, places[:singly])
    contender.pause()
    contender.check_items(sent)
    return samples
