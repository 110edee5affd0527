"""How long recovery takes, one fault at a time, on a site with nothing else to do."""

import time
from dataclasses import dataclass

from tests.chaos.faults import CHORE
from tests.support.waiting import eventually

PROBES = 20


@dataclass(frozen=True)
class Measure:
    what: str
    seconds: float
    bound: float


def measure(site):
    for process in site.stack.processes:
        process.ready()
    return [*_after_a_workers_death(site), _after_the_death_of_redis(site), _with_redis_frozen(site)]


def _send_probes(site):
    return site.stack.client.send_many([{"name": "probe", "key": number} for number in range(PROBES)])


def _any_pending(site):
    return next(site.stack.client.messages("probe", "pending"), None)


def _seconds_until_routed(site, since):
    eventually(lambda: not _any_pending(site), "the probes to be routed", timeout=300)
    return time.time() - since


def _after_a_workers_death(site):
    chore = site.stack.client.start("chore", {"takes": CHORE})
    [attempt] = eventually(lambda: site.journal.read(chore), "the job to begin", timeout=300)
    # Redis hands a frozen worker the task that it had asked for, and that task dies with it.
    victims = [site.worker_of(attempt), next(each for each in site.workers if each is not site.worker_of(attempt))]
    for victim in victims:
        victim.freeze()
    _send_probes(site)
    died_at = time.time()
    for victim in victims:
        site.revive(victim)
    yield Measure("a killed worker's messages are routed", _seconds_until_routed(site, died_at), 15)
    [retry] = eventually(lambda: site.journal.read(chore)[1:], "the job to be retried", timeout=300)
    yield Measure("a killed worker's job is retried", retry.began_at - died_at, 60)
    site.stack.client.wait(chore, 300)


def _after_the_death_of_redis(site):
    for worker in site.workers:
        worker.freeze()
    _send_probes(site)
    site.redis.kill()
    died_at = time.time()
    for worker in site.workers:
        worker.thaw()
    site.redis.start()
    return Measure("the messages that died with Redis are routed", _seconds_until_routed(site, died_at), 15)


def _with_redis_frozen(site):
    _send_probes(site)  # So that the client has a connection, and does not merely remember a failure.
    site.redis.freeze()
    began = time.time()
    try:
        site.stack.client.send("probe", key="frozen")
        return Measure("send returns with Redis frozen", time.time() - began, 3)
    finally:
        site.redis.thaw()
        _seconds_until_routed(site, began)
