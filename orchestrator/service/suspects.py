"""Messages that crash their delivery. After a few attempts one fails, so that those behind it can go on."""

from orchestrator.models import messages
from orchestrator.models.messages import State, StoredMessage
from orchestrator.models.wakeups import Deliver
from orchestrator.service.work import Work

MAX_ATTEMPTS = 4


def counted(work: Work, message: StoredMessage) -> bool:
    """A worker that is killed counts nothing, so the attempts of a message whose tasks get lost are counted before.

    True if that has just been done, and has to be committed first.
    """
    work.cautious = work.cautious or message.attempts > 0
    if not message.suspect:
        return False
    if message.attempts < MAX_ATTEMPTS:
        messages.count_suspicion(work.tx, message)
    else:
        _fail(work, message, f"Its worker died during each of {MAX_ATTEMPTS} attempts to deliver it.")
    return True


def count_crash(work: Work, wakeup: Deliver, error: Exception) -> None:
    message = messages.load_unsettled(work.tx, wakeup.message)
    if message and message.attempts + 1 < MAX_ATTEMPTS:
        messages.change(work.tx, message, attempts=message.attempts + 1)
    elif message:
        kind = type(error).__name__
        _fail(work, message, f"Each of {MAX_ATTEMPTS} attempts to deliver it raised {kind}; see the worker's log.")


def _fail(work: Work, message: StoredMessage, reason: str) -> None:
    messages.settle(work.tx, message, State.FAILED, reason=reason)
