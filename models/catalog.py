"""Looking up what is deployed. Definitions are parsed once per process, and answers kept until the next deployment."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, func, select

from orchestrator.bpmn.definitions import MessageKeys, Process
from orchestrator.bpmn.document import load
from orchestrator.bpmn.reader import read
from orchestrator.dmn.definitions import Decision
from orchestrator.dmn.reader import is_dmn, read_decisions
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.moments import Moment
from orchestrator.engine.state import Kind
from orchestrator.models.addresses import name_hash
from orchestrator.models.columns import digest
from orchestrator.models.groups import Group, Groups
from orchestrator.models.tables import catches, definitions, resources, start_events
from orchestrator.settings import Limits

T = TypeVar("T")

# What was deployed stays readable, even if the limits have been lowered since.
_NO_LIMITS = Limits(max_model_bytes=2**40, max_name_length=2**40, max_depth=2**20)
_ALL_RESOURCES = 2**62


@dataclass(frozen=True, slots=True)
class StartPoint:
    """A message or signal start."""

    deployed: DeployedProcess
    element_id: str
    event: int


@dataclass(slots=True)
class CatalogCache:
    """Shared by a store's threads. A race costs at most a second parse."""

    version: int = 0  # The last one seen.
    files: dict[Hashable, Any] = field(default_factory=dict)
    processes: dict[Hashable, Any] = field(default_factory=dict)
    answers: dict[Hashable, Any] = field(default_factory=dict)


def _remembered(memory: dict[Hashable, Any], room: int, key: Hashable, find: Callable[[], T]) -> T:
    try:
        found: T = memory[key]
    except KeyError:
        if len(memory) >= room:
            memory.clear()
        found = memory[key] = find()
    return found


class Catalog:
    def __init__(self, connection: Connection, cache: CatalogCache, read_version: Callable[[], int]) -> None:
        self._connection = connection
        self._cache = cache
        self._read_version = read_version

    @cached_property
    def version(self) -> int:
        self._cache.version = version = self._read_version()
        return version

    def saw_version(self, version: int) -> None:
        """Some statement has read it along the way, which saves asking."""
        if "version" not in vars(self):
            self._cache.version = self.version = version

    def process(self, key: int) -> DeployedProcess:
        def find() -> DeployedProcess:
            row = self._connection.execute(select(definitions).where(definitions.c.seq == key)).one()
            return DeployedProcess(key, row.resource, row.version, self._file(row.resource)[row.id])

        return _remembered(self._cache.processes, 1000, key, find)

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

    def start_points(self, kind: Kind, name: str, at: Moment | None = None) -> Sequence[StartPoint]:
        """Those of each process's latest version, oldest process first."""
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

    def group_of(self, deployed: DeployedProcess) -> Group:
        if (group := self._groups.of_definition(deployed.key)) is None:  # Deployed since the version was read.
            group = Groups(self._connection).of_definition(deployed.key)
        assert group is not None
        return group

    def group_of_name(self, kind: Kind, name: str) -> Group:
        return self._groups.of_name(kind, name)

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
        return _remembered(self._cache.answers, 10_000, (self.version, question), find)

    def _file(self, resource: int) -> dict[str, Any]:
        def parse() -> dict[str, Any]:
            content = self._connection.execute(select(resources.c.content).where(resources.c.seq == resource))
            document = load(content.scalar_one(), _NO_LIMITS)
            found: Sequence[Process | Decision] = (
                read_decisions(document).decisions if is_dmn(document) else read(document, _NO_LIMITS).processes
            )
            return {each.id: each for each in found}

        return _remembered(self._cache.files, 500, resource, parse)
