"""A delivery as one transaction of six SQLAlchemy Core statements, on a store that has one document an instance.

The floor and SpiffWorkflow share it, and differ only in what they do to the document.
"""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from celery import Celery, Task
from sqlalchemy import BigInteger, Boolean, Column, Engine, MetaData, Table, Text, bindparam, create_engine, select
from sqlalchemy.dialects.postgresql import insert

from benchmarks.contenders.contender import COMMITTED, Contender, payload_for

# From the stored text, the key and the payload to the new text, and whether the instance has ended.
Step = Callable[[str, str, dict[str, Any]], tuple[str, bool]]

metadata = MetaData()
seen = Table("seen", metadata, Column("id", Text, primary_key=True))
waiters = Table("waiters", metadata, Column("key", Text, primary_key=True), Column("instance", Text))
instances = Table(
    "instances", metadata, Column("id", Text, primary_key=True), Column("document", Text), Column("ended", Boolean)
)
log = Table("log", metadata, Column("seq", BigInteger, primary_key=True), Column("instance", Text), Column("key", Text))

_DEDUPLICATE = insert(seen).on_conflict_do_nothing().returning(seen.c.id)
_MATCH = select(waiters.c.instance).where(waiters.c.key == bindparam("key"))
_LOCK = select(instances.c.document).where(instances.c.id == bindparam("instance")).with_for_update(key_share=True)
_UPDATE = instances.update().where(instances.c.id == bindparam("instance"))
_CLOSE = waiters.delete().where(waiters.c.key == bindparam("key"))
_LOG = log.insert().inline()


@cache
def _engine(url: str) -> Engine:
    return create_engine(url.replace("postgresql:", "postgresql+psycopg:"))


def worker_app(step: Step) -> Celery:
    app = Celery(broker=os.environ.get("BENCHMARK_BROKER_URL"), set_as_current=False)

    @app.task(name="deliver", bind=True, shared=False, ignore_result=True)
    def deliver(task: Task, key: str, payload: dict[str, Any]) -> None:
        with _engine(os.environ["BENCHMARK_DATABASE_URL"]).begin() as connection:
            if connection.scalar(_DEDUPLICATE, {"id": task.request.id}) is None:
                return
            instance = connection.scalar(_MATCH, {"key": key})
            document, ended = step(connection.scalar(_LOCK, {"instance": instance}), key, payload)
            connection.execute(_UPDATE, {"instance": instance, "document": document, "ended": ended})
            connection.execute(_CLOSE, {"key": key})
            connection.execute(_LOG, {"instance": instance, "key": key})

    return app


class DocumentStore(Contender):
    """The subclass's module has the workers' `app`. A send is only a publish: nothing is stored until a worker runs."""

    def launch(self) -> None:
        broker_url = self.stage.new_broker()
        self._engine = _engine(self.database_url)
        self.cleanup.callback(self._engine.dispose)
        metadata.create_all(self._engine)
        self._app = self.cleanup.enter_context(Celery(broker=broker_url, set_as_current=False))
        environment = {"BENCHMARK_DATABASE_URL": self.database_url, "BENCHMARK_BROKER_URL": broker_url}
        self.spawn_celery_workers(type(self).__module__, self._app.control.ping, **environment)

    def store(self, documents: Mapping[str, str], receivers: Mapping[str, str]) -> None:
        with self._engine.begin() as connection:
            connection.execute(instances.insert(), [{"id": id, "document": text} for id, text in documents.items()])
            connection.execute(waiters.insert(), [{"key": key, "instance": id} for key, id in receivers.items()])

    def send(self, key: str) -> None:
        self._app.send_task("deliver", (key, payload_for(key)), ignore_result=True)

    def completions(self, keys: Sequence[str]) -> dict[str, float]:
        return dict(self.rows(f"SELECT id, {COMMITTED} FROM instances WHERE id = ANY(%s) AND ended", keys))

    def deliveries(self, keys: Sequence[str]) -> dict[str, float]:
        return dict(self.rows(f"SELECT key, {COMMITTED} FROM log WHERE key = ANY(%s)", keys))

    def documents(self, ids: Sequence[str]) -> list[Any]:
        found = dict(self.rows("SELECT id, document FROM instances WHERE id = ANY(%s)", ids))
        return [json.loads(found[id]) for id in ids]
