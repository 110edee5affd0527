"""One message: its fate, who nearly got it, and the form that replays it."""

import json
import re
from typing import Any

from fastapi import APIRouter, Response

from orchestrator import records
from orchestrator.errors import InvalidInput
from orchestrator.identity import Role
from orchestrator.web.access.roles import needs
from orchestrator.web.console import typed_values
from orchestrator.web.console.formatting import LONGEST_VALUE, link
from orchestrator.web.console.pages import View, ViewDep
from orchestrator.web.serialization import as_bytes, as_json

router = APIRouter()

RECEIVERS_SHOWN = 50

_ADDRESS = ("name", "key", "business_key", "instance_id")
_AUDITED_AS = ("send", "send_many", "replay")


@router.get("/message")
@needs(Role.VIEWER)
def page(view: ViewDep) -> Response:
    client = view.backend.client
    message, explanation = client.message(view.id), client.explain(view.id)
    chosen, changes = _chosen(view, explanation)
    prefilled = {name: getattr(message, name) or "" for name in _ADDRESS} | changes
    payload = as_json(message.payload, 2)
    return view.show(
        "message.html",
        message=message,
        explanation=explanation,
        audited=[each for each in client.audit(target=message.id).page().items if each.action in _AUDITED_AS],
        replayable=message.state not in ("delivered", "replayed") and not message.receivers,
        page_is_live=message.state not in ("delivered", "replayed"),
        business_keys=view.business_keys(message.receivers[:RECEIVERS_SHOWN]),
        receivers_shown=RECEIVERS_SHOWN,
        name_of=_name_of,
        chosen=chosen,
        changes=changes,
        prefilled=view.form.get("prefilled") or json.dumps(prefilled),
        typed=view.form or prefilled | {"payload": payload if len(payload) <= LONGEST_VALUE else ""},
    )


def _name_of(miss: records.NearMiss) -> str:
    return miss.waiter_id or f"start:{miss.element_id}"


def _chosen(view: View, explanation: records.Explanation) -> tuple[records.NearMiss | None, dict[str, str]]:
    """The miss whose changes fill in the form. A guess does so only on request, since it may be another order."""
    repairable = [each for each in explanation.near_misses if each.changes is not None]
    if "to" in view.query:
        if (miss := next((each for each in repairable if _name_of(each) == view.query["to"]), None)) is None:
            return None, {}
        # Its key may be another instance's by the time that the form is sent.
        return miss, (miss.changes or {}) | ({"instance_id": miss.instance_id} if miss.instance_id else {})
    is_plain = len({each.instance_id for each in repairable}) == 1 and repairable[0].close
    return (repairable[0], repairable[0].changes or {}) if is_plain and explanation.state != "ambiguous" else (None, {})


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
    optional = {"ttl": typed_values.duration(form.get("ttl")), "on_many": form.get("on_many")}
    changes |= {name: value for name, value in optional.items() if value not in (None, "")}
    return link("/message", id=client.replay(original.id, **changes), done="replay")


def _as_submitted(text: str) -> str:
    """What a browser submits for a field with this text. It drops line breaks, which must not count as an edit."""
    return as_bytes(re.sub("[\r\n]", "", text).replace("\0", "\ufffd")).decode()
