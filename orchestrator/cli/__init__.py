"""The `orchestrator` command.

A command imports what it needs when it runs, so that `--help` loads neither Celery nor SQLAlchemy.
"""

import click

from orchestrator.cli import explanations, files, maintenance, queries, repairs, requests, running
from orchestrator.cli.group import Sections

__all__ = ["main"]


@click.group(cls=Sections, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="bpmn-orchestrator")
def main() -> None:
    """A BPMN process engine on Celery. To see it work, run `orchestrator demo`.

    The store is ORCHESTRATOR_DATABASE_URL, or else a SQLite file in ./.orchestrator/, which `dev`, `deploy` and
    `db upgrade` create.
    """


main.add_section("Run", running.demo, running.dev, running.serve)
main.add_section("Models", files.check, files.deploy, files.draw)
main.add_section(
    "Requests", requests.start, requests.send, requests.signal, requests.complete, requests.fail, requests.throw
)
main.add_section(
    "Look", queries.instances, queries.show, queries.waiters, queries.messages, queries.incidents, queries.history
)
main.add_section(
    "Repair",
    explanations.why,
    repairs.replay,
    repairs.rekey,
    repairs.retry,
    repairs.set_variables,
    repairs.reschedule,
    repairs.cancel,
)
main.add_section("Maintain", maintenance.doctor, maintenance.db, maintenance.prune)
