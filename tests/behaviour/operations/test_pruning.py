"""Retention."""

from sqlalchemy import func, select

from orchestrator.models import tables
from orchestrator.models.queries import retention
from orchestrator.records import Pruned
from tests.support.drawing import bpmn, call, catch, for_each, job, message, on, process, receive, row
from tests.support.manual_sandbox import ManualSandbox

MODEL = bpmn(
    message("confirm", "=item"),
    process("order", row(call("lines", "line", for_each("item", "=items")), catch("go", on("signal", "go")))),
    process("line", row(receive("wait", "confirm"))),
    process("slow", row(receive("wait", "confirm"), job("for_ever"))),
)
DEPLOYED = {"catalog", "resources", "definitions", "catches", "links", "pulses"}


def used_tables(box):
    with box._store.engine.connect() as connection:
        used = [
            table
            for table in tables.metadata.tables.values()
            if connection.scalar(select(func.count()).select_from(table))
        ]
    return {table.name.removeprefix("orchestrator_") for table in used} - DEPLOYED


def test_pruning_in_small_batches_leaves_nothing_of_what_has_ended(box, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 3)
    box.deploy(MODEL)
    for order in range(3):
        box.start("order", {"items": [f"{order}a", f"{order}b"], "large": "x" * 999})
        box.send("confirm", key=f"{order}a")
        box.send("confirm", key=f"{order}b", on_many="each")
    box.signal("go")
    box.advance("P2D")
    everything = Pruned(trees=3, messages=6, signals=1)
    assert box.prune("P3D") == Pruned()
    assert box.prune("P1D", dry_run=True) == everything
    assert len(list(box.instances())) == 9
    assert box.prune("P1D") == everything
    assert used_tables(box) == set()


def test_what_is_still_in_use_stays(box):
    box.deploy(MODEL)
    order = box.start("order", {"items": ["a", "b"]})
    box.start("slow", {"item": "c"})
    box.start("slow", {"item": "twice"})
    box.start("slow", {"item": "twice"})
    kept = [
        box.send("confirm", key="a"),
        box.send("confirm", key="c", on_many="each"),
        box.send("confirm", key="twice"),
    ]
    kept.append(box.send("confirm", key="nobody", ttl="P1Y"))
    box.send("confirm", key="nobody", ttl=1)
    box.advance("P30D")
    assert box.prune("P1D") == Pruned(messages=1)
    assert [each.id for each in box.messages()] == kept
    assert [each.state for each in box.instances(process_id="line")] == ["completed", "active"]
    box.send("confirm", key="b")
    box.signal("go")
    assert box.instance(order).state == "completed"


def test_beat_prunes_only_when_a_retention_is_set(database_url, monkeypatch):
    with ManualSandbox(database_url) as stack:
        stack.deploy(MODEL)
        stack.cancel(stack.started("line", {"item": 1}))
        stack.pass_time(10 * 86_400, step=86_400)
        assert len(list(stack.instances())) == 1
    monkeypatch.setenv("ORCHESTRATOR_RETENTION", "P7D")
    with ManualSandbox(database_url) as stack:
        stack.pass_time(6 * 86_400, step=86_400)
        assert len(list(stack.instances())) == 1
        stack.pass_time(2 * 86_400, step=86_400)
        assert used_tables(stack) == set()
