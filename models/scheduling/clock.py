"""The clock, and ticks as times."""

from collections.abc import Callable
from datetime import UTC, datetime

from orchestrator.engine.moments import EPOCH, MICROSECOND, Moment, moment_at

Clock = Callable[[], Moment]


def time_of(tick: int) -> datetime:
    return EPOCH + tick * MICROSECOND


def system_clock() -> Moment:
    return moment_at(datetime.now(UTC))
