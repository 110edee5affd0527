"""A migration rewrites every element id that an instance has stored, in each kind of state."""

import re
from contextlib import suppress

import pytest
from lxml import etree
from sqlalchemy import select

from orchestrator.models import tables
from orchestrator.models.scheduling.wakeups import RunJob
from tests.behaviour.engine.observing import leftovers
from tests.support import drawing as draw
from tests.support.drawing import boundary, chain, compensate, end, gateway, on, receive, row, scope, start, throw
from tests.support.manual_sandbox import Death, ManualSandbox, die


def manual(id, **options):
    return draw.node("userTask", id, **options)


def undoable(id):
    """A task with a handler that waits."""
    return [draw.task(id), draw.undone_by(id, manual(f"un{id}"))]


def send(name, **options):
    return lambda stack: stack.send(name, **options)


def set_variables(**values):
    return lambda stack: stack.set_variables("root", values)


def complete_tasks(stack):
    while task := next(stack.waiters(kind="user_task"), None):
        stack.complete(task.id)
        stack.work()


def retry(stack):
    stack.retry(next(stack.incidents()).id)


def let_leases_end(stack):
    stack.pass_time(200, step=50)


# For each: the process, the requests that take it to its end, and texts that its stored state must have on the way.
CASES = {
    "joins": (
        [
            chain(start("begin"), gateway("inclusive", "split")),
            chain("split", gateway("complex", "first", draw.xml("activationCondition", "=activationCount > 0"))),
            chain("split", manual("late"), "first", gateway("inclusive", "join"), end("finish")),
            chain("split", draw.catch("ready", draw.when("=ready")), "join"),
            chain("split", draw.catch("also_ready", draw.when("=ready")), "join"),
        ],
        [set_variables(ready=True), complete_tasks],
        ['"joins"', '"resetting"', '"positions"', '"arrived_by"'],
    ),
    "scopes": (
        [
            row(
                scope(
                    "outer",
                    row(draw.node("adHocSubProcess", "any", manual("one"), manual("two"), ordering="Sequential")),
                    draw.handler(
                        "handler",
                        chain(start("alarm", on("message", "alarm")), manual("react"), end("all", on("terminate"))),
                    ),
                )
            )
        ],
        [send("alarm"), complete_tasks],
        ['"remaining"'],
    ),
    "a cancelled call": (
        [row(draw.call("call", "child")), chain(boundary("stop", "call", on("message", "stop")), end("stopped"))],
        [send("stop")],
        ["never"],
    ),
    "an incident": (
        [
            row(manual("wait")),
            chain(
                boundary(
                    "both", "wait", on("message", "keyed"), on("signal", "go"), interrupts=False, parallelMultiple=True
                ),
                end("noted"),
            ),
        ],
        [
            set_variables(key=None),
            send("keyed", key="k"),
            lambda stack: stack.signal("go"),
            set_variables(key="again"),
            retry,
            complete_tasks,
        ],
        ['["arm",'],
    ),
    "a compensation sub-process": (
        [
            row(
                scope(
                    "trip",
                    row(scope("leg", row(draw.task("book")), undoable("book")[1])),
                    draw.handler("untrip", chain(start("asked", compensate()), end("inside", compensate("leg")))),
                ),
                throw("undo", compensate("trip")),
            )
        ],
        [complete_tasks],
        ['"undoes"', '"undoing"', '"inner"'],
    ),
    "an interrupted compensation": (
        [
            row(draw.task("pay"), throw("undo", compensate("pay"))),
            undoable("pay")[1],
            draw.handler("halt", chain(start("stop", on("message", "stop")), end("again", compensate()))),
        ],
        [send("stop"), complete_tasks],
        ['"owed":[['],
    ),
    "a cancelled job": (
        [
            row(scope("work", row(draw.job("book")), undoable("book")[1])),
            chain(boundary("stop", "work", on("message", "stop")), end("undo", compensate(interrupted=True))),
        ],
        [ManualSandbox.beat, send("stop"), let_leases_end, complete_tasks],
        ["cancelled_job"],
    ),
}
CHILD = draw.process("child", row(scope("inside", row(receive("never", "never")))))
ID_ATTRIBUTES = ("id", "sourceRef", "targetRef", "attachedToRef", "activityRef")
OTHER = {"A_": "B_", "B_": "A_"}


def version(content, prefix):
    """The model with a prefix before the id of each element and flow."""
    root = etree.fromstring(draw.bpmn(draw.process("p", content), CHILD, draw.message("keyed", "=key")))
    for element in root.iterfind("{*}process"):
        for each in element.iterdescendants():
            each.attrib.update({name: prefix + each.get(name) for name in ID_ATTRIBUTES if name in each.attrib})
    return etree.tostring(root)


def stored_text(tx):
    """All that the store has of running instances."""
    held = (tables.tracks, tables.waiters, tables.records)
    found = [tx.all(select(table)) for table in held]
    found.append(tx.all(select(tables.incidents.c.element_id, tables.incidents.c.operation)))
    return " ".join(str(value) for rows in found for each in rows for value in each)


def ids_in(text):
    return set(re.findall(r"\b[AB]_[\w.]+", text))


class Playing(ManualSandbox):
    def work(self):
        """Jobs come last, because one that finds its tree busy waits for the clock."""
        while self.queue:
            self.queue.sort(key=lambda each: isinstance(each, RunJob))
            with suppress(Death):
                self.run(self.queue.pop(0))

    def before_request(self):
        pass

    def play(self, content, requests):
        for prefix in reversed(OTHER):
            self.deploy(version(content, prefix))
        self.handlers["book"] = die
        self.started("p", {"key": "k", "ready": False}, instance_id="root")
        for request in requests:
            self.before_request()
            request(self)
            self.work()
        assert (self.state("root"), leftovers(self)) == ("completed", [])
        return [
            (each.element_id[2:], each.event)
            for instance in self.instances()
            for each in self.history(instance.id)
            if each.event != "migrated"
        ]


class Renaming(Playing):
    """Before each request it moves every instance to the other version of its model."""

    seen = ""

    def before_request(self):
        before = self._store.read(stored_text)
        for instance in self.instances(state="active"):
            old = self._store.read(lambda tx, it=instance: tx.catalog.find_process(it.process_id, it.version))
            mapping = {name: OTHER[name[:2]] + name[2:] for name in old.process.nodes}
            self.migrate(instance.id, version=3 - instance.version, mapping=mapping)
        assert ids_in(self._store.read(stored_text)) == {OTHER[each[:2]] + each[2:] for each in ids_in(before)}
        self.seen += before


def assert_renaming_changes_nothing(case, url):
    content, requests, passes_through = CASES[case]
    with Playing("sqlite://") as plain, Renaming(url) as renaming:
        assert renaming.play(content, requests) == plain.play(content, requests)
    assert [each for each in passes_through if each not in renaming.seen] == []


@pytest.mark.parametrize("case", CASES)
def test_an_instance_ends_the_same_when_all_its_elements_are_renamed_between_any_two_requests(case):
    assert_renaming_changes_nothing(case, "sqlite://")


@pytest.mark.parametrize("case", ["an incident", "a cancelled job"])
def test_renamed_waiters_incidents_and_records_are_stored_on_postgresql(case, postgres_url):
    assert_renaming_changes_nothing(case, postgres_url)
