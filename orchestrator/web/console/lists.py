"""The pages that list, filter and page: instances, waiters, messages, incidents and user tasks."""

from fastapi import APIRouter, Response

from orchestrator.engine.state import InstanceState, Kind
from orchestrator.models.messages import State
from orchestrator.web.api.arguments import span
from orchestrator.web.console.visits import TheVisit, Visit

router = APIRouter()


@router.get("/instances")
def instances(visit: TheVisit) -> Response:
    client, filters = visit.backend.client, visit.filters("process_id", "state", "business_key")
    page = visit.page_of(lambda: client.instances(**filters), newest_first=True)
    return visit.show("instances.html", page=page, states=list(InstanceState), processes=_process_ids(visit))


@router.get("/waiters")
def waiters(visit: TheVisit) -> Response:
    filters = visit.filters("instance_id", "process_id", "kind", "name", "key")
    older_than = span(visit.query.get("older_than"))
    page = visit.page_of(lambda: visit.backend.client.waiters(**filters, older_than=older_than), newest_first=False)
    return visit.show("waiters.html", page=page, kinds=list(Kind), processes=_process_ids(visit))


@router.get("/messages")
def messages(visit: TheVisit) -> Response:
    filters = visit.filters("name", "state", "key")
    page = visit.page_of(lambda: visit.backend.client.messages(**filters), newest_first=True)
    return visit.show("messages.html", page=page, states=list(State))


@router.get("/incidents")
def incidents(visit: TheVisit) -> Response:
    filters = visit.filters("instance_id", "code")
    page = visit.page_of(lambda: visit.backend.client.incidents(**filters), newest_first=True)
    return visit.show("incidents.html", page=page, codes=list(visit.backend.census().incidents))


@router.post("/incidents")
def retry(visit: TheVisit) -> Response:
    return visit.act({"retry": lambda _: visit.backend.client.retry(visit.form.get("target", ""))}, incidents)


@router.get("/tasks")
def user_tasks(visit: TheVisit) -> Response:
    filters = visit.filters("instance_id", "process_id", "name")
    page = visit.page_of(lambda: visit.backend.client.waiters(kind="user_task", **filters), newest_first=False)
    return visit.show("tasks.html", page=page, processes=_process_ids(visit))


@router.post("/tasks")
def complete(visit: TheVisit) -> Response:
    def action(_: Visit) -> None:
        visit.backend.client.complete(visit.form.get("target", ""), visit.document("variables"))

    return visit.act({"complete": action}, user_tasks)


def _process_ids(visit: Visit) -> list[str]:
    """Suggestions for a filter, which also takes any other."""
    return sorted(each.id for each in visit.backend.client.processes().page(None, 200).items)
