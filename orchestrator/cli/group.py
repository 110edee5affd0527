"""What every subcommand shares: its section in the help, and the exit codes."""

import io
import os
import sys
from typing import Any

import click

from orchestrator.cli.output import write_error
from orchestrator.errors import ModelError, OrchestratorError

EXIT_REFUSED = 1
# As a shell reports SIGINT and SIGPIPE.
EXIT_INTERRUPTED = 130
EXIT_PIPE_CLOSED = 141


class SectionedGroup(click.Group):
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
                write_error(str(line))
            ctx.exit(EXIT_REFUSED)
        except KeyboardInterrupt:
            ctx.exit(EXIT_INTERRUPTED)
        except BrokenPipeError:
            _discard_output()
            ctx.exit(EXIT_PIPE_CLOSED)
        except OSError as error:  # Such as a full disk under the output.
            _discard_output()
            write_error(str(error))
            ctx.exit(EXIT_REFUSED)


def _discard_output() -> None:
    # Python flushes once more when it exits.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
