"""The standard's correlation keys: how their values are found in payloads, and in an instance's own variables."""

from collections import defaultdict
from collections.abc import Collection

from orchestrator.bpmn.definitions import KeyRule, MessageKeys
from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.formulas import NULL, formal, is_marked
from orchestrator.bpmn.reading.tags import ORCH, Tag
from orchestrator.errors import Problem
from orchestrator.expressions import Expression


class Correlation:
    """The keys of one file. A fault in one counts only for the processes that use its message."""

    def __init__(self, root: Tag) -> None:
        self._root = root
        self._problems: dict[str, list[Problem]] = defaultdict(list)
        declarations = root.element.iter(f"{{{ORCH}}}iterationCorrelation")
        used = (_find_key(root, reference) for reference in {tag.get("key", "").strip() for tag in declarations})
        self._iteration_keys = {_key_name(key) for key in used if key}
        self.message_keys = self._read_message_keys()

    def problems_with(self, message_names: Collection[str]) -> list[Problem]:
        return [problem for name in message_names for problem in self._problems.get(name, ())]

    def data_keys(self, process: Tag) -> tuple[KeyRule, ...]:
        rules = []
        for subscription in process.children("correlationSubscription"):
            key = subscription.follow(subscription.get("correlationKeyRef"), "correlationKey")
            if key and _key_name(key) in self._iteration_keys:
                process.warn(
                    f"its subscription to {key.label} is ignored, because a catch uses that as its iteration key. "
                    "Give the conversation a key of its own."
                )
            elif key and (parts := _bound_parts(subscription, key)):
                rules.append(KeyRule(key=_key_name(key), parts=parts))
            elif not subscription.get("correlationKeyRef"):
                process.error("a correlationSubscription names no key. Set its correlationKeyRef.")
        return tuple(rules)

    def _read_message_keys(self) -> dict[str, MessageKeys]:
        paths = {part.id: self._paths_of(part.as_owner()) for part in self._root.children("correlationProperty")}
        rules: dict[str, dict[str, KeyRule]] = defaultdict(dict)
        for key in (key.as_owner() for key in self._root.descendants("correlationKey")):
            with key.source.set_aside() as problems:
                name = key.bounded("its name", _key_name(key))
                found = [paths.get(part.id, {}) if part else {} for part in _properties(key)]
            for message_name in dict.fromkeys(message_name for by_name in found for message_name in by_name):
                self._problems[message_name] += problems
                if all(message_name in by_name for by_name in found):
                    parts = tuple(by_name[message_name] for by_name in found)
                    if NULL not in parts:
                        rules[message_name].setdefault(name, KeyRule(key=name, parts=parts))
        return {
            message_name: MessageKeys(
                iteration=tuple(rule for key, rule in by_key.items() if key in self._iteration_keys),
                conversation=tuple(rule for key, rule in by_key.items() if key not in self._iteration_keys),
            )
            for message_name, by_key in rules.items()
        }

    def _paths_of(self, part: Tag) -> dict[str, Expression]:
        """A property's retrieval expressions, by message name."""
        paths = {}
        for retrieval in part.children("correlationPropertyRetrievalExpression"):
            message = part.find(retrieval.get("messageRef"), ["message"])
            if not message:
                part.warn(
                    f"it is not looked for in {quoted(retrieval.get('messageRef'))}, which is no message of the file. "
                    "Correct the messageRef."
                )
                continue
            name = _message_name(message)
            if is_marked(name):
                part.warn(f"it is not looked for in {message.label}, whose name is computed. Let senders pass a key.")
                continue
            with part.source.set_aside() as problems:
                path = formal(retrieval.child("messagePath"), f"its path in {message.label}")
                if not path:
                    part.error(f"it has no path in {message.label}. Write a messagePath, such as order.id.")
            self._problems[name] += problems
            paths[name] = path or NULL
        return paths


def iteration_key_of(declaration: Tag, message: Tag | None) -> str | None:
    """The name of the correlation key that an `orch:iterationCorrelation` refers to."""
    reference = declaration.get("key")
    key = _find_key(declaration, reference)
    if not key:
        if reference:
            declaration.error(f"the file has no correlationKey named {quoted(reference)}. Add it, or correct the name.")
        return None
    properties = _properties(key)
    if len(properties) > 1:
        declaration.warn(
            f"its iteration key {quoted(reference)} has several properties, but its expression gives one value, so "
            "only a key that the sender passes can match. Use one property, and join the parts in its path."
        )
    elif message and not (properties and properties[0] and _is_retrieved(properties[0], message)):
        declaration.warn(
            f"its iteration key {quoted(reference)} has no retrieval expression for {message.label}, so senders must "
            "pass a key. Add one to derive it from the payload."
        )
    return _key_name(key)


def _find_key(tag: Tag, reference: str) -> Tag | None:
    named = tag.source.keys_by_name.get(reference)
    return tag.find(reference, ["correlationKey"]) if named is None else tag.at(named)


def _key_name(key: Tag) -> str:
    return key.get("name") or key.id


def _message_name(message: Tag) -> str:
    return message.get("name") or message.id


def _properties(key: Tag) -> list[Tag | None]:
    return [key.follow(reference.text, "correlationProperty") for reference in key.children("correlationPropertyRef")]


def _is_retrieved(part: Tag, message: Tag) -> bool:
    retrievals = part.children("correlationPropertyRetrievalExpression")
    messages = (part.find(retrieval.get("messageRef"), ["message"]) for retrieval in retrievals)
    return any(other and _message_name(other) == _message_name(message) for other in messages)


def _bound_parts(subscription: Tag, key: Tag) -> tuple[Expression, ...]:
    paths = {}
    for binding in subscription.children("correlationPropertyBinding"):
        if part := binding.follow(binding.get("correlationPropertyRef"), "correlationProperty"):
            paths[part.id] = formal(binding.child("dataPath"), f"its data path for {part.label}")
    parts = []
    for part in filter(None, _properties(key)):
        path = paths.get(part.id)
        if not path:
            subscription.error(f"its subscription to {key.label} has no data path for {part.label}. Add a binding.")
        parts.append(path or NULL)
    return tuple(parts)
