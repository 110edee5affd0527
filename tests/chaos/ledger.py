"""What the engine accepted and what its jobs did, written down outside the engine. Times are those of `time.time()`."""

import json
from dataclasses import astuple, dataclass, field


@dataclass(frozen=True)
class Sent:
    """A message or signal. It was accepted at some time between `sent_at` and `returned_at`."""

    id: str
    name: str
    payload: dict
    sent_at: float
    returned_at: float
    instance_id: str | None = None  # The only one that may receive it.
    key: str | None = None  # Of the subscription that it is meant for.
    stray: bool = False  # No subscription is left for it, and its ttl is short.


@dataclass(frozen=True)
class Started:
    id: str
    process_id: str
    variables: dict


@dataclass(frozen=True)
class Suspension:
    """The ids of an instance's waiters, just after it was suspended and just before it was resumed."""

    instance_id: str
    first: frozenset[str]
    last: frozenset[str]


@dataclass
class Ledger:
    """Each dict is by id, in the order of acceptance."""

    instances: dict[str, Started] = field(default_factory=dict)
    messages: dict[str, Sent] = field(default_factory=dict)
    signals: dict[str, Sent] = field(default_factory=dict)
    cancelled: set[str] = field(default_factory=set)
    # The last version that `migrate` confirmed, and the last that was planned, whose answer may have been lost.
    migrations: dict[str, tuple[int, int]] = field(default_factory=dict)
    batches: list[str] = field(default_factory=list)
    suspensions: list[Suspension] = field(default_factory=list)
    duplicates: int = 0


@dataclass(frozen=True)
class Attempt:
    instance_id: str
    number: int
    idempotency_key: str
    worker: int  # Its process group.
    began_at: float


class Journal:
    """The attempts that began, in a file that every worker appends to."""

    def __init__(self, folder):
        self._path = folder / "attempts"

    def add(self, attempt):
        with self._path.open("ab", buffering=0) as file:  # One write, which a kill cannot cut in two.
            file.write(json.dumps(astuple(attempt)).encode() + b"\n")

    def read(self, instance_id=None):
        lines = self._path.read_text().split("\n")[:-1] if self._path.exists() else []
        return [Attempt(*json.loads(line)) for line in lines if instance_id is None or f'"{instance_id}"' in line]
