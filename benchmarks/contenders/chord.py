"""A bare Celery chord on a Redis result backend. It has no database, and its tasks get their item and no variables."""

import os
from collections.abc import Sequence
from time import time
from typing import Any

from celery import Celery, chord

from benchmarks.contenders.contender import Contender


def _app(redis_url: str | None) -> Celery:
    app = Celery(broker=redis_url, backend=redis_url, set_as_current=False)

    @app.task(name="double", shared=False)
    def double(item: int) -> int:
        return 2 * item

    @app.task(name="join", shared=False)
    def join(doubled: list[int]) -> tuple[float, list[int]]:
        return time(), doubled

    return app


app = _app(os.environ.get("BENCHMARK_BROKER_URL"))


class Chord(Contender):
    """It only fans out, and has no orders."""

    name = "Celery chord"

    def launch(self) -> None:
        redis_url = self.stage.new_broker()
        self._app = self.cleanup.enter_context(_app(redis_url))
        # Otherwise a result would unsubscribe as it is collected, when Redis has gone.
        self.cleanup.callback(self._app.backend.result_consumer.subscribed_to.clear)
        self.spawn_celery_workers(__name__, self._app.control.ping, BENCHMARK_BROKER_URL=redis_url)

    def fan_out(self, items: list[int]) -> tuple[float, list[int]]:
        """Double each item in a task. Returns when the join ran, and what it has collected."""
        result = chord([self._app.tasks["double"].s(item) for item in items], app=self._app)(
            self._app.tasks["join"].s()
        )
        self.until(result.ready, "its join")
        return tuple(result.result)

    def warm_up(self) -> None:
        self.fan_out(list(range(self.stage.size(200))))

    def open_orders(self, keys: Sequence[str]) -> None:
        raise NotImplementedError

    def send(self, key: str) -> None:
        raise NotImplementedError

    def completions(self, keys: Sequence[str]) -> dict[str, float]:
        raise NotImplementedError

    def results(self, keys: Sequence[str]) -> list[dict[str, Any]]:
        raise NotImplementedError
