import tracemalloc
from pathlib import Path

import pytest

from orchestrator import Client
from orchestrator.cli import envelope_files
from orchestrator.service.messages import spool
from tests.e2e.cli.samples import ORDER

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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_characters_and_line_ends_may_straddle_chunks(cli, box, monkeypatch, encoding):
    monkeypatch.setattr(envelope_files, "CHUNK_BYTES", 5)
    lines = [f'{{"key": "{"🎁" * number}"}}\r\n' for number in range(1, 9)]
    assert ", line 9: " in cli.refusal("send", "paid", "--file", "-", input="".join([*lines, "["]).encode(encoding))
    cli("send", "paid", "--file", "-", input="".join(lines).encode(encoding))
    assert [each.key for each in box.messages()] == ["🎁" * number for number in range(1, 9)]


@pytest.mark.parametrize("filler", [" ", "x"])
def test_a_line_that_is_too_long_is_named(cli, box, monkeypatch, filler):
    monkeypatch.setenv("ORCHESTRATOR_MAX_PAYLOAD_BYTES", "100")
    refusal = cli.refusal("send", "paid", "--file", "-", input="{}\n" + filler * 2**22 + "\n{}")
    assert ("line 2: " in refusal, "ORCHESTRATOR_MAX_PAYLOAD_BYTES" in refusal) == (True, True)
    assert list(box.messages()) == []


def test_many_batches_are_stored_in_order_or_not_at_all(cli, database_url, monkeypatch):
    monkeypatch.setattr(spool, "BATCH_MESSAGES", 3)
    command = "send", "paid", "--file", "-", "--database-url", database_url
    lines = "".join(f'{{"message_id": {number}}}\n' for number in [*range(10), 1])
    with Client(database_url) as client:
        assert "line 12" in cli.refusal(*command, input=lines + "[")
        assert '"0"' in cli.refusal(*command, input=lines + '{"name": "other", "message_id": 0}')
        assert list(client.messages()) == []
        assert [each["id"] for each in cli.json(*command, input=lines)] == [*"0123456789", "1"]
        assert [each.id for each in client.messages()] == [*"0123456789"]


def test_memory_does_not_grow_with_the_file(cli, database_url, monkeypatch):
    monkeypatch.setattr(envelope_files, "CHUNK_BYTES", 4096)
    monkeypatch.setattr(spool, "BATCH_MESSAGES", 50)

    def peak(count):
        Path("sent.jsonl").write_text(f'{{"key": "a", "payload": {{"note": "{"x" * 2000}"}}}}\n' * count)
        tracemalloc.start()
        try:
            cli("send", "confirm", "--file", "sent.jsonl", "--database-url", database_url)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    cli("deploy", "-", "--database-url", database_url, input=ORDER)
    few = peak(200)
    assert peak(2000) < few + 1_000_000  # The further payloads alone have 3,600,000 bytes.


def test_a_terminal_gets_a_progress_bar_apart_from_the_result(cli, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    result = cli.run("send", "paid", "--file", "-", input="{}\n" * 3)
    assert "Checking" in result.stderr
    assert result.stdout == "Sent 3 messages.\n"
