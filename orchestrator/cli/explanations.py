"""`orchestrator why`: a message's fate, or what an instance is waiting for."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from orchestrator import records
from orchestrator.cli import options
from orchestrator.cli.output import cell, json_text, write_heading, write_json, write_line
from orchestrator.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    from orchestrator.client import Client

MOST_MATCHES = 10
SHOWN_VARIABLES = 200  # Characters. --json has them whole.


@click.command()
@click.argument("id")
@click.option("--instance", "of_instance", is_flag=True, help="Take the instance, if a message has the same id.")
@options.as_json
@options.with_client
def why(client: "Client", id: str, of_instance: bool, as_json: bool) -> None:
    """Explain a message's fate, or what an instance is waiting for.

    ID may also be a key: a business key, a conversation key's or searchable variable's value, or a message's key.
    """
    from orchestrator import search

    if not of_instance:
        with suppress(NotFound):
            _write_message(client.explain(id), as_json)
            return
    try:
        explanation = client.explain_instance(id)
    except NotFound:
        if not (instances := search.instances(client, id, MOST_MATCHES)) and not of_instance:
            _write_only_message(client, id, as_json)
            return
        id = _only_one(id, "instance", [each for each in instances if not each.ended_at] or instances)
        explanation = client.explain_instance(id)
    tracks = _all_tracks(client, explanation)
    if as_json:
        write_json({"instance_id": id, "state": explanation.state, "reason": explanation.reason, "tracks": tracks})
    else:
        write_line(explanation.reason)
        for track in tracks:
            _write_track(track, id)


def _write_only_message(client: "Client", key: str, as_json: bool) -> None:
    if not (messages := client.messages(key=key).page(None, MOST_MATCHES, newest_first=True).items):
        raise NotFound(f'There is no message or instance "{key}", and none has that key.')
    _write_message(client.explain(_only_one(key, "message", messages)), as_json)


def _only_one(key: str, noun: str, found: Sequence[records.Instance | records.Message]) -> str:
    if not found:
        raise NotFound(f'There is no {noun} "{key}", and none has that key.')
    if len(found) > 1:
        more = ", and perhaps more" if len(found) >= MOST_MATCHES else ""
        raise InvalidInput(
            f'Several {noun}s have the key "{key}": {", ".join(each.id for each in found)}{more}. Give one id.'
        )
    return found[0].id


def _write_message(explanation: records.Explanation, as_json: bool) -> None:
    if as_json:
        write_json(explanation)
        return
    write_line(explanation.reason)
    if explanation.near_misses:
        write_line()
        write_heading("Near misses, the closest first")
    for miss in explanation.near_misses:
        place = f"instance {miss.instance_id}" if miss.instance_id else "start event"
        write_line(f"  {place}, at {miss.element_id} ({miss.cause})")
        write_line(f"    {miss.detail}")
    if explanation.repair:
        write_line()
        write_heading("To repair it")
        write_line(f"  {' '.join(map(_shell_word, shlex.split(explanation.repair)))}")


def _shell_word(word: str) -> str:
    """A key with an invisible character in it has to survive being shown, copied and pasted."""
    if word.isprintable():
        return shlex.quote(word)
    bytewise = word.encode(errors="surrogatepass")
    return "$'" + "".join(chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}" for byte in bytewise) + "'"


def _all_tracks(client: "Client", page: records.InstanceExplanation) -> Iterator[records.Track]:
    yield from page.tracks
    while page.next is not None:
        page = client.explain_instance(page.instance_id, page.next)
        yield from page.tracks


def _write_track(track: records.Track, instance_id: str) -> None:
    iteration = f", iteration {'.'.join(map(str, track.iterations))}" if track.iterations else ""
    called = "" if track.instance_id == instance_id else f", in the called instance {track.instance_id}"
    write_line()
    write_heading(f"Track {track.id} at {track.element_id}{iteration}{called}")
    for waiter in track.waiters:
        write_line(f"  {_wait(waiter)}")
    for incident in track.incidents:
        write_line(f"  Has had the incident {incident.code} since {cell(incident.since)}.")
    if track.variables:
        text = json_text(track.variables)
        write_line(f"  Sees {text[:SHOWN_VARIABLES]}{'...' if len(text) > SHOWN_VARIABLES else ''}")
    for finding in track.findings:
        write_line(f"  ! {finding}")


def _wait(waiter: records.Waiter) -> str:
    name = f' "{waiter.name}"' if waiter.name else f" {waiter.element_id}"
    key = f' with key "{waiter.key}"' if waiter.key else ""
    due = f", due at {cell(waiter.due_at)}" if waiter.due_at else ""
    return f"Waits for {waiter.kind.replace('_', ' ')}{name}{key} since {cell(waiter.since)}{due} (waiter {waiter.id})."
