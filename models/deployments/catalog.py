"""Looking up what is deployed. Definitions are loaded once per process, and answers kept until the next deployment."""

import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import PureWindowsPath
from threading import Lock
from typing import Any, Protocol, TypeVar

from cachetools import LRUCache, cached
from sqlalchemy import Connection, Row, Text, cast, func, select

from orchestrator.bpmn.definitions import BUILDER_NAMESPACE, FormReference, MessageKeys
from orchestrator.dmn.definitions import Decision
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.moments import Moment
from orchestrator.engine.state.entities import Kind
from orchestrator.errors import Unavailable
from orchestrator.forms.definitions import Form
from orchestrator.models.columns import digest
from orchestrator.models.deployments import definition_codec
from orchestrator.models.deployments.groups import Group, Groups
from orchestrator.models.messages.addresses import name_hash
from orchestrator.models.tables import catalog, catches, definitions, hooks, resources, start_events

T = TypeVar("T")

_START_NAMES = select(start_events.c.name_hash).distinct()
_HOOK = cast(hooks.c.seq, Text) + hooks.c.event + hooks.c.task + func.coalesce(hooks.c.process_id, "")
_LAST_DEPLOYMENT = select(
    catalog.c.version,
    select(resources.c.tick).order_by(resources.c.seq.desc()).limit(1).scalar_subquery(),
    select(func.aggregate_strings(_HOOK, " ")).scalar_subquery(),
)
_ALL_RESOURCES = 2**62


@dataclass(frozen=True, slots=True)
class StartPoint:
    """A message or signal start."""

    deployed: DeployedProcess
    element_id: str
    event: int


# Guards every cache, but is not held while a missing entry is found. A fork waits for it, so no child inherits it held.
_lock = Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Lookup(Protocol):
    def __call__(self, key: Hashable, find: Callable[[], T], /) -> T:
        """What is cached under the key, or else what `find` returns."""


def _cached_lookup(size: int) -> Lookup:
    @cached(LRUCache(size), key=lambda key, find: key, lock=_lock)
    def lookup(key: Hashable, find: Callable[[], Any]) -> Any:
        return find()

    return lookup


class CatalogCache:
    """Shared by a store's threads. Two that miss the same entry at once both load it."""

    def __init__(self) -> None:
        self.files = _cached_lookup(500)
        self.processes = _cached_lookup(1000)
        self.answers = _cached_lookup(10_000)


class CallersCaches:
    """A caller's transaction may see a deployment that is then rolled back, and another may get the same numbers.

    So it has a cache for just the deployments that it sees, which the time of the last one tells apart. The same
    goes for hooks.
    """

    def __init__(self) -> None:
        self._caches = _cached_lookup(4)

    def seen_from(self, connection: Connection) -> tuple[CatalogCache, int]:
        """The cache, and the catalog's version."""
        seen = connection.execute(_LAST_DEPLOYMENT).one()
        return self._caches(tuple(seen), CatalogCache), seen.version


class Catalog:
    def __init__(self, connection: Connection, cache: CatalogCache, read_version: Callable[[], int]) -> None:
        self._connection = connection
        self._cache = cache
        self._read_version = read_version

    @cached_property
    def version(self) -> int:
        return self._read_version()

    @property
    def knows_version(self) -> bool:
        return "version" in vars(self)

    def saw_version(self, version: int) -> None:
        """Some statement has read it along the way, which saves asking."""
        if not self.knows_version:
            self.version = version

    def stop_sharing(self) -> None:
        """The transaction is about to deploy, and may be rolled back after it has looked up what it added."""
        self._cache = CatalogCache()

    def process(self, key: int) -> DeployedProcess:
        def find() -> DeployedProcess:
            row = self._connection.execute(select(definitions).where(definitions.c.seq == key)).one()
            return DeployedProcess(key, row.resource, row.version, self._file(row.resource)[row.id])

        return self._cache.processes(key, find)

    def find_process(
        self,
        process_id: str,
        version: int | None = None,
        tag: str | None = None,
        resource: int | None = None,
        at: Moment | None = None,
    ) -> DeployedProcess | None:
        """With `at`, this and the other lookups leave out what was deployed after that moment."""
        row = self._definition("process", process_id, version, tag, resource, self._last_resource(at))
        return self.process(row.seq) if row else None

    def find_decision(
        self, decision_id: str, version: int | None, resource: int | None, at: Moment | None = None
    ) -> Decision | None:
        row = self._definition("decision", decision_id, version, None, resource, self._last_resource(at))
        return self._file(row.resource)[row.id] if row else None

    def form(self, key: int) -> Form:
        def find() -> Form:
            row = self._connection.execute(select(definitions).where(definitions.c.seq == key)).one()
            form: Form = self._file(row.resource)[row.id]
            return form

        return self._cache.processes(("form", key), find)

    def find_form(self, form_id: str, reference: FormReference, resource: int, at: Moment | None = None) -> int | None:
        """The key of the version that a reference means, in a process that came in the file `resource`."""
        last, name = self._last_resource(at), self._form_in_file(form_id) if reference.by_file else form_id
        if reference.same_deployment:
            row = self._definition("form", name, None, None, None, resource)
            row = row or self._definition("form", name, 1, None, None, last)
        else:
            row = self._definition("form", name, reference.version, reference.version_tag, None, last)
        return row.seq if row else None

    def _form_in_file(self, file: str) -> str:
        """The id of the form last deployed from a file of that name. One deployed as bytes has the name as its id."""

        def find() -> dict[str, str]:
            query = select(definitions.c.id, resources.c.file).join(
                resources, resources.c.seq == definitions.c.resource
            )
            found = self._connection.execute(query.where(definitions.c.kind == "form").order_by(definitions.c.seq))
            return {PureWindowsPath(row.file).name: row.id for row in found if row.file}

        path = PureWindowsPath(file)  # It takes either kind of slash.
        return self._answer("form files", find).get(path.name, path.stem)

    def declarations(self, message_name: str, at: Moment | None = None) -> Sequence[MessageKeys]:
        """Each way in which a deployed version derives keys from this message. Empty if none knows the name."""
        last = self._last_resource(at)

        def find() -> list[MessageKeys]:
            query = select(func.max(catches.c.definition)).group_by(catches.c.signature)
            query = query.join(definitions, definitions.c.seq == catches.c.definition).where(
                definitions.c.resource <= last
            )
            keys = self._connection.scalars(query.where(catches.c.name_hash == name_hash(Kind.MESSAGE, message_name)))
            return [self.process(key).keys_of(message_name) for key in sorted(keys)]

        return self._answer(("declarations", message_name, last), find)

    def has_start_event(self, kind: Kind, name: str) -> bool:
        """In any version. It needs no query for each name, which matters where names are computed."""
        names = self._answer("start names", lambda: set(self._connection.scalars(_START_NAMES)))
        return bool(names) and name_hash(kind, name) in names

    def start_points(self, kind: Kind, name: str, at: Moment | None = None) -> Sequence[StartPoint]:
        """Those of each process's latest version, oldest process first."""
        if not self.has_start_event(kind, name):
            return ()
        last = self._last_resource(at)

        def find() -> list[StartPoint]:
            earlier = definitions.alias()
            versions = earlier.c.id_digest == start_events.c.process_digest
            age = select(func.min(earlier.c.seq)).where(versions)
            latest = select(earlier.c.seq).where(versions, earlier.c.resource <= last)
            latest = latest.order_by(earlier.c.version.desc()).limit(1)
            query = select(start_events).where(
                start_events.c.name_hash == name_hash(kind, name), start_events.c.definition == latest.scalar_subquery()
            )
            rows = self._connection.execute(query.order_by(age.scalar_subquery(), start_events.c.seq)).all()
            return [StartPoint(self.process(row.definition), row.element_id, row.event) for row in rows]

        return self._answer((kind, name, last), find)

    def hooks(self, event: str) -> Sequence[Row[Any]]:
        every = self._answer("hooks", lambda: self._connection.execute(select(hooks).order_by(hooks.c.seq)).all())
        return [each for each in every if each.event == event]

    def group_of(self, deployed: DeployedProcess) -> Group:
        if (group := self._groups.of_definition(deployed.key)) is None:  # Deployed since the version was read.
            group = Groups(self._connection).of_definition(deployed.key)
        assert group is not None
        return group

    def group_of_name(self, kind: Kind, name: str) -> Group:
        return self._groups.of_name(kind, name)

    def is_built(self, deployed: DeployedProcess) -> bool:
        """Whether the builder wrote its file, which shows in the target namespace."""

        def find() -> bool:
            content = select(resources.c.content).where(resources.c.seq == deployed.resource)
            mark = f'targetNamespace="{BUILDER_NAMESPACE}{deployed.process.id}"'.encode()
            return mark in bytes(self._connection.execute(content).scalar_one())

        return self._answer(("built", deployed.key), find)

    def deployment_of(self, deployed: DeployedProcess) -> Moment:
        return next(moment for moment, resource in self._deployments if resource == deployed.resource)

    def deployments_after(self, moment: Moment) -> list[Moment]:
        return sorted(takewhile(lambda each: each > moment, (each for each, _ in self._deployments)))

    @property
    def _groups(self) -> Groups:
        return self._answer("groups", lambda: Groups(self._connection))

    @property
    def _deployments(self) -> list[tuple[Moment, int]]:
        def find() -> list[tuple[Moment, int]]:
            query = select(resources.c.seq, resources.c.deployed_at, resources.c.tick).order_by(resources.c.seq.desc())
            return [(Moment(row.deployed_at, row.tick or 0), row.seq) for row in self._connection.execute(query)]

        return self._answer("deployments", find)

    def _last_resource(self, at: Moment | None) -> int:
        """The last file that was deployed by then."""
        if at is None:
            return _ALL_RESOURCES
        return next((resource for moment, resource in self._deployments if moment <= at), 0)

    def _definition(
        self, kind: str, name: str, version: int | None, tag: str | None, resource: int | None, last: int
    ) -> Row[Any] | None:
        def find() -> Row[Any] | None:
            query = select(definitions).where(definitions.c.id_digest == digest(kind, name))
            query = query.where(definitions.c.resource <= last)
            if version is not None:
                query = query.where(definitions.c.version == min(version, 2**31 - 1))
            if tag is not None:
                query = query.where(definitions.c.version_tag == tag)
            if resource is not None:  # The one from that file, or else the latest.
                query = query.order_by((definitions.c.resource == resource).desc())
            return self._connection.execute(query.order_by(definitions.c.version.desc()).limit(1)).first()

        return self._answer((kind, name, version, tag, resource, last), find)

    def _answer(self, question: Hashable, find: Callable[[], T]) -> T:
        return self._cache.answers((self.version, question), find)

    def _file(self, resource: int) -> dict[str, Any]:
        def load() -> dict[str, Any]:
            compiled = self._connection.scalar(select(resources.c.compiled).where(resources.c.seq == resource))
            if compiled is None:
                raise Unavailable(
                    "A model was deployed by an older release after the upgrade. Run `orchestrator db upgrade` again."
                )
            return {each.id: each for each in definition_codec.read(compiled)}

        return self._cache.files(resource, load)
