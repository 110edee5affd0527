"""A `.form` file."""

import hashlib
import json
from dataclasses import dataclass, field
from json import detect_encoding
from typing import Any

from orchestrator import values
from orchestrator.errors import InvalidInput, ModelError, Problem
from orchestrator.forms.definitions import Form
from orchestrator.forms.reader import read_form
from orchestrator.settings import Limits


@dataclass(frozen=True, slots=True)
class FormFile:
    """`digest` is equal for files that differ only in encoding, layout or the modeller's version."""

    form: Form
    problems: tuple[Problem, ...]
    content: bytes = field(repr=False)
    file: str | None
    digest: str


def is_form(content: bytes, file: str | None) -> bool:
    return (file or "").lower().endswith(".form") or _text(content[:1000]).lstrip("\ufeff \t\r\n").startswith("{")


def parse_schema(text: str | bytes, limits: Limits) -> dict[str, Any]:
    """Raises `InvalidInput`."""
    schema = values.parse(text, "The form", limits)
    if not isinstance(schema, dict) or "components" not in schema:
        raise InvalidInput("The JSON is not a form: it has no components. Save a form with Camunda Modeler.")
    return values.checked(schema, "The form", limits)


def load(content: bytes, file: str | None, limits: Limits) -> FormFile:
    try:
        schema = parse_schema(content, limits)
        if not isinstance(form_id := schema.get("id"), str) or not 0 < len(form_id.strip()) <= limits.max_name_length:
            raise InvalidInput(
                f"The form needs an id, with no more characters than {limits.describe('max_name_length')}."
            )
    except InvalidInput as error:
        problem = Problem("error", None, 1, str(error), file)
        raise ModelError(str(problem), [problem]) from None
    form, findings = read_form(schema, form_id.strip())
    text = _text(content)
    problems = tuple(
        Problem(each.severity, each.component_id, _line_of(each.component_id, text), each.message, file)
        for each in findings
    )
    meaning = json.dumps(schema | {"exporter": None}, sort_keys=True, default=str)
    return FormFile(form, problems, content, file, hashlib.sha256(meaning.encode()).hexdigest())


def _text(content: bytes) -> str:
    return content.decode(detect_encoding(content), errors="replace")


def _line_of(component_id: str | None, text: str) -> int:
    return text.count("\n", 0, max(0, text.find(f'"{component_id}"'))) + 1
