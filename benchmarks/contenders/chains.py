"""A chain of three tasks, run durably and on bare Celery. The first gets the order's 2 KB, and passes its id on."""

import os
from collections.abc import Sequence
from time import time
from typing import Any

from celery import Celery
from celery.canvas import Signature

from benchmarks.contenders.contender import VARIABLES, Contender
from benchmarks.contenders.product import Product
from benchmarks.stage import require
from orchestrator.tasks import install


def _app(broker_url: str | None, backend_url: str | None = None) -> Celery:
    app = Celery(broker=broker_url, backend=backend_url, set_as_current=False)

    @app.task(name="reserve", shared=False)
    def reserve(order: dict[str, str]) -> str:
        return order["id"]

    @app.task(name="charge", shared=False)
    def charge(reserved: str) -> str:
        return reserved

    @app.task(name="ship", shared=False)
    def ship(charged: str) -> tuple[str, float]:
        return f"for {charged}", time()

    return app


app = _app(os.environ.get("ORCHESTRATOR_BROKER_URL"), os.environ.get("BENCHMARK_BACKEND_URL"))
if "ORCHESTRATOR_DATABASE_URL" in os.environ:
    install(app)


def _chain(app: Celery, key: str) -> Signature:
    return app.tasks["reserve"].s(VARIABLES | {"id": key}) | app.tasks["charge"].s() | app.tasks["ship"].s()


class DurableChain(Product):
    name = "durable chain"
    app = __name__
    models = ()

    def open_orders(self, keys: Sequence[str]) -> None:
        """Nothing exists before the start."""

    def send(self, key: str) -> None:
        self.client.run(_chain(app, key), instance_id=key)

    def check_orders(self, keys: Sequence[str]) -> None:
        require(all(self.client.result(key, 0)[0] == f"for {key}" for key in keys), f"{self.name} has a wrong result.")


class BareChain(Contender):
    """It has a Redis result backend and no database. A chain is complete when its last task runs."""

    name = "Celery chain"

    def launch(self) -> None:
        url = self.stage.new_broker()
        self._app, self._ids = self.cleanup.enter_context(_app(url, url)), {}
        # Otherwise a result would unsubscribe as it is collected, when Redis has gone.
        self.cleanup.callback(self._app.backend.result_consumer.subscribed_to.clear)
        self.spawn_celery_workers(
            __name__, self._app.control.ping, ORCHESTRATOR_BROKER_URL=url, BENCHMARK_BACKEND_URL=url
        )

    def open_orders(self, keys: Sequence[str]) -> None:
        """Nothing exists before the start."""

    def send(self, key: str) -> None:
        self._ids[key] = _chain(self._app, key).delay().id

    def _result(self, key: str) -> Any:
        return self._app.backend.get_task_meta(self._ids[key])["result"]

    def completions(self, keys: Sequence[str]) -> dict[str, float]:
        return {key: result[1] for key in keys if (result := self._result(key))}

    def results(self, keys: Sequence[str]) -> list[dict[str, Any]]:
        return [VARIABLES | {"receipt": self._result(key)[0]} for key in keys]
