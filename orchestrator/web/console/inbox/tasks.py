"""The inbox, and the page of one user task."""

from contextlib import suppress
from functools import cache, partial

from fastapi import APIRouter, Response

from orchestrator.errors import Forbidden, InvalidInput, NotFound
from orchestrator.identity import ANONYMOUS, Role
from orchestrator.models.access import audit
from orchestrator.queries import tasks_offered_to
from orchestrator.service import forms
from orchestrator.web.access.roles import needs
from orchestrator.web.console import notices
from orchestrator.web.console.formatting import link
from orchestrator.web.console.inbox.answers import Sent
from orchestrator.web.console.inbox.filling_in import REDRAWING, FillingIn
from orchestrator.web.console.pages import View, ViewDep

router = APIRouter()


@router.get("/inbox")
@needs(Role.WORKER)
def inbox(view: ViewDep) -> Response:
    client, person = view.backend.client, view.identity
    assert person is not None
    only = view.filters("business_key")
    lists = {"mine": client.tasks(assignee=person.name, **only), "groups": tasks_offered_to(client, person, **only)}
    if view.may(Role.OPERATOR):
        lists["all"] = client.tasks(**only)
    pages = {name: view.read_page(each, name) for name, each in lists.items()}
    return view.show("inbox.html", pages=pages, process_name=cache(partial(_process_name, view)))


@router.get("/task")
@needs(Role.VIEWER, Role.WORKER)
def task(view: ViewDep) -> Response:
    opened = _open(view)
    return _page(view, opened, _filling_in(view, opened)) if opened else _closed(view)


@router.post("/task")
@needs(Role.WORKER)
def act(view: ViewDep) -> Response:
    if (opened := _open(view)) is None:
        return _closed(view)
    form = _filling_in(view, opened)
    try:
        if address := _act(view, opened, form):
            return notices.redirect(view.request, address)
    except NotFound:
        return _closed(view)
    except (InvalidInput, Forbidden) as error:
        view.error, view.refusal_status = str(error), 403 if isinstance(error, Forbidden) else 400
        opened = _open(view) or opened
    return _page(view, opened, form)


def _act(view: View, opened: forms.OpenTask, form: FillingIn) -> str | None:
    """Returns where to go next, unless the same form is to be shown again."""
    client, action, person = view.backend.client, form.sent.action, view.identity
    assert person is not None
    if action in REDRAWING:
        return None
    if action == "complete":
        result = form.result()
        answers = {name: value for name, value in form.answers.items() if name in result}
        client.complete(view.id, forms.without_blanks(result) if opened.is_plain else answers)
        return link("/inbox", done=action)
    if action == "claim":
        client.claim(view.id, person.name)
        return None if form.sent.manifest else view.url(done=action)
    if action == "release":
        client.release(view.id)
        return link("/inbox", done=action)
    if action == "assign":
        client.assign(view.id, view.form.get("user", "").strip())
    elif action == "draft":
        client.save_draft(view.id, form.answers)
    else:
        raise InvalidInput("The form names no action that this page has.")
    return view.url(done=action)


def _open(view: View) -> forms.OpenTask | None:
    """None if it has ended, or is not for this person."""
    with suppress(Forbidden):
        return view.backend.read(partial(forms.open_task, waiter_id=view.id, identity=view.identity))
    return None


def _filling_in(view: View, opened: forms.OpenTask) -> FillingIn:
    return FillingIn(view, opened.form, opened.waiter.variables or {}, opened.waiter.draft)


def _page(view: View, opened: forms.OpenTask, form: FillingIn) -> Response:
    waiter = opened.waiter
    if form.sent.action == "claim" and not view.error:
        waiter = (_open(view) or opened).waiter
    asked = {each.component.path[0] for each in form.filled.parts if each.component.path}
    facts = {name: each for name, each in (waiter.variables or {}).items() if opened.is_plain and name not in asked}
    process_name = _process_name(view, waiter.process_id)
    return view.show("task.html", task=waiter, form=form, facts=facts, process_name=process_name)


def _closed(view: View) -> Response:
    view.error, view.refusal_status = why_closed(view, view.id), 409 if view.form else 404
    return view.show("task_closed.html", typed=Sent(view.form).typed())


def why_closed(view: View, waiter_id: str) -> str:
    actor = view.backend.read(partial(audit.who_completed, waiter_id=waiter_id))
    if actor is None:
        return "This task is not open to you. It has gone to somebody else, or the process has moved on."
    return "Completed already." if actor == ANONYMOUS.name else f"Completed already, by {actor}."


def _process_name(view: View, process_id: str) -> str:
    return view.backend.element_names(process_id).get(process_id, "")
