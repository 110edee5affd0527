"""What a picture needs to know of a model's elements. Nothing here raises, so a broken model is drawn too."""

import re

from orchestrator.bpmn.document import Element, split_name
from orchestrator.bpmn.reading.layout import EVENT_DEFINITIONS
from orchestrator.bpmn.reading.tags import BPMN

DATA = frozenset({"dataObject", "dataObjectReference", "dataInput", "dataOutput", "dataStore", "dataStoreReference"})
CONNECTIONS = frozenset({"sequenceFlow", "messageFlow", "association", "dataInputAssociation", "dataOutputAssociation"})


def kind_of(element: Element | None) -> str:
    return "" if element is None else split_name(element.tag)[1]


def id_of(element: Element) -> str:
    return element.get("id", "").strip()


def flag(element: Element, attribute: str, default: bool = False) -> bool:
    text = element.get(attribute, "").strip().lower()
    return text in ("true", "1") if text else default


def children(element: Element, *kinds: str) -> list[Element]:
    return list(element.iterchildren(*(f"{{{BPMN}}}{kind}" for kind in kinds)))


def descendants(element: Element, *kinds: str) -> list[Element]:
    return list(element.iterdescendants(*(f"{{{BPMN}}}{kind}" for kind in kinds)))


def noun_of(element: Element) -> str:
    return re.sub(r"(?=[A-Z])", " ", kind_of(element)).lower().replace("sub process", "sub-process")


class Elements:
    """The elements of one file, by id."""

    def __init__(self, root: Element) -> None:
        self.root = root
        self._by_id = {id_of(each): each for each in reversed(descendants(root, "*")) if id_of(each)}

    def find(self, reference: str | None) -> Element | None:
        """The element that an id or a qualified name refers to."""
        reference = (reference or "").strip()
        return self._by_id.get(reference, self._by_id.get(reference.partition(":")[2]))

    def ends(self, connection: Element) -> tuple[Element | None, Element | None]:
        """Where a flow or association comes from, and where it goes."""
        kind = kind_of(connection)
        if kind == "dataInputAssociation":
            return self.find(connection.findtext(f"{{{BPMN}}}sourceRef")), connection.getparent()
        if kind == "dataOutputAssociation":
            return connection.getparent(), self.find(connection.findtext(f"{{{BPMN}}}targetRef"))
        return self.find(connection.get("sourceRef")), self.find(connection.get("targetRef"))

    def triggers(self, event: Element) -> list[str]:
        referred = (self.find(each.text) for each in children(event, "eventDefinitionRef"))
        kinds = map(kind_of, [*event, *referred])
        return [kind.removesuffix("EventDefinition") for kind in kinds if kind in EVENT_DEFINITIONS]

    def label(self, element: Element) -> str:
        kind = kind_of(element)
        if kind == "textAnnotation":
            return "".join(str(part) for text in children(element, "text") for part in text.itertext()).strip()
        if kind == "group":
            value = self.find(element.get("categoryValueRef"))
            return "" if value is None else value.get("value", "").strip()
        name = element.get("name", "").strip()
        referred = self.find(element.get("dataObjectRef") or element.get("dataStoreRef"))
        if not name and referred is not None:
            name = referred.get("name", "").strip()
        states = [state.get("name", "").strip() for state in children(element, "dataState")]
        return "\n".join([name, *(f"[{state}]" for state in states if state and f"[{state}]" not in name)]).strip()
