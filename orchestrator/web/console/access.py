"""The audit trail, and the named tokens."""

from fastapi import APIRouter, Response

from orchestrator import records
from orchestrator.errors import InvalidInput
from orchestrator.identity import Role
from orchestrator.web.access.roles import needs
from orchestrator.web.console.pages import View, ViewDep
from orchestrator.web.console.typed_values import in_form_words

router = APIRouter()


@router.get("/audit")
@needs(Role.VIEWER)
def audit(view: ViewDep) -> Response:
    filters = view.filters("instance_id", "actor", "action", "target")
    return view.show("audit.html", page=view.page_of(lambda: view.backend.client.audit(**filters), newest_first=True))


@router.get("/tokens")
@needs(Role.ADMIN)
def tokens(view: ViewDep) -> Response:
    return _page(view)


@router.post("/tokens")
@needs(Role.ADMIN)
def change(view: ViewDep) -> Response:
    client, form = view.backend.client, view.form
    if form.get("action") != "create_token":
        return view.run_action({"revoke_token": lambda _: client.revoke_token(form.get("target", ""))}, _page)
    groups = filter(None, (each.strip() for each in form.get("groups", "").split(",")))
    try:
        made = client.create_token(form.get("name", "").strip(), form.get("role", ""), groups)
    except InvalidInput as error:
        view.error = in_form_words(error)
        return _page(view)
    view.form = {}
    return _page(view, made)  # A redirect would have to store the secret, or put it in the address.


def _page(view: View, made: records.NewToken | None = None) -> Response:
    page = view.page_of(view.backend.client.tokens, newest_first=True)
    return view.show("tokens.html", page=page, made=made, roles=list(Role))
