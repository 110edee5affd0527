"""What needs attention, and the search across everything."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from orchestrator import records
from orchestrator.client import Client
from orchestrator.errors import NotFound
from orchestrator.identity import Role
from orchestrator.models.queries.statistics import MOST, Pile
from orchestrator.search import instances as instances_with
from orchestrator.service.diagnostics.health import ENGINE_TIMEOUT
from orchestrator.web.access.roles import needs
from orchestrator.web.console.formatting import link
from orchestrator.web.console.pages import ViewDep

T = TypeVar("T")

router = APIRouter()

PREVIEW_SIZE = 6
MISSED: tuple[records.MessageState, ...] = ("ambiguous", "failed", "rejected", "expired")


def newest_messages(
    client: Client, states: tuple[records.MessageState, ...], name: str | None = None
) -> list[records.Message]:
    pages = [client.messages(name, state).page(None, PREVIEW_SIZE, newest_first=True) for state in states]
    found = [each for page in pages for each in page.items]
    return sorted(found, key=lambda each: each.accepted_at, reverse=True)[:PREVIEW_SIZE]


@router.get("/")
@needs(Role.VIEWER)
def overview(view: ViewDep) -> Response:
    client, census = view.backend.client, view.backend.census()
    return view.show(
        "overview.html",
        page_is_live=True,
        census=census,
        most=MOST,
        timers_are_late=census.overdue_timers.age(census.vitals.at) > ENGINE_TIMEOUT,
        incident_count=sum(census.incidents.values(), Pile()).count,
        waiter_count=sum(census.waiters.values(), Pile()).count,
        missed={state: census.messages[state] for state in MISSED if census.messages[state]},
        deployed=bool(client.processes().page(None, 1).items),
        incidents=client.incidents().page(None, PREVIEW_SIZE, newest_first=True).items,
        messages=newest_messages(client, (*MISSED, "held")),
        waiters=client.waiters().page(None, PREVIEW_SIZE).items,
    )


@router.get("/search")
@needs(Role.VIEWER)
def search(view: ViewDep) -> Response:
    """It searches only indexed columns, so that it stays quick in a large store."""
    client, typed = view.backend.client, view.query.get("q", "")
    if not (text := typed.strip()):
        return RedirectResponse("/", 303)
    instances = _one(client.instance, text) + instances_with(client, text, PREVIEW_SIZE)
    instances = list({each.id: each for each in instances}.values())
    messages = _one(client.message, text)
    waiters = client.waiters(key=text).page(None, PREVIEW_SIZE).items
    keyed = client.messages(key=text).page(None, PREVIEW_SIZE, newest_first=True).items
    missed = [each for each in keyed if each.state != "delivered"]  # An instance's page shows those that it has had.
    messages = list({each.id: each for each in messages + (missed if len(instances) == 1 else keyed)}.values())
    if not instances:  # An instance's own page has the messages that are held for it.
        held = client.messages(state="held", business_key=text).page(None, PREVIEW_SIZE, newest_first=True).items
        messages += [each for each in held if each not in messages]
    if len(instances) == 1 and not messages and {each.instance_id for each in waiters} == {instances[0].id}:
        only = {} if text in (instances[0].id, instances[0].business_key) else {"key": text}
        return RedirectResponse(link("/instance", id=instances[0].id, **only) + ("#tracks" if only else ""), 303)
    if len(instances) + len(messages) == 1 and not waiters:
        return RedirectResponse(link("/instance" if instances else "/message", id=(instances or messages)[0].id), 303)
    return view.show("search.html", text=text, instances=instances, messages=messages, waiters=waiters)


def _one(find: Callable[[str], T], identifier: str) -> list[T]:
    with suppress(NotFound):
        return [find(identifier)]
    return []
