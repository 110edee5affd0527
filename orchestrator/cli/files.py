"""The commands that take model files."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from orchestrator import projects, records
from orchestrator.cli import options
from orchestrator.cli.group import EXIT_REFUSED
from orchestrator.cli.operations import options_of
from orchestrator.cli.output import write_error, write_json, write_line
from orchestrator.commands.operations import Operations
from orchestrator.errors import InvalidInput, ModelError, Problem
from orchestrator.settings import Limits
from orchestrator.wording import counted

if TYPE_CHECKING:
    from orchestrator.client import Client


def _source(file: str) -> str | bytes:
    return options.read_bytes(file, Limits.from_environment().max_model_bytes + 1) if file == "-" else file


def _sources(files: tuple[str, ...]) -> list[tuple[str, str | bytes]]:
    """Under `manage.py`, no files stand for the processes of the project's apps."""
    if files:
        return [(file, _source(file)) for file in files]
    if projects.current is None:
        raise click.UsageError("Missing argument 'FILES...'.")
    if not (found := projects.current.models()):
        raise InvalidInput("No installed app has a model in processes/, or a Process in processes.py.")
    return list(found.items())


def _report(file: str, source: str | bytes) -> records.Report:
    """A file that is not a model is reported as a problem, so that the other files are still checked."""
    from orchestrator.service.deployment import checking

    try:
        return checking.check(source)
    except ModelError as error:
        problems = error.problems or (Problem("error", None, 1, str(error), file),)
        return records.Report(processes=(), decisions=(), problems=problems)


def _errors(report: records.Report) -> int:
    return sum(problem.severity == "error" for problem in report.problems)


def _joined(results: list[records.Report] | list[records.Deployment]) -> dict[str, object]:
    """Several files give a document of the same shape as one."""
    return {
        field: tuple(chain.from_iterable(getattr(result, field) for result in results))
        for field in ("processes", "decisions", "tasks", "forms", "problems")
        if hasattr(results[0], field)
    }


@click.command()
@click.argument("files", nargs=-1)
@click.option("--strict", is_flag=True, help="Exit with 1 for warnings too.")
@options.as_json
def check(files: tuple[str, ...], strict: bool, as_json: bool) -> None:
    """Report every problem of BPMN, DMN or form files. Needs no database."""
    sources = _sources(files)
    reports = [_report(*each) for each in sources]
    if as_json:
        write_json(_joined(reports))
    else:
        for (file, _), report in zip(sources, reports, strict=True):
            for problem in report.problems:
                write_line(str(problem))
            write_line(f"{options.source_name(file)}: {_verdict(report)}")
            if report.tasks:
                write_line(f"  It needs {counted(len(report.tasks), 'Celery task')}: {', '.join(report.tasks)}")
    if any(report.problems if strict else _errors(report) for report in reports):
        raise SystemExit(EXIT_REFUSED)


def _verdict(report: records.Report) -> str:
    errors = _errors(report)
    tally = f"{counted(errors, 'error')}, {counted(len(report.problems) - errors, 'warning')}"
    found = [f"process {each.id} ({counted(each.flow_nodes, 'flow node')})" for each in report.processes]
    found += [f"decision {each}" for each in report.decisions]
    found += [f"form {each}" for each in report.forms]
    return f"{tally if report.problems else 'no problems'}{' in ' if found else ''}{', '.join(found)}."


@click.command()
@click.argument("files", nargs=-1)
@options_of(Operations.deploy)
@options.as_json
@options.with_acting_client
def deploy(client: "Client", files: tuple[str, ...], rollback: bool, as_json: bool) -> None:
    """Deploy BPMN, DMN or form files. Content that was deployed before makes no new version.

    If any file has an error, none is deployed. Under manage.py, the default is the processes of all apps.
    """
    sources = _sources(files)
    if len(sources) > 1:
        reports = {file: _report(file, source) for file, source in sources}
        if broken := [report for report in reports.values() if _errors(report)]:
            raise ModelError("Nothing was deployed.", chain.from_iterable(report.problems for report in broken))
        if not files:
            _refuse_shared_ids(reports)
        sources.sort(key=lambda each: not reports[each[0]].forms)  # A process binds to the forms that came before it.
    deployments = []
    for _, source in sources:
        deployments.append(deployment := client.deploy(source, rollback=rollback))
        if not as_json:
            _describe(deployment)
    if as_json:
        write_json(_joined(deployments))


def _refuse_shared_ids(reports: dict[str, records.Report]) -> None:
    """Otherwise the order of the project's apps would decide which of two is the latest version."""
    homes: dict[str, str] = {}
    for file, report in reports.items():
        names = [f'Process "{each.id}"' for each in report.processes]
        names += [f'Form "{each}"' for each in report.forms]
        for name in [*names, *(f'Decision "{each}"' for each in report.decisions)]:
            if homes.setdefault(name, file) != file:
                raise InvalidInput(f"{name} is in both {homes[name]} and {file}. Nothing was deployed.")


def _describe(deployment: records.Deployment) -> None:
    for problem in deployment.problems:
        write_error(str(problem))
    for kind, deployed in (
        ("Process", deployment.processes),
        ("Decision", deployment.decisions),
        ("Form", deployment.forms),
    ):
        for each in deployed:
            write_line(
                f"{kind} {each.id} is {'deployed as' if each.changed else 'unchanged, at'} version {each.version}."
            )


@click.command()
@click.argument("file", required=False)
@click.option("--process-id", help="Only this process of the file; without a file, its latest deployed version.")
@click.option("--instance-id", help="Instead of a file, this instance with its path, waiters and incidents.")
@click.option("-o", "--output", metavar="FILE", help="Write there, instead of to standard output.")
@options.with_client
def draw(
    client: "Client", file: str | None, process_id: str | None, instance_id: str | None, output: str | None
) -> None:
    """Draw a BPMN file, a deployed process or an instance as SVG."""
    from orchestrator import diagrams, instance_diagram

    if instance_id is not None and file is None and process_id is None:
        picture = instance_diagram.diagram_of(client, client.instance(instance_id))
    elif instance_id is None and file is not None:
        picture = diagrams.draw(_source(file), process_id=process_id)
    elif instance_id is None and process_id is not None:
        picture = diagrams.draw(client.model(process_id), process_id=process_id)
    else:
        raise click.UsageError("Give a FILE or --process-id, or else --instance-id.")
    _write(f"{picture}\n".encode("ascii", "xmlcharrefreplace"), output)  # ASCII suits any terminal.


def _write(content: bytes, path: str | None) -> None:
    if path is None or path == "-":
        click.echo(content, nl=False)
        return
    try:
        Path(path).write_bytes(content)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be written: {error.strerror}.") from None
