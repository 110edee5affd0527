"""Which messages are a tree's.

- Those that it has received or thrown, or that name one of its instances by id.
- Those that nobody has received, and that carry its business key, a conversation key, or a key that it waits for,
  has waited for or would wait for. They must name no other instance.
- The originals of such replays, and their copies that nobody has received.

A pending or held one is left if another active instance may take it.
"""

from collections import defaultdict
from collections.abc import Iterator

from orchestrator.bpmn.definitions import KeyRule, Message, events_of
from orchestrator.engine.events import routing
from orchestrator.engine.events.keys import derive
from orchestrator.engine.state.entities import Instance
from orchestrator.engine.state.frames import Variables
from orchestrator.models.erasure import messages as stored
from orchestrator.models.erasure import trees
from orchestrator.models.instances.tree import StoredTree
from orchestrator.models.messages import message_keys, messages, owners
from orchestrator.models.messages.messages import State, StoredMessage
from orchestrator.service.messages import matching

UNSETTLED = (State.PENDING, State.HELD)


class Belongings:
    def __init__(self, tree: StoredTree) -> None:
        self._tree, self._tx = tree, tree.tx
        self.instances = list(trees.instances_of(tree.tx, tree.id))
        self.thrown = stored.with_keys(tree.tx, [message_keys.of_sender(tree.id)])
        self._ids = {each.id for each in self.instances}
        self._business_keys = {each.business_key for each in self.instances if each.business_key}
        self._knowing: dict[tuple[str, str], list[Instance]] = defaultdict(list)
        for instance in self.instances:
            for pair in instance.conversation.items():
                self._knowing[pair].append(instance)
        self._conversation_keys = {name for name, _ in self._knowing}
        self._own_keys = {*trees.subscription_keys(tree.tx, tree.id), *self._coming_keys()}
        start_keys = (each.start_key for each in self.instances if each.start_key)
        self._names = {*self._business_keys, *start_keys, *(value for _, value in self._knowing)}
        self.values = self._names | self._own_keys | trees.searchable_values(tree.tx, tree.id)

    def messages(self) -> Iterator[StoredMessage]:
        """Each once, however it is the tree's."""
        tx, tree = self._tx, self._tree.id
        addressed = stored.with_keys(tx, [*map(message_keys.of_instance, self._ids)])
        certain = self.thrown | stored.received_by(tx, tree) | addressed
        keys = [*map(message_keys.of_business_key, self._business_keys), *map(message_keys.of_key, self._keys)]
        left, found = certain | stored.undelivered_with_keys(tx, keys), set()
        while left:
            replays, originals = [], []
            for message in stored.load(tx, left):
                if (message.seq in certain or self._is_named_by(message)) and not self._is_wanted(message):
                    replays += [message_keys.of_original(message.id)] if message.state is State.REPLAYED else []
                    originals += [message.replay_of] if message.replay_of else []
                    found.add(message.seq)
                    yield message
            linked = {each.seq for each in messages.find_all(tx, originals)} | stored.undelivered_with_keys(tx, replays)
            left, certain = linked - found - certain, certain | linked

    @property
    def _keys(self) -> set[str]:
        return self._names | self._own_keys

    def _is_named_by(self, message: StoredMessage) -> bool:
        if message.instance_id is not None or message.business_key not in (None, *self._business_keys):
            return False
        declarations = self._tx.catalog.declarations(message.name)
        carried = routing.conversation_of(message, declarations)
        if carried.keys() & self._conversation_keys:
            knowing = (each for pair in carried.items() for each in self._knowing.get(pair, ()))
            named = any(routing.belongs_to(message, declarations, each, self._tree.root) for each in knowing)
            return named and self._may_be_meant(message)
        keys = {message.key, *(value for _, value in messages.derived_keys(self._tx, message))}
        if not declarations:  # As when its name is misspelt. An item's key alone would say too little.
            return message.business_key is not None or not keys.isdisjoint(self._names)
        return (message.business_key is not None or not keys.isdisjoint(self._keys)) and self._may_be_meant(message)

    def _may_be_meant(self, message: StoredMessage) -> bool:
        """Another process may have the same numbers for other things."""
        if message.business_key is not None and message.state not in UNSETTLED:
            return True
        versions = {each.deployed for each in self.instances}
        return any(each.may_catch(message.name, keyed=keyed) for each in versions for keyed in (False, True))

    def _is_wanted(self, message: StoredMessage) -> bool:
        if message.state not in UNSETTLED:
            return False
        tx = self._tx
        declarations = tx.catalog.declarations(message.name)
        others = [message.suspended_for, *(each.tree for each in matching.Match(tx, message).winners())]
        for tree, instance, root in owners.candidates(tx, message, routing.conversation_of(message, declarations)):
            others += [tree] if routing.belongs_to(message, declarations, instance, root) else []
        return any(each not in (None, self._tree.id) for each in others)

    def _coming_keys(self) -> Iterator[str]:
        """Those that the root's catches would have with its variables as they are."""
        tree = self._tree
        variables = Variables(tree, tree.track(tree.root.number))
        environment = messages.environment(self._tx, self._tx.now)
        for node in tree.root.deployed.process.nodes.values():
            for event in events_of(node):
                if isinstance(event, Message) and event.key:
                    yield from filter(None, [derive(KeyRule(key=node.id, parts=(event.key,)), variables, environment)])
