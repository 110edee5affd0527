"""Finding things in a DMN file's XML, whatever version of the standard it follows."""

import re

from orchestrator.bpmn.document import Document, Element, split_name

_DEFINITIONS = re.compile(r"\{https?://www\.omg\.org/spec/DMN/[^}]*\}definitions")


def is_dmn(document: Document) -> bool:
    return bool(_DEFINITIONS.fullmatch(str(document.root.tag)))


def local_name(element: Element) -> str:
    return split_name(element.tag)[1]


def children(element: Element, *names: str) -> list[Element]:
    return [part for part in element if local_name(part) in names]


def child(element: Element | None, *names: str) -> Element | None:
    return None if element is None else next((part for part in element if local_name(part) in names), None)


def attribute(element: Element | None, name: str) -> str:
    return "" if element is None else " ".join(element.get(name, "").split())


def text_of(element: Element | None) -> str:
    text = child(element, "text")
    return "" if text is None else (text.text or "").strip()
