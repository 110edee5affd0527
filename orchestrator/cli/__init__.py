"""The `orchestrator` command.

A subcommand imports what it needs when it runs, so that `--help` loads neither Celery nor SQLAlchemy.
"""

import click

from orchestrator.cli import (
    access,
    batches,
    explanations,
    files,
    maintenance,
    migration,
    queries,
    repairs,
    requests,
    running,
)
from orchestrator.cli.group import SectionedGroup
from orchestrator.cli.operations import subcommand
from orchestrator.commands.declaration import Section
from orchestrator.commands.listing import all_operations

__all__ = ["main"]

_HELP = """A BPMN process engine on Celery. To see it work, run `orchestrator demo`.

The store is ORCHESTRATOR_DATABASE_URL, or else a SQLite file in ./.orchestrator/, which `dev`, `deploy` and
`db upgrade` create.
"""

# These take files, cover a second operation or word their own result. They replace the derived subcommands.
_HANDWRITTEN = {
    "deploy": files.deploy,
    "send": requests.send,
    "replay": repairs.replay,
    "cancel": repairs.cancel,
    "migrate": migration.migrate,
    "prune": maintenance.prune,
}


def build() -> click.Group:
    group = SectionedGroup(
        "main", help=_HELP, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120}
    )
    group.add_section("Run", running.demo, running.dev, running.serve)
    group.add_section(Section.MODELS, files.check, *_operations_in(Section.MODELS), files.draw)
    group.add_section(Section.REQUESTS, *_operations_in(Section.REQUESTS))
    group.add_section(
        "Look",
        queries.instances,
        queries.show,
        queries.result,
        queries.waiters,
        queries.tasks,
        queries.messages,
        queries.incidents,
        queries.history,
        queries.durations,
        batches.batches,
        batches.batch,
        queries.hooks,
    )
    group.add_section(Section.REPAIR, explanations.why, *_operations_in(Section.REPAIR))
    group.add_section(Section.ACCESS, access.tokens, access.audit)
    group.add_section(Section.MAINTAIN, maintenance.doctor, maintenance.db, *_operations_in(Section.MAINTAIN))
    return click.version_option(package_name="bpmn-orchestrator")(group)


def _operations_in(section: Section) -> list[click.Command]:
    return [
        _HANDWRITTEN.get(each.name) or subcommand(each, each.cli)
        for each in all_operations()
        if each.section is section and each.cli
    ]


main = build()
