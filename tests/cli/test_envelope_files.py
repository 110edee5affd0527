from pathlib import Path

import pytest

LINES = ['{"name": "paid", "key": "ü", "message_id": "first"}', "", '{"name": "paid", "payload": {"text": "a\u2028b"}}']


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_every_line_is_sent_in_order(cli, box, encoding, end):
    Path("sent.jsonl").write_bytes(end.join([*LINES, ""]).encode(encoding))
    ids = [each["id"] for each in cli.json("send", "--file", "sent.jsonl")]
    assert ids[0] == "first"
    assert [(each.id, each.key, each.payload) for each in box.messages()] == [
        (ids[0], "ü", {}),
        (ids[1], None, {"text": "a\u2028b"}),
    ]


def test_options_fill_in_what_a_line_leaves_out(cli, box):
    assert cli("send", "paid", "--key", "usual", "--file", "-", input='{}\n{"key": 17}') == "Sent 2 messages.\n"
    assert [(each.name, each.key) for each in box.messages()] == [("paid", "usual"), ("paid", "17")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"name": ', "not JSON"),
        (b"[", "one JSON object"),
        (b'{"name": "paid", "kee": 1}', "'kee' is not an argument"),
        (b'{"key": 1}', "name must be text"),
        (b'{"name": "paid", "ttl": -1}', "must not be negative"),
        ('{"name": "bezahlt ü"}'.encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_sent(cli, box, line, cause):
    Path("sent.jsonl").write_bytes(b'{"name": "paid"}\n\n' + line + b'\n{"name": "paid"}\n')
    refusal = cli.refusal("send", "--file", "sent.jsonl")
    assert refusal.startswith("sent.jsonl, line 3: ")
    assert cause in refusal
    assert list(box.messages()) == []


def test_an_id_that_is_taken_under_another_name_sends_nothing(cli, box):
    box.send("other", message_id="taken")
    assert '"taken"' in cli.refusal("send", "paid", "--file", "-", input='{}\n{"message_id": "taken"}')
    assert [each.id for each in box.messages()] == ["taken"]


def test_a_terminal_gets_a_progress_bar_apart_from_the_result(cli, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    result = cli.run("send", "paid", "--file", "-", input="{}\n" * 3)
    assert "Checking" in result.stderr
    assert result.stdout == "Sent 3 messages.\n"
