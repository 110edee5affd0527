"""A request to the console, with its query and form, and the rendering of its page."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from importlib.resources import files
from typing import Annotated, Any, TypeVar
from uuid import UUID, uuid4, uuid5

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from orchestrator import values
from orchestrator.errors import Forbidden, InvalidInput, NotFound
from orchestrator.forms.templates import as_text, label_for
from orchestrator.identity import ANONYMOUS, Identity
from orchestrator.models.queries import listings
from orchestrator.queries import Page, Results, total_of
from orchestrator.web.access.roles import identity_of
from orchestrator.web.backend import Backend, BackendDep
from orchestrator.web.console import formatting, kept_forms, notices, typed_values
from orchestrator.web.console.formatting import link
from orchestrator.web.console.kept_forms import parse_fields
from orchestrator.web.guards import SAFE_METHODS
from orchestrator.web.serialization import as_bytes
from orchestrator.wording import counted

T = TypeVar("T")

PAGE_SIZE = 50
MOST_COUNTED = 100_000
_FORMS = UUID(int=0)  # The namespace of their ids. The field `form_id` makes the content of each form unique.

# Both are part of every page, so that the sign-in page loads no file that needs the token.
_STATIC = files("orchestrator.web.console") / "static"
_STYLE = "".join((_STATIC / name).read_text("utf-8") for name in ("foundations.css", "components.css", "inbox.css"))
_SCRIPT = "".join((_STATIC / name).read_text("utf-8") for name in ("forms.js", "updating.js", "live.js"))
STYLE_SOURCE, SCRIPT_SOURCE = (
    f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'" for text in (_STYLE, _SCRIPT)
)

_NOTICES = {
    "erase": "The instance was erased.",
    "add_hook": "The hook was added.",
    "remove_hook": "The hook was removed.",
    "replay": "The message was replayed. This is its copy.",
    "retry": "The track was resumed.",
    "cancel": "The instance was cancelled.",
    "compensate": "The instance ends when its completed steps have been undone.",
    "skip": "It was skipped.",
    "move": "The track was moved.",
    "suspend": "The instance was suspended.",
    "resume": "The instance was resumed.",
    "cancel_iteration": "The iteration was cancelled.",
    "set_variables": "The variables were set.",
    "reschedule": "The timer was moved.",
    "fire": "The timer was made due.",
    "rekey": "The key was evaluated again.",
    "stop_batch": "The batch has ended.",
    "revoke_token": "The token was revoked.",
    "complete": "The task was completed.",
    "claim": "You have claimed the task.",
    "release": "The task was released.",
    "assign": "The task was assigned.",
    "draft": "Your draft was saved.",
    "start": "The process was started.",
}

_templates = Environment(
    loader=PackageLoader("orchestrator.web.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update({each.__name__: each for each in (*formatting.FILTERS, as_text, label_for)})
_templates.globals.update(
    most_counted=MOST_COUNTED, link=link, counted=counted, new_id=uuid4, style=Markup(_STYLE), script=Markup(_SCRIPT)
)


@dataclass(frozen=True, slots=True)
class Place:
    """Where a page lies in its list."""

    total: int | None  # Up to `MOST_COUNTED`.
    previous: str | None  # The cursor of the page before it, which is empty for the first.


@dataclass
class View:
    """One request for a page."""

    request: Request
    backend: Backend
    query: dict[str, str] = field(default_factory=dict)  # Without the fields that were left empty.
    form: dict[str, str] = field(default_factory=dict)
    error: str | None = None  # Why the form, or a filter, was refused.
    refusal_status: int = 400
    places: dict[str, Place] = field(default_factory=dict)  # Of the lists that were read, by their cursor's name.

    @property
    def identity(self) -> Identity | None:
        return identity_of(self.request)

    def may(self, role: str) -> bool:
        """For leaving out what would be refused anyway."""
        return self.identity is not None and self.identity.has(role)

    @property
    def id(self) -> str:
        if "id" not in self.query:
            raise InvalidInput("The address needs an id.")
        return self.query["id"]

    def filters(self, *names: str) -> dict[str, Any]:
        return {name: self.query.get(name) for name in names}

    def fields(self, *names: str) -> dict[str, Any]:
        return {name: self.form.get(name) for name in names}

    def form_id(self) -> str:
        """The id for what a form starts. It is the same if the form is sent twice with the same content."""
        return str(uuid5(_FORMS, ascii((self.query, self.form))))

    def page_of(self, query: Callable[[], Results[T]], *, newest_first: bool) -> Page[T]:
        """A filter that cannot be used is shown with its reason, above no rows."""
        try:
            return self.read_page(query(), "cursor", newest_first=newest_first)
        except InvalidInput as error:
            self.error = typed_values.in_form_words(error)
            return Page([], None)

    def read_page(self, found: Results[T], parameter: str, *, newest_first: bool = False) -> Page[T]:
        cursor, previous = self.query.get(parameter), None
        page = found.page(cursor, PAGE_SIZE, newest_first=newest_first)
        if cursor and int(cursor):  # Backwards from the last row of the page before, to the row before that page.
            beside = str(int(cursor) + (-1 if newest_first else 1))
            previous = found.page(beside, PAGE_SIZE + 1, newest_first=not newest_first).next or ""
        total = total_of(found, MOST_COUNTED) if cursor or page.next else len(page.items)
        self.places[parameter] = Place(total, previous)
        return page

    def business_keys(self, instance_ids: Iterable[str | None]) -> dict[str, str]:
        wanted = list(filter(None, instance_ids))
        return self.backend.read(lambda tx: listings.business_keys(tx, wanted)) if wanted else {}

    def time_field(self, name: str) -> datetime:
        return typed_values.time(self.form.get(name, "now"), self.backend.now(), self.backend.settings.zone)

    def url(self, **changes: object) -> str:
        """This page's address, with some of its query changed."""
        query: dict[str, object] = {**self.query, "done": None, **changes}
        return link(self.request.scope["path"], **query)

    def json_field(self, name: str) -> Any:
        """The JSON typed into a field, or None if that is empty."""
        text = self.form.get(name, "")
        return values.parse(text, f"The {name} field", self.backend.settings.limits) if text.strip() else None

    def run_action(
        self, actions: Mapping[str, Callable[["View"], str | None]], page: Callable[["View"], Response]
    ) -> Response:
        """Run the form's action and redirect. If the action is refused, show the page again with the reason."""
        if (name := self.form.get("action", "")) not in actions:
            raise InvalidInput("The form names no action that this page has.")
        try:
            return notices.redirect(self.request, actions[name](self) or self.url(done=name))
        except (InvalidInput, NotFound, Forbidden) as error:
            self.error, self.refusal_status = (
                typed_values.in_form_words(error),
                403 if isinstance(error, Forbidden) else 400,
            )
        response = page(self)
        if b" data-returned>" not in response.body:  # The page has lost the form, as when its instance has ended.
            kept_forms.keep_fields(self.request, self.form)
            return page(self)
        return response

    def show(self, template: str, **context: object) -> Response:
        return self.render(
            template, self.refusal_status if self.error else 200, None, now=self.backend.now(), **context
        )

    def render(
        self, template: str, status: int, headers: Mapping[str, str] | None = None, **context: object
    ) -> Response:
        """A page that needs no database."""
        done = key if notices.is_due(self.request, key := self.query.get("done", "")) else ""
        text = _templates.get_template(template).render(
            view=self,
            zone=self.backend.settings.zone,
            notice=_NOTICES.get(done),
            nothing_done=notices.NOTHING_DONE.get(done),
            signed_in=self.identity not in (None, ANONYMOUS),
            form_token=self.backend.credentials.form_token(self.request),
            typed_before=kept_forms.typed(self.request),
            **context,
        )
        response = HTMLResponse(as_bytes(text), status, headers)
        if done in _NOTICES or done in notices.NOTHING_DONE:
            notices.mark_shown(response, done)
        return response


async def _view_of(request: Request, backend: BackendDep) -> View:
    view = View(request, backend, parse_fields(request.scope["query_string"]))
    if request.method not in SAFE_METHODS:
        view.form = parse_fields(await request.body())
        if not backend.credentials.is_form_token(request, view.form.get("form_token", "")):
            raise kept_forms.OutOfDate
        view.backend = backend.through(backend.client.acting_as(reason=view.form.get("reason", "").strip()))
    elif (kept := kept_forms.kept(request)) is not None:
        view.form, view.error, view.refusal_status = kept, kept_forms.NOTHING_DONE, 403
    return view


ViewDep = Annotated[View, Depends(_view_of)]
