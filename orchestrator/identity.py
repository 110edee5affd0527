"""Who is asking, and what their roles allow."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from orchestrator.errors import Forbidden

TOKEN_VARIABLE = "ORCHESTRATOR_API_TOKEN"


class Role(StrEnum):
    VIEWER = "viewer"
    SENDER = "sender"
    WORKER = "worker"
    OPERATOR = "operator"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return self in (other, Role.ADMIN) or (self is Role.OPERATOR and other is not Role.ADMIN)


@dataclass(frozen=True, slots=True)
class Identity:
    """A token has one role. A person who signs in through OpenID Connect may have several."""

    name: str
    roles: frozenset[Role]
    groups: frozenset[str] = frozenset()

    @classmethod
    def admin(cls, name: str) -> "Identity":
        return cls(name, frozenset([Role.ADMIN]))

    def has(self, role: str) -> bool:
        return any(each.includes(Role(role)) for each in self.roles)

    def require(self, *any_of: Role) -> None:
        if not any(map(self.has, any_of)):
            own = " and ".join(sorted(self.roles))
            raise Forbidden(f'This needs the role {" or ".join(any_of)}, and "{self.name}" has {own}.')

    def is_named_by(self, assignee: str | None, users: Collection[str], groups: Collection[str]) -> bool:
        """Whether a user task with this assignee and these candidates is theirs, or one of their groups'."""
        return self.name == assignee or self.name in users or not self.groups.isdisjoint(groups)


# The callers that have no name of their own. No token or person may take these names.
ANONYMOUS = Identity.admin("anonymous")
SERVER_TOKEN = Identity.admin(TOKEN_VARIABLE)
RESERVED_NAMES = (ANONYMOUS.name, SERVER_TOKEN.name)
