"""One message: its fate, who nearly got it, and the form that replays it."""

import json
import re
from typing import Any

from fastapi import APIRouter, Response

from orchestrator.errors import InvalidInput
from orchestrator.identity import Role
from orchestrator.web.access.roles import needs
from orchestrator.web.api.parameters import span
from orchestrator.web.console.formatting import LONGEST_VALUE, link
from orchestrator.web.console.pages import View, ViewDep
from orchestrator.web.serialization import as_bytes, as_json

router = APIRouter()

_ADDRESS = ("name", "key", "business_key", "instance_id")
_AUDITED_AS = ("send", "send_many", "replay")


@router.get("/message")
@needs(Role.VIEWER)
def page(view: ViewDep) -> Response:
    client = view.backend.client
    message, explanation = client.message(view.id), client.explain(view.id)
    repairable = {str(n): each for n, each in enumerate(explanation.near_misses, 1) if each.changes is not None}
    # A guess fills in the form only on request, because it could send the message to the wrong instance.
    chosen = repairable.get(view.query.get("miss", "1" if all(each.close for each in repairable.values()) else ""))
    changes = (chosen and chosen.changes) or {}
    prefilled = {name: getattr(message, name) or "" for name in _ADDRESS} | changes
    payload = as_json(message.payload, 2)
    return view.show(
        "message.html",
        message=message,
        explanation=explanation,
        audited=[each for each in client.audit(target=message.id).page().items if each.action in _AUDITED_AS],
        replayable=message.state not in ("delivered", "replayed") and not message.receivers,
        chosen=chosen,
        changes=changes,
        prefilled=view.form.get("prefilled") or json.dumps(prefilled),
        typed=view.form or prefilled | {"payload": payload if len(payload) <= LONGEST_VALUE else ""},
    )


@router.post("/message")
@needs(Role.OPERATOR)
def replay(view: ViewDep) -> Response:
    return view.run_action({"replay": _replay}, page)


def _replay(view: View) -> str:
    client, form = view.backend.client, view.form
    original, prefilled = client.message(view.id), view.json_field("prefilled") or {}
    if not isinstance(prefilled, dict):
        raise InvalidInput("The form cannot be read.")
    changes: dict[str, Any] = {}
    for name in _ADDRESS:
        typed, offered = form.get(name, ""), str(prefilled.get(name, ""))
        value = (offered if typed == _as_submitted(offered) else typed) or None
        if value != getattr(original, name):
            changes[name] = value
    payload = view.json_field("payload")
    if payload is not None and as_json(payload) != as_json(original.payload):  # As text, because true == 1.
        changes["payload"] = payload
    optional = {"ttl": span(form.get("ttl", "").strip()), "on_many": form.get("on_many")}
    changes |= {name: value for name, value in optional.items() if value not in (None, "")}
    return link("/message", id=client.replay(original.id, **changes), done="replay")


def _as_submitted(text: str) -> str:
    """What a browser submits for a field with this text. It drops line breaks, which must not count as an edit."""
    return as_bytes(re.sub("[\r\n]", "", text).replace("\0", "\ufffd")).decode()
