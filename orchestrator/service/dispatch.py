"""Which transaction does the work of each wakeup, and how it is put off."""

from collections.abc import Callable
from typing import Any

from orchestrator.models.wakeups import Advance, Broadcast, Deliver, Fire, Notify, Prune, StartByTimer, Sweep
from orchestrator.service import advance, broadcast, deliver, fire, prune, sweep
from orchestrator.service.work import Outcome, Work

TRANSACTIONS: dict[type, Callable[[Work, Any], Outcome]] = {
    Advance: advance.advance,
    Deliver: deliver.deliver,
    Broadcast: broadcast.broadcast,
    Notify: broadcast.notify,
    Fire: fire.fire,
    StartByTimer: fire.start_by_timer,
    Sweep: sweep.sweep,
    Prune: prune.prune,
}
PUT_OFF: dict[type, Callable[..., None]] = {
    Advance: advance.put_off,
    Deliver: deliver.put_off,
    Notify: broadcast.put_off,
    Fire: fire.put_off,
}
