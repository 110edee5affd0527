"""`AsyncClient` is `Client` without blocking, also inside the transaction of an asynchronous connection."""

import asyncio
import inspect
import threading

import pytest
from sqlalchemy import Engine, create_engine, event, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from orchestrator import (
    AsyncClient,
    AsyncResults,
    Client,
    InvalidInput,
    NotFound,
    StillActive,
    TaskFailed,
    async_client,
)
from orchestrator.builder import Process
from orchestrator.models.db.urls import parse_url
from orchestrator.queries import Results
from orchestrator.testing import Sandbox
from tests.support.manual_sandbox import ManualSandbox

review = Process("review")
review.user_task("read")
MODEL = review.to_bpmn()
DRIVERS = {"aiosqlite": "sqlite", "asyncpg": "postgresql", "psycopg": "postgresql"}


@pytest.fixture
def box():
    with Sandbox() as sandbox:
        sandbox.deploy(MODEL)
        yield sandbox


@pytest.fixture
def stack(database_url):
    with ManualSandbox(database_url) as made:
        made.deploy(MODEL)
        yield made


def async_engine(url, driver):
    return create_async_engine(parse_url(url).set(drivername=f"{DRIVERS[driver]}+{driver}"))


def test_it_has_every_call_of_the_client_with_the_same_arguments():
    calls = [name for name, _ in inspect.getmembers(Client, inspect.isfunction) if not name.startswith("_")]
    assert len(calls) > 40
    for name in [*calls, "__init__"]:
        ours, theirs = getattr(AsyncClient, name), getattr(Client, name)
        assert list(inspect.signature(ours).parameters) == list(inspect.signature(theirs).parameters), name
        assert ours.__doc__ == theirs.__doc__


def test_a_call_that_is_added_to_the_client_appears_on_it(monkeypatch, box):
    def count(self, state: str) -> int:
        return len(list(self.instances(state=state)))

    def reviews(self) -> Results[object]:
        return self.instances("review")

    monkeypatch.setattr(Client, "count", count, raising=False)
    monkeypatch.setattr(Client, "reviews", reviews, raising=False)
    later = type("Later", (AsyncClient,), {}).of(box)  # The calls are derived as the class is made.

    async def use():
        return await later.count("active"), [each.id async for each in later.reviews()]

    started = box.start("review")
    assert asyncio.run(use()) == (1, [started])


def test_queries_iterate_and_page(box):
    async def use(client):
        sent = await client.send_many([{"name": "ping"}] * 120)
        assert isinstance(client.messages(), AsyncResults)
        assert [each.id async for each in client.messages("ping")] == sent
        page = await client.messages().page(limit=100)
        assert [each.id for each in (await client.messages().page(page.next)).items] == sent[100:]
        with pytest.raises(NotFound):
            await anext(client.history("nobody"))

    asyncio.run(use(AsyncClient.of(box)))


def test_waits_hold_neither_the_loop_nor_a_thread(tmp_path, monkeypatch):
    monkeypatch.setattr(async_client, "THREADS", 1)

    async def use():
        async with AsyncClient(f"sqlite:///{tmp_path}/store.db") as client:
            await client.deploy(MODEL)
            started = await client.start("review")
            waits = asyncio.gather(*(client.wait(started, 60) for _ in range(5)))
            result = asyncio.ensure_future(client.result(started, 60))
            with pytest.raises(StillActive):
                await client.wait(started, 0.05)
            await client.cancel(started)
            with pytest.raises(TaskFailed):
                await result
            return {each.state for each in await waits}

    assert asyncio.run(use()) == {"cancelled"}


@pytest.mark.parametrize("kind", ["session", "connection"])
@pytest.mark.parametrize(
    ("database_url", "driver"), [(name, driver) for driver, name in DRIVERS.items()], indirect=["database_url"]
)
def test_calls_commit_or_roll_back_with_an_asynchronous_transaction(stack, database_url, driver, kind):
    done, cancelled = stack.started("review"), stack.started("review")
    task, on_loop = next(stack.waiters(done)).id, set()

    def note(connection, *_):
        if threading.current_thread() is threading.main_thread():
            on_loop.add(connection.dialect.is_async)

    async def use(client):
        engine = async_engine(database_url, driver)
        async with AsyncSession(engine) if kind == "session" else engine.connect() as theirs:
            for end in (theirs.rollback, theirs.commit):
                await client.complete(task, connection=theirs)
                await client.cancel(cancelled, connection=theirs)
                await client.start("review", instance_id=end.__name__, connection=theirs)
                await client.send("ping", connection=theirs)
                with pytest.raises(NotFound):
                    await client.throw(task, "late", connection=theirs)
                await end()
        await engine.dispose()

    event.listen(Engine, "before_cursor_execute", note)
    try:
        with Client(database_url) as unused_so_far:
            asyncio.run(use(AsyncClient.of(unused_so_far)))
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    assert on_loop == {True}  # No blocking statement ran in the loop's thread.
    states = {each.id: each.state for each in stack.instances()}
    assert (states, len(list(stack.messages()))) == ({done: "completed", cancelled: "cancelled", "commit": "active"}, 1)


def test_a_cancelled_call_leaves_nothing_to_commit(postgres_url):
    async def use(client, blocker):
        engine = async_engine(postgres_url, "asyncpg")
        async with engine.connect() as theirs:
            await client.send("first", connection=theirs)
            call = asyncio.ensure_future(client.send("blocked", message_id="taken", connection=theirs))
            while not blocker.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted")):
                await asyncio.sleep(0.01)
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call
            assert theirs.invalidated
        await engine.dispose()

    engine = create_engine(parse_url(postgres_url))
    with Client(postgres_url) as client, engine.connect() as blocker:
        client.send("blocked", message_id="taken", connection=blocker)
        asyncio.run(use(AsyncClient.of(client), blocker))
        blocker.rollback()
        assert list(client.messages()) == []
    engine.dispose()


def test_a_connection_of_the_wrong_kind_is_refused(box):
    engine = async_engine("sqlite://", "aiosqlite")
    with pytest.raises(InvalidInput, match="Give that to an AsyncClient"):
        box.send("ping", connection=AsyncSession(engine))
    with pytest.raises(InvalidInput, match="has not been opened"):
        asyncio.run(AsyncClient.of(box).send("ping", connection=engine.connect()))
    with pytest.raises(InvalidInput, match="not AsyncEngine"):
        asyncio.run(AsyncClient.of(box).send("ping", connection=engine))
