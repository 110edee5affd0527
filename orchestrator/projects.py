"""The Django project that this program belongs to, if it has one, as the layers below `orchestrator.django` see it."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from celery import Celery

    from orchestrator.models.scheduling.clock import Clock
    from orchestrator.models.store import Store
    from orchestrator.service.runtime.transactions import Publish
    from orchestrator.settings import Settings

T = TypeVar("T")


class SandboxLink(Protocol):
    """A sandbox on the project's test database. While it is open, it also runs what the project's clients ask for."""

    store: "Store"

    def must_wait(self) -> bool:
        """True inside a transaction of the program. The sandbox is then called again when that has ended."""

    def catch_up(self) -> None:
        """Call the sandbox, if it has had to wait and need not any more."""

    def as_job(self, run: Callable[..., T]) -> Callable[..., T]:
        """Keep a database error in a job from ending the test's transaction."""

    def close(self) -> None: ...


class Project(Protocol):
    app: "Celery"
    database_url: str

    def is_under_test(self) -> bool: ...

    def is_real(self, store: "Store") -> bool:
        """Under test: whether a store is on the database that the project uses outside its tests."""

    def substitute(self, store: "Store") -> "tuple[Store, Publish] | None":
        """What to use in place of a store and its broker. Under test that is the test database, and no broker."""

    def link_sandbox(self, settings: "Settings", clock: "Clock", publish: "Publish") -> SandboxLink: ...

    def tasks(self) -> dict[str, Any]:
        """By name, with those that Celery discovers."""

    def models(self) -> dict[str, str | bytes]:
        """The BPMN and DMN files of its apps, and what their modules build, by where each comes from."""

    def in_thread(self, function: Callable[[], T]) -> Awaitable[T]:
        """Run in the thread that has the Django connection of the current request or test."""


current: Project | None = None


def store_in_use(store: "Store") -> "Store":
    substitute = current and current.substitute(store)
    return substitute[0] if substitute else store
