"""A route for each operation, derived from the declarations in `orchestrator.commands`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from starlette.routing import compile_path

from orchestrator import records
from orchestrator.commands.argument_types import Choice, Duration, Flag, NewId
from orchestrator.commands.declaration import Http, Operation, Parameter, Section
from orchestrator.commands.listing import all_operations
from orchestrator.errors import InvalidInput
from orchestrator.identity import Role
from orchestrator.service.deployment import checking
from orchestrator.web.access.roles import needs
from orchestrator.web.api import bodies
from orchestrator.web.api.parameters import IdempotencyKey, RawBody, Reason, Segment, span
from orchestrator.web.backend import Backend, BackendDep
from orchestrator.web.serialization import JsonResponse


@dataclass(frozen=True, slots=True)
class Accepted:
    """The request is stored, and workers do the rest."""

    id: str


@dataclass(frozen=True, slots=True)
class AllAccepted:
    """The messages are stored. Their ids are in the order of the envelopes."""

    ids: list[str]


# An operation that returns ids has only stored a request. One that returns a record or nothing has taken effect.
_ACCEPTED: dict[object, type] = {str: Accepted, list[str]: AllAccepted}
_TAGS = {Section.MODELS: "Requests", Section.REQUESTS: "Requests", Section.ACCESS: "Access"}


def router() -> APIRouter:
    routes = APIRouter()
    for operation in all_operations():
        if operation.http:
            _add_route(routes, operation, operation.http)
    routes.post("/checks", tags=["Requests"], response_model=records.Report, openapi_extra=bodies.MODEL_FILE.openapi)(
        check
    )
    return routes


@needs(Role.OPERATOR)
def check(model: RawBody) -> Response:
    """Report every problem of a file, without deploying it."""
    return JsonResponse(checking.check(model))


def _add_route(routes: APIRouter, operation: Operation, http: Http) -> None:
    returned = operation.signature.return_annotation
    in_path = list(compile_path(http.path)[2])
    others = [each for each in operation.parameters.values() if each.name not in (*in_path, http.body)]
    body: bodies.Body | None
    if http.body:
        body, in_query = bodies.value_of(operation.parameters[http.body]), others
    else:
        body, in_query = bodies.object_of(f"{operation.name} arguments", others) if others else None, []
    new_id = next((each.name for each in operation.parameters.values() if isinstance(each.type, NewId)), None)
    accepted = _ACCEPTED.get(returned)
    status = 204 if returned is None else 202 if accepted else 200

    @needs(operation.role)
    def endpoint(
        _backend: Backend, _content: bytes, _reason: str | None, _idempotency_key: str | None = None, **given: Any
    ) -> Response:
        given |= {each.name: span(given[each.name]) for each in in_query if isinstance(each.type, Duration)}
        if body:
            value = body.read(_content, _backend.settings.limits)
            given |= {http.body: value} if http.body else value
        if new_id:
            given[new_id] = _one_id(given.get(new_id), _idempotency_key, new_id)
        result = operation.call(_backend.client.acting_as(reason=_reason), given)
        if returned is None:
            return Response(status_code=status)
        return JsonResponse(accepted(result) if accepted else result, status)

    _set_signature(
        endpoint,
        _keyword("_backend", BackendDep),
        _keyword("_content", RawBody),
        *(_keyword(name, Segment) for name in in_path),
        *map(_query_parameter, in_query),
        *([_keyword("_idempotency_key", IdempotencyKey, None)] if new_id else []),
        _keyword("_reason", Reason, None),
    )
    routes.add_api_route(
        http.path,
        endpoint,
        methods=[http.method],
        name=operation.name,
        description=http.description or operation.description,
        tags=[_TAGS.get(operation.section, "Repairs")],
        status_code=status,
        response_model=accepted or returned,
        openapi_extra=body.openapi if body else None,
    )


def _set_signature(endpoint: Callable[..., Response], *parameters: inspect.Parameter) -> None:
    """FastAPI learns from a function's signature what to read from a request, and what to put in OpenAPI."""
    vars(endpoint)["__signature__"] = inspect.Signature(parameters)


def _keyword(name: str, annotation: object, default: object = inspect.Parameter.empty) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _query_parameter(parameter: Parameter) -> inspect.Parameter:
    kind = parameter.type
    value: Any = Literal[kind.words] if isinstance(kind, Choice) else bool if isinstance(kind, Flag) else str
    query = Query(description=bodies.description_of(parameter))
    annotation: Any = Annotated[value | None if parameter.default is None else value, query]
    return _keyword(parameter.name, annotation, parameter.default)


def _one_id(given: str | None, header: str | None, name: str) -> str | None:
    if None not in (given, header) and given != header:
        raise InvalidInput(f"{name} and Idempotency-Key differ. Give only one.")
    return header if given is None else given
