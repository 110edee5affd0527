"""Finding the form of a user task or of a process's start, and checking answers against it."""

import logging
from dataclasses import dataclass

from orchestrator import records, values
from orchestrator.bpmn.definitions import StartEvent, UserTask
from orchestrator.bpmn.task_outputs import plain_form
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.state.entities import Kind, Waiter
from orchestrator.engine.state.frames import Variables
from orchestrator.expressions import Environment
from orchestrator.forms.definitions import Form
from orchestrator.forms.filling import fill
from orchestrator.forms.templates import as_text, value_of
from orchestrator.forms.validation import is_empty
from orchestrator.identity import Identity, Role
from orchestrator.models.instances import trees
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages.addresses import parse_public_id
from orchestrator.models.queries.listings import Listing
from orchestrator.models.transaction import Transaction
from orchestrator.service.access.user_tasks import require_may_see
from orchestrator.values import Document

log = logging.getLogger("orchestrator")


@dataclass(frozen=True, slots=True)
class OpenTask:
    waiter: records.Waiter
    form: Form
    is_plain: bool  # The model gives it no form.


def environment_of(tx: Transaction) -> Environment:
    return Environment(tx.now, tx.settings.zone, tx.settings.limits)


def open_task(tx: Transaction, waiter_id: str, identity: Identity | None) -> OpenTask | None:
    """None if it is not open. Raises `Forbidden`."""
    place = parse_public_id(waiter_id)
    tree = trees.view(tx, [place[0]]).get(place[0]) if place else None
    waiter = tree.waiter(place[1]) if tree and place else None
    if tree is None or waiter is None or waiter.kind is not Kind.USER_TASK:
        return None
    require_may_see(identity, waiter, waiter_id)
    record = Listing(tx, decimals=True).waiter(tree, waiter)
    if form := _task_form(tx, tree, waiter):
        return OpenTask(record, form, is_plain=False)
    process = tree.instance(waiter.instance).deployed.process
    return OpenTask(record, plain_form(process, _node(tree, waiter), record.variables or {}), is_plain=True)


def task_result(
    tx: Transaction, tree: StoredTree, waiter: Waiter, answers: Document, identity: Identity | None
) -> Document:
    """What completing a job or user task with these answers writes. Raises `InvalidForm`.

    Without a form, a worker has the plain fields. Whoever may set variables anyway may write any.
    """
    if waiter.kind is not Kind.USER_TASK:
        return answers
    own, variables = _task_form(tx, tree, waiter), Variables(tree, tree.track(waiter.track))
    if own is None and (identity is None or identity.has(Role.OPERATOR)):
        return answers
    form = own or plain_form(tree.instance(waiter.instance).deployed.process, _node(tree, waiter), variables)
    result = fill(form, variables, answers, environment_of(tx)).valid_result()
    result = result if own else without_blanks(result)
    if ignored := sorted(answers.keys() - result.keys()):
        log.warning('Form "%s" has no open field for %s, so that was not written.', form.id, ascii(ignored)[:200])
    return values.checked(result, "The form's result", tx.settings.limits)


def without_blanks(result: Document) -> Document:
    """A plain field may stand for a variable that something else gives later."""
    return {name: value for name, value in result.items() if not is_empty(value)}


def start_event(deployed: DeployedProcess) -> StartEvent | None:
    """The plain start event, if that has or names a form."""
    starts = (deployed.process.nodes[each] for each in deployed.process.contents.start_ids)
    return next((each for each in starts if isinstance(each, StartEvent) and (each.form or each.form_reference)), None)


def start_form(tx: Transaction, deployed: DeployedProcess) -> Form | None:
    if (start := start_event(deployed)) is None or (reference := start.form_reference) is None:
        return start.form if start else None
    form_id = as_text(value_of(reference.form_id, {}, environment_of(tx)))
    key = tx.catalog.find_form(form_id, reference, deployed.resource)
    return None if key is None else tx.catalog.form(key)


def start_variables(tx: Transaction, deployed: DeployedProcess, variables: Document) -> Document:
    """Whoever may start a process may give it any variable, so those that its form has no field for are kept."""
    if (form := start_form(tx, deployed)) is None:
        return variables
    result = fill(form, variables, variables, environment_of(tx)).valid_result()
    return values.checked(variables | result, "The form's result", tx.settings.limits)


def _node(tree: StoredTree, waiter: Waiter) -> UserTask:
    node = tree.instance(waiter.instance).deployed.process.nodes[waiter.element_id]
    assert isinstance(node, UserTask)
    return node


def _task_form(tx: Transaction, tree: StoredTree, waiter: Waiter) -> Form | None:
    key = waiter.state.user_task.form
    return _node(tree, waiter).form if key is None else tx.catalog.form(key)
