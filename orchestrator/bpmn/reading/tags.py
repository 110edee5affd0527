"""XML elements as the reader sees them: without prefixes, and with a place to report what is wrong.

A `Tag` notes each extension that is read through it. Whatever is left over is reported by `unexecuted`, so a vendor
feature that the reader does not know cannot be ignored silently.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from orchestrator.bpmn.definitions import BUILDER_NAMESPACE
from orchestrator.bpmn.document import Document, Element, line_of, split_name
from orchestrator.bpmn.quoting import quoted
from orchestrator.errors import Problem
from orchestrator.settings import Limits

BPMN = "http://www.omg.org/spec/BPMN/20100524/MODEL"
# The "classic" dialect is that of Activiti and its forks, which differ in little but the namespace.
CLASSIC_PREFIXES = {
    "http://camunda.org/schema/1.0/bpmn": "camunda",
    "http://flowable.org/bpmn": "flowable",
    "http://activiti.org/bpmn": "activiti",
    "http://operaton.org/schema/1.0/bpmn": "operaton",
}
ZEEBE = "http://camunda.org/schema/zeebe/1.0"
ORCH = "urn:orchestrator:bpmn:1"

_PLATFORM = "{http://camunda.org/schema/modeler/1.0}executionPlatform"
_OTHER_PLATFORM: dict[str, Collection[str]] = {"Camunda Platform": [ZEEBE], "Camunda Cloud": CLASSIC_PREFIXES}
_LABELS = {"subProcess": "sub-process", "adHocSubProcess": "ad hoc sub-process"}
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


class Source:
    """One file while it is being read."""

    def __init__(self, document: Document, limits: Limits, of_schema_0001: bool = False) -> None:
        self.of_schema_0001 = of_schema_0001  # See `bpmn/schema_0001.py`.
        self.file = document.file
        self.limits = limits
        self.root = Tag(self, document.root, document.root)
        self.problems: list[Problem] = []
        # An element that was read, with None, and each of its attributes that was.
        self.used: set[tuple[Element, str | None]] = set()
        # The root elements that flow nodes refer to, each with the first node that does.
        self.followed: dict[Element, Tag] = {}
        self.by_id: dict[str, list[Element]] = defaultdict(list)
        for element in document.root.iter(f"{{{BPMN}}}*"):
            if identifier := element.get("id", "").strip():
                self.by_id[identifier].append(element)
        keys = document.root.iter(f"{{{BPMN}}}correlationKey")
        self.keys_by_name = {name: key for key in keys if (name := key.get("name", "").strip())}
        namespaces = set(document.root.nsmap.values())
        platform = document.root.get(_PLATFORM, "").strip()
        # A converted file keeps the extensions of both engines, and only its platform's count.
        has_both = ZEEBE in namespaces and not namespaces.isdisjoint(CLASSIC_PREFIXES)
        self.ignored: Collection[str] = _OTHER_PLATFORM.get(platform, ()) if has_both and not of_schema_0001 else ()
        namespaces -= {*self.ignored}
        self.is_classic = ZEEBE not in namespaces and not namespaces.isdisjoint(CLASSIC_PREFIXES)
        # The builder writes Camunda 8's extensions, with rules of its own.
        is_built = document.root.get("targetNamespace", "").startswith(BUILDER_NAMESPACE)
        self.is_zeebe = ZEEBE in namespaces and not (is_built or of_schema_0001)

    @contextmanager
    def set_aside(self) -> Iterator[list[Problem]]:
        """Collect the problems of a block apart, for the caller to decide how much they count."""
        outer, self.problems = self.problems, []
        try:
            yield self.problems
        finally:
            self.problems = outer


@dataclass(frozen=True, slots=True)
class Tag:
    """An element, and its `owner`: the flow node, flow or process in whose name its problems are reported."""

    source: Source
    element: Element
    owner: Element

    @property
    def kind(self) -> str:
        return split_name(self.element.tag)[1]

    @property
    def id(self) -> str:
        return self.get("id")

    @property
    def line(self) -> int:
        return line_of(self.element)

    @property
    def raw_text(self) -> str:
        return self.element.text or ""

    @property
    def text(self) -> str:
        return self.raw_text.strip()

    @property
    def label(self) -> str:
        """How messages name the element."""
        kind = _LABELS.get(self.kind) or re.sub(r"(?=[A-Z])", " ", self.kind).lower()
        if self.child("timerEventDefinition"):
            kind = "timer"
        name = self.get("name") or self.id
        return f"{kind} {quoted(name)}" if name else kind

    def as_owner(self) -> "Tag":
        return Tag(self.source, self.element, self.element)

    def at(self, element: Element) -> "Tag":
        return Tag(self.source, element, self.owner)

    # Attributes. One that is blank counts as absent, because modellers write those for fields left empty.

    def raw(self, attribute: str) -> str:
        value = self.element.get(attribute)
        if value is not None:
            self.source.used.add((self.element, attribute))
        return value or ""

    def get(self, attribute: str) -> str:
        return self.raw(attribute).strip()

    def classic(self, attribute: str) -> str:
        """An attribute in any namespace of the classic dialect."""
        read = (each for each in CLASSIC_PREFIXES if each not in self.source.ignored)
        return next(filter(None, (self.get(f"{{{namespace}}}{attribute}") for namespace in read)), "")

    def flag(self, attribute: str, default: bool = False) -> bool:
        text = self.get(attribute)
        if text and text.lower() not in _FLAGS:
            self.error(f"{split_name(attribute)[1]} is {quoted(text)}. Write true or false.")
        return _FLAGS.get(text.lower(), default)

    def whole_number(self, what: str, text: str, minimum: int) -> int | None:
        if re.fullmatch(r"[-+]?[0-9]{1,18}", text) and int(text) >= minimum:
            return int(text)
        if text:
            self.error(f"{what} is {quoted(text)}. Write a whole number of at least {minimum}.")
        return None

    def bounded(self, what: str, name: str) -> str:
        """A name or id, which is reported if it is too long to store."""
        if len(name) > self.source.limits.max_name_length:
            self.error(f"{what} has more characters than {self.source.limits.describe('max_name_length')}. Shorten it.")
        return name

    # Other elements

    def children(self, kind: str = "*") -> list["Tag"]:
        return [self.at(child) for child in self.element.iterchildren(f"{{{BPMN}}}{kind}")]

    def child(self, kind: str) -> "Tag | None":
        element = next(self.element.iterchildren(f"{{{BPMN}}}{kind}"), None)
        return None if element is None else self.at(element)

    def child_text(self, kind: str) -> str:
        return child.text if (child := self.child(kind)) else ""

    def descendants(self, *kinds: str) -> list["Tag"]:
        return [self.at(element) for element in self.element.iter(*(f"{{{BPMN}}}{kind}" for kind in kinds))]

    def extensions(self, namespaces: Collection[str], *kinds: str) -> list["Tag"]:
        holders = self.children("extensionElements")
        return [tag for holder in holders for tag in holder.parts(namespaces, *kinds)]

    def parts(self, namespaces: Collection[str], *kinds: str) -> list["Tag"]:
        """The children of an extension element."""
        names = [f"{{{each}}}{kind}" for each in namespaces if each not in self.source.ignored for kind in kinds]
        found = [self.at(child) for child in self.element if child.tag in names]
        self.source.used.update((tag.element, None) for tag in found)
        return found

    def pass_over(self) -> None:
        """Count all that an extension element holds as read, because it has been dealt with as a whole."""
        for element in self.element.iter():
            self.source.used.update((element, name) for name in (None, *map(str, element.attrib)))

    def zeebe(self, kind: str) -> "Tag | None":
        return next(iter(self.extensions([ZEEBE], kind)), None)

    def find(self, reference: str, kinds: Collection[str]) -> "Tag | None":
        """The element of one of those kinds that an id or a qualified name refers to."""
        for identifier in (reference, reference.partition(":")[2]):
            for element in self.source.by_id.get(identifier, ()):
                if split_name(element.tag)[1] in kinds:
                    return self.at(element)
        return None

    def follow(self, reference: str, what: str, kinds: Collection[str] = ()) -> "Tag | None":
        """Like `find`, but a reference that leads nowhere is an error. `what` is the kind, unless those are given."""
        found = self.find(reference, kinds or [what]) if reference else None
        if found:
            self.source.followed.setdefault(found.element, found)
        elif reference:
            self.error(f"the file has no {what} with the id {quoted(reference)}. Add it, or correct the reference.")
        return found

    # Problems

    def error(self, message: str) -> None:
        self._report("error", message)

    def warn(self, message: str) -> None:
        self._report("warning", message)

    def _report(self, severity: Literal["error", "warning"], message: str) -> None:
        owner = self.at(self.owner)
        problem = Problem(severity, owner.id or None, owner.line, f"{owner.label}: {message}", self.source.file)
        self.source.problems.append(problem)
