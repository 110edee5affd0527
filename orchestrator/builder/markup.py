"""The XML file under construction: its elements, and the messages, signals, errors and keys that nodes refer to."""

from collections.abc import Sequence

from lxml import etree

from orchestrator.bpmn.definitions import BUILDER_NAMESPACE
from orchestrator.bpmn.document import Element
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.tags import BPMN, ORCH, ZEEBE
from orchestrator.builder.origins import Origin
from orchestrator.builder.outline import ConversationKey, Ids, Message
from orchestrator.diagrams.elements import Elements, children, id_of, kind_of
from orchestrator.diagrams.layout import lay_out
from orchestrator.diagrams.planes import NAMESPACES, write_plane

XSI = "http://www.w3.org/2001/XMLSchema-instance"
REQUIRED = f"{{{ORCH}}}required"
ONLY_INPUTS = f"{{{ORCH}}}onlyInputs"
SEARCHABLE = f"{{{ORCH}}}searchable"
_PREFIXES = {"bpmn": BPMN, "zeebe": ZEEBE, "orch": ORCH, "xsi": XSI, **NAMESPACES}
# The schema fixes the order of an element's children. Any other child has rank 0, and keeps its order.
_RANKS = {"extensionElements": -3, "incoming": -2, "outgoing": -1, "participant": -1, "association": 1}
_RANKS["correlationSubscription"] = 2


def add(parent: Element, tag: str, text: str | None = None, /, **attributes: str | None) -> Element:
    """Add an element, without the attributes that are None. A tag without a prefix is BPMN's."""
    prefix, _, kind = tag.rpartition(":")
    given = {name: value for name, value in attributes.items() if value is not None}
    element = etree.SubElement(parent, f"{{{_PREFIXES[prefix or 'bpmn']}}}{kind}", given)
    element.text = text
    return element


def extend(element: Element, tag: str, /, **attributes: str | None) -> Element:
    holders = children(element, "extensionElements") or [add(element, "extensionElements")]
    return add(holders[0], tag, **attributes)


def add_expression(parent: Element, tag: str, text: str) -> None:
    add(parent, tag, text).set(f"{{{XSI}}}type", "bpmn:tFormalExpression")


class Markup:
    def __init__(self, process_id: str, name: str | None, ids: Ids) -> None:
        self.ids = ids
        self._origin = ids.origins[process_id]
        self._root = etree.Element(f"{{{BPMN}}}definitions", nsmap=_PREFIXES)
        self._root.set("id", ids.new("definitions", self._origin))
        self._root.set("targetNamespace", BUILDER_NAMESPACE + process_id)
        self.process = add(self._root, "process", id=process_id, name=name, isExecutable="true")
        self._shared: dict[tuple[str | None, ...], str] = {}
        self._message_ids: dict[str, str] = {}

    def declare(self, kind: str, name: str, origin: Origin) -> str:
        """The id of an error, escalation or signal, or of a message that is sent. Each is declared once."""
        if (kind, name) not in self._shared:
            self._shared[kind, name] = self.ids.new(f"{kind} {name}", origin)
            code = {f"{kind}Code": name} if kind in ("error", "escalation") else {}
            add(self._root, kind, id=self._shared[kind, name], name=name, **code)
        return self._shared[kind, name]

    def embed_form(self, schema: str, node_id: str, origin: Origin) -> str:
        """Returns the form key that refers to it."""
        form_id = self.ids.new(f"form {node_id}", origin)
        extend(self.process, "zeebe:userTaskForm", id=form_id).text = schema
        return f"camunda-forms:bpmn:{form_id}"

    def subscribe(self, node: Element, message: Message, origin: Origin) -> str:
        """Declare what a catch waits for, and return the id of its message."""
        # A key that senders pass is declared on the message, so each such key needs a message element of its own.
        passed = None if message.payload_key else message.key
        if (message_id := self._shared.get(("message", message.name, passed))) is None:
            message_id = self._shared["message", message.name, passed] = self.ids.new(f"message {message.name}", origin)
            self._message_ids.setdefault(message.name, message_id)
            element = add(self._root, "message", id=message_id, name=message.name)
            if passed:
                extend(element, "zeebe:subscription", correlationKey=passed)
        if message.payload_key:
            name = f"{message.payload_key.removeprefix('=')} of {message.name}"
            if ("key", name) not in self._shared:
                self._shared["key", name] = self._key(name, {message_id: message.payload_key}, origin)[0]
            extend(node, "orch:iterationCorrelation", key=name, expression=message.key)
        return message_id

    def add_conversation_keys(self, keys: Sequence[ConversationKey]) -> None:
        names = set()
        for key in keys:
            name = key.variable.removeprefix("=")
            if name in names:
                key.origin.refuse(f"{quoted(name)} is a conversation key already. Give all its paths in one call.")
            names.add(name)
            paths = dict.fromkeys(self._message_ids, key.paths) if isinstance(key.paths, str) else key.paths
            if not paths or not self._message_ids:
                key.origin.refuse("This key applies to no message. Receive one, or remove the key.")
            for message in paths.keys() - self._message_ids.keys():
                known = ", ".join(map(quoted, self._message_ids))
                key.origin.refuse(f"The process receives no message {quoted(message)}. It receives {known}.")
            by_id = {self._message_ids[message]: path for message, path in paths.items()}
            key_id, property_id = self._key(name, by_id, key.origin)
            subscription = add(self.process, "correlationSubscription", correlationKeyRef=key_id)
            binding = add(subscription, "correlationPropertyBinding", correlationPropertyRef=property_id)
            add(binding, "dataPath", key.variable)

    def _key(self, name: str, paths: dict[str, str], origin: Origin) -> tuple[str, str]:
        key_id, property_id = self.ids.new(f"key {name}", origin), self.ids.new(f"property {name}", origin)
        part = add(self._root, "correlationProperty", id=property_id, name=name)
        for message_id, path in paths.items():
            add(add(part, "correlationPropertyRetrievalExpression", messageRef=message_id), "messagePath", path)
        add(add(self._collaboration(), "correlationKey", id=key_id, name=name), "correlationPropertyRef", property_id)
        return key_id, property_id

    def _collaboration(self) -> Element:
        """The only place where the standard allows a correlation key."""
        if found := children(self._root, "collaboration"):
            return found[0]
        collaboration = add(self._root, "collaboration", id=self.ids.new("collaboration", self._origin))
        pool_id = self.ids.new("pool", self._origin)
        add(collaboration, "participant", id=pool_id, name=self.process.get("name"), processRef=id_of(self.process))
        return collaboration

    def finish(self) -> bytes:
        for element in list(self._root.iter()):
            element[:] = sorted(element, key=lambda child: _RANKS.get(kind_of(child), 0))
        write_plane(self._root, lay_out(Elements(self._root), [self.process]))
        return etree.tostring(self._root, xml_declaration=True, encoding="UTF-8", pretty_print=True)
