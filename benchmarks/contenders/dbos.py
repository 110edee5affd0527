"""DBOS: a workflow that waits in `recv` and returns its variables with the payload.

Run as a module, this is a worker, which starts a workflow for each key that arrives on its standard input.

Each worker holds an equal share of the waiting workflows in memory and is woken by LISTEN/NOTIFY. A send names its
workflow, so there is nothing to correlate, and has no idempotency key, so there is nothing to deduplicate.
"""

import asyncio
import os
import sys
from collections.abc import Sequence
from typing import Any

from dbos import DBOS, DBOSClient, SendMessage, SetWorkflowID

from benchmarks.contenders.contender import COMMITTED, VARIABLES, Contender, payload_for

_SUCCEEDED = (
    f"SELECT workflow_uuid, {COMMITTED} FROM dbos.workflow_status WHERE workflow_uuid = ANY(%s) AND status = %s"
)
# Recording its timeout is the last thing that `recv` does before it waits.
_WAITING = f"SELECT workflow_uuid, {COMMITTED} FROM dbos.operation_outputs WHERE workflow_uuid = ANY(%s)"


class Dbos(Contender):
    name = "DBOS with threads"
    style = "threads"

    def launch(self) -> None:
        for number in range(self.workers):
            self.spawn("workers", __name__, self.style, BENCHMARK_DATABASE_URL=self.database_url)
            self.until(lambda: self.log().count("Launched.") > number, "a worker to start")  # noqa: B023
        self._client = DBOSClient(system_database_url=self.database_url)
        self.cleanup.callback(self._client.destroy)

    def open_orders(self, keys: Sequence[str]) -> None:
        for number, worker in enumerate(self.processes["workers"]):
            print(*keys[number :: self.workers], file=worker.stdin, flush=True)
        self.all_committed(lambda ids: dict(self.rows(_WAITING, ids)), keys)

    def send(self, key: str) -> None:
        self._client.send(key, payload_for(key), "paid")

    def send_many(self, keys: Sequence[str]) -> None:
        self._client.send_bulk([SendMessage(key, payload_for(key), "paid") for key in keys])

    def completions(self, keys: Sequence[str]) -> dict[str, float]:
        return dict(self.rows(_SUCCEEDED, keys, "SUCCESS"))

    def results(self, keys: Sequence[str]) -> list[dict[str, Any]]:
        found = {each.workflow_id: each.output for each in self._client.list_workflows(workflow_ids=list(keys))}
        return [found[key] for key in keys]


class AsyncDbos(Dbos):
    name = "DBOS with asyncio"
    style = "asyncio"


def _work_with_threads() -> None:
    @DBOS.workflow()
    def order(variables: dict[str, Any]) -> dict[str, Any]:
        return variables | DBOS.recv("paid", timeout_seconds=3600)

    _launch()
    for line in sys.stdin:
        for key in line.split():
            with SetWorkflowID(key):
                DBOS.start_workflow(order, VARIABLES | {"id": key})


def _work_with_asyncio() -> None:
    @DBOS.workflow()
    async def order(variables: dict[str, Any]) -> dict[str, Any]:
        return variables | await DBOS.recv_async("paid", timeout_seconds=3600)

    async def start_orders() -> None:
        while line := await asyncio.to_thread(sys.stdin.readline):
            for key in line.split():
                with SetWorkflowID(key):
                    await DBOS.start_workflow_async(order, VARIABLES | {"id": key})

    _launch()
    asyncio.run(start_orders())


def _launch() -> None:
    url, executor_id = os.environ["BENCHMARK_DATABASE_URL"], f"worker{os.getpid()}"
    DBOS(config={"name": "benchmark", "system_database_url": url, "executor_id": executor_id, "log_level": "WARNING"})
    DBOS.launch()
    print("Launched.", flush=True)


if __name__ == "__main__":
    {"threads": _work_with_threads, "asyncio": _work_with_asyncio}[sys.argv[1]]()
