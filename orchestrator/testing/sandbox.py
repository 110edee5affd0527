"""The real engine and store, with a clock that stands still and a list in place of the broker."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from threading import RLock
from time import time_ns
from typing import Any, Self

from orchestrator import arguments, projects, records
from orchestrator.client import BaseClient, Client
from orchestrator.commands.operations import Key, Span
from orchestrator.engine.moments import TICKS_PER_REQUEST, Moment, moment_at
from orchestrator.errors import InvalidInput, OrchestratorError
from orchestrator.models.scheduling import outbox
from orchestrator.models.scheduling.wakeups import Advance, RunBatch, RunHook, RunJob, Wakeup
from orchestrator.models.store import Store
from orchestrator.service.batches.running import run_batch
from orchestrator.service.hooks import run_hook
from orchestrator.service.jobs import run_job
from orchestrator.service.runtime import sweep
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.service.runtime.transactions import Publish
from orchestrator.settings import Settings
from orchestrator.testing.handlers import handler_for

MAX_ROUNDS = 20_000  # Tasks in a row, each caused by the one before, while the clock stands still.


class Sandbox(Client):
    """A `Client` whose every call runs until nothing is left to do, on a private SQLite database.

    `handlers` maps job types, and the tasks of hooks, to functions or Celery tasks. A job without one stays open for
    `complete`, `fail` or `throw`. `database_url` names another database to use,
    which nothing else may be using.

    In the tests of a Django project, the default is Django's test database, with the project's tasks and processes.
    """

    def __init__(
        self,
        now: datetime | None = None,
        time_zone: str = "UTC",
        handlers: Mapping[str, Callable[..., Any]] | None = None,
        *,
        decimals: bool = False,
        database_url: str | None = None,
    ) -> None:
        settings = Settings.from_environment(
            database_url=database_url or "sqlite://", broker_url="", time_zone=time_zone
        )
        started = datetime.now(UTC).replace(microsecond=0) if now is None else now
        self._now = arguments.moment(started, "now", settings.zone).astimezone(UTC)
        self._tick = 0
        self.handlers = dict(handlers or {})
        self._queue: deque[tuple[Wakeup, int]] = deque()
        self._unhandled: list[tuple[str, RunJob | RunHook]] = []
        self._round = 0
        self._lock = RLock()
        self._paused = 0  # Above 0 during an outage, and while a call is already working through the queue.
        self._handlers_get_decimals = decimals
        project = projects.current
        if database_url is not None or project is None or not project.is_under_test():
            project = None
        self._link = project and project.link_sandbox(settings, self._read_clock, self._enqueue)
        self._database = self._link.store if self._link else Store(settings, self._read_clock)
        if projects.current and not self._link and projects.current.is_real(self._database):
            raise InvalidInput("database_url is the project's real database. Leave it out, for the test database.")
        BaseClient.__init__(self, self._database, self._enqueue, decimals)
        if project:
            self._take_on(project)

    def close(self) -> None:
        """Give up the connections, and stop serving a Django project's clients."""
        super().close()
        if self._link:
            self._link.close()

    @property
    def now(self) -> datetime:
        """The time, which only `advance` moves."""
        return self._time()

    def acting_as(self, actor: str | None = None, *, reason: str | None = None) -> Self:
        """The same sandbox, with the same clock and queue, whose changes the audit trail records under `actor`."""
        acting = super().acting_as(actor, reason=reason)
        vars(acting).update(advance=self.advance, outage=self.outage, _run=self._run, _time=self._time)
        return acting

    def advance(self, duration: Span) -> None:
        """Move the clock, firing each timer at its due time."""
        span = arguments.span(duration, "duration")
        end = arguments.shifted(self._now, span, "duration", self._database.settings.zone)
        self._run()
        while self._now < end:
            deadline = None if self._is_paused() else self._database.read(outbox.next_deadline)
            self._now = min(deadline or end, end)
            self._run()

    @contextmanager
    def outage(self) -> Iterator[None]:
        """Calls are accepted and the clock moves, but no worker runs until the block ends."""
        self._paused += 1
        try:
            yield
        finally:
            self._paused -= 1
        self._run()

    def wait(self, instance_id: Key, timeout: Span = 0) -> records.Instance:
        """The instance, if it has ended. Waiting would change nothing here: use `advance`."""
        self._run()
        return super().wait(instance_id, 0)

    def wait_for_batch(self, batch_id: Key, timeout: Span = 0) -> records.Batch:
        """The batch, if it has ended. Outside an outage it has."""
        self._run()
        return super().wait_for_batch(batch_id, 0)

    def result(self, instance_id: Key, timeout: Span | None = None) -> Any:
        """The result, if there is one by now. Waiting would change nothing here: use `advance`."""
        self._run()
        return super().result(instance_id, 0)

    def _take_on(self, project: projects.Project) -> None:
        try:
            self.handlers = project.tasks() | self.handlers
            for model in project.models().values():
                self.deploy(model)
        except BaseException:
            self.close()
            raise

    def _backend(self) -> tuple[Store, Publish]:
        if self._link:
            self._link.catch_up()
        return BaseClient._backend(self)

    def _is_paused(self) -> bool:
        return bool(self._paused or (self._link and self._link.must_wait()))

    def _time(self) -> datetime:
        return self._now

    def _read_clock(self) -> Moment:
        # Ticks are MAX_ROUNDS apart, so that all that one request causes is ordered before the next request.
        # They follow the real clock, so that a later sandbox on the same database continues the order.
        self._tick = max(self._tick + 1, time_ns() // TICKS_PER_REQUEST)
        return Moment(self._now, self._tick * TICKS_PER_REQUEST + moment_at(self._now).tick % TICKS_PER_REQUEST)

    def _enqueue(self, wakeups: list[Wakeup]) -> None:
        self._queue += ((wakeup, self._round + 1) for wakeup in wakeups)
        self._run()

    def _run(self) -> None:
        with self._lock:
            if self._is_paused():
                return
            self._paused += 1
            try:
                self._queue += ((wakeup, 0) for name, wakeup in self._unhandled if name in self.handlers)
                self._unhandled = [each for each in self._unhandled if each[0] not in self.handlers]
                while self._queue or self._beat():
                    wakeup, self._round = self._queue.popleft()
                    self._perform(wakeup)
            finally:
                self._paused, self._round = self._paused - 1, 0

    def _beat(self) -> bool:
        due_in = self._database.read(sweep.seconds_until_due)
        if due_in is not None and due_in <= 0:
            with Dispatcher(self._database, self._enqueue) as dispatcher:
                dispatcher.transact(sweep.enqueue_due)
        return bool(self._queue)

    def _perform(self, wakeup: Wakeup) -> None:
        if isinstance(wakeup, RunJob):  # Jobs do not count towards MAX_ROUNDS.
            self._round = 0
        if self._round > MAX_ROUNDS:
            self._queue.clear()
            raise OrchestratorError(
                "The sandbox does not come to rest: messages, signals or timers keep causing each other with no time "
                "between them."
            )
        with Dispatcher(self._database, self._enqueue) as dispatcher:
            if isinstance(wakeup, RunJob):
                self._run_job(dispatcher, wakeup)
            elif isinstance(wakeup, RunHook) and wakeup.task not in self.handlers:
                self._unhandled.append((wakeup.task, wakeup))
            elif isinstance(wakeup, RunHook):
                run_hook(dispatcher, wakeup, self.handlers[wakeup.task])
            elif isinstance(wakeup, RunBatch):
                run_batch(dispatcher, wakeup, timed=False)
            else:
                dispatcher.perform(wakeup, helping=True)
            # An unfinished step goes first: a job that found its tree busy would wait until the clock moves.
            steps = [each for each in dispatcher.wakeups if isinstance(each, Advance)]
            self._queue.extendleft((each, self._round + 1) for each in reversed(steps))
            dispatcher.wakeups = [each for each in dispatcher.wakeups if not isinstance(each, Advance)]

    def _run_job(self, dispatcher: Dispatcher, job: RunJob) -> None:
        if job.type not in self.handlers:
            self._unhandled.append((job.type, job))
            return
        handler = handler_for(self.handlers[job.type], decimals=self._handlers_get_decimals)
        if self._link:
            vars(handler)["run"] = self._link.as_job(handler.run)
        run_job.run_job(dispatcher, job, handler)
