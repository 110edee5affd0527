"""The PostgreSQL settings that can keep the store from working, and errors that name them."""

from sqlalchemy import Connection, text

from orchestrator.errors import InvalidInput, Unavailable
from orchestrator.models.tables import catalog

# SQL_ASCII stores the bytes that it is given, which here are UTF-8.
_ENCODINGS = ("UTF8", "SQL_ASCII")
_UTF8_REMEDY = "Use a database that was created with ENCODING 'UTF8'."

_SESSION = text(f"""
    SELECT current_setting('server_encoding') AS server_encoding, current_setting('client_encoding') AS client_encoding,
        current_setting('search_path') AS search_path, current_schema() IS NOT NULL AS has_schema,
        to_regclass('{catalog.name}') IS NOT NULL AS sees_tables
""")
_SCHEMAS_WITH_TABLES = text(
    f"SELECT CAST(schemaname AS text) FROM pg_catalog.pg_tables WHERE tablename = '{catalog.name}' ORDER BY 1"
)


def require_fit_for_new_tables(connection: Connection, place: str) -> None:
    session = connection.execute(_SESSION).one()
    if session.sees_tables:
        return
    if session.server_encoding not in _ENCODINGS:
        raise Unavailable(
            f"The database at {place} has the server_encoding {session.server_encoding}, which cannot store all text. "
            f"{_UTF8_REMEDY}"
        )
    if not session.has_schema:
        raise Unavailable(
            f"The database at {place} has no schema that this user may use in its search_path ({session.search_path}). "
            "Create the schema and grant its use, or change search_path."
        )


def require_no_hidden_tables(connection: Connection, place: str) -> None:
    """For a database that seems to have no tables. Advice to upgrade it would lead to a second, empty store."""
    session = connection.execute(_SESSION).one()
    if not session.sees_tables and (schemas := connection.scalars(_SCHEMAS_WITH_TABLES).all()):
        raise Unavailable(
            f"The database at {place} has orchestrator tables in schema {', '.join(schemas)}, but this user does not "
            f"see them with its search_path ({session.search_path}). Add the schema to search_path and grant its use, "
            "or run `orchestrator db upgrade` for a separate store."
        )


def require_fit_to_join(connection: Connection, place: str) -> None:
    """Asked first, because a statement that failed would end the caller's transaction."""
    session = connection.execute(_SESSION).one()
    if not session.sees_tables:
        raise InvalidInput(
            f"connection is not to the orchestrator's database, which is at {place}, or its search_path "
            f"({session.search_path}) lacks the schema of the orchestrator's tables."
        )
    if session.client_encoding != "UTF8":
        raise InvalidInput(
            f"connection has the client_encoding {session.client_encoding}, which cannot carry all text. "
            "Add client_encoding=utf8 to its URL."
        )


def unstorable_text(place: str) -> InvalidInput:
    return InvalidInput(f"The server_encoding of the database at {place} lacks a character of the text. {_UTF8_REMEDY}")
