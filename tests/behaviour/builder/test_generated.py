"""Generated programs, answered in a random order: each step that was done is undone once, and nothing is left over."""

from collections import Counter
from itertools import count
from random import Random

import pytest

from orchestrator.builder import Process
from tests.behaviour.builder.running import start
from tests.behaviour.engine.observing import faults, state

KINDS = [
    "job",
    "job",
    "job",
    "undo",
    "row",
    "parallel",
    "block",
    "each",
    "beside",
    "beside",
    "timeout",
    "failure",
    "leave",
]
ROUNDS = 40


def write(p, random, numbers, depth, inside=False):
    def part(inside=inside):
        write(p, random, numbers, depth - 1, inside)

    kind = random.choice(KINDS) if depth else "job"
    if kind == "job" or (kind == "leave" and not inside):
        p.job("work", undo="undo", attempts=1, into="ticket")
    elif kind in ("undo", "leave"):
        part()
        with p.if_("true"):
            p.compensate() if kind == "undo" else p.leave()
    elif kind == "row":
        part()
        part()
    elif kind == "parallel":
        with p.parallel():
            for _ in range(2):
                with p.branch():
                    part()
    elif kind == "each":
        with p.for_each("item", "[1, 2]", sequential=random.random() < 0.3):
            part(inside=True)
    else:
        with p.block(f"Block {next(numbers)}") as step:
            part(inside=True)
        if kind != "block":
            pause = random.randint(1, 4)
            handlers = {"beside": lambda: step.every(pause, times=2), "timeout": lambda: step.timeout(pause)}
            with handlers.get(kind, step.on_failure)():
                part()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(12))
def test_every_step_that_was_done_is_undone_exactly_once(sandboxes, seed):
    random, p = Random(seed), Process("p")
    box = sandboxes(chunk_size=random.choice([3, 1000]))
    with p.block("All"):
        for _ in range(2):
            write(p, random, count(), depth=4, inside=True)
    p.compensate()
    p.receive("never")
    with p.on_message("stop"):
        p.compensate()
    id = start(box, p)

    for ticket in range(random.randint(5, ROUNDS)):
        if jobs := list(box.waiters(kind="job")):
            job = random.choice(jobs)
            if job.name == "undo" and random.random() < 0.3:
                break
            if job.name == "work" and random.random() < 0.1:
                box.fail(job.id, "down")
            else:
                box.complete(job.id, {"number": ticket})
        box.advance(random.choice([0, 1]))
    box.send("stop")
    while jobs := list(box.waiters(kind="job")):
        (job,) = jobs
        box.complete(job.id)

    assert (state(box, id), faults(box)) == ("completed", [])
    history = list(box.history(id))
    completed = Counter(each.element_id for each in history if each.event == "completed")
    failed = Counter(each.element_id for each in history if each.event == "attempt_failed")
    for work in {name for name in completed | failed if name.startswith("work")}:
        assert completed[work.replace("work", "undo")] == completed[work] + failed[work]
