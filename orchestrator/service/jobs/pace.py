"""How long each type of job has lately taken in this process, which decides how many are claimed together."""

from weakref import WeakKeyDictionary

from orchestrator.models.store import Store

LARGEST_BATCH = 16
BATCH_SECONDS = 0.01  # What all the jobs of a batch together are expected to take, at most.
_UNKNOWN = 1.0  # Seconds. From here a type needs about twenty quick runs before two of its jobs fit a batch.


class Pace:
    """Threads may race on it, which costs only time."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = {}

    def note(self, job_type: str, seconds: float) -> None:
        self._seconds[job_type] = 0.75 * self._seconds.get(job_type, _UNKNOWN) + 0.25 * seconds

    def batch_size(self, job_type: str) -> int:
        """The size of the largest batch that such a job may be in."""
        seconds = max(self._seconds.get(job_type, _UNKNOWN), BATCH_SECONDS / LARGEST_BATCH / 2)
        return max(1, min(LARGEST_BATCH, int(BATCH_SECONDS / seconds)))


_PACES: WeakKeyDictionary[Store, Pace] = WeakKeyDictionary()


def pace_of(store: Store) -> Pace:
    return _PACES.setdefault(store, Pace())
