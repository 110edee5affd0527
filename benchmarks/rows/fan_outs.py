"""Steps that touch every iteration of one instance, at 10,000 and at 100,000 iterations.

Each size has its own database and two workers. An iteration is a sub-process with one catch event. Meanwhile a second
thread starts an order and sends its message five times a second. Those deliveries count as moving if the slowest of all
took at most a second from its send to the commit of its completion.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from threading import Event
from time import sleep, time

from benchmarks.contenders.baseline import Baseline
from benchmarks.contenders.contender import VARIABLES
from benchmarks.contenders.product import Product
from benchmarks.samples import Figure, Outcome, Sample, Verdict, at_most, no_growth, percentile
from benchmarks.stage import Stage, require

BYSTANDER_PAUSE = 0.2


def fan_out(stage: Stage) -> Outcome:
    """Opening, signalling and cancelling 100,000 iterations.

    The clock runs from just before `start`, `signal` or `cancel` to the commit that ends the step. A round opens one
    instance and signals it, then opens another and cancels it. `cancel` does its work in the caller, so its CPU time
    shows under the sender.
    """
    return _compare(stage, _open_signal_cancel, ["opening", "signalling", "cancelling"], "in a fan-out")


def opening(stage: Stage) -> Outcome:
    """Opening 100,000 iterations, beside an earlier commit.

    As in the fan-out row, but each turn has a new database and new workers, and only opens one instance.
    """
    small = stage.size(10_000)
    large = 10 * small

    def turn(kind: type[Product], size: int) -> dict[str, Sample]:
        with kind(stage) as product, product.turn():
            return {f"{kind.name}, {size:,}": _open(product, *product.new_keys(1), size)}

    turns = {"large": (Product, large), "baseline": (Baseline, large), "small": (Product, small)}
    many, before, few = stage.interleave({name: partial(turn, *each) for name, each in turns.items()}, 2).values()
    verdict = at_most(0.5, "Opening iterations", many.duration(), before.duration())
    return Outcome([verdict, no_growth("opening iterations", many, few)], [many, few], [before])


def timers_due(stage: Stage) -> Outcome:
    """100,000 timers due at once.

    Every iteration waits for the same date, and all are armed before it. The clock runs from that date to the commit of
    the instance's completion.
    """
    return _compare(stage, partial(_fire, paces=[1 / 2500]), ["firing"], "with timers due at once")


def _compare(stage: Stage, turn: Callable[[Product, int], dict[str, Sample]], steps: list[str], where: str) -> Outcome:
    small = stage.size(10_000)
    large = 10 * small
    with Product(stage) as one, Product(stage) as other:
        taken = stage.interleave({"small": partial(turn, one, small), "large": partial(turn, other, large)}, 2)
    verdicts = []
    for step in steps:
        many, few = taken[f"{step} {large:,}"], taken[f"{step} {small:,}"]
        verdicts.append(at_most(12, f"{step.capitalize()} ten times the iterations", many.duration(), few.duration()))
        delays = [1000 * delay for sample in many.samples for delay in sample.delays]
        figures = [Figure("slowest", [max(delays)], "ms"), Figure("median", [percentile(delays, 50)], "ms")]
        measure = f"Other instances' deliveries while {many.label}"
        verdicts.append(Verdict(measure, figures, None, "slowest ≤ 1,000 ms", max(delays) <= 1000))
    return Outcome([*verdicts, no_growth(where, many, few)], list(taken.values()))


def _open(product: Product, instance_id: str, size: int) -> Sample:
    variables = {"items": list(range(size))}
    with _beside_others(product, size) as sample:
        began = time()
        sample.seconds = product.open("listeners", {instance_id: variables})[instance_id] - began
    product.check_waiters(size)
    return sample


def _open_signal_cancel(product: Product, size: int) -> dict[str, Sample]:
    signalled, cancelled = product.new_keys(2)
    with product.turn():
        opening = _open(product, signalled, size)
        with _beside_others(product, size) as signalling:
            began = time()
            product.client.signal("go")
            signalling.seconds = product.completed([signalled])[signalled] - began
        product.check_waiters(0)
        product.open("listeners", {cancelled: {"items": list(range(size))}})
        product.check_waiters(size)
        with _beside_others(product, size) as cancelling:
            began = time()
            product.client.cancel(cancelled)
            cancelling.seconds = product.all_committed(product.cancellations, [cancelled])[cancelled] - began
        product.check_waiters(0)
    _check_history(product, signalled, "completed", size)
    _check_history(product, cancelled, "cancelled", size)
    return {f"opening {size:,}": opening, f"signalling {size:,}": signalling, f"cancelling {size:,}": cancelling}


def _fire(product: Product, size: int, paces: list[float]) -> dict[str, Sample]:
    """`paces` ends with the best guess at the seconds that arming one timer takes."""
    with product.turn():
        while True:
            [id] = product.new_keys(1)
            began = time()
            due = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=2 + round(1.4 * size * paces[-1]))
            in_time = product.open_before(due, "alarms", {id: {"items": list(range(size)), "due": due.isoformat()}})
            paces.append((time() - began) / size)
            if in_time:
                break
        sleep(max(0, due.timestamp() - time()))
        with _beside_others(product, size) as sample:
            sample.seconds = product.completed([id])[id] - due.timestamp()
        product.check_waiters(0)
    _check_history(product, id, "completed", size)
    return {f"firing {size:,}": sample}


def _check_history(product: Product, instance_id: str, event: str, size: int) -> None:
    found = sum((entry.element_id, entry.event) == ("wait", event) for entry in product.client.history(instance_id))
    require(found == size, f"The history has {found:,} {event} waits, not {size:,}.")


@contextmanager
def _beside_others(product: Product, operations: int) -> Iterator[Sample]:
    """Meter a step while orders are served. Their delays go into the sample."""
    done, sent = Event(), {}

    def send_orders() -> None:
        while True:
            [key] = product.new_keys(1)
            product.client.start("order", VARIABLES | {"id": key}, instance_id=key)
            sent[key] = time()
            product.send(key)
            if done.wait(BYSTANDER_PAUSE):
                return

    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(send_orders)
        try:
            with product.metered(operations) as sample:
                yield sample
        finally:
            done.set()
        sending.result()
    sample.delays = [at - sent[key] for key, at in product.completed(list(sent)).items()]
    product.check_orders(list(sent))
