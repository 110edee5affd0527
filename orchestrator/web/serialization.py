"""Records as JSON, with every digit of every number."""

from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Any

import simplejson
from fastapi import Response


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    raise TypeError(f"{type(value).__name__} cannot be written as JSON.")


def as_json(value: object, indent: int | None = None) -> str:
    separators = (",", ": ") if indent else (",", ":")
    return simplejson.dumps(value, default=_plain, ensure_ascii=False, indent=indent, separators=separators)


def as_bytes(text: str) -> bytes:
    """UTF-8 cannot hold half a surrogate pair. It is written as its escape, which JSON reads back."""
    return text.encode("utf-8", "backslashreplace")


class JsonResponse(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return as_bytes(as_json(content))
