"""Listing, showing and watching batches."""

import shlex
import sys
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from orchestrator import records
from orchestrator.cli import options
from orchestrator.cli.group import EXIT_REFUSED
from orchestrator.cli.output import (
    cell,
    write_error,
    write_heading,
    write_json,
    write_line,
    write_pairs,
    write_records,
)
from orchestrator.wording import counted

if TYPE_CHECKING:
    from orchestrator.client import Client
    from orchestrator.records import BatchState

BATCH_COLUMNS = ("id", "operation", "dry_run", "state", "total", "succeeded", "failed", "created_at", "ended_at")
FAILURE_COLUMNS = ("id", "reason")

detach: options.Decorator = click.option(
    "--detach", is_flag=True, help="Write the batch's id, and leave it to workers."
)


@click.command()
@click.option("--state", help="Only running, done or stopped ones.")
@options.as_json
@options.with_client
def batches(client: "Client", state: "BatchState | None", as_json: bool) -> None:
    """List batches, oldest first."""
    write_records(client.batches(state), BATCH_COLUMNS, "No batches.", as_json)


@click.command()
@click.argument("batch_id")
@click.option("--watch", is_flag=True, help="First wait for it to end. Exits with 1 unless every item has succeeded.")
@click.option("--failures", is_flag=True, help="List each item that has failed, with its reason.")
@options.as_json
@options.with_client
def batch(client: "Client", batch_id: str, watch: bool, failures: bool, as_json: bool) -> None:
    """Show one batch, with its failures by cause."""
    found = _follow(client, batch_id, helping=False) if watch else client.batch(batch_id)
    if failures:
        write_records(client.batch_items(batch_id, "failed"), FAILURE_COLUMNS, "Nothing has failed.", as_json)
    elif as_json:
        write_json(found)
    else:
        facts = {name: getattr(found, name) for name in (*BATCH_COLUMNS, "filters", "arguments")}
        write_pairs({name: cell(value) for name, value in facts.items() if value not in (None, {})})
        write_findings(found)
    if watch and found.succeeded < found.total:
        raise SystemExit(EXIT_REFUSED)


def run_to_end(client: "Client", batch_id: str) -> records.Batch:
    """For the command that has started the batch. It needs no worker, and interrupting it stops the batch."""
    try:
        ended = _follow(client, batch_id, helping=True)
    except KeyboardInterrupt:
        client.stop_batch(batch_id)
        _say_stopped(client.batch(batch_id))
        raise
    _say_stopped(ended)
    return ended


def write_findings(batch: records.Batch) -> None:
    _write_counts("Problems" if batch.dry_run else "Failures", batch.causes, examples=True)
    _write_counts("Changes", batch.changes, examples=False)
    if batch.failed:
        write_line()
        write_line(f"To list each: orchestrator batch {shlex.quote(batch.id)} --failures")


def _write_counts(heading: str, findings: Sequence[records.BatchFinding], *, examples: bool) -> None:
    if not findings:
        return
    write_line()
    write_heading(heading)
    width = len(f"{findings[0].count:,}")
    for each in findings:
        write_line(f"  {each.count:{width},}  {each.message}")
        if examples:
            write_line(f"  {'':{width}}  For example: {each.example_id}")


def _follow(client: "Client", batch_id: str, *, helping: bool) -> records.Batch:
    from orchestrator.client import follow

    total, progress = client.batch(batch_id).total, follow(client, batch_id, helping=helping)
    if total and sys.stderr.isatty():
        with click.progressbar(length=total, show_pos=True, show_percent=True, file=sys.stderr) as bar:
            for done in progress:
                bar.update(done - bar.pos)
    else:
        deque(progress, maxlen=0)
    return client.batch(batch_id)


def _say_stopped(batch: records.Batch) -> None:
    if batch.state == "stopped":
        left = counted(batch.total - batch.succeeded - batch.failed, "item")
        write_error(f"Batch {batch.id} was stopped, with {left} of {batch.total:,} left.")
