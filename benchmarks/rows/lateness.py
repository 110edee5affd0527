"""How late timers fire."""

from datetime import UTC, datetime, timedelta
from functools import partial
from time import sleep, time

from benchmarks.contenders.product import Product
from benchmarks.samples import Figure, Outcome, Sample, Verdict
from benchmarks.stage import Stage, require

A_SECOND = 100
FAN_OUT = 100


def lateness(stage: Stage) -> Outcome:
    """Timer lateness at 100 a second, with 100,000 pending.

    The pending timers are due in a day, in instances with 100 each. A round arms 1,000 more, one an instance, due 10 ms
    apart, and the harness sleeps until the last is due. Lateness runs from the due time to the commit of the instance's
    completion. A timer is early if its instance's `ended_at`, which comes before that commit, precedes its due time.
    """
    instances = stage.size(100_000 // FAN_OUT, 2)
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    early: list[float] = []
    with Product(stage) as product:
        stage.say(f"arming {instances * FAN_OUT:,} timers")
        with product.turn():
            variables = {"items": list(range(FAN_OUT)), "due": tomorrow}
            product.open("alarms", dict.fromkeys(product.new_keys(instances), variables))
        product.settle()
        [series] = stage.interleave({product.name: partial(_turn, product, early)}, 3).values()
        product.check_waiters(instances * FAN_OUT)
    p99, median = series.delay(99), series.delay(50)
    figures = [Figure("p99", p99.rounds, "ms"), Figure("median", median.rounds, "ms")]
    figures.append(Figure("early", [sum(early)], "timers"))
    measure = f"Timer lateness at {A_SECOND} a second, {instances * FAN_OUT:,} pending"
    met = p99.median <= 150 and not any(early)
    return Outcome([Verdict(measure, figures, None, "p99 ≤ 150 ms, none early", met)], [series])


def _turn(product: Product, early: list[float]) -> dict[str, Sample]:
    amount = product.stage.size(1000)
    with product.turn():
        due = _armed(product, amount, lead=1 + amount / 200)
        first, last = min(due.values()).timestamp(), max(due.values()).timestamp()
        sleep(max(0, first - time()))
        with product.metered(amount) as sample:
            sleep(max(0, last - time()))
            times = product.completed(list(due))
    sample.seconds = max(times.values()) - first
    sample.delays = [times[id] - due[id].timestamp() for id in due]
    ended = {id: product.client.instance(id).ended_at for id in due}
    require(all(ended.values()), "A timer's instance has not ended.")
    early.append(sum(ended[id] < due[id] for id in due))
    return {product.name: sample}


def _armed(product: Product, amount: int, lead: float) -> dict[str, datetime]:
    """Timers that were all armed before the first was due. If arming takes longer, they are let go for later ones."""
    while True:
        first = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1 + round(lead))
        due = {id: first + timedelta(seconds=n / A_SECOND) for n, id in enumerate(product.new_keys(amount))}
        if product.open_before(first, "alarm", {id: {"due": at.isoformat()} for id, at in due.items()}):
            return due
        lead *= 2
