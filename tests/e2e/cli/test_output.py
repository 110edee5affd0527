import csv
import io
import json
import subprocess
from datetime import datetime
from types import SimpleNamespace

import pytest

from orchestrator import Client
from orchestrator.cli import output
from tests.e2e.cli.programs import COMMAND

HOSTILE = "[bold]x[/] \x1b[2J\x9b1m\u202e\r\n\x00\x7f"


def test_json_has_the_fields_of_the_records(cli, box):
    instance = box.start("invoice", {"id": 17}, business_key="b")
    sent = box.send("paid", {"n": 1}, key="other")
    [waiter] = cli.json("waiters", "--kind", "timer")
    assert datetime.fromisoformat(waiter["due_at"]) == next(box.waiters(kind="timer")).due_at
    assert set(waiter) >= {"id", "instance_id", "track_id", "element_id", "since", "name", "key", "timer_definition_id"}
    [message] = cli.json("messages", "--name", "paid", "--state", "held", "--key", "other")
    assert (message["id"], message["payload"], message["receivers"]) == (sent, {"n": 1}, [])
    shown = cli.json("show", instance)
    assert (shown["state"], shown["business_key"], len(shown["waiters"]), shown["incidents"]) == ("active", "b", 2, [])


def test_a_table_has_aligned_columns_and_whole_ids(cli, box):
    long_id = "i" * 200
    box.start("order", {"items": ["a", "漢字"]}, instance_id=long_id)
    header, narrow, wide = cli("waiters").splitlines()
    assert header.split()[:3] == ["ID", "INSTANCE", "ELEMENT"]
    assert long_id in narrow
    since = narrow.split()[-2]
    assert narrow.index(since) == wide.index(since) + 2  # Each of the two characters takes two cells.


def test_an_empty_list_says_so(cli):
    assert (cli("waiters"), cli.json("waiters"), cli("waiters", "--csv").count("\n")) == ("No waiters.\n", [], 1)


def test_tables_show_times_in_the_configured_zone(cli, box, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_TIME_ZONE", "Asia/Kolkata")
    box.start("listener")
    assert "+05:30" in cli("instances")


def test_spaces_around_a_key_show(cli, box):
    box.send("paid", key="a ")
    assert '"a "' in cli("messages")


def test_names_keys_and_payloads_stay_text(cli, box):
    box.start("order", {"items": [HOSTILE], HOSTILE: HOSTILE}, instance_id="i", business_key=HOSTILE)
    box.send("confirm", {HOSTILE: HOSTILE}, key=HOSTILE.upper(), message_id="m")
    for words in (["waiters"], ["instances"], ["messages"], ["show", "i"], ["why", "i"], ["why", "m"]):
        for form in ([], ["--json"]):
            text = cli(*words, *form)
            assert text.replace("\n", "").isprintable()
            assert "[bold]x[/]" in text.lower()
    assert cli("waiters", "--csv").replace("\n", "").isprintable()
    assert cli.refusal("show", HOSTILE).isprintable()
    assert cli.json("show", "i")["variables"][HOSTILE] == HOSTILE


def test_a_terminal_without_unicode_gets_escapes(cli, box):
    box.send("paid", key="☃😀")
    assert "\\u2603" in cli("messages", charset="cp1252")
    assert cli.json("messages", charset="cp1252")[0]["key"] == "☃😀"


def test_a_spreadsheet_runs_no_key(cli, box):
    box.start("order", {"items": ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", 'a,"b";=1']})
    keys = [row["key"] for row in csv.DictReader(io.StringIO(cli("waiters", "--csv")))]
    assert keys == ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", "\\t=1", 'a,"b";=1']


def test_waiters_are_filtered_and_counted(cli, box):
    box.start("order", {"items": ["a", "b"]})
    invoice = box.start("invoice", {"id": "a"})
    assert [each["instance_id"] for each in cli.json("waiters", "--key", "a", "--name", "paid")] == [invoice]
    assert (len(cli.json("waiters", "--older-than", "0")), cli.json("waiters", "--older-than", "P1D")) == (4, [])
    counts = cli.json("waiters", "--count", "--kind", "message")
    assert {each["element_id"]: each["count"] for each in counts} == {"each": 2, "wait": 1}
    assert '"order","each","message","2"' in cli("waiters", "--count", "--csv", "--process-id", "order")


@pytest.mark.parametrize(
    "write",
    [
        lambda records: output.write_records(records, ["n"], "None."),
        lambda records: output.write_csv(records, ["n"]),
        lambda records: output.write_json({"items": (each.n for each in records)}),
    ],
    ids=["table", "csv", "json"],
)
def test_a_list_is_written_while_it_is_read(capsys, write):
    def records():
        yield from (SimpleNamespace(n=n) for n in range(1000))
        assert "998" in capsys.readouterr().out
        yield SimpleNamespace(n=1000)

    write(records())
    assert "1000" in capsys.readouterr().out


def test_a_list_longer_than_a_page_is_one_document(cli, box):
    box.start("order", {"items": list(range(450))})
    assert [each["key"] for each in json.loads(cli("waiters", "--json"))] == list(map(str, range(450)))
    assert len(cli.json("why", next(box.instances()).id)["tracks"]) == 450


def test_a_closed_pipe_is_quiet(box):
    box.start("order", {"items": list(range(600))})  # More than a pipe holds.
    with subprocess.Popen([*COMMAND, "waiters", "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"[\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait(60)) == (b"", 141)


def test_output_that_cannot_be_written_gets_one_line(tmp_path):
    (tmp_path / "read-only").touch()
    with (tmp_path / "read-only").open("rb") as stream:
        result = subprocess.run([*COMMAND, "check", "missing.bpmn"], stdout=stream, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (1, "[Errno 9] Bad file descriptor\n")


def test_ctrl_c_is_quiet(cli, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Client, "waiters", interrupted)
    result = cli.run("waiters")
    assert (result.exit_code, result.output) == (130, "")
