"""The hooks, with the calls that are owed to each."""

from typing import Any, get_args

from fastapi import APIRouter, Response

from orchestrator.identity import Role
from orchestrator.records import HookEvent
from orchestrator.web.access.roles import needs
from orchestrator.web.console.pages import ViewDep

router = APIRouter()


@router.get("/hooks")
@needs(Role.VIEWER)
def page(view: ViewDep) -> Response:
    return view.show("hooks.html", hooks=view.backend.client.hooks(), events=get_args(HookEvent))


@router.post("/hooks")
@needs(Role.ADMIN)
def change(view: ViewDep) -> Response:
    client = view.backend.client
    hook: dict[str, Any] = {
        name: (text or "").strip() or None for name, text in view.fields("event", "task", "process_id").items()
    }
    return view.run_action(
        {"add_hook": lambda _: client.add_hook(**hook), "remove_hook": lambda _: client.remove_hook(**hook)}, page
    )
