"""What an upgrade derives from an older release's files and rows. It takes today's code, so no migration can do it."""

import re
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import Connection, insert, select, update

from orchestrator.bpmn.document import load
from orchestrator.bpmn.reader import read
from orchestrator.dmn.elements import is_dmn
from orchestrator.dmn.reader import read_decisions
from orchestrator.engine.state.entities import Kind
from orchestrator.errors import ModelError, Problem, Unavailable
from orchestrator.models.deployments import definition_codec, groups
from orchestrator.models.deployments.catalog import Catalog, CatalogCache
from orchestrator.models.instances import rows, task_index
from orchestrator.models.tables import definitions, instances, resources, task_entries, waiters
from orchestrator.settings import Limits

# What was deployed stays readable, even if the limits have been lowered since.
_NO_LIMITS = Limits(max_model_bytes=2**40, max_name_length=2**40, max_depth=2**20)


def compile_files(connection: Connection, place: str) -> None:
    uncompiled = select(resources.c.seq).where(resources.c.compiled.is_(None)).order_by(resources.c.seq)
    for resource in connection.scalars(uncompiled).all():
        row = connection.execute(select(resources).where(resources.c.seq == resource)).one()
        deployed = set(connection.scalars(select(definitions.c.id).where(definitions.c.resource == resource)))
        content, (compiled, problems) = row.content, _read(row.content)
        if not compiled and (recoded := _as_utf8(content)):
            content, (compiled, problems) = recoded, _read(recoded)
        if missing := deployed - {each.id for each in compiled}:
            causes = " ".join(str(each) for each in problems if each.severity == "error")
            raise Unavailable(
                f'The database at {place} was not upgraded: this release cannot read "{min(missing)}", deployed at '
                f"{row.deployed_at:%Y-%m-%d %H:%M} UTC. {causes} Go on with the previous release, and report this."
            )
        text = definition_codec.write(compiled)
        connection.execute(update(resources).where(resources.c.seq == resource).values(compiled=text, content=content))


def _read(content: bytes) -> tuple[Sequence[definition_codec.Definition], Sequence[Problem]]:
    try:
        document = load(content, _NO_LIMITS)
        if is_dmn(document):
            decisions = read_decisions(document, _NO_LIMITS, typed=False)  # As they ran under schema 0001.
            return decisions.decisions, decisions.problems
        model = read(document, _NO_LIMITS, of_schema_0001=True)
    except ModelError as error:
        return (), error.problems
    return [each for each in model.processes if each.executable], model.problems


def _as_utf8(content: bytes) -> bytes | None:
    """Schema 0001 also holds files in encodings that only Python reads, such as UTF-16 without a byte order mark."""
    declared = re.match(rb"""\s*<\?xml\s[^>]*?encoding\s*=\s*["']([\w.:-]+)""", content)
    for encoding in [declared[1].decode()] if declared else ["utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"]:
        with suppress(LookupError, UnicodeError):
            text = content.decode(encoding).lstrip("\ufeff")
            if text.lstrip().startswith("<"):
                return re.sub(r"\A(\s*)<\?xml\s[^>]*\?>", r"\1", text).encode()
    return None


def add_links(connection: Connection) -> None:
    deployed = Catalog(connection, CatalogCache(), lambda: 0)
    for key in connection.scalars(select(definitions.c.seq).where(definitions.c.kind == "process")).all():
        groups.add(connection, key, deployed.process(key).process)


def index_user_tasks(connection: Connection) -> None:
    w, i = waiters.c, instances.c
    process_id = select(definitions.c.id).join(instances, i.definition == definitions.c.seq)
    process_id = process_id.where(i.tree == w.tree, i.number == w.instance)
    tasks = select(waiters, process_id.scalar_subquery().label("process_id")).where(w.kind == Kind.USER_TASK.value)
    after = 0
    while page := connection.execute(tasks.where(w.seq > after).order_by(w.seq).limit(1000)).all():
        entries: list[dict[str, object]] = []
        for row in page:
            task = rows.waiter_from(row, lambda packed: {}).state.user_task
            entries += task_index.entries(row.tree, row.id, row.process_id, task, row.due_at)
        connection.execute(insert(task_entries), entries)
        after = page[-1].seq
