"""A canvas as a model and the variables to start it with. Each shape is written once in a program's life."""

import re
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256

from orchestrator.canvas import reading, writing
from orchestrator.canvas.shapes import Shape
from orchestrator.errors import InvalidInput
from orchestrator.settings import Settings
from orchestrator.values import Document, checked


@dataclass(frozen=True, slots=True)
class Canvas:
    shape: Shape
    arguments: list[object]


@dataclass(frozen=True, slots=True)
class Compiled:
    process_id: str
    model: writing.Model
    variables: Document


def read(canvas: object, settings: Settings) -> Canvas:
    try:
        return Canvas(*reading.read(canvas, settings))
    except RecursionError:
        raise InvalidInput("The canvas is nested too deeply, or contains itself.") from None


def compiled(canvas: Canvas, name: str | None, settings: Settings, *, aside: bool = False) -> Compiled:
    """Without a name, each shape is a process of its own."""
    if name is not None and not re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.ASCII):
        raise InvalidInput("name is a process id: a letter, and then letters, digits, dots, dashes or underscores.")
    process_id, model = _model(canvas.shape, name, aside)
    variables = dict(zip(model.names, canvas.arguments, strict=True))
    return Compiled(process_id, model, checked(variables, "The canvas, with its arguments,", settings.limits))


@lru_cache(maxsize=500)
def _model(shape: Shape, name: str | None, aside: bool) -> tuple[str, writing.Model]:
    label = writing.label_of(shape)
    stem = "_".join(re.findall(r"[A-Za-z0-9]+", label))[:60]
    try:
        process_id = name or f"canvas-{stem}-{sha256(ascii((shape, aside)).encode()).hexdigest()[:8]}"
        return process_id, writing.write(shape, process_id, name or label, aside=aside)
    except RecursionError:
        raise InvalidInput("The canvas is nested too deeply.") from None
    except ValueError:  # From lxml.
        raise InvalidInput("The name of a task or message in the canvas has a control character.") from None
