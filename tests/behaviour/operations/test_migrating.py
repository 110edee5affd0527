"""What a migration keeps, changes and refuses."""

from datetime import timedelta

import pytest

from orchestrator import InvalidInput, NotFound
from orchestrator.builder import Process
from orchestrator.engine.migration import migration
from orchestrator.testing import Sandbox
from tests.behaviour.engine.observing import faults, finish, keys, leftovers, only, passed, state, variables, waiting
from tests.conftest import NOW
from tests.support import drawing as d
from tests.support.drawing import boundary, chain, end, gateway, job, on, receive, row, scope, start, timer

PAID = d.message("paid", "=id")


@pytest.fixture
def lite():
    with Sandbox(NOW) as box:
        yield box
        assert leftovers(box) == []


def deploy(box, *content, roots=PAID):
    box.deploy(d.bpmn(roots, d.process("p", *content)))


def started(box, *content, roots=PAID, **values):
    deploy(box, *content, roots=roots)
    return box.start("p", {"id": 1} | values)


def migrated(box, instance, *content, roots=PAID, **options):
    deploy(box, *content, roots=roots)
    planned = box.migrate(instance, dry_run=True, **options)
    assert box.migrate(instance, **options) == planned
    return [(each.element_id, each.count) for each in planned.changes]


def refused(box, instance, *content, roots=PAID):
    """The one problem. A real run names it, and leaves the instance as it was."""
    deploy(box, *content, roots=roots)
    before, plan = list(box.waiters()), box.migrate(instance, dry_run=True)
    with pytest.raises(InvalidInput) as error:
        box.migrate(instance)
    problem = only(plan.problems)
    assert (plan.ok, list(box.waiters()), box.instance(instance).version) == (False, before, 1)
    assert problem.message[1:] in str(error.value)
    return problem.element_id, problem.message


def wait(*more):
    return row(receive("wait", "paid"), *more)


def guard(schedule, kind="Duration", host="wait", **options):
    return chain(boundary("late", host, timer(schedule, kind), **options), d.task("chase"), end())


def days_until_due(box):
    return [(each.due_at - NOW) / timedelta(days=1) for each in box.waiters(kind="timer")]


# Waits


def test_unchanged_waits_keep_everything_even_where_their_variables_change(box):
    def model(last):
        assigned = d.xml("zeebe:assignmentDefinition", assignee="=owner")
        branches = [receive("wait", "paid")], [job("work")], [d.node("userTask", "check", extensions=[assigned])]
        return [d.side_by_side(*branches), guard("P3D"), chain("chase", d.task(last))]

    instance = started(box, model("old"), owner="ann")
    box.fail(only(box.waiters(kind="job")).id, "once")
    before = [(each.id, each.key, each.due_at, each.attempt, each.assignee) for each in box.waiters()]
    assert migrated(box, instance, model("new"), variables={"id": 2, "owner": "bob"}) == []
    assert [(each.id, each.key, each.due_at, each.attempt, each.assignee) for each in box.waiters()] == before
    assert (box.instance(instance).version, variables(box, instance)["owner"]) == (2, "bob")
    assert [each.detail for each in box.history(instance) if each.event == "migrated"] == ["from version 1 to 2"]


def test_a_changed_key_is_evaluated_with_the_given_variables_and_takes_a_held_message(box):
    instance = started(box, wait())
    held = box.send("paid", key="A-7")
    migrated(box, instance, wait(), roots=d.message("paid", "=reference"), variables={"reference": "A-7"})
    assert (box.message(held).receivers, state(box, instance)) == ((instance,), "completed")


def test_a_key_that_cannot_be_evaluated_is_a_problem(lite):
    element, message = refused(lite, started(lite, wait()), wait(), roots=d.message("paid", "=reference"))
    assert (element, "`=reference`" in message) == ("wait", True)


def test_a_changed_input_is_evaluated_again_and_reopens_the_subscription_that_reads_it(lite):
    def model(source):
        return row(receive("wait", "paid", inputs={"id": source}))

    instance = started(lite, model("=id + 1"))
    migrated(lite, instance, model("=id + 2"))
    assert keys(lite) == ["3"]


def test_guards_and_arms_are_added_and_removed(lite):
    def model(name):
        handler = d.handler(f"on_{name}", chain(start(f"{name}_start", on("signal", name)), end()))
        arms = [chain("either", d.catch(f"{each}_arm", on("signal", f"{each}!")), end()) for each in ("kept", name)]
        return [chain(start("begin"), gateway("eventBased", "either")), arms, handler]

    instance = started(lite, model("old"))
    kept = only(lite.waiters(element_id="kept_arm")).id
    migrated(lite, instance, model("new"))
    assert (sorted(waiting(lite)), only(lite.waiters(element_id="kept_arm")).id) == (
        ["kept_arm", "new_arm", "new_start"],
        kept,
    )


def test_an_added_condition_that_holds_fires(lite):
    instance = started(lite, wait())
    migrated(
        lite, instance, wait(), chain(boundary("stop", "wait", d.when("=stopped")), end()), variables={"stopped": True}
    )
    assert passed(lite, instance, "stop") == ["stop"]


def test_a_guard_is_not_armed_twice_on_a_track_that_an_incident_stopped_before_arming(lite):
    failing = receive("wait", "paid", inputs={"x": "=assert(ok, ok = true)"})
    instance = started(lite, row(failing), ok=False)
    migrated(lite, instance, row(failing), guard("P1D"), variables={"ok": True})
    lite.retry(only(lite.incidents()).id)
    assert sorted(waiting(lite)) == ["late", "wait"]


def test_a_retry_after_a_migration_runs_the_corrected_element(box):
    instance = started(box, row(d.script("sum", "total", "=assert(1, false)")))
    migrated(box, instance, row(d.script("add", "total", "=id + 1")), mapping={"sum": "add"})
    assert faults(box) == [("add", "expression_failed")]
    box.retry(only(box.incidents()).id)
    assert variables(box, instance)["total"] == 2


# Timers


@pytest.mark.parametrize(
    ("old", "new", "due"),
    [("R3/P1D", "R3/P2D", [6]), ("R3/P1D", "R2/P2D", []), ("R3/P1D", "R/P2D", [4]), ("R/P1D", "R4/P1D", [3])],
)
def test_a_changed_cycle_keeps_its_count(lite, old, new, due):
    instance = started(lite, wait(), guard(old, "Cycle", interrupts=False))
    for step in ("P1D", "P1D", "PT12H"):
        lite.advance(step)
    migrated(lite, instance, wait(), guard(new, "Cycle", interrupts=False))
    assert (days_until_due(lite), len(passed(lite, instance, "chase"))) == (due, 2)


def test_a_timer_whose_new_time_has_passed_fires_at_once(box):
    instance = started(box, wait(), guard("P5D"))
    box.advance("P2D")
    migrated(box, instance, wait(), guard("P1D"))
    assert passed(box, instance, "chase") == ["chase"]


def test_a_timer_that_has_fired_stays_fired_even_if_it_changes(lite):
    instance = started(lite, wait(), guard("P1D", interrupts=False))
    lite.advance("P2D")
    migrated(lite, instance, wait(), guard("P3D", interrupts=False))
    assert days_until_due(lite) == []


# Jobs and user tasks


def test_a_changed_job_type_is_offered_under_the_new_one(box):
    instance = started(box, row(job("work", type="old")))
    box.handlers["new"] = lambda: {"by": "new"}
    migrated(box, instance, row(job("work", type="new")))
    assert variables(box, instance)["by"] == "new"


@pytest.mark.parametrize(("fails", "by"), [(False, "old"), (True, "new")])
def test_a_running_attempt_finishes_and_only_a_further_one_has_the_new_type(lite, fails, by):
    def old():
        migrated(lite, "i", row(job("work", type="new")))
        return {"by": "old"} if not fails else 1 / 0

    lite.handlers.update(old=old, new=lambda: {"by": "new"})
    deploy(lite, row(job("work", type="old")))
    lite.start("p", instance_id="i")
    assert variables(lite, "i") == {"by": by}


def test_a_user_task_takes_only_the_fields_that_changed(lite):
    def model(name, groups):
        assigned = d.xml("zeebe:assignmentDefinition", assignee="=owner", candidateGroups=groups)
        return row(d.node("userTask", "check", name=name, extensions=[assigned]))

    instance = started(lite, model("Check", "sales"), owner="ann")
    before = only(lite.waiters()).id
    migrated(lite, instance, model("Approve", "audit"), variables={"owner": "bob"})
    task = only(lite.waiters())
    assert (task.id, task.name, task.assignee, task.candidate_groups) == (before, "Approve", "ann", ("audit",))


# What is refused


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (
            row(job("other"), receive("await_payment", "paid")),
            'subscription to "paid" would be stranded. If "await_payment"',
        ),
        (row(job("wait")), 'is a wait for a message, but "wait" in version 2 is a job'),
        (row(receive("wait", "paid", d.for_each("item", "=[1]"))), "for each item, in parallel"),
        (row(scope("each", d.for_each("item", "=[1]"), wait())), "which a running track cannot enter"),
    ],
)
def test_a_wait_that_cannot_go_over_is_named(lite, model, words):
    element, message = refused(lite, started(lite, wait()), model)
    assert element == "wait"
    assert words in message


def test_wrong_arguments_name_their_cause(lite):
    instance = started(lite, wait())
    for options, error, words in (
        ({"version": 7}, NotFound, "no version 7. Its latest is 1"),
        ({"version": "new"}, InvalidInput, "whole number"),
        ({"mapping": {"wiat": "wait"}}, InvalidInput, '"wiat", which is no element'),
        ({"mapping": {"wait": 1}}, InvalidInput, "as text"),
    ):
        with pytest.raises(error, match=words):
            lite.migrate(instance, **options)
    lite.cancel(instance)
    assert only(lite.migrate(instance, dry_run=True).problems).message == "The instance is cancelled."


# Joins


def fork(*branches, kind="parallel"):
    ends = chain(start("begin"), gateway(kind, "fork")), chain(gateway(kind, "join"), end("done"))
    return [ends, [chain("fork", *map(job, each.split()), "join") for each in branches]]


@pytest.mark.parametrize("kind", ["parallel", "inclusive"])
def test_a_parked_token_stays_when_a_step_is_added_behind_it(box, kind):
    instance = started(box, fork("a", "b", kind=kind))
    finish(box, "a")
    migrated(box, instance, fork("a added", "b", kind=kind))
    finish(box, "b")
    assert state(box, instance) == "completed"


@pytest.mark.parametrize("parked", [False, True])
def test_a_branch_that_nobody_would_take_is_a_problem(lite, parked):
    instance = started(lite, fork("a", "b"))
    if parked:
        finish(lite, "a")
    element, message = refused(lite, instance, fork("a", "b", "c"))
    assert (element, 'from "c"' in message) == ("join", True)


def test_a_join_that_needs_fewer_tokens_goes_on(lite):
    instance = started(lite, fork("a", "b"))
    finish(lite, "a")
    ends = chain(start("begin"), gateway("parallel", "fork")), chain(gateway("parallel", "join"), end("done"))
    migrated(lite, instance, ends, chain("fork", job("a"), "join"), chain("fork", job("b"), end()))
    assert (passed(lite, instance, "done"), waiting(lite)) == (["done"], ["b"])


# Scopes


def test_a_sub_process_is_added_around_parallel_tracks_with_its_inputs_and_guards(box):
    instance = started(box, fork("a", "b"))
    finish(box, "a")
    box.advance("P1D")
    migrated(box, instance, row(scope("around", fork("a", "b"), inputs={"x": "=id + 1"})), guard("P1D", host="around"))
    assert (days_until_due(box), only(box.waiters(kind="job")).variables["x"]) == ([2], 2)
    finish(box, "b")
    assert (passed(box, instance, "around"), state(box, instance)) == (["around"], "completed")


def test_a_sub_process_is_removed_with_its_guards_and_leaves_its_locals(box):
    instance = started(box, row(scope("around", wait(), inputs={"x": "=7"})), guard("P1D", host="around"))
    before = only(box.waiters(kind="message")).id
    migrated(box, instance, wait(d.script("use", "y", "=x")))
    assert [each.id for each in box.waiters()] == [before]
    box.send("paid", key=1)
    assert (variables(box, instance)["y"], state(box, instance)) == (7, "completed")


def test_a_removed_sub_process_may_not_overwrite_a_variable(lite):
    instance = started(lite, row(scope("around", wait(), inputs={"id": "=7"})))
    assert refused(lite, instance, wait())[0] == "around"


def test_a_sub_process_cannot_be_added_around_a_handler_alone(lite):
    reminder = chain(boundary("late", "wait", timer("P1D"), interrupts=False), job("remind"), end())
    instance = started(lite, wait(job("ship")), reminder)
    lite.advance("P1D")
    lite.send("paid", key=1)
    assert refused(lite, instance, row(scope("around", wait(), reminder), job("ship")))[0] == "around"


def test_an_inner_subscription_still_beats_a_guard_that_is_added_around_its_caller(lite):
    child = d.process("child", wait())
    instance = started(lite, row(d.call("call", "child")), roots=[PAID, child])
    stop = chain(boundary("stop", "innermost", on("message", "paid")), end())
    inner = scope("inner", row(scope("innermost", row(d.call("call", "child")))), stop)
    migrated(lite, instance, row(inner), roots=[PAID, child])
    lite.send("paid", key=1)
    assert (passed(lite, instance, "stop", "call"), state(lite, instance)) == (["call"], "completed")


def test_a_called_instance_migrates_by_itself(box):
    caller = started(box, row(d.call("call", "child")), roots=[PAID, d.process("child", wait())])
    box.deploy(d.bpmn(PAID, d.process("child", wait(d.script("new", "x", "=1")))))
    box.migrate(only(box.instances("child")).id)
    box.send("paid", key=1)
    assert (box.instance(caller).version, variables(box, caller)["x"]) == (1, 1)


def test_a_fan_out_migrates_page_by_page_whole_or_not_at_all(box, monkeypatch):
    def model(item):
        each = d.for_each(item, "=items", output=("all", f"={item}"))
        return row(scope("each", each, wait(), guard("P1D") if item == "thing" else []))

    monkeypatch.setattr(migration, "PAGE", 7)
    instance = started(box, model("item"), roots=d.message("paid", "=item"), items=list(range(20)))
    box.send("paid", key=0)
    failing = d.message("paid", "=if thing < 19 then thing else null")
    assert refused(box, instance, model("thing"), roots=failing)[0] == "wait"
    changes = migrated(box, instance, model("thing"), roots=d.message("paid", "=thing + 100"))
    assert sorted(changes) == [("late", 19), ("wait", 19)]
    box.send_many([{"name": "paid", "key": 100 + each} for each in range(1, 20)])
    assert variables(box, instance)["all"] == list(range(20))


# Compensation


def undo_all():
    return d.throw("undo", d.compensate())


def test_a_completed_step_is_undone_by_its_new_handler(box):
    instance = started(box, row(d.task("book"), receive("wait", "paid"), undo_all()), d.undone_by("book", job("old")))
    migrated(box, instance, row(d.task("book"), receive("wait", "paid"), undo_all()), d.undone_by("book", job("new")))
    box.send("paid", key=1)
    assert waiting(box) == ["new"]


@pytest.mark.parametrize("direction", ["added", "removed"])
def test_a_completed_step_follows_a_sub_process_that_is_added_or_removed(lite, direction):
    flat = [row(d.task("book"), receive("wait", "paid"), undo_all()), d.undone_by("book", job("unbook"))]
    models = [flat, row(scope("around", flat))][:: 1 if direction == "added" else -1]
    instance = started(lite, models[0])
    migrated(lite, instance, models[1])
    lite.send("paid", key=1)
    finish(lite, "unbook")
    assert state(lite, instance) == "completed"


def test_a_completed_step_that_could_no_longer_be_undone_is_a_problem(lite):
    instance = started(lite, row(d.task("book"), receive("wait", "paid"), undo_all()), d.undone_by("book", job("old")))
    assert refused(lite, instance, wait(undo_all()))[0] == "book"


# The builder's numbered ids


def built(steps):
    model = Process("p")
    for step in steps.split():
        duration, _, id = step.partition("#")
        model.sleep(duration, id=id or None) if step.startswith("P") else model.job(step)
    return model.to_bpmn()


@pytest.mark.parametrize(
    ("old", "new", "element", "due"),
    [
        ("a P30D b", "P1D a P30D b", "sleep_2", 30),
        ("a P30D b", "P30D a P30D b", "sleep_2", 30),
        ("a P30D b", "P1D a P40D b", "sleep_2", 40),
        ("a P30D b", "a P40D b", "sleep", 40),
        ("a P30D b P1D", "a P2D P30D b", "sleep_2", 30),
        ("a P30D#wait_2 b", "a P1D#wait_1 P40D#wait_2 b", "wait_2", 40),
    ],
)
def test_a_numbered_step_is_matched_by_what_it_is(lite, old, new, element, due):
    lite.handlers["a"] = lambda: None
    lite.deploy(built(old))
    instance = lite.start("p")
    lite.deploy(built(new))
    lite.migrate(instance)
    assert (waiting(lite), days_until_due(lite)) == ([element], [due])


def test_a_numbered_step_that_could_be_either_of_two_is_a_problem(lite):
    lite.deploy(built("P30D b"))
    instance = lite.start("p")
    lite.deploy(built("P1D P40D b"))
    assert only(lite.migrate(instance, dry_run=True).problems).element_id == "sleep"
    lite.migrate(instance, mapping={"sleep": "sleep_2"})
    assert days_until_due(lite) == [40]


def test_a_step_with_an_id_of_its_own_maps_itself_whatever_else_changes(lite):
    def model(*days):
        built = Process("p")
        for each in days[:-1]:
            built.sleep(f"P{each}D")
        built.sleep(f"P{days[-1]}D", id="grace")
        return built.to_bpmn()

    lite.deploy(model(5))
    instance = lite.start("p")
    lite.deploy(model(5, 5, 9))
    lite.migrate(instance)
    assert ([each.element_id for each in lite.waiters()], days_until_due(lite)) == (["grace"], [9])
