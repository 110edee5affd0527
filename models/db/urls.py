"""Reading a database URL, and opening the database that it names."""

import re

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from orchestrator.errors import InvalidInput
from orchestrator.models.db.database import BAD_OPTION, Database
from orchestrator.models.db.postgres import Postgres
from orchestrator.models.db.sqlite import Sqlite

_CREDENTIALS = re.compile(r"[^/]*//(?:[^:/]*(?::[^@]*)?@)?")  # As SQLAlchemy reads them.


def open_database(text: str) -> Database:
    """This does not connect yet."""
    url = parse_url(text)
    try:
        return Sqlite(url) if url.get_backend_name() == "sqlite" else Postgres(url)
    except (ArgumentError, ValueError):
        raise InvalidInput(f"The database cannot be used: {BAD_OPTION}.") from None


def parse_url(text: str) -> URL:
    example = "Write postgresql://user:password@host/database or sqlite:///path."
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise InvalidInput(f"The database URL (ORCHESTRATOR_DATABASE_URL) cannot be read. {example}") from None
    backend = url.get_backend_name()
    if backend in ("postgresql", "postgres"):
        if _has_stray_password(text, url):
            raise InvalidInput(
                f"The database URL (ORCHESTRATOR_DATABASE_URL) is ambiguous. {example} Any other @ is written %40."
            )
        return url.set(drivername="postgresql+psycopg")  # Whichever driver the user's own application has.
    if backend == "sqlite":
        return url.set(drivername="sqlite")
    raise InvalidInput(f"The database must be PostgreSQL or SQLite, not {backend}. {example}")


def _has_stray_password(text: str, url: URL) -> bool:
    """Whether a piece of the password may have been read as the host, database or an option, which messages show."""
    shown = [url.host, url.database, *(value for name, value in url.query.items() if "password" not in name)]
    return (
        "@" in _CREDENTIALS.sub("", text, count=1)
        or any("password=" in str(part) for part in shown)
        or bool(re.search("[?&]password=", url.password or ""))
    )
