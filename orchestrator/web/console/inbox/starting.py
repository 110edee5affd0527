"""Starting a process with its start form."""

from functools import partial

from fastapi import APIRouter, Response

from orchestrator.errors import InvalidInput, NotFound
from orchestrator.forms.definitions import Form
from orchestrator.forms.templates import label_for
from orchestrator.identity import Role
from orchestrator.models.transaction import Transaction
from orchestrator.service import forms
from orchestrator.web.access.roles import needs
from orchestrator.web.console import notices
from orchestrator.web.console.formatting import link
from orchestrator.web.console.inbox.filling_in import REDRAWING, FillingIn
from orchestrator.web.console.pages import View, ViewDep

router = APIRouter()


@router.get("/start")
@needs(Role.SENDER)
def start_page(view: ViewDep) -> Response:
    if "id" in view.query:
        return _page(view, *_filling_in(view))
    ids = [each.id for each in view.backend.client.processes()]
    found = view.backend.read(lambda tx: {each: _start_of(tx, each) for each in ids})
    return view.show("start_list.html", names=sorted((start[0], each) for each, start in found.items() if start))


@router.post("/start")
@needs(Role.SENDER)
def start(view: ViewDep) -> Response:
    name, form = _filling_in(view)
    if form.sent.action not in REDRAWING:
        try:
            view.backend.client.start(view.id, form.result(), instance_id=view.form_id())
            return notices.redirect(view.request, link("/start", done="start"))
        except InvalidInput as error:
            view.error = str(error)
    return _page(view, name, form)


def _start_of(tx: Transaction, process_id: str) -> tuple[str, Form] | None:
    deployed = tx.catalog.find_process(process_id)
    form = deployed and forms.start_form(tx, deployed)
    return (deployed.process.name or label_for(process_id), form) if deployed and form else None


def _filling_in(view: View) -> tuple[str, FillingIn]:
    if (found := view.backend.read(partial(_start_of, process_id=view.id))) is None:
        raise NotFound("There is no such process with a start form.")
    return found[0], FillingIn(view, found[1], {}, None)


def _page(view: View, name: str, form: FillingIn) -> Response:
    return view.show("start.html", name=name, form=form)
