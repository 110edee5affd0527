"""Deploying a file: all its executable processes, or its decisions, or its form, or nothing."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial

from orchestrator.bpmn.definitions import Process
from orchestrator.dmn.definitions import Decision
from orchestrator.dmn.elements import is_dmn
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.state.entities import Kind
from orchestrator.errors import ModelError, Problem
from orchestrator.forms.definitions import Form
from orchestrator.forms.files import FormFile
from orchestrator.models.access.audit import Subject
from orchestrator.models.deployments import deployments, groups
from orchestrator.models.messages import messages, start_queues
from orchestrator.models.transaction import Transaction
from orchestrator.records import Deployed, Deployment
from orchestrator.service.deployment import start_events
from orchestrator.service.deployment.checking import Checked, Source, examine
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.unit_of_work import UnitOfWork

log = logging.getLogger("orchestrator")

DERIVED_AT_ONCE = 100


def deploy(dispatcher: Dispatcher, source: Source, *, rollback: bool = False) -> Deployment:
    file = examine(source, dispatcher.store.settings.limits)
    if errors := [problem for problem in file.problems if problem.severity == "error"]:
        raise ModelError("\n".join(map(str, errors)), file.problems)
    # A DMN file without decisions is there to be imported, and may be deployed along with its folder.
    if not (file.processes or isinstance(file.document, FormFile) or is_dmn(file.document)):
        cause = 'there is nothing to deploy: no decision, and no process that is not marked isExecutable="false".'
        problem = Problem("error", None, file.first_line, cause, file.document.file)
        raise ModelError(str(problem), [problem, *file.problems])

    dispatcher.store.create_if_embedded()
    deployment = dispatcher.transact(partial(add_file, file=file, rollback=rollback))
    names = {name for process in file.processes for name in _caught_names(process)}
    after: int | None = 0 if names else None  # Also for unchanged content, whose last deployment may have died here.
    while after is not None:
        after = dispatcher.transact(partial(_derive_again, names=names, after=after))
    return deployment


def add_file(work: UnitOfWork, file: Checked, rollback: bool) -> Deployment:
    tx = work.tx
    deployments.lock_catalog(tx)
    resource: int | None = None
    results: dict[str, list[Deployed]] = {"process": [], "decision": [], "form": []}
    problems = list(file.problems)
    definitions: Sequence[Process | Decision | Form] = [*file.processes, *file.decisions, *file.forms]
    for definition in definitions:
        kind = "process" if isinstance(definition, Process) else "form" if isinstance(definition, Form) else "decision"
        latest = deployments.latest(tx, kind, definition.id)
        if latest and latest.digest == file.document.digest:
            results[kind].append(Deployed(id=definition.id, version=latest.version, changed=False))
            continue
        if (
            latest
            and not rollback
            and (old := deployments.earlier_version(tx, kind, definition.id, file.document.digest))
        ):
            results[kind].append(Deployed(id=definition.id, version=old, changed=False))
            problems.append(_outdated(kind, definition.id, old, latest.version, file))
            continue
        resource = resource or deployments.add_resource(tx, file.document, definitions)
        version = latest.version + 1 if latest else 1
        key = deployments.add_definition(tx, kind, definition.id, version, definition.version_tag, resource)
        results[kind].append(Deployed(id=definition.id, version=version, changed=True))
        if isinstance(definition, Process):
            deployed = DeployedProcess(key, resource, version, definition)
            for name in _caught_names(definition):
                deployments.add_catch(tx, key, name, deployed.keys_of(name))
            groups.add(tx.connection, key, definition)
            start_events.replace(tx, deployed, latest.key if latest else None, file)
    work.changed([Subject(each.id) for kind in results.values() for each in kind if each.changed])
    problems += (each for process in file.processes for each in _shared_names(tx, process, file))
    problems += (each for process in file.processes for each in _missing_forms(tx, process, file))
    return Deployment(
        processes=tuple(results["process"]),
        decisions=tuple(results["decision"]),
        forms=tuple(results["form"]),
        problems=tuple(problems),
    )


def _outdated(kind: str, name: str, version: int, latest: int, file: Checked) -> Problem:
    """A program of the last release that restarts, and deploys as it does, must not undo this release."""
    text = (
        f'this file is version {version} of {kind} "{name}", and version {latest} stays the latest. '
        "To go back to it, deploy it with rollback=True or --rollback."
    )
    problem = Problem("warning", name, file.first_line, text, file.document.file)
    log.warning("%s", problem)
    return problem


def _caught_names(process: Process) -> list[str]:
    catches = DeployedProcess(0, 0, 0, process).catches
    computed = any(name is None for name, _ in catches)
    return sorted({name for name, _ in catches if name} | (set(process.message_keys) if computed else set()))


def _shared_names(tx: Transaction, process: Process, file: Checked) -> Iterator[Problem]:
    for name in _caught_names(process):
        if others := [each for each in deployments.processes_catching(tx, name) if each != process.id]:
            text = (
                f'process "{process.id}" catches message "{name}", and so does "{others[0]}". A delivery serves one '
                'receiver, and is ambiguous where both wait with one key. Rename one, or send with on_many="each".'
            )
            yield Problem("warning", process.id, process.line, text, file.document.file)


def _missing_forms(tx: Transaction, process: Process, file: Checked) -> Iterator[Problem]:
    for node in process.nodes.values():
        reference = getattr(node, "form_reference", None)
        if reference and (name := reference.form_id.literal) and not tx.catalog.find_form(name, reference, 0):
            text = f'{node.label}: its form "{name}" is not deployed. Deploy the .form file before it is needed.'
            yield Problem("warning", node.id, node.line, text, file.document.file)


def _derive_again(work: UnitOfWork, names: set[str], after: int) -> int | None:
    """The new version may derive other keys from messages that are already here, or start with them."""
    work.changed([])
    page = messages.outdated(work.tx, names, after, DERIVED_AT_ONCE)
    for message in page:
        catalog = work.tx.catalog
        if messages.derive_again(work.tx, message) and (
            start_points := catalog.start_points(Kind.MESSAGE, message.name)
        ):
            deployed = max(catalog.deployment_of(each.deployed) for each in start_points)
            if deployed > message.moment:
                start_queues.give_turn(work.tx, message.seq, deployed.following)
    return page[-1].seq if len(page) == DERIVED_AT_ONCE else None
