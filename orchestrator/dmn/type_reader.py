"""Reads one file's item definitions, and resolves its references to types."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from orchestrator.bpmn.document import Element
from orchestrator.dmn.definitions import BuiltInName, Conforms, Converted, Declared, ItemType, NamedTypes, Parameters
from orchestrator.dmn.elements import attribute, child, children, text_of
from orchestrator.expressions import Expression, ExpressionError, syntax
from orchestrator.expressions.expression import unary_tests
from orchestrator.expressions.functions import BUILT_INS
from orchestrator.expressions.kinds import KINDS
from orchestrator.expressions.syntax import Node

if TYPE_CHECKING:
    from orchestrator.dmn.source import Source

_ANY = syntax.Type("Any")
_BUILT_IN = {
    **{name: name for name in (*KINDS.values(), "Any", "duration")},
    **dict.fromkeys(("integer", "int", "long", "double", "decimal"), "number"),
    "any": "Any",
    "dateTime": "date and time",
    "dayTimeDuration": "days and time duration",
    "yearMonthDuration": "years and months duration",
}


class TypeReader:
    """`imported` has the readers of the imported files by import name, with None for a file that was not found.

    All files of a deployment share `named`. This file's keys there begin with `prefix`.
    """

    def __init__(
        self, root: Element, named: NamedTypes, prefix: str, imported: Mapping[str, "TypeReader | None"]
    ) -> None:
        self._root, self._named, self._imported = root, named, imported
        self._elements = {attribute(each, "name"): each for each in children(root, "itemDefinition")}
        self._own = {name: prefix + name for name in self._elements if name and name not in _BUILT_IN}
        self.keys: dict[str, str] = {}  # By the name that this file uses.
        for name, reader in imported.items():
            self.keys |= (
                {f"{name}.{each}" if name else each: key for each, key in reader._own.items()} if reader else {}
            )
        self.keys |= self._own

    def read_definitions(self, sources: Mapping[str, "Source"]) -> None:
        """`sources` takes the problems of each item definition, by its name."""
        items = self._named.items
        for name, key in self._own.items():
            items[key] = self._item(self._elements[name], sources[name])
        for name, key in self._own.items():
            seen, base = set(), key
            while base in items and base not in seen and not items[base].is_collection:
                seen.add(base)
                base = items[base].base
            if base in seen:
                sources[name].error(self._elements[name], "it is defined as itself. Base it on another type.")
                items[key] = ItemType()

    def declared(self, element: Element | None, source: "Source") -> Declared | None:
        """The type in its `typeRef`, unless that admits everything."""
        base = "Any" if element is None else self._base(attribute(element, "typeRef"), element, source)
        return None if base == "Any" else Declared(ItemType(base=base), self._named)

    def returned(self, declared: Declared | None) -> Declared | None:
        """What a function type returns. Any other type is taken to describe the result already."""
        item = declared.item if declared else None
        while item and item.base in self._named.items and not item.is_collection:
            item = self._named.items[item.base]
        if item is None or item.base != "function":
            return declared
        return Declared(ItemType(base=item.returns), self._named) if item.returns != "Any" else None

    def _item(self, element: Element, source: "Source") -> ItemType:
        reference, function = child(element, "typeRef"), child(element, "functionItem")
        written = attribute(element, "typeRef") if reference is None else " ".join((reference.text or "").split())
        components = {attribute(each, "name"): self._item(each, source) for each in children(element, "itemComponent")}
        return ItemType(
            base="context"
            if components
            else "function"
            if function is not None
            else self._base(written, element, source),
            is_collection=attribute(element, "isCollection") in ("true", "1"),
            components=components,
            allowed=_test(child(element, "allowedValues"), source),
            constraint=_test(child(element, "typeConstraint"), source),
            returns=self._base(attribute(function, "outputTypeRef"), element, source),
        )

    def _base(self, written: str, element: Element, source: "Source") -> str:
        prefix, _, name = written.rpartition(":")  # DMN 1.1 qualifies a type as XML does.
        for each in children(self._root, "import") if prefix else ():
            if attribute(each, "namespace") == element.nsmap.get(prefix) and attribute(each, "name"):
                name = f"{attribute(each, 'name')}.{name}"
        for spelling in (written or "Any", name, name.removeprefix("feel.")):
            if found := _BUILT_IN.get(spelling) or self.keys.get(spelling):
                return found
        if any(reader is None and name.startswith(f"{each}.") for each, reader in self._imported.items()):
            source.error(element, f'the type "{written}" belongs to an import that was not found. Mend the import.')
        else:
            source.warn(element, f'the type "{written}" is not defined, so any value passes. Check its spelling.')
        return "Any"

    def resolved(self, node: Node, source: "Source") -> Node:
        """FEEL with the item definitions that it names, and with built-in functions that it passes as arguments."""
        changes = {name: self._resolved_field(value, source) for name, value in vars(node).items()}
        if any(value is not getattr(node, name) for name, value in changes.items()):
            node = replace(node, **changes)  # type: ignore[type-var]
        match node:
            case syntax.InstanceOf(subject=subject, type=kind) if declared := self._of_feel(kind):
                return Conforms(subject, declared)
            case syntax.Lambda(parameters=names, types=kinds, body=body) if any(
                types := tuple(map(self._of_feel, kinds))
            ):
                plain = tuple(_ANY if declared else kind for kind, declared in zip(kinds, types, strict=True))
                return syntax.Lambda(names, plain, Parameters(names, types, body))
            case syntax.Call(callee=callee) if not (isinstance(callee, syntax.Name) and callee.name in BUILT_INS):
                return replace(node, arguments=tuple(as_argument(each, source) for each in node.arguments))
        return node

    def _resolved_field(self, value: Any, source: "Source") -> Any:
        if isinstance(value, tuple):
            return tuple(self._resolved_field(each, source) for each in value)
        return self.resolved(value, source) if isinstance(value, Node) else value

    def _of_feel(self, kind: syntax.Type) -> Declared | None:
        names = (each.name for each in kind.walk() if isinstance(each, syntax.Type))
        return Declared(self._feel_item(kind), self._named) if any(each in self.keys for each in names) else None

    def _feel_item(self, kind: syntax.Type) -> ItemType:
        parts = [self._feel_item(each) for each in kind.parameters]
        if kind.name == "list" and parts:
            if parts[0].is_collection:  # A list of lists needs a name for the inner one.
                self._named.items[key := f"list {len(self._named.items)}#"] = parts[0]
                return ItemType(base=key, is_collection=True)
            return replace(parts[0], is_collection=True)
        components = dict(zip(kind.keys, parts, strict=False))
        return ItemType(base=self.keys.get(kind.name) or _BUILT_IN.get(kind.name, "null"), components=components)


def as_argument(node: Node, source: "Source") -> Node:
    is_built_in = isinstance(node, syntax.Name) and node.name in BUILT_INS and node.name not in source.known_names
    return BuiltInName(node) if is_built_in and isinstance(node, syntax.Name) and source.types else node


def converted(node: Node, declared: Declared | None) -> Node:
    """Modelers declare a function with the type of its result as often as with a function type, so that is left out."""
    return Converted(node, declared) if declared and not isinstance(node, syntax.Lambda) else node


def _test(element: Element | None, source: "Source") -> Expression | None:
    if element is None or not (text := text_of(element)):
        return None
    try:
        return unary_tests(text)
    except ExpressionError as error:
        source.warn(element, f"its allowed values are not enforced: {error}. Correct the expression.")
        return None
