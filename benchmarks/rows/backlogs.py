"""Backlogs: how fast a mixed one drains, and how long others wait behind one."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from time import sleep, time

from benchmarks.contenders.baseline import Baseline
from benchmarks.contenders.contender import VARIABLES
from benchmarks.contenders.jobs import ProductWithJobs
from benchmarks.contenders.product import MODELS, Product
from benchmarks.samples import Outcome, Sample, Verdict, at_least, at_most
from benchmarks.stage import Stage, require
from orchestrator.models.columns import digest
from tests.support import drawing as draw

KINDS = 5
PROBES, PROBE_EVERY = 35, 0.2  # They go on past the first recheck of held messages, which comes after 5 s.

_NEVER = "2999-01-01T00:00:00Z"
_GUARDED = draw.bpmn(
    draw.process(
        "guarded",
        draw.row(draw.receive("wait", "settled")),
        draw.chain(draw.boundary("late", "wait", draw.timer("=due", "Date")), draw.end()),
        draw.chain(draw.boundary("stopped", "wait", draw.on("signal", "stop")), draw.end()),
    ),
    draw.message("settled", "=id"),
    draw.xml("signal", id="signal.stop", name='="stop-" + id'),
)
_HELD = """
    SELECT id, extract(epoch FROM held_at)::float8 FROM orchestrator_messages
    WHERE id_digest = ANY(%s) AND state = 'held'
"""


class _Mixed(Product):
    models = (*MODELS, _GUARDED)


class _MixedBaseline(Baseline, _Mixed):
    pass


def mixed(stage: Stage) -> Outcome:
    """A backlog of starts, messages, held messages, timers and signals in equal shares, beside an earlier commit.

    All of it is for one process, which waits for a message, a timer or a signal of its own, so every trigger has to
    keep its order with the others. The five kinds take turns while the workers and beat are stopped. The clock runs
    from their release to the last commit.
    """
    verdicts, ours, theirs = [], [], []
    for size, rounds in ((stage.size(500), 3), (stage.size(5000), 1)):
        with _Mixed(stage) as product, _MixedBaseline(stage) as baseline:
            turns = {each.name: partial(_drain_mixed, each, size // KINDS) for each in (product, baseline)}
            now, before = stage.interleave(turns, rounds).values()
        verdicts.append(at_least(2, f"A mixed backlog of {size:,}", now.rate(), before.rate()))
        ours.append(now)
        theirs.append(before)
    return Outcome(verdicts, ours, theirs)


def _drain_mixed(product: Product, share: int) -> dict[str, Sample]:
    def variables(key: str, due: str = _NEVER) -> dict[str, str]:
        return VARIABLES | {"id": key, "due": due}

    started, served, stray, timed, signalled = (product.new_keys(share) for _ in range(KINDS))
    with product.turn():
        began = time()
        product.open("guarded", {key: variables(key) for key in served + signalled})
        pace = (time() - began) / share  # Twice what opening one takes.
        first = datetime.now(UTC) + timedelta(seconds=1 + pace * share)
        due = [first + timedelta(seconds=pace * number) for number in range(share)]
        armed = product.open(
            "guarded", {key: variables(key, at.isoformat()) for key, at in zip(timed, due, strict=True)}
        )
        require(max(armed.values()) < first.timestamp(), "Arming the timers went on past their due time.")
    for number in range(share):
        sleep(max(0, due[number].timestamp() - time()))
        product.client.start("guarded", variables(started[number]), instance_id=started[number])
        product.client.send("settled", key=served[number])
        product.client.send("settled", key=stray[number], message_id=stray[number])
        product.client.signal(f"stop-{signalled[number]}")

    with product.metered(KINDS * share) as sample:
        began = time()
        with product.turn():
            times = product.all_committed(product.openings, started) | product.completed(served + timed + signalled)
            times |= product.all_committed(partial(_held, product), stray)
    sample.seconds = max(times.values()) - began
    return {product.name: sample}


def _held(product: Product, ids: Sequence[str]) -> dict[str, float]:
    return dict(product.rows(_HELD, [digest(each) for each in ids]))


def bystanders(stage: Stage) -> Outcome:
    """How late another instance's timer, message and job are behind a flood, with the default queues.

    The flood is 10,000 messages that nobody awaits, sent with `send_many` while the workers are stopped, or one
    instance's fan-out of 3,000 jobs. From their release, every 0.2 s for 7 s, a timer comes due, a message is sent, and
    a process of three jobs is started. Each delay runs from then to the commit of that instance's completion.
    """
    messages, items = stage.size(10_000), list(range(stage.size(3000)))
    with ProductWithJobs(stage) as product:

        def unawaited() -> None:
            product.client.send_many([{"name": "unknown", "key": key} for key in product.new_keys(messages)])

        def fan_out() -> None:
            product.client.start("many_jobs", {"items": items})

        floods = {f"{messages:,} messages that nobody awaits": unawaited, f"a fan-out of {len(items):,} jobs": fan_out}
        taken = stage.interleave({name: partial(_stand_by, product, name, flood) for name, flood in floods.items()}, 3)
    verdicts = []
    for flood in floods:
        figures = [series.delay(99) for label, series in taken.items() if label.endswith(flood)]
        met = all(each.median <= 1000 for each in figures)
        verdicts.append(Verdict(f"A bystander behind {flood}", figures, None, "p99 ≤ 1 s", met))
    return Outcome(verdicts, list(taken.values()))


def _stand_by(product: ProductWithJobs, name: str, flood: Callable[[], None]) -> dict[str, Sample]:
    probes = product.stage.size(PROBES, 2)
    timed, served, worked = (product.new_keys(probes) for _ in range(3))
    first = datetime.now(UTC) + timedelta(seconds=2 + 4 * min(1, product.stage.scale))
    due = [first + timedelta(seconds=PROBE_EVERY * number) for number in range(probes)]
    with product.turn():
        Product.open_orders(product, served)
        product.open("alarm", {key: {"due": at.isoformat()} for key, at in zip(timed, due, strict=True)})
    flood()
    require(time() < first.timestamp(), "Sending the flood went on past the first timer's due time.")
    sleep(first.timestamp() - time())
    with product.turn():
        with product.metered(3 * probes) as sample:
            for number, at in enumerate(due):
                sleep(max(0, at.timestamp() - time()))
                Product.send(product, served[number])
                product.send(worked[number])
            times = product.completed(timed + served + worked)
        product.until(lambda: not any(product.client.waiters(kind="job")), "the flood to end")
    samples = {}
    for kind, keys in (("timer", timed), ("message", served), ("three jobs", worked)):
        delays = [times[key] - at.timestamp() for key, at in zip(keys, due, strict=True)]
        samples[f"{kind}, behind {name}"] = Sample(probes, sum(delays), sample.cpu, sample.worker_mb, delays)
    return samples


def signals(stage: Stage) -> Outcome:
    """A backlog of signals of one name, and as many listeners that each wake once.

    Four times the signals and listeners should cost the same for each, where their product would cost four times as
    much. The clock runs from the workers' release until every listener has ended and a message sent behind the signals
    is delivered.
    """
    sizes = stage.size(800), stage.size(200)
    with Product(stage) as product:
        large, small = stage.interleave({str(size): partial(_signal, product, size) for size in sizes}, 3).values()
    return Outcome([at_most(1.3, "A signal and a waking in a backlog", large.cost(), small.cost())], [large, small])


def _signal(product: Product, size: int) -> dict[str, Sample]:
    listeners = product.new_keys(size)
    with product.turn():
        [behind] = product.new_orders(1)
        product.open("listeners", {key: {"items": [0]} for key in listeners})
    for _ in range(size):
        product.client.signal("go")
    product.send(behind)
    sample = product.drain(product.completions, [*listeners, behind])
    product.pause()
    return {f"{size:,} of each": sample}
