"""Writes the fixture of the current schema: a store with every kind of open waiter and of unfinished work."""

import os
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

from orchestrator.engine import driver
from orchestrator.models import schema
from orchestrator.models.scheduling.wakeups import Advance, RunJob
from tests.support.drawing import (
    boundary,
    bpmn,
    call,
    catch,
    chain,
    correlation_key,
    end,
    for_each,
    gateway,
    job,
    learns,
    message,
    node,
    on,
    process,
    receive,
    row,
    scope,
    start,
    throw,
    timer,
    undone_by,
    when,
    xml,
)
from tests.support.manual_sandbox import Death, ManualSandbox, die

FIXTURES = Path(__file__).parent / "fixtures"

BRANCHES = [
    receive("lines", "confirm", for_each("item", "=items", output=("statuses", "=status")), per_item=("sku", "=item")),
    receive("rounds", "round", for_each("n", "=[1, 2, 3]", output=("said", "=word"), sequential=True)),
    catch("go", on("signal", "go")),
    catch("rest", timer("P1D")),
    catch("ready", when("=ready")),
    node("userTask", "approve"),
    job("charge"),
    call("child", "child"),
    receive("stuck", "fixed"),
]
MODEL = bpmn(
    message("fixed", "=later"),
    message("early", "=id"),
    correlation_key("order", {"confirm": "order"}),
    correlation_key("sku", {"confirm": "sku"}),
    process(
        "everything",
        chain(start("begin"), job("reserve"), gateway("parallel", "fork"), gateway("parallel", "join")),
        [chain("fork", branch, "join") for branch in BRANCHES],
        chain("join", receive("last", "early"), throw("undo", xml("compensateEventDefinition")), end()),
        chain(boundary("nudge", "approve", timer("R2/PT10H", "Cycle"), interrupts=False), job("remind"), end()),
        undone_by("reserve", job("release")),
        learns("order", "id"),
    ),
    process("child", row(receive("wait", "poke"))),
    process(
        "interrupted",
        row(scope("work", row(job("book")), undone_by("book", job("unbook")))),
        chain(
            boundary("stop", "work", on("message", "stop")),
            throw("undo_all", xml("compensateEventDefinition", orch__includeInterrupted=True)),
            end(),
        ),
    ),
    process("wide", row(job("touch", for_each("n", "=for n in 1..12 return n")))),
    process("scanned", chain(start("scan", on("message", "scan")), job("sort"), end())),
    process("nightly", chain(start("night", timer("R1/P1D", "Cycle")), end())),
    process("listener", row(catch("heard", on("signal", "news")))),
)


def fill(stack):
    stack.deploy(MODEL)
    stack.handlers |= {"reserve": lambda: {"hold": "h-1"}, "charge": lambda: 1 / 0}
    stack.started("everything", {"id": "Zoë 07", "items": ["a", "b"], "large": "x" * 600}, instance_id="everything")
    stack.send("confirm", {"order": "Zoë 07", "sku": "a", "status": "first"}, message_id="delivered")
    stack.send("round", {"word": "one"})
    stack.send("early", {"was_held": True}, key="Zoë 07", ttl="P30D")
    stack.send("scan", {"n": 1}, key="P1")
    stack.send("scan", {"n": 2}, key="P1")
    stack.started("listener", instance_id="listener")

    with patch.dict(driver.OPERATIONS, clear=True):
        stack.started("child", instance_id="halted")

    stack.handlers["book"] = die
    stack.start("interrupted", instance_id="interrupted")
    with suppress(Death):
        stack.work()
    stack.send("stop")
    stack.work()

    stack.send("round", {"word": "two"})
    stack.signal("news")
    stack.start("child", instance_id="unstarted", business_key="b-1")
    stack.queue.clear()
    stack.start("wide", instance_id="half-done")
    stack.run(stack.take(Advance))
    assert not any(isinstance(each, RunJob) for each in stack.queue)


if __name__ == "__main__":
    os.environ["ORCHESTRATOR_CHUNK_SIZE"] = "30"
    with tempfile.TemporaryDirectory() as folder:
        with ManualSandbox(f"sqlite:///{folder}/store.db") as stack:
            fill(stack)
        with (
            closing(sqlite3.connect(f"{folder}/store.db")) as store,
            (FIXTURES / f"{schema.HEAD}.sql").open("x") as dump,
        ):
            dump.writelines(f"{statement}\n" for statement in store.iterdump())
