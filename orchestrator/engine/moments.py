"""When each trigger happens. A step works at its trigger's moment, however late a worker gets to it.

| Trigger                   | Moment                                             |
| A start, message, signal  | Its acceptance                                     |
| A timer                   | Its due time, but never before it was armed        |
| What a step throws        | One tick after that step                           |
| A held message            | That of the step which opens the subscription      |
"""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from orchestrator.engine.state.entities import Waiter

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
# A timer fires this many ticks before the requests of the same instant, so that what it throws comes before them too.
TIMER_LEAD = 1_000_000
# A request's tick is its time in µs, give or take a multiple of this. What it causes counts up from there.
TICKS_PER_REQUEST = 10_000
LONGEST_CHAIN = 1000


class Moment(NamedTuple):
    """A time, and a tick that orders what happens at that same time. On a real clock the tick is the time in µs."""

    at: datetime
    tick: int

    @property
    def following(self) -> "Moment":
        return Moment(self.at, self.tick + 1)

    @property
    def is_spinning(self) -> bool:
        """Whether very many steps have caused each other with no time between them, as in a loop around PT0S."""
        return (self.tick - moment_at(self.at).tick) % TICKS_PER_REQUEST >= LONGEST_CHAIN


def moment_at(time: datetime) -> Moment:
    return Moment(time, (time - EPOCH) // MICROSECOND)


def deadline(due_at: datetime) -> Moment:
    return Moment(due_at, moment_at(due_at).tick - TIMER_LEAD)


def opening(waiter: "Waiter") -> Moment:
    return Moment(waiter.since, waiter.tick)


def firing(timer: "Waiter") -> Moment:
    assert timer.due_at is not None
    return max(deadline(timer.due_at), opening(timer).following)


def fires_before(timer: "Waiter", moment: Moment, *, message: bool = False) -> bool:
    """Whether a timer goes before another trigger of its tree. A message sent exactly at a deadline is in time."""
    assert timer.due_at is not None
    if timer.due_at != moment.at:
        return timer.due_at < moment.at
    return firing(timer) <= moment and not (message and is_tie(firing(timer), moment))


def is_tie(fired: Moment, accepted: Moment) -> bool:
    """Whether a request was accepted at the very time at which a timer came due."""
    return fired == deadline(accepted.at) and accepted >= moment_at(accepted.at)
