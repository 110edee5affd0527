"""A process while it is being written: which `with` statement the next step goes into."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from orchestrator.builder.arguments import element_id
from orchestrator.builder.origins import caller
from orchestrator.builder.outline import Body, ConversationKey, Ids, Node, Statement

S = TypeVar("S", bound=Statement)
T = TypeVar("T")


class Draft:
    def __init__(self, process_id: str, name: str | None) -> None:
        self.body = Body()
        self.root = Node(kind="process", id=process_id, name=name, body=self.body)
        self.ids = Ids({process_id: self.root.origin})
        self.starts: list[Node] = []
        self.keys: list[ConversationKey] = []
        self.searchable: list[str] = []
        self._open = [self.body]
        self._unused: list[Body] = []

    @property
    def last(self) -> Statement | None:
        """The statement before the next one, in the same body."""
        return next(reversed(self._open[-1].statements), None)

    @property
    def is_at_top(self) -> bool:
        return len(self._open) == 1

    def new_id(self, words: str, given: str | None = None) -> str:
        if given is None:
            return self.ids.new(words, caller())
        if (given := element_id(given, "An id")) in self.ids.origins:
            caller().refuse(f'The id "{given}" is taken. Choose another, or give the earlier step an id of its own.')
        self.ids.origins[given] = caller()
        return given

    def add(self, statement: S) -> S:
        self._open[-1].statements.append(statement)
        return statement

    def writing(self, body: Body, value: T) -> AbstractContextManager[T]:
        """For a `with` statement, whose steps go into `body`."""

        @contextmanager
        def opened() -> Iterator[T]:
            self._unused.remove(body)
            self._open.append(body)
            try:
                yield value
            finally:
                self._open.pop()

        self._unused.append(body)
        return opened()

    def check_finished(self) -> None:
        if self._unused:
            self._unused[0].origin.refuse("This call begins a block. Write it after `with`, and its steps below it.")
        if not self.is_at_top:
            caller().refuse("The process is not finished. Call to_bpmn() after its last `with` block.")
