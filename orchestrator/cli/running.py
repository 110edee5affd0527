"""The commands that run the engine or its console."""

import logging
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from orchestrator.cli import options
from orchestrator.cli.output import say, write_pairs

_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM)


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


def _log_to_terminal() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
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
@options.database_url
def dev(app_name: str | None, include: tuple[str, ...], database_url: str | None) -> None:
    """Run the worker, beat and console in one process. Needs no broker.

    Commands and clients in other terminals reach it through the store. Ctrl-C lets running jobs finish, and a second
    Ctrl-C does not.
    """
    from celery import current_app

    from orchestrator.tasks.embedded import embedded
    from orchestrator.tasks.runtime import runtime_of

    _log_to_terminal()
    with suppress(KeyboardInterrupt), _interruptible(), embedded(app_name, include, database_url):
        runtime = runtime_of(current_app)
        jobs = ", ".join(sorted(runtime.job_types())) or "none; load your tasks with -A or --include"
        write_pairs({"Store": runtime.store.place, "Jobs": jobs})
        say("The worker and beat are ready. Ctrl-C stops them.")
        sys.stdout.flush()
        while True:
            time.sleep(1)
