"""A sandbox whose queue the test works by hand, with hooks that force one transaction into the middle of another."""

from contextlib import contextmanager

from orchestrator.models import hooks
from orchestrator.models.scheduling.wakeups import Advance, RunBatch, RunHook, RunJob
from orchestrator.service.batches.running import run_batch
from orchestrator.service.hooks import run_hook
from orchestrator.service.jobs import run_job, starts
from orchestrator.service.runtime import sweep
from orchestrator.service.runtime.dispatcher import Dispatcher
from orchestrator.testing import Sandbox
from orchestrator.testing.handlers import handler_for
from tests.conftest import NOW


class Death(BaseException):
    """Nothing catches it, as nothing catches kill -9."""


def die():
    raise Death


class ManualSandbox(Sandbox):
    def __init__(self, database_url):
        super().__init__(now=NOW, database_url=database_url)
        self.at_once = set()  # The job types that a worker may claim in the transaction before them.
        self.queue = []
        self._paused = 1
        self._publish = self.queue.extend

    @contextmanager
    def before(self, point, action):
        """Run an action once, when a transaction next reaches that point."""

        def listen(reached):
            if reached is point:
                hooks.listeners.remove(listen)
                action()

        hooks.listeners.append(listen)
        try:
            yield
        finally:
            if missed := listen in hooks.listeners:
                hooks.listeners.remove(listen)
        assert not missed, f"{point} was never reached"

    def take(self, kind):
        """Remove the first wakeup of a kind from the queue."""
        wakeup = next(each for each in self.queue if isinstance(each, kind))
        self.queue.remove(wakeup)
        return wakeup

    def run(self, wakeup):
        """What a worker does with one task. If it dies, it publishes nothing."""
        dispatcher = Dispatcher(self._store, self.queue.extend)
        if isinstance(wakeup, RunJob):
            function = self.handlers.get(wakeup.type)
            run_job.run_job(dispatcher, wakeup, function and handler_for(function), self._handler_at_once)
        elif isinstance(wakeup, Advance):
            starts.advance_and_run(dispatcher, wakeup, self._handler_at_once)
        elif isinstance(wakeup, RunHook):
            run_hook(dispatcher, wakeup, self.handlers.get(wakeup.task))
        elif isinstance(wakeup, RunBatch):
            run_batch(dispatcher, wakeup, timed=False)
        else:
            dispatcher.perform(wakeup)
        dispatcher.publish()

    def _handler_at_once(self, job_type):
        return handler_for(self.handlers[job_type]) if job_type in self.at_once else None

    def work(self):
        """Until the queue is empty, without beat."""
        while self.queue:
            self.run(self.queue.pop(0))

    def beat(self):
        with self._dispatcher() as dispatcher:
            dispatcher.transact(sweep.enqueue_due)
            dispatcher.transact(sweep.housekeeping)

    def pass_time(self, seconds, step=5):
        """With beat and workers running."""
        for _ in range(0, seconds, step):
            self.advance(step)
            self.beat()
            self.work()

    def started(self, *arguments, **options):
        instance = self.start(*arguments, **options)
        self.work()
        return instance

    def state(self, instance):
        return self.instance(instance).state
