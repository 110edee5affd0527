"""A message as sent, and the key values that models derive from it."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from orchestrator.bpmn.definitions import KeyRule
from orchestrator.engine.events.keys import derive
from orchestrator.engine.moments import Moment
from orchestrator.engine.state.entities import Value
from orchestrator.expressions import Environment
from orchestrator.values import Document


class OnMany(StrEnum):
    REFUSE = "refuse"
    OLDEST = "oldest"
    EACH = "each"


@dataclass(slots=True, eq=False)
class Envelope:
    id: str
    name: str
    body: Value
    environment: Environment  # Its `now` is the acceptance, so that derived keys never change.
    expires_at: datetime
    key: str | None = None
    business_key: str | None = None
    instance_id: str | None = None
    on_many: OnMany = OnMany.REFUSE
    tick: int = 0
    default_ttl: bool = False  # The sender gave no ttl, so it is held while it belongs to an active instance.
    kept: bool = False  # It is being held past `expires_at` for that reason.
    trace_context: str | None = None  # Of its sender's span.
    sender: int | None = None  # The tree that has thrown it. Known only until it is stored.
    _derived: dict[KeyRule, str | None] = field(default_factory=dict)

    @property
    def payload(self) -> Document:
        payload: Document = self.body.get()
        return payload

    @property
    def accepted_at(self) -> datetime:
        return self.environment.now

    @property
    def moment(self) -> Moment:
        return Moment(self.accepted_at, self.tick)

    @property
    def addressed(self) -> bool:
        return self.instance_id is not None or self.business_key is not None

    def value(self, rule: KeyRule) -> str | None:
        if rule not in self._derived:
            self._derived[rule] = derive(rule, self.payload, self.environment)
        return self._derived[rule]

    def values(self, rules: tuple[KeyRule, ...]) -> dict[str, str]:
        """The values that the payload carries, by key name."""
        return {rule.key: value for rule in rules if (value := self.value(rule)) is not None}
