"""The floor: a Celery task that deduplicates, matches, locks a 2 KB row, updates it, closes and logs. No BPMN."""

import json
from collections.abc import Sequence
from typing import Any

from benchmarks.contenders.contender import VARIABLES
from benchmarks.contenders.documents import DocumentStore, worker_app


def _merge(document: str, key: str, payload: dict[str, Any]) -> tuple[str, bool]:
    return json.dumps(json.loads(document) | payload), True


app = worker_app(_merge)


class Floor(DocumentStore):
    name = "floor"

    def open_orders(self, keys: Sequence[str]) -> None:
        self.store({key: json.dumps(VARIABLES | {"id": key}) for key in keys}, {key: key for key in keys})

    def results(self, keys: Sequence[str]) -> list[dict[str, Any]]:
        return self.documents(keys)
