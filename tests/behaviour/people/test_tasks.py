"""Finding, claiming and handing over user tasks."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from click.testing import CliRunner
from sqlalchemy import func, select

from orchestrator import AlreadyClaimed, Client, InvalidInput, NotFound
from orchestrator.builder import Process
from orchestrator.cli import main
from orchestrator.client import with_identity
from orchestrator.errors import Forbidden
from orchestrator.identity import Identity, Role
from orchestrator.models.tables import task_entries
from orchestrator.testing import Sandbox
from tests.behaviour.people.models import ASKING, opened


def ids(found):
    return [each.id for each in found]


def worker(sandbox, name, *groups):
    return with_identity(sandbox, Identity(name, frozenset([Role.WORKER]), frozenset(groups)))


def test_tasks_are_filtered_and_come_by_due_date_then_priority_then_age(box):
    box.deploy(ASKING)
    undated = opened(box, "ask", {"g": "sales"}).id
    late = opened(box, "other", {"g": "sales,finance", "due": "P2D", "a": "ann"}).id
    urgent = opened(box, "ask", {"u": ["bob"], "due": "P2D", "priority": 900}).id
    soon = opened(box, "ask", {"g": "finance", "due": "PT1H", "priority": 1}).id
    younger = opened(box, "ask", {"priority": "high"}).id
    box.advance("PT2H")

    order = [soon, urgent, late, undated, younger]
    assert ids(box.tasks()) == order
    assert [each.priority for each in box.tasks()] == [1, 100, 50, 50, 50]
    assert ids(box.tasks(assignee="ann")) == ids(box.tasks(process_id="other")) == [late]
    assert ids(box.tasks(candidate_user="bob")) == [urgent]
    assert ids(box.tasks(candidate_group="finance")) == [soon, late]
    assert ids(box.tasks(candidate_group="sales", process_id="ask")) == [undated]
    assert ids(box.tasks(assignee="ann", candidate_group="sales")) == [late]
    assert ids(box.tasks(assignee="ann", candidate_user="bob")) == ids(box.tasks(candidate_group="ann")) == []
    assert (ids(box.tasks(overdue=True)), ids(box.tasks(overdue=False))) == (order[:1], order[1:])
    assert ids(worker(box, "bob", "sales").tasks()) == [urgent, late, undated]
    assert ids(worker(box, "bob", "sales").tasks(candidate_group="finance")) == [late]
    assert ids(box.tasks().page(newest_first=True).items) == order[::-1]

    first = box.tasks().page(limit=2)
    box.complete(urgent)
    assert ids(box.tasks().page(first.next).items) == order[2:]
    assert box.tasks().page("9" * 60).items == []
    with pytest.raises(InvalidInput, match="overdue must be"):
        box.tasks(overdue="no")


def test_a_task_is_claimed_released_and_assigned(box):
    box.deploy(ASKING)
    task = opened(box, "ask", {"g": "sales"})
    ann, bob = worker(box, "ann", "sales"), worker(box, "bob", "sales")
    ann.claim(task.id, "ann")
    ann.claim(task.id, "ann")
    with pytest.raises(AlreadyClaimed, match='"ann" has this task'):
        bob.claim(task.id, "bob")
    for refused in (
        lambda: bob.release(task.id),
        lambda: bob.save_draft(task.id, {}),
        lambda: bob.assign(task.id, "bob"),
        lambda: ann.claim(task.id, "bob"),
        lambda: worker(box, "eve", "finance").claim(task.id, "eve"),
    ):
        with pytest.raises(Forbidden):
            refused()
    assert ids(box.tasks(assignee="ann")) == [task.id]
    ann.release(task.id)
    assert ids(box.tasks(assignee="ann")) == []
    bob.claim(task.id, "bob")
    box.assign(task.id, "cy")
    assert (ids(box.tasks(assignee="bob")), ids(box.tasks(assignee="cy"))) == ([], [task.id])
    worker(box, "cy").complete(task.id)

    with pytest.raises(NotFound, match='completed already, by "cy"'):
        box.complete(task.id)
    with pytest.raises(NotFound, match="no open user task"):
        box.claim(task.id, "ann")
    done = [(each.actor, each.action) for each in box.audit(task.instance_id)]
    assert done == [("ann", "claim"), ("ann", "release"), ("bob", "claim"), ("cy", "complete")]
    assert [each.detail for each in box.history(task.instance_id) if each.event == "assigned"] == ["ann", "bob", "cy"]


def test_a_worker_cannot_release_a_task_that_nobody_could_then_see(sandbox):
    sandbox.deploy(ASKING)
    with pytest.raises(Forbidden, match="Nobody else could take"):
        worker(sandbox, "ann").release(opened(sandbox, "ask", {"a": "ann"}).id)


def test_of_those_who_claim_at_once_one_wins_and_the_others_are_told_who(database_url):
    with Sandbox(database_url=database_url) as sandbox:
        sandbox.deploy(ASKING)
        task = opened(sandbox, "ask").id
    together = Barrier(4)

    def claim(name):
        together.wait()
        try:
            return client.claim(task, name)
        except AlreadyClaimed as error:
            return error.assignee

    with Client(database_url) as client, ThreadPoolExecutor(4) as pool:
        told = dict(zip("abcd", pool.map(claim, "abcd"), strict=True))
        winner = next(client.tasks()).assignee
    assert told == {name: None if name == winner else winner for name in "abcd"}


def test_the_lists_follow_a_migration_and_forget_a_task_however_it_ends(box):
    def version(group, due):
        process = Process("review")
        with process.user_task("Look", candidate_groups=group, due=due).timeout("P5D"):
            process.assign("late", "true")
        return process.to_bpmn()

    box.deploy(version("sales", "P1D"))
    moved, cancelled, skipped, _timed_out = (opened(box, "review") for _ in range(4))
    box.claim(moved.id, "ann")
    box.save_draft(cancelled.id, {"note": "x" * 1000})
    box.deploy(version("finance", "P3D"))
    box.migrate(moved.instance_id)
    box.advance("P2D")
    assert ids(box.tasks(assignee="ann", candidate_group="finance", overdue=False)) == [moved.id]
    assert moved.id not in ids(box.tasks(candidate_group="sales"))
    box.cancel(cancelled.instance_id)
    box.skip(skipped.id)
    box.advance("P9D")
    assert box._store.read(lambda tx: tx.scalar(select(func.count()).select_from(task_entries))) == 0


def test_the_command_line_lists_and_claims(tmp_path):
    url = f"sqlite:///{tmp_path}/store.db"
    with Sandbox(database_url=url) as sandbox:
        sandbox.deploy(ASKING)
        task = opened(sandbox, "ask").id

    def run(*words):
        return CliRunner().invoke(main, [*words, "--database-url", url], catch_exceptions=False)

    assert run("claim", task, "ann").exit_code == 0
    assert '"ann" has this task already' in run("claim", task, "bob").output
    assert task in json.dumps(json.loads(run("tasks", "--assignee", "ann", "--not-overdue", "--json").output))
    assert "No tasks" in run("tasks", "--assignee", "bob").output
