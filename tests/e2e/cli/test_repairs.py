import shlex
import subprocess
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from orchestrator.cli import main
from tests.support.drawing import bpmn, process, receive, row


def states(box):
    return [instance.state for instance in box.instances()]


def test_the_command_that_why_suggests_repairs_the_miss(cli, box):
    invoice = box.start("invoice", {"id": "INV 17's"})
    sent = box.send("paid", {"amount": 5}, key="inv 17's ")
    text = cli("why", sent)
    assert f"instance {invoice}, at wait (different_key)" in text
    assert cli.json("why", sent)["near_misses"][0]["instance_id"] == invoice
    program, *words = shlex.split(text.splitlines()[-1])
    copy = cli(*words).strip()
    assert (program, box.message(copy).receivers, box.message(sent).state) == ("orchestrator", (invoice,), "replayed")
    assert "count it twice" in cli.refusal("replay", copy)


def test_a_suggested_key_keeps_its_invisible_characters_in_a_shell(cli, box):
    box.start("invoice", {"id": "INV\u00a017\t"})
    suggestion = cli("why", box.send("paid", key="INV 17")).splitlines()[-1]
    shell = subprocess.run(["bash", "-c", f"printf '%s\\n' {suggestion}"], capture_output=True, check=True)
    assert shell.stdout.decode().splitlines()[-2:] == ["--key", "INV\u00a017\t"]


def test_why_tells_an_instance_from_a_message(cli, box):
    box.start("order", {"items": ["a", "b"]}, instance_id="same")
    assert 'at each, iteration 2 for "b"\n  Waits for message "confirm" with key "b"' in cli("why", "same")
    box.send("paid", message_id="same")
    assert (cli.json("why", "same")["state"], cli.json("why", "same", "--instance")["state"]) == ("held", "active")
    assert cli.refusal("why", "other") == 'There is no message or instance "other", and none has that key.'


def test_empty_text_takes_a_key_away_from_the_copy(cli, box):
    copy = box.message(cli("replay", box.send("paid", {"n": 1}, key="k"), "--key", "", "--name", "settled").strip())
    assert (copy.name, copy.key, copy.payload) == ("settled", None, {"n": 1})


def test_a_bulk_replay_takes_each_stranded_message_once_in_order(cli, box):
    for key in (1, 2):
        box.start("invoice", {"id": key})
    box.send("paid", key=1)
    misnamed = [box.send("Paid", key=key) for key in (2, 3)]
    assert [each["id"] for each in cli.json("replay", "--all", "--dry-run")] == misnamed
    copies = cli.json("replay", "--sent-as", "Paid", "--name", "paid")
    assert [box.message(each["id"]).state for each in copies] == ["delivered", "held"]
    assert cli("replay", "--state", "held", "--sent-with", "3") == "Replayed 1 message.\n"


def test_a_subscription_takes_up_a_corrected_key(cli, box):
    invoice = box.start("invoice", {"id": "wrong"})
    box.send("paid", key="right")
    cli("set", invoice, '{"id": "right"}')
    assert "orchestrator rekey" in cli("why", invoice)
    cli("rekey", next(box.waiters(kind="message")).id)
    assert states(box) == ["completed"]


def test_a_bulk_repair_goes_on_past_one_that_is_refused(cli, box):
    for new_key in (None, "right"):
        box.set_variables(box.start("invoice", {"id": "wrong"}), {"id": new_key})
    result = cli.run("rekey", "--key", "wrong")
    assert (result.exit_code, result.stdout) == (1, "Rekeyed 1 subscription.\n")
    assert "stays as it is" in result.stderr
    assert [each.key for each in box.waiters(kind="message")] == ["wrong", "right"]


def test_incidents_are_retried_once_each(cli, box):
    mended, _ = box.start("invoice"), box.start("invoice")
    cli("set", mended, "--variables", '{"id": 1}')
    assert cli("retry", "--code", "bad_key") == "Retried 2 incidents.\n"
    [left] = box.incidents()
    cli("set", "--process-id", "invoice", "--variables", '{"id": 2}')
    assert cli.json("retry", left.id) == {"id": left.id}
    assert [each.key for each in box.waiters(kind="message")] == ["1", "2"]


def test_one_timer_is_moved_or_all_are_fired(cli, box):
    for key in (1, 2):
        box.start("invoice", {"id": key})
    first, second = box.waiters(kind="timer")
    cli("reschedule", first.id, "2999-01-01T01:00:00+01:00")
    assert [each.due_at for each in box.waiters(kind="timer")] == [datetime(2999, 1, 1, tzinfo=UTC), second.due_at]
    assert "--due-at" in cli.refusal("reschedule", "--all", "--due-at", "tomorrow", "--dry-run")
    assert cli("reschedule", "--element-id", "late", "--due-at", "now") == "Moved 2 timers.\n"
    assert states(box) == ["completed"] * 2


def test_one_iteration_is_changed_and_another_cancelled(cli, box):
    order = box.start("order", {"items": ["a", "b"]})
    first, second = box.waiters()
    cli("set", order, '{"item": "c"}', "--track-id", first.track_id)
    cli("cancel", "--track-id", second.track_id)
    assert [track.variables["item"] for track in box.explain_instance(order).tracks] == ["c"]


def test_cancel_takes_only_what_its_dry_run_lists(cli, box):
    first, second = (box.start("invoice", {"id": key}) for key in (1, 2))
    box.start("listener")
    cli("cancel", first)
    assert [each["id"] for each in cli.json("cancel", "--process-id", "invoice", "--dry-run")] == [second]
    assert states(box) == ["cancelled", "active", "active"]
    assert cli.json("cancel", "--process-id", "invoice") == [{"id": second}]
    assert states(box) == ["cancelled", "cancelled", "active"]


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ([], 2),
        (["i", "--dry-run"], 2),
        (["i", "--all"], 2),
        (["i", "--track-id", "1"], 2),
        ([""], 1),
        (["--process-id", ""], 1),
    ],
)
def test_an_unclear_choice_cancels_nothing(cli, box, words, code):
    box.start("listener", instance_id="i")
    assert cli.run("cancel", *words).exit_code == code
    assert states(box) == ["active"]


def test_prune_deletes_what_its_dry_run_counts(cli, box):
    box.start("invoice", {"id": 1})
    box.send("paid", key=1)
    box.start("listener")
    assert cli.json("prune", "--older-than", "P1D") == {"trees": 0, "messages": 0, "signals": 0, "batches": 0}
    assert cli("prune", "--older-than", "0", "--dry-run") == "Would delete 1 tree, 1 message and 0 signals.\n"
    assert states(box) == ["completed", "active"]
    assert cli("prune", "--older-than", "0") == "Deleted 1 tree, 1 message and 0 signals.\n"
    assert states(box) == ["active"]


def test_an_instance_is_steered_suspended_and_undone(cli, box):
    box.deploy(bpmn(process("p", row(receive("a", "go"), receive("b", "go")))))
    instance = box.start("p")
    cli("skip", next(box.waiters(instance)).id, "--variables", '{"n": 1}')
    waiter = next(box.waiters(instance)).id
    assert 'no element "c"' in cli.refusal("move", waiter, "c")
    assert cli("move", waiter, "a") == f"Moved {waiter} to a.\n"
    cli("suspend", instance)
    assert [each["variables"] for each in cli.json("instances", "--suspended")] == [{"n": 1}]
    cli("resume", instance)
    assert cli.json("instances", "--suspended") == []
    cli("cancel", instance, "--compensate")
    assert "compensating" in [each.event for each in box.history(instance)]


def test_a_dry_run_of_a_migration_fails_until_a_mapping_mends_it(cli, box):
    def deploy(step):
        box.deploy(bpmn(process("p", row(receive(step, "go")))))

    deploy("wait")
    instance = box.start("p")
    deploy("await_go")
    planned = cli.run("migrate", instance, "--dry-run")
    assert (planned.exit_code, 'map "wait" to it' in planned.stdout) == (1, True)
    assert "stays at version 1" in cli.refusal("migrate", instance)
    mapping = ("--mapping", '{"wait": "await_go"}')
    assert (cli.json("migrate", instance, *mapping, "--dry-run")["ok"], box.instance(instance).version) == (True, 1)
    assert cli("migrate", instance, *mapping).startswith(f"Migrated {instance} from version 1 to 2.")
    assert [each.element_id for each in box.waiters(instance)] == ["await_go"]


def test_a_migration_of_many_groups_its_problems_and_needs_no_worker(cli, box):
    box.deploy(bpmn(process("p", row(receive("wait", "go")))))
    instances = [box.start("p") for _ in range(3)]
    box.deploy(bpmn(process("p", row(receive("await_go", "go")))))
    planned = cli.run("migrate", "--process-id", "p", "--dry-run")
    assert (planned.exit_code, planned.stdout.splitlines()[0]) == (1, "Would migrate 0 of 3 instances to version 2.")
    assert (planned.stdout.count('map "wait" to it'), '  3  Receive task "wait"' in planned.stdout) == (1, True)
    assert [each["id"] for each in cli.json(*shlex.split(planned.stdout.splitlines()[-1])[4:])] == instances
    done = cli("migrate", "--process-id", "p", "--from-version", "1", "--mapping", '{"wait": "await_go"}')
    assert done.startswith("Migrated 3 of 3 instances to version 2.")
    assert [each["id"] for each in cli.json("instances", "--process-id", "p", "--version", "2")] == instances


def test_suspend_and_resume_take_only_those_that_they_change(cli, box):
    first, second = (box.start("invoice", {"id": key}) for key in (1, 2))
    assert cli("suspend", first) == f"Suspended instance {first}.\n"
    assert [each["id"] for each in cli.json("suspend", "--all", "--dry-run")] == [second]
    assert cli("suspend", "--process-id", "invoice") == "Suspended 1 instance.\n"
    assert (cli("resume", "--all"), list(box.instances(suspended=True))) == ("Resumed 2 instances.\n", [])


def test_a_detached_batch_is_watched_or_stopped(cli, box):
    box.start("listener")
    stopped = CliRunner().invoke(main, ["cancel", "--all", "--detach"]).stdout.strip()
    assert cli("stop-batch", stopped) == f"Stopped batch {stopped}.\n"
    assert (cli.run("batch", stopped, "--watch").exit_code, states(box)) == (1, ["active"])
    done = cli("cancel", "--all", "--detach").strip()
    assert (cli.json("batch", done, "--watch")["succeeded"], states(box)) == (1, ["cancelled"])
    assert [each["state"] for each in cli.json("batches")] == ["stopped", "done"]


def test_a_repair_that_changes_nothing_says_so(cli, box):
    order, done = box.start("order", {"items": ["a"]}), box.start("order", {"items": []})
    assert "already completed" in cli("cancel", done)
    assert "was not suspended" in cli("resume", order)
    assert "No variables were given" in cli("set", order, "{}")
    assert cli("cancel", order).startswith("Cancelled")
    assert "already been cancelled" in cli("cancel", order)


def test_why_names_held_messages_and_filters_tracks(cli, box):
    order = box.start("order", {"items": ["a", "b"]}, business_key="A-1")
    held = box.send("paid", business_key="A-1")
    text = cli("why", order, "--item", "b")
    assert (f"orchestrator why {held}" in text, "iteration 1" in text, "iteration 2" in text) == (True, False, True)
