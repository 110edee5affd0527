"""Moments and ticks. A tick is a time in whole microseconds."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from orchestrator.engine.agenda import Moment

Clock = Callable[[], Moment]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def moment_at(time: datetime) -> Moment:
    return Moment(time, (time - _EPOCH) // _MICROSECOND)


def time_of(tick: int) -> datetime:
    return _EPOCH + tick * _MICROSECOND


def system_clock() -> Moment:
    return moment_at(datetime.now(UTC))
