"""`orchestrator why`: a message's fate, or what an instance is waiting for."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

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
@click.option("--item", help="Only the tracks in an iteration whose item is this, or has it in a field.")
@options.filters("key", "element_id")
@click.option("--with-incident", is_flag=True, help="Only the tracks that have an incident.")
@options.as_json
@options.with_client
def why(client: "Client", id: str, of_instance: bool, as_json: bool, **filters: Any) -> None:
    """Explain a message's fate, or what an instance is waiting for.

    ID may also be a key: a business key, a conversation key's or searchable variable's value, or a message's key.
    """
    from orchestrator import search

    if not of_instance:
        with suppress(NotFound):
            _write_message(client.explain(id), as_json)
            return
    try:
        explanation = client.explain_instance(id, **filters)
    except NotFound:
        if not (instances := search.instances(client, id, MOST_MATCHES)) and not of_instance:
            _write_only_message(client, id, as_json)
            return
        id = _only_one(id, "instance", [each for each in instances if not each.ended_at] or instances)
        explanation = client.explain_instance(id, **filters)
    tracks = _all_tracks(client, explanation, filters)
    if as_json:
        write_json({"instance_id": id, "state": explanation.state, "reason": explanation.reason, "tracks": tracks})
    else:
        write_line(explanation.reason)
        for held in client.messages(state="held", instance_id=id):
            write_line(f'The message "{held.name}" is held for it. See: orchestrator why {_shell_word(held.id)}')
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
        place += f" (business key {miss.business_key})" if miss.business_key else ""
        write_line(f"  {place}, at {miss.element_id} ({miss.cause})")
        write_line(f"    {miss.detail}")
    if explanation.more_misses:
        write_line("  There are more, which are not listed.")
    if explanation.repair:
        write_line()
        write_heading("If the first of them is meant" if explanation.state == "ambiguous" else "To repair it")
        write_line(f"  {' '.join(map(_shell_word, shlex.split(explanation.repair)))}")


def _shell_word(word: str) -> str:
    """A key with an invisible character in it has to survive being shown, copied and pasted."""
    if word.isprintable():
        return shlex.quote(word)
    bytewise = word.encode(errors="surrogatepass")
    return "$'" + "".join(chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}" for byte in bytewise) + "'"


def _all_tracks(
    client: "Client", page: records.InstanceExplanation, filters: dict[str, Any]
) -> Iterator[records.Track]:
    yield from page.tracks
    while page.next is not None:
        page = client.explain_instance(page.instance_id, page.next, **filters)
        yield from page.tracks


def _write_track(track: records.Track, instance_id: str) -> None:
    iteration = f", iteration {'.'.join(map(str, track.iterations))}" if track.iterations else ""
    if track.iteration and track.iteration.item is not None:
        iteration += f" for {json_text(track.iteration.item)[:SHOWN_VARIABLES]}"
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
