"""What all rows share: the servers, the options, and the one way of taking turns."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from time import monotonic

from benchmarks.samples import Sample, Series
from tests.support.servers import Postgres, Redis

# Commit timestamps let a run's end be read afterwards, exactly, instead of being watched for.
POSTGRES_SETTINGS = ("track_commit_timestamp=on", "shared_buffers=1GB", "max_wal_size=8GB")
REDIS_OPTIONS = ("--save", "", "--appendonly", "no", "--databases", "256")


class NotDone(Exception):
    """A contender did not do the work, so its time means nothing."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise NotDone(complaint)


@dataclass
class Stage:
    postgres: Postgres
    redis: Redis
    scale: float
    rounds: int | None
    began: float = field(default_factory=monotonic)
    _brokers: Iterator[int] = field(default_factory=count)

    def size(self, full: int, least: int = 10) -> int:
        return max(least, round(full * self.scale))

    def new_broker(self) -> str:
        return f"redis://127.0.0.1:{self.redis.port}/{next(self._brokers)}"

    def say(self, text: str) -> None:
        print(f"{monotonic() - self.began:5.0f} s  {text}", file=sys.stderr, flush=True)

    def interleave(self, turns: Mapping[str, Callable[[], Mapping[str, Sample]]], rounds: int) -> dict[str, Series]:
        """Run every turn once a round, each round beginning with another. A turn names the samples that it took."""
        names, rounds = list(turns), self.rounds or rounds
        taken: dict[str, Series] = {}
        for number in range(rounds):
            first = number % len(names)
            for name in names[first:] + names[:first]:
                for label, sample in turns[name]().items():
                    taken.setdefault(label, Series(label)).samples.append(sample)
                    self.say(f"round {number + 1} of {rounds}, {label}: {sample}")
        return taken


@contextmanager
def staged(scale: float, rounds: int | None) -> Iterator[Stage]:
    # A variable from outside could point a contender at somebody's real server.
    for name in [name for name in os.environ if name.startswith(("ORCHESTRATOR_", "CELERY_", "DBOS"))]:
        del os.environ[name]
    with Postgres(fsync=True, settings=POSTGRES_SETTINGS) as postgres, Redis(options=REDIS_OPTIONS) as redis:
        yield Stage(postgres, redis, scale, rounds)
