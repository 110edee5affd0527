"""The pages that list, filter and page: instances, waiters, messages, incidents and user tasks."""

from fastapi import APIRouter, Response

from orchestrator.engine.state.entities import InstanceState, Kind
from orchestrator.errors import NotFound
from orchestrator.identity import Role
from orchestrator.models.messages.messages import State
from orchestrator.web.access.roles import needs
from orchestrator.web.console import bulk, typed_values
from orchestrator.web.console.formatting import link
from orchestrator.web.console.inbox.tasks import why_closed
from orchestrator.web.console.pages import View, ViewDep

router = APIRouter()


@router.get("/instances")
@needs(Role.VIEWER)
def instances(view: ViewDep) -> Response:
    client, filters = view.backend.client, view.filters("process_id", "version", "state", "business_key")
    filters |= view.filters("outcome", "key", "where")
    given = view.filters("suspended")
    suspended = {"yes": True, "no": False}.get(given["suspended"], given["suspended"])
    page = view.page_of(lambda: client.instances(**filters, suspended=suspended), newest_first=True)
    repairs = bulk.offered(view, filters | given)
    narrowed = any(filters[name] for name in ("outcome", "key", "where")) or filters["state"] not in (None, "active")
    if repairs and suspended is None and not narrowed and (process_id := filters["process_id"]):
        versions = {"from": filters["version"] or min((each.version for each in page.items), default=None)}
        migration = link("/migration", id=process_id, **versions, business_key=filters["business_key"])
        repairs.insert(0, ("Migrate instances", migration))
    return view.show(
        "instances.html",
        page_is_live=True,
        page=page,
        repairs=repairs,
        states=list(InstanceState),
        processes=_process_ids(view),
    )


@router.get("/waiters")
@needs(Role.VIEWER)
def waiters(view: ViewDep) -> Response:
    filters = view.filters("instance_id", "process_id", "element_id", "kind", "name", "key", "business_key")
    older_than = typed_values.duration(view.query.get("older_than"))
    page = view.page_of(lambda: view.backend.client.waiters(**filters, older_than=older_than), newest_first=False)
    repairs = bulk.offered(view, filters | view.filters("older_than"))
    return view.show(
        "waiters.html", page_is_live=True, page=page, repairs=repairs, kinds=list(Kind), processes=_process_ids(view)
    )


@router.get("/messages")
@needs(Role.VIEWER)
def messages(view: ViewDep) -> Response:
    filters = view.filters("name", "state", "key", "business_key", "instance_id")
    page = view.page_of(lambda: view.backend.client.messages(**filters), newest_first=True)
    return view.show(
        "messages.html", page_is_live=True, page=page, repairs=bulk.offered(view, filters), states=list(State)
    )


@router.get("/incidents")
@needs(Role.VIEWER)
def incidents(view: ViewDep) -> Response:
    filters = view.filters("instance_id", "process_id", "element_id", "code", "business_key")
    page = view.page_of(lambda: view.backend.client.incidents(**filters), newest_first=True)
    return view.show(
        "incidents.html",
        page_is_live=True,
        page=page,
        repairs=bulk.offered(view, filters),
        processes=_process_ids(view),
        codes=list(view.backend.census().incidents),
    )


@router.post("/incidents")
@needs(Role.OPERATOR)
def retry(view: ViewDep) -> Response:
    return view.run_action({"retry": lambda _: view.backend.client.retry(view.form.get("target", ""))}, incidents)


@router.get("/tasks")
@needs(Role.VIEWER)
def user_tasks(view: ViewDep) -> Response:
    filters = view.filters("instance_id", "process_id", "name", "business_key")
    page = view.page_of(lambda: view.backend.client.waiters(kind="user_task", **filters), newest_first=False)
    return view.show("tasks.html", page=page, processes=_process_ids(view))


@router.post("/tasks")
@needs(Role.OPERATOR)
def complete(view: ViewDep) -> Response:
    def action(_: View) -> None:
        waiter_id = view.form.get("target", "")
        try:
            view.backend.client.complete(waiter_id, view.json_field("variables"))
        except NotFound:
            view.request.scope["kept_form"] = view.form  # The list no longer has its form.
            raise NotFound(why_closed(view, waiter_id)) from None

    return view.run_action({"complete": action}, user_tasks)


def _process_ids(view: View) -> list[str]:
    """Suggestions for a filter, which also takes any other."""
    if not view.may(Role.VIEWER):
        return []
    return sorted(each.id for each in view.backend.client.processes().page(None, 200).items)
