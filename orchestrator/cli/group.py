"""What every command shares: its place in the help, and how it ends."""

import io
import os
import sys
from typing import Any

import click

from orchestrator.cli.output import complain
from orchestrator.errors import ModelError, OrchestratorError

REFUSED = 1
# As a shell reports SIGINT and SIGPIPE.
INTERRUPTED = 130
PIPE_CLOSED = 141


class Sections(click.Group):
    """Lists its commands by purpose, and turns every expected failure into a line and an exit code."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._sections: dict[str, tuple[click.Command, ...]] = {}

    def add_section(self, title: str, *commands: click.Command) -> None:
        self._sections[title] = commands
        for command in commands:
            self.add_command(command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in self._sections.items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:{width}}", each.get_short_help_str(100)) for each in commands])

    def invoke(self, ctx: click.Context) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            try:
                super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except OrchestratorError as error:
            for line in error.problems if isinstance(error, ModelError) and error.problems else [error]:
                complain(str(line))
            ctx.exit(REFUSED)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            _discard_output()
            ctx.exit(PIPE_CLOSED)
        except OSError as error:  # Such as a full disk under the output.
            _discard_output()
            complain(str(error))
            ctx.exit(REFUSED)


def _discard_output() -> None:
    # Python flushes once more when it exits.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
