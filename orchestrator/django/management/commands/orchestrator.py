"""`manage.py orchestrator …` is the command line, on the project's database and Celery app."""

import io
import sys
from argparse import REMAINDER, ArgumentParser
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from orchestrator.cli import main

_PROGRAM = "manage.py orchestrator"


class Command(BaseCommand):
    help = "Deploy, inspect and repair processes. `manage.py orchestrator --help` lists the subcommands."
    requires_system_checks = ("orchestrator",)

    def run_from_argv(self, argv: list[str]) -> None:
        """Click reads the words. Django has already applied its own two options."""
        djangos = ArgumentParser(add_help=False, allow_abbrev=False)
        djangos.add_argument("--settings")
        djangos.add_argument("--pythonpath")
        try:
            self.check(tags=list(self.requires_system_checks))
        except CommandError as error:
            sys.exit(str(error))
        main.main(djangos.parse_known_args(argv[2:])[1], _PROGRAM)

    def print_help(self, prog_name: str, subcommand: str) -> None:
        main.main(["--help"], _PROGRAM)

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("args", nargs=REMAINDER)

    def handle(self, *words: str, **options: Any) -> None:
        """For `call_command`, whose caller expects the output in its own stream, and a failure as `CommandError`."""
        output, errors = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with redirect_stdout(output), redirect_stderr(errors):
            code = _exit_code(words)
        self.stdout.write(_written(output), ending="")
        if code:
            raise CommandError(_written(errors).strip() or f"{_PROGRAM} {' '.join(words)} failed.", returncode=code)
        self.stderr.write(_written(errors), ending="")


def _exit_code(words: Sequence[str]) -> int:
    try:
        main.main(list(words), _PROGRAM)
    except SystemExit as end:
        return int(end.code or 0)


def _written(stream: io.TextIOWrapper) -> str:
    stream.seek(0)
    return stream.read()
