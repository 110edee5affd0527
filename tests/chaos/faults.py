"""The faults. They follow each other at a steady pace, and overlap with a pause and with restarts."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Lock

from orchestrator.models.store import LOCK_TIMEOUT

KINDS = ("pause_worker", "kill_worker", "kill_beat", "wipe_redis", "freeze_redis", "kill_redis", "crash_postgresql")
CHORE = 3.0  # Seconds that a job takes whose worker is to be paused or killed.


class Faults:
    def __init__(self, site, load, random, interval):
        self.done = Counter()
        self._site, self._load, self._random, self._interval = site, load, random, interval
        self._stopped = None
        self._chores = count()
        self._choosing = Lock()
        self._paused = None

    def run(self, kinds, seconds, stopped):
        """Every kind comes once in each round, and a worker is killed twice."""
        self._stopped, began, plan, pauses = stopped, time.monotonic(), [], []
        others = [kind for kind in (*kinds, *{"kill_worker"} & set(kinds)) if kind != "pause_worker"]
        while len(plan) < seconds / self._interval:
            plan += [*{"pause_worker"} & set(kinds), *self._random.sample(others, len(others))]
        with ThreadPoolExecutor(1) as aside:
            for number, kind in enumerate(plan[: max(1, int(seconds / self._interval))]):
                if stopped.wait(began + (number + 0.5) * self._interval - time.monotonic()):
                    break
                if kind == "pause_worker":
                    pauses.append(aside.submit(self.pause_worker))
                else:
                    getattr(self, kind)()
                    self.done[kind] += 1
        for pause in pauses:
            pause.result()

    def kill_worker(self):
        with self._choosing:
            self._site.revive(self._random.choice([each for each in self._site.workers if each is not self._paused]))

    def kill_beat(self):
        self._site.revive(self._random.choice(self._site.beats))

    def wipe_redis(self):
        self._site.redis.wipe()

    def freeze_redis(self):
        self._site.redis.freeze()
        self._last_a_while()
        self._site.redis.thaw()

    def kill_redis(self):
        self._restart(self._site.redis)

    def crash_postgresql(self):
        self._restart(self._site.postgres)

    def pause_worker(self):
        """In the middle of a job, until another attempt has begun. So its result comes while that one is running."""
        site, chore = self._site, f"chore-{next(self._chores)}"
        self._load.start("chore", chore, {"takes": CHORE})
        attempts = self._wait(lambda: site.journal.read(chore), 4 * site.lease + 30)
        with self._choosing:
            # Unless a kill came first.
            self._paused = attempts and site.worker_of(attempts[-1])
            if not self._paused:
                return
            self._paused.freeze()
        # A worker that is caught inside a transaction keeps the tree locked until PostgreSQL ends that.
        self._wait(lambda: len(site.journal.read(chore)) > len(attempts), site.lease + LOCK_TIMEOUT + 20)
        self._paused.thaw()
        self._paused = None
        self.done["pause_worker"] += 1

    def _restart(self, server):
        server.kill()
        self._last_a_while()
        server.start()

    def _last_a_while(self):
        self._stopped.wait(self._interval * self._random.uniform(0.2, 0.5))

    def _wait(self, condition, timeout):
        deadline = time.monotonic() + timeout
        while not (value := condition()) and time.monotonic() < deadline and not self._stopped.wait(0.1):
            pass
        return value
