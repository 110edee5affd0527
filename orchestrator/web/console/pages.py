"""A request to the console, with its query and form, and the rendering of its page."""

from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.resources import files
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl
from uuid import UUID, uuid4, uuid5

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from orchestrator import values
from orchestrator.errors import InvalidInput, NotFound
from orchestrator.queries import Page, Results
from orchestrator.web.backend import Backend, BackendDep
from orchestrator.web.console import formatting
from orchestrator.web.console.formatting import link
from orchestrator.web.credentials import SESSION_COOKIE
from orchestrator.web.errors import HttpError
from orchestrator.web.guards import SAFE_METHODS
from orchestrator.web.serialization import as_bytes
from orchestrator.wording import counted

T = TypeVar("T")

PAGE_SIZE = 50
_FORMS = UUID(int=0)  # The namespace of their ids. The field `form_id` makes the content of each form unique.

# Both are part of every page, so that the sign-in page loads no file that needs the token.
_STATIC = files("orchestrator.web.console") / "static"
_STYLE = "".join((_STATIC / name).read_text("utf-8") for name in ("foundations.css", "components.css"))
_SCRIPT = (_STATIC / "live.js").read_text("utf-8")
STYLE_SOURCE, SCRIPT_SOURCE = (
    f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'" for text in (_STYLE, _SCRIPT)
)

# A redirect gives only the key, so that a crafted link cannot put its own text on the page.
_NOTICES = {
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
    "complete": "The task was completed.",
}

_templates = Environment(
    loader=PackageLoader("orchestrator.web.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update({each.__name__: each for each in formatting.FILTERS})
_templates.globals.update(link=link, counted=counted, new_id=uuid4, style=Markup(_STYLE), script=Markup(_SCRIPT))


@dataclass
class View:
    """One request for a page."""

    request: Request
    backend: Backend
    query: dict[str, str] = field(default_factory=dict)  # Without the fields that were left empty.
    form: dict[str, str] = field(default_factory=dict)
    error: str | None = None  # Why the form, or a filter, was refused.

    @property
    def session(self) -> str:
        return self.request.cookies.get(SESSION_COOKIE, "")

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
            return query().page(self.query.get("cursor"), PAGE_SIZE, newest_first=newest_first)
        except InvalidInput as error:
            self.error = str(error)
            return Page([], None)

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
            return RedirectResponse(actions[name](self) or self.url(done=name), 303)
        except (InvalidInput, NotFound) as error:
            self.error = str(error)
        return page(self)

    def show(self, template: str, **context: object) -> Response:
        return self.render(template, 400 if self.error else 200, None, now=self.backend.now(), **context)

    def render(
        self, template: str, status: int, headers: Mapping[str, str] | None = None, **context: object
    ) -> Response:
        """A page that needs no database."""
        credentials = self.backend.credentials
        text = _templates.get_template(template).render(
            view=self,
            zone=self.backend.settings.zone,
            notice=_NOTICES.get(self.query.get("done", "")),
            signed_in=credentials.required and credentials.is_session(self.session),
            form_token=credentials.form_token(self.session),
            **context,
        )
        return HTMLResponse(as_bytes(text), status, headers)


def parse_fields(encoded: bytes) -> dict[str, str]:
    try:
        return dict(parse_qsl(encoded.decode("ascii"), errors="surrogatepass", max_num_fields=50))
    except ValueError:
        raise InvalidInput("The form or address cannot be read.") from None


async def _view_of(request: Request, backend: BackendDep) -> View:
    view = View(request, backend, parse_fields(request.scope["query_string"]))
    if request.method not in SAFE_METHODS:
        view.form = parse_fields(await request.body())
        if not backend.credentials.is_form_token(view.form.get("form_token", ""), view.session):
            raise HttpError(403, "forbidden", "The form is out of date. Go back, reload the page and try again.")
    return view


ViewDep = Annotated[View, Depends(_view_of)]
