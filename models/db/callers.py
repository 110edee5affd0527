"""A caller's own connection, whose transaction we work in but neither commit nor roll back."""

from collections.abc import Callable

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError, InvalidRequestError

from orchestrator.compat import django
from orchestrator.compat.sqlalchemy import before_commit, is_autocommit
from orchestrator.errors import InvalidInput

CLOSED = "connection is closed, or its transaction has to be rolled back first."


class Caller:
    """This one is SQLAlchemy's. Subclasses make Django's and asynchronous connections look the same."""

    errors: tuple[type[Exception], ...] = (DBAPIError,)  # What its statements raise.

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def is_autocommit(self) -> bool:
        return is_autocommit(self.connection)

    def note_change(self, last_work: Callable[[Connection], None] | None) -> None:
        """We have written in the transaction. `last_work` is to run in it just before it commits."""
        if last_work:
            before_commit(self.connection, last_work)


def caller_of(given: object) -> Caller:
    """For what was given as `connection`."""
    if isinstance(given, Caller):
        return given
    if isinstance(given, Connection):
        return Caller(given)
    if (theirs := django.connection_in(given)) is not None:
        from orchestrator.models.db.django_caller import DjangoCaller

        return DjangoCaller(theirs)

    from sqlalchemy.orm import Session, scoped_session

    if not isinstance(given, Session | scoped_session):
        remedy = " Give that to an AsyncClient." if hasattr(given, "run_sync") else ""
        raise InvalidInput(
            "connection must be Django's connection, or a SQLAlchemy Connection or Session, "
            f"not {type(given).__name__}.{remedy}"
        )
    try:
        return Caller(given.connection())
    except InvalidRequestError:
        raise InvalidInput(CLOSED) from None
