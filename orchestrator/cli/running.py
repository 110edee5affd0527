"""The commands that run the engine or its console."""

import logging
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

import click

from orchestrator.cli import options
from orchestrator.cli.output import plain, write_error, write_line, write_pairs
from orchestrator.errors import InvalidInput
from orchestrator.logs import described

if TYPE_CHECKING:
    from orchestrator.client import Client

USUAL_PORT = 8000
_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_PORT = click.IntRange(0, 65535)

_host: options.Decorator = click.option(
    "--host", default="127.0.0.1", help="The address to listen on. Any but loopback needs a token or OpenID Connect."
)


@contextmanager
def _interruptible() -> Iterator[None]:
    """The first SIGINT or SIGTERM raises KeyboardInterrupt, so that the block cleans up. A second ends the process."""

    def interrupt(*_: object) -> None:
        for number in _STOPPING_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        raise KeyboardInterrupt

    before = {number: signal.signal(number, interrupt) for number in _STOPPING_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _PlainLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info and record.exc_info[1]
        if error and record.name.partition(".")[0] == "orchestrator":  # The user's own loggers keep their tracebacks.
            record.exc_text = described(error)
        return super().format(record)

    def formatMessage(self, record: logging.LogRecord) -> str:
        return plain(super().formatMessage(record))


def _log_to_terminal() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainLines("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    for chatty in ("alembic", "celery", "kombu"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    logging.getLogger("celery.task").setLevel(logging.INFO)  # The user's own task loggers.


@click.command()
def demo() -> None:
    """Run an order example through a real worker and beat. Its store is temporary."""
    from orchestrator.cli.order_demo import run

    with _interruptible():
        run()


@click.command()
@click.option("-A", "--app", "app_name", metavar="APP", help="Your Celery app, whose tasks are the jobs.")
@click.option("-I", "--include", metavar="MODULE", multiple=True, help="A module with shared tasks. May be repeated.")
@_host
@click.option(
    "--port", type=_PORT, help=f"The console's port. By default {USUAL_PORT}, or a free one if that is taken."
)
@options.database_url
def dev(app_name: str | None, include: tuple[str, ...], host: str, port: int | None, database_url: str | None) -> None:
    """Run the worker, beat and console in one process. Needs no broker.

    Commands and clients in other terminals reach it through the store. Ctrl-C lets running jobs finish, and a second
    Ctrl-C does not.
    """
    from celery import current_app

    from orchestrator.tasks.embedded import embedded
    from orchestrator.tasks.runtime import runtime_of
    from orchestrator.web.server import background

    _log_to_terminal()
    with suppress(KeyboardInterrupt), _interruptible(), ExitStack() as stack:
        client = stack.enter_context(embedded(app_name, include, database_url))
        try:
            console = stack.enter_context(background(client, host, USUAL_PORT if port is None else port))
        except InvalidInput:  # The user's own web app often has the usual port.
            if port is not None:
                raise
            console = stack.enter_context(background(client, host, 0))
        runtime = runtime_of(current_app)
        jobs = ", ".join(sorted(runtime.job_types())) or "none; load your tasks with -A or --include"
        write_pairs({"Store": runtime.store.place, "Jobs": jobs, "Console": console})
        write_line("The worker and beat are ready. Ctrl-C stops them.")
        sys.stdout.flush()
        try:
            while True:
                time.sleep(1)
        finally:
            write_error("Stopping once running jobs have finished. Ctrl-C again does not wait.")


@click.command()
@_host
@click.option("--port", type=_PORT, default=USUAL_PORT, show_default=True, help="0 takes a free one.")
@options.with_client
def serve(client: "Client", host: str, port: int) -> None:
    """Serve the console and the HTTP API. Workers and beat run elsewhere."""
    from orchestrator.web import server

    with suppress(KeyboardInterrupt), _interruptible():
        server.serve(client, host, port)
