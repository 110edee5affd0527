"""Running a canvas. The model of its shape is deployed on first use, and found by its version tag from then on."""

from contextlib import suppress
from functools import partial

from orchestrator import tracing
from orchestrator.bpmn.definitions import is_canvas
from orchestrator.canvas.compiling import Canvas, Compiled, compiled
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.state.entities import Frame, InlineValue, Value
from orchestrator.errors import InvalidInput, ModelError, NotFound
from orchestrator.models.deployments import deployments
from orchestrator.models.store import Store
from orchestrator.models.transaction import Transaction
from orchestrator.service.deployment import deploy
from orchestrator.service.deployment.checking import Checked, examine
from orchestrator.service.messages import accept
from orchestrator.service.operations.requests import store_request
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.transactions import publish_nothing
from orchestrator.service.runtime.unit_of_work import UnitOfWork
from orchestrator.values import encode

LARGEST_INLINE = 4096  # Bytes of all of a canvas's arguments.


def run(
    dispatcher: Dispatcher,
    canvas: Canvas,
    name: str | None,
    business_key: str | None,
    instance_id: str,
    connection: object,
) -> str:
    process = compiled(canvas, name, dispatcher.store.settings)
    with tracing.request("start", process.process_id, process_id=process.process_id, instance_id=instance_id):
        _start(dispatcher, process, business_key, instance_id, connection)
    return instance_id


def _start(
    dispatcher: Dispatcher, process: Compiled, business_key: str | None, instance_id: str, connection: object
) -> None:
    store = dispatcher.store

    def start(work: UnitOfWork, deployed: DeployedProcess | None = None) -> None:
        deployed = deployed or _find(process, work.tx)
        accept.start_version(work, process.process_id, deployed, frame_for(process), business_key, instance_id)

    store.create_if_embedded()
    with suppress(NotFound):
        store_request(dispatcher, start, connection, one_statement=True)
        return
    if connection is not None and store.sqlite:  # The caller may hold the only write lock.
        store_request(_unaudited(store), partial(_add_version, process, _checked(process, store)), connection)
        store_request(dispatcher, start, connection)
    else:  # A deployment in the caller's transaction would hold up all others until that ends.
        store_request(dispatcher, partial(start, deployed=_deployed(store, process)), connection)


def frame_for(process: Compiled) -> Frame:
    """A call's arguments are one value. As a blob, it would cost the start and the job further queries."""
    kind = InlineValue if len(encode(process.variables)) <= LARGEST_INLINE else Value
    return {name: kind(value) for name, value in process.variables.items()}


def deploy_replacement(store: Store, caller: int, process: Compiled) -> None:
    """For a task that replaces itself. The caller's model does not say what it calls, so that is noted here."""
    called = _deployed(store, process)
    if called.catches and not store.peek(partial(deployments.is_known_call, caller=caller, called=called)):
        store.write(partial(deployments.add_call, caller=caller, called=called))


def _find(process: Compiled, tx: Transaction) -> DeployedProcess | None:
    return tx.catalog.find_process(process.process_id, tag=process.model.tag)


def _unaudited(store: Store) -> Dispatcher:
    """Deploying a canvas's model wakes nothing, and is not the change that the caller has asked for."""
    return Dispatcher(store, publish_nothing)


def _deployed(store: Store, process: Compiled) -> DeployedProcess:
    if (found := store.peek(partial(_find, process))) is None:
        _unaudited(store).transact(partial(_add_version, process, _checked(process, store)))
        found = store.peek(partial(_find, process))
    assert found is not None
    return found


def _checked(process: Compiled, store: Store) -> Checked:
    try:
        file = examine(process.model.content, store.settings.limits)
    except ModelError as error:
        raise InvalidInput(f"The canvas cannot run: {error}") from None
    if errors := [each.message for each in file.problems if each.severity == "error"]:
        raise InvalidInput(f"The canvas cannot run: {errors[0]}")
    return file


def _add_version(process: Compiled, file: Checked, work: UnitOfWork) -> None:
    tx = work.tx
    deployments.lock_catalog(tx)
    if deployments.earlier_version(tx, "process", process.process_id, file.document.digest):  # By another program.
        return
    latest = deployments.latest(tx, "process", process.process_id)
    if latest and not is_canvas(tx.catalog.process(latest.key).process):
        raise InvalidInput(f'name "{process.process_id}" is the id of a deployed process. Give the canvas another.')
    deploy.add_file(work, file, rollback=False)
