"""Creating and revoking named tokens."""

import secrets

from orchestrator.errors import InvalidInput, NotFound
from orchestrator.identity import RESERVED_NAMES
from orchestrator.models.access import tokens
from orchestrator.records import NewToken
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.unit_of_work import UnitOfWork


def create(dispatcher: Dispatcher, name: str, role: str, groups: tuple[str, ...]) -> NewToken:
    if name in RESERVED_NAMES:
        raise InvalidInput(f'The audit trail uses "{name}" for callers without a named token. Choose another name.')
    secret = tokens.PREFIX + secrets.token_urlsafe(32)

    def add(work: UnitOfWork) -> None:
        if not tokens.add(work.tx, name, role, groups, secret):
            raise InvalidInput(f'There is a token "{name}" already. Revoke it first, or choose another name.')

    dispatcher.transact(add)
    return NewToken(name=name, token=secret)


def revoke(dispatcher: Dispatcher, name: str) -> None:
    def end(work: UnitOfWork) -> None:
        if not tokens.revoke(work.tx, name):
            raise NotFound(f'There is no token "{name}".')

    dispatcher.transact(end)
