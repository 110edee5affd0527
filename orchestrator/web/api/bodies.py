"""Request bodies. Pydantic models, made from the declarations, check their shape and describe them for OpenAPI.

The values are left to the operation's own checks, so that an error reads the same over HTTP as in Python.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SkipValidation,
    StrictBool,
    TypeAdapter,
    ValidationError,
    create_model,
)

from orchestrator import values
from orchestrator.commands.argument_types import Changes, Choice, Duration, Envelopes, Flag, ModelFile
from orchestrator.commands.declaration import Parameter
from orchestrator.errors import InvalidInput
from orchestrator.settings import Limits

DURATION_FORMAT = "Seconds, or an ISO 8601 duration such as PT15M."


@dataclass(frozen=True, slots=True)
class Body:
    read: Callable[[bytes, Limits], Any]
    description: str
    schema: dict[str, Any]
    required: bool
    media_type: str = "application/json"

    @property
    def openapi(self) -> dict[str, Any]:
        """FastAPI does not parse the body, so it has to be told what that is."""
        content = {self.media_type: {"schema": self.schema}}
        return {"requestBody": {"description": self.description, "required": self.required, "content": content}}


MODEL_FILE = Body(lambda content, limits: content, "A BPMN or DMN file.", {"type": "string"}, True, "application/xml")


def value_of(parameter: Parameter) -> Body:
    """A body that is the value of one argument."""
    kind = parameter.type
    description = f"{kind.help}."
    if isinstance(kind, ModelFile):
        return MODEL_FILE
    if isinstance(kind, Changes):
        model = _model("Changes", kind.send.parameters.values(), all_optional=True)
        return Body(partial(_arguments, model), description, model.model_json_schema(), False)
    if isinstance(kind, Envelopes):
        envelope = _model("Envelope", kind.send.parameters.values()).model_json_schema()
        return Body(_json, description, {"type": "array", "items": envelope}, True)
    return Body(_json, description, TypeAdapter(kind.json_type).json_schema(), parameter.required)


def object_of(title: str, parameters: list[Parameter]) -> Body:
    """A body that is a JSON object of arguments."""
    model, required = _model(title, parameters), any(each.required for each in parameters)
    return Body(partial(_arguments, model), "The arguments.", model.model_json_schema(), required)


def description_of(parameter: Parameter) -> str | None:
    kind = parameter.type
    sentences = (kind.help and f"{kind.help}.", DURATION_FORMAT if isinstance(kind, Duration) else "")
    return " ".join(filter(None, sentences)) or None


def _model(title: str, parameters: Iterable[Parameter], *, all_optional: bool = False) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for each in parameters:
        kind: Any = Literal[each.type.words] if isinstance(each.type, Choice) else each.type.json_type
        annotation: Any = Annotated[kind | None if each.default is None else kind, SkipValidation]
        field = Field(description=description_of(each))
        if all_optional:  # Leaving one out changes nothing, so the schema shows no default.
            field = Field(default_factory=lambda: None, description=description_of(each))
        elif not each.required:
            field = Field(each.default, description=description_of(each))
        fields[each.name] = (StrictBool if isinstance(each.type, Flag) else annotation, field)
    return create_model(title, __config__=ConfigDict(extra="forbid"), **fields)


def _json(content: bytes, limits: Limits) -> Any:
    # Pydantic's own parser would round numbers to floats. The Content-Type is ignored, so that `curl -d` works.
    return values.parse(content, "The body", limits) if content.strip() else None


def _arguments(model: type[BaseModel], content: bytes, limits: Limits) -> dict[str, Any]:
    given = _json(content, limits)
    try:
        valid = model.model_validate({} if given is None else given)
    except ValidationError as error:
        raise InvalidInput(_reason(error, ", ".join(model.model_fields))) from None
    return {name: value for name, value in valid if name in valid.model_fields_set}


def _reason(error: ValidationError, known: str) -> str:
    """One sentence. An unknown name comes first, because it may be a misspelling of the one that is missing."""
    by_type = {each["type"]: each for each in reversed(error.errors())}
    if unencodable := by_type.get("string_unicode"):  # A name with half a surrogate pair.
        return f"{unencodable['input'][:40]!r} is not an argument. They are {known}."
    if unknown := by_type.get("extra_forbidden"):
        return f"{str(unknown['loc'][0])[:40]!r} is not an argument. They are {known}."
    if missing := by_type.get("missing"):
        return f"The body needs {missing['loc'][0]}."
    if flag := by_type.get("bool_type"):
        return f"{flag['loc'][0]} must be true or false."
    return f"The body must be a JSON object with {known}."
