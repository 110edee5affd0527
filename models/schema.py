"""Which schema a database has, and bringing it up to date."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from sqlalchemy import Column, Connection, MetaData, String, Table, insert, inspect, select, update

from orchestrator.bpmn.document import load
from orchestrator.bpmn.reader import read
from orchestrator.dmn.reader import is_dmn, read_decisions
from orchestrator.errors import ModelError, Problem, Unavailable
from orchestrator.models.deployments import definition_codec, groups
from orchestrator.models.deployments.catalog import Catalog, CatalogCache
from orchestrator.models.tables import catalog, definitions, metadata, resources
from orchestrator.settings import Limits

# Named here so that checking a database does not have to load Alembic. A test holds it equal to Alembic's head.
HEAD = "0006"
VERSION_TABLE = "orchestrator_schema"
MIGRATIONS = Path(__file__).parent / "migrations"

# What was deployed stays readable, even if the limits have been lowered since.
_NO_LIMITS = Limits(max_model_bytes=2**40, max_name_length=2**40, max_depth=2**20)
_versions = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))


def revision(connection: Connection) -> str | None:
    return connection.scalar(select(_versions)) if inspect(connection).has_table(VERSION_TABLE) else None


def require_not_newer(found: str | None, place: str) -> None:
    if found is not None and found > HEAD:
        raise Unavailable(
            f"The database at {place} has schema {found}, which is newer than this release's {HEAD}. "
            "Upgrade bpmn-orchestrator."
        )


def require_current(found: str | None, place: str) -> None:
    require_not_newer(found, place)
    if found != HEAD:
        has = f"has schema {found}, and this release needs {HEAD}" if found else "has no orchestrator tables"
        raise Unavailable(f"The database at {place} {has}. Run `orchestrator db upgrade`.")


def upgrade(connection: Connection, place: str) -> str | None:
    """Migrate inside the connection's transaction, and return the revision that it had."""
    from alembic import command
    from alembic.config import Config

    found = revision(connection)
    require_not_newer(found, place)
    if found != HEAD:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")
    _compile_files(connection, place)
    if found == "0001":
        _add_links(connection)
    return found


def _compile_files(connection: Connection, place: str) -> None:
    """Compile the files that an older release deployed. It takes today's reader, so no migration can do it."""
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
            decisions = read_decisions(document)
            return decisions.decisions, decisions.problems
        model = read(document, _NO_LIMITS)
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


def _add_links(connection: Connection) -> None:
    """They follow from the compiled processes, which a migration does not have."""
    deployed = Catalog(connection, CatalogCache(), lambda: 0)
    for key in connection.scalars(select(definitions.c.seq).where(definitions.c.kind == "process")).all():
        groups.add(connection, key, deployed.process(key).process)


def create(connection: Connection) -> None:
    """Give an empty database the current schema directly, which is much quicker than migrating it."""
    metadata.create_all(connection, checkfirst=False)
    _versions.create(connection)
    connection.execute(insert(_versions).values(version_num=HEAD))
    connection.execute(insert(catalog).values(id=1, store_id=uuid4().hex, version=0))
