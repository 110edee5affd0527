from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from orchestrator.cli import main
from tests.support.servers import free_port

TEXT = '{\n  "id": "Müller ☃",\n  "amount": 0.10000000000000000001\n}\n'
VALUE = {"id": "Müller ☃", "amount": Decimal("0.10000000000000000001")}


def test_a_message_reaches_the_iteration_with_its_key(cli, box):
    order = cli("start", "order", "--variables", '{"items": ["a", "b"]}', "--business-key", "o-1").strip()
    sent = cli.json("send", "confirm", "--key", "b", "--business-key", "o-1", "--payload", '{"from": "Berlin"}')
    assert list(sent) == ["id"]
    assert box.message(sent["id"]).receivers == (order,)
    assert [waiter["key"] for waiter in cli.json("waiters")] == ["a"]


def test_given_ids_count_once(cli, box):
    for _ in range(2):
        assert cli.json("start", "listener", "--instance-id", "one") == {"id": "one"}
        assert cli("send", "paid", "--message-id", "m") == "m\n"
    assert (len(list(box.instances())), len(list(box.messages()))) == (1, 1)


def test_on_many_chooses_the_oldest(cli, box):
    first, _ = (box.start("invoice", {"id": 17}) for _ in range(2))
    sent = cli("send", "paid", "--key", "17", "--on-many", "oldest").strip()
    assert box.message(sent).receivers == (first,)


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("1.5", 1.5), ("PT15M", 900)])
def test_a_duration_is_seconds_or_iso_8601(cli, box, text, seconds):
    message = box.message(cli("send", "paid", "--ttl", text).strip())
    assert message.expires_at - message.accepted_at == timedelta(seconds=seconds)


def test_a_signal_wakes_its_waiters(cli, box):
    instance = box.start("listener")
    assert cli("signal", "closing", "--payload", '{"at": 5}', "--signal-id", "s") == "s\n"
    assert box.wait(instance).variables == {"at": 5}


def test_a_job_is_completed_failed_or_ended_with_an_error(cli, box):
    done, failed, declined = (box.start("work") for _ in range(3))
    first, second, third = box.waiters(kind="job")
    cli("complete", first.id, "--variables", '{"receipt": 7}')
    cli("fail", second.id, "No card")
    cli("throw", third.id, "DECLINED", "--variables", '{"by": "bank"}')
    assert box.wait(done).variables == {"receipt": 7}
    assert [(each["instance_id"], each["code"]) for each in cli.json("incidents")] == [(failed, "job_failed")]
    assert "given_up" in [entry["element_id"] for entry in cli.json("history", declined)]
    assert box.wait(declined).variables == {"by": "bank"}
    assert "There is no open job" in cli.refusal("complete", first.id)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_json_reads_the_same_inline_from_a_file_and_from_standard_input(cli, encoding):
    saved = TEXT.replace("\n", "\r\n").encode(encoding)
    Path("my variables.json").write_bytes(saved)
    for given in (TEXT, "@my variables.json", "-"):
        cli("start", "invoice", "--variables", given, input=saved)
    assert [instance["variables"] for instance in cli.json("instances")] == [VALUE] * 3


def test_numbers_stay_exact(cli):
    number = "123456789012345678901234567890.000000000000000000001"
    instance = cli("start", "listener", "--variables", f'{{"n": {number}}}').strip()
    assert number in cli("show", instance)
    assert cli.json("show", instance)["variables"] == {"n": Decimal(number)}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["start", "unknown"], 'Process "unknown" is not deployed.'),
        (["start", "order", "--variables", "{items: 1}"], "--variables is not JSON"),
        (["start", "order", "--variables", ""], "--variables is not JSON"),
        (["start", "order", "--variables", "[1]"], "must be a JSON object"),
        (["start", "order", "--variables", "order.json"], "write @order.json"),
        (["start", "order", "--variables", "@missing.json"], "missing.json cannot be read: No such file"),
        (["start", "order", "--variables", "@."], "cannot be read: Is a directory"),
        (["start", "order", "--variables", "@/dev/zero"], "ORCHESTRATOR_MAX_PAYLOAD_BYTES"),
        (["send", "paid", "--payload", '{"n": NaN}'], "--payload"),
        (["send", "paid", "--ttl", "soon"], "ISO 8601"),
        (["send", "paid", "--ttl", "-1"], "must not be negative"),
        (["send", "paid", "--key", ""], "key must be text"),
        (["send", "paid", "--broker-url", "nonsense://"], "broker URL"),
        (["send", "paid", "--database-url", "nonsense"], "database URL"),
        (["show", "nobody"], 'There is no instance "nobody".'),
        (["history", "nobody", "--json"], 'There is no instance "nobody".'),
        (["waiters", "--kind", "mail", "--csv"], "kind must be one of"),
        (["instances", "--state", "done", "--json"], "state must be one of"),
    ],
)
def test_bad_input_gets_one_line_and_stores_nothing(cli, box, words, cause):
    assert cause in cli.refusal(*words)
    assert [*box.instances(), *box.messages()] == []


@pytest.mark.parametrize("words", [["waiters", "--json"], ["send", "paid"], ["db", "upgrade"]])
def test_a_database_out_of_reach_is_named_without_its_password(cli, words):
    place = f"127.0.0.1:{free_port()}/shop"
    line = cli.refusal(*words, "--database-url", f"postgresql://me:hunter2@{place}")
    assert place in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    "words", [["nonsense"], ["send"], ["start"], ["waiters", "--csv", "--json"], ["draw"], ["prune"], ["set", "x"]]
)
def test_wrong_usage_exits_with_2(cli, words):
    assert cli.run(*words).exit_code == 2


def test_db_upgrade_prepares_postgresql_once(cli, postgres, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_DATABASE_URL", postgres.new_database(migrated=False))
    assert "orchestrator db upgrade" in cli.refusal("instances")
    first, second = cli.json("db", "upgrade"), cli.json("db", "upgrade")
    assert (first["previous"], second["previous"]) == (None, first["schema"])
    assert cli.json("instances") == []


def test_the_manual_names_every_command_and_option():
    manual = (Path(__file__).parents[3] / "docs" / "commands.md").read_text()
    for name, command in main.commands.items():
        assert f"`{name}" in manual
        assert [
            flag for each in command.params for flag in each.opts if flag.startswith("--") and flag not in manual
        ] == []
