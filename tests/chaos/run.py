"""One run: load and faults side by side, then time to finish, then the check."""

import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from random import Random
from threading import Event

from tests.chaos import checker, faults
from tests.chaos.ledger import Ledger
from tests.chaos.load import Load
from tests.chaos.retrying import insist


@dataclass(frozen=True)
class Plan:
    seed: int = 1
    seconds: float = 600
    fault_interval: float = 9
    faults: tuple[str, ...] = faults.KINDS
    patience: float = 120  # Seconds without progress, after the last fault, before what is left counts as stuck.


@dataclass
class Outcome:
    ledger: Ledger
    findings: checker.Findings
    faults: Counter
    violations: dict[str, list[str]] = field(default_factory=dict)


def run(site, plan):
    client, ledger, stopped = site.stack.client, Ledger(), Event()
    load = Load(client, site.redis.url, ledger, Random(f"load {plan.seed}"), plan.seconds)
    trouble = faults.Faults(site, load, Random(f"faults {plan.seed}"), plan.fault_interval)
    with ThreadPoolExecutor(2) as threads:
        both = [threads.submit(load.run, stopped), threads.submit(trouble.run, plan.faults, plan.seconds, stopped)]
        try:
            wait(both, return_when=FIRST_EXCEPTION)
        finally:
            stopped.set()
    for each in both:
        each.result()
    _let_finish(client, load, ledger, plan.patience)
    findings = insist(lambda: checker.Findings.gather(client, site.journal))
    return Outcome(ledger, findings, trouble.done, checker.violations(ledger, findings))


def _let_finish(client, load, ledger, patience):
    def unfinished():
        held = (each.id for each in client.messages(state="held"))
        return {
            *(each.id for each in client.instances(state="active")),
            *(each.id for each in client.messages(state="pending")),
            *(each for each in held if each in ledger.messages and ledger.messages[each].stray),
            *(each.id for each in client.waiters()),
            *(each.id for each in client.batches(state="running")),
        }

    before, deadline = None, 0
    while left := insist(unfinished):
        if left != before:
            before, deadline = left, time.monotonic() + patience
        elif time.monotonic() > deadline:
            return
        load.signal()  # For the last listeners.
        time.sleep(0.5)
