"""How the OpenAPI document describes the request bodies, which FastAPI does not parse and so cannot see."""

from typing import Any

from orchestrator.engine.envelope import OnMany

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
KEY: Schema = {"type": ["string", "number", "null"]}
OBJECT: Schema = {"type": "object", "additionalProperties": True}
DURATION: Schema = {"type": ["string", "number"], "description": "Seconds, or an ISO 8601 duration such as PT15M."}
ENVELOPE: dict[str, Schema] = {
    "name": TEXT,
    "payload": OBJECT,
    "key": KEY,
    "business_key": KEY,
    "instance_id": KEY,
    "message_id": KEY,
    "ttl": DURATION,
    "on_many": {"enum": [each.value for each in OnMany]},
}


def described(
    description: str, schema: Schema = OBJECT, media_type: str = "application/json", *, required: bool = False
) -> Schema:
    content = {media_type: {"schema": schema}}
    return {"requestBody": {"description": description, "required": required, "content": content}}


def object_of(properties: dict[str, Schema], *required: str) -> Schema:
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def arguments(properties: dict[str, Schema], *required: str) -> Schema:
    return described("The arguments.", object_of(properties, *required), required=bool(required))


MODEL = described("A BPMN or DMN file.", TEXT, "application/xml", required=True)
