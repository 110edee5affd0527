"""One message: its fate, who nearly got it, and the form that replays it."""

import json
import re
from typing import Any

from fastapi import APIRouter, Response

from orchestrator.errors import InvalidInput
from orchestrator.web.api.arguments import span
from orchestrator.web.console.lettering import LONGEST_VALUE, link
from orchestrator.web.console.visits import TheVisit, Visit
from orchestrator.web.documents import as_bytes, as_json

router = APIRouter()

_ADDRESS = ("name", "key", "business_key", "instance_id")


@router.get("/message")
def page(visit: TheVisit) -> Response:
    client = visit.backend.client
    message, explanation = client.message(visit.id), client.explain(visit.id)
    mendable = {str(n): each for n, each in enumerate(explanation.near_misses, 1) if each.changes is not None}
    # A mere guess goes into the form only when it is asked for: it would feed the message to a stranger.
    chosen = mendable.get(visit.query.get("miss", "1" if all(each.close for each in mendable.values()) else ""))
    changes = (chosen and chosen.changes) or {}
    prefilled = {name: getattr(message, name) or "" for name in _ADDRESS} | changes
    payload = as_json(message.payload, 2)
    return visit.show(
        "message.html",
        message=message,
        explanation=explanation,
        replayable=message.state not in ("delivered", "replayed") and not message.receivers,
        chosen=chosen,
        changes=changes,
        prefilled=visit.form.get("prefilled") or json.dumps(prefilled),
        typed=visit.form or prefilled | {"payload": payload if len(payload) <= LONGEST_VALUE else ""},
    )


@router.post("/message")
def replay(visit: TheVisit) -> Response:
    return visit.act({"replay": _replay}, page)


def _replay(visit: Visit) -> str:
    client, form = visit.backend.client, visit.form
    original, prefilled = client.message(visit.id), visit.document("prefilled") or {}
    if not isinstance(prefilled, dict):
        raise InvalidInput("The form cannot be read.")
    changes: dict[str, Any] = {}
    for name in _ADDRESS:
        typed, offered = form.get(name, ""), str(prefilled.get(name, ""))
        value = (offered if typed == _as_a_field_returns(offered) else typed) or None
        if value != getattr(original, name):
            changes[name] = value
    payload = visit.document("payload")
    if payload is not None and as_json(payload) != as_json(original.payload):  # As text, because true == 1.
        changes["payload"] = payload
    optional = {"ttl": span(form.get("ttl", "").strip()), "on_many": form.get("on_many")}
    changes |= {name: value for name, value in optional.items() if value not in (None, "")}
    return link("/message", id=client.replay(original.id, **changes), done="replay")


def _as_a_field_returns(text: str) -> str:
    """A text field cannot hold every character, and one that was left alone must not change the key."""
    return as_bytes(re.sub("[\r\n]", "", text).replace("\0", "\ufffd")).decode()
