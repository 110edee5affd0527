"""Watching and stopping batches."""

from typing import Any, cast

from fastapi import APIRouter, Response

from orchestrator.identity import Role
from orchestrator.models.batches.batches import BatchState, ItemState
from orchestrator.service.batches.kinds import KINDS
from orchestrator.web.access.roles import needs
from orchestrator.web.console.pages import ViewDep

router = APIRouter()


@router.get("/batches")
@needs(Role.VIEWER)
def batches(view: ViewDep) -> Response:
    page = view.page_of(lambda: view.backend.client.batches(**view.filters("state")), newest_first=True)
    return view.show("batches.html", page=page, states=list(BatchState))


@router.get("/batch")
@needs(Role.VIEWER)
def page(view: ViewDep) -> Response:
    client = view.backend.client
    batch = client.batch(view.id)
    state = view.query.get("items", ItemState.FAILED if batch.failed else None)
    return view.show(
        "batch.html",
        batch=batch,
        noun=KINDS[batch.operation].noun if batch.operation in KINDS else "item",
        item_state=state,
        item_states=list(ItemState),
        page=view.page_of(lambda: client.batch_items(batch.id, cast(Any, state)), newest_first=False),
    )


@router.post("/batch")
@needs(Role.OPERATOR)
def stop(view: ViewDep) -> Response:
    return view.run_action({"stop_batch": lambda _: view.backend.client.stop_batch(view.id)}, page)
