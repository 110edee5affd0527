"""A form that is sent after its session has ended, or its server has restarted, does nothing and loses nothing.

Its page is shown again with what was typed. If the person has to sign in first, the sign-in form carries the fields in
its own field `kept`, and a 307 redirect then brings them back to their page.
"""

from urllib.parse import parse_qsl

from fastapi import Request

from orchestrator.errors import InvalidInput

NOTHING_DONE = (
    "Nothing was done, because the form was out of date. What you typed is kept. Check it, and send it again."
)

MOST_FIELDS = 10_000  # A form with a long list has many.

_NOT_TYPED = ("form_token", "form_id", "action", "target", "instance", "prefilled")


class OutOfDate(Exception):
    """The form lacks the token of the present session."""


def parse_fields(encoded: bytes) -> dict[str, str]:
    try:
        return dict(parse_qsl(encoded.decode("ascii"), errors="surrogatepass", max_num_fields=MOST_FIELDS))
    except ValueError:
        raise InvalidInput("The form or address cannot be read.") from None


def keep(request: Request, body: bytes) -> None:
    form = parse_fields(body)
    if "form_token" not in form and "wanted" in form:  # It is the sign-in form.
        form = parse_fields(form.get("kept", "").encode(errors="replace"))
    keep_fields(request, form)


def keep_fields(request: Request, form: dict[str, str]) -> None:
    request.scope["kept_form"] = {name: value for name, value in form.items() if name != "form_token"}


def kept(request: Request) -> dict[str, str] | None:
    form: dict[str, str] | None = request.scope.get("kept_form")
    return form


def typed(request: Request) -> dict[str, str]:
    fields = (kept(request) or {}).items()
    return {name.removeprefix("field:"): value for name, value in fields if name not in _NOT_TYPED}
