"""`complete`, `throw` and `cancel` inside the caller's transaction."""

import pytest
from sqlalchemy import create_engine, text
from sqlalchemy.exc import OperationalError

from orchestrator.builder import Process
from orchestrator.models.db.urls import parse_url
from tests.support.manual_sandbox import ManualSandbox

claim = Process("claim")
claim.user_task("approve")
claim.receive("funded", key="id")
claim.job("pay")

crowd = Process("crowd")
with crowd.for_each("item", "items"):
    crowd.user_task("vote")

on_postgresql = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


@pytest.fixture
def stack(database_url, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_CHUNK_SIZE", "20")
    with ManualSandbox(database_url) as made:
        made.handlers["pay"] = lambda: None
        made.deploy(claim.to_bpmn())
        yield made


@pytest.fixture
def theirs(database_url):
    engine = create_engine(parse_url(database_url))
    with engine.connect() as connection:
        yield connection
    engine.dispose()


def approval(stack):
    instance = stack.started("claim", {"id": 1})
    return instance, next(stack.waiters(instance)).id


def test_an_earlier_message_goes_first_and_beat_enqueues_what_follows(stack, theirs):
    instance, task = approval(stack)
    message = stack.send("funded", key=1)
    stack.queue.clear()
    stack.complete(task, connection=theirs)
    theirs.rollback()
    assert (stack.message(message).state, next(stack.waiters()).id) == ("pending", task)
    stack.complete(task, connection=theirs)
    theirs.commit()
    assert (stack.message(message).state, stack.queue) == ("delivered", [])
    stack.beat()
    stack.work()
    assert stack.state(instance) == "completed"


def test_a_cancellation_of_many_chunks_is_all_or_nothing(stack, theirs):
    stack.deploy(crowd.to_bpmn())
    instance = stack.started("crowd", {"items": list(range(60))})
    stack.cancel(instance, connection=theirs)
    theirs.rollback()
    assert len(list(stack.waiters())) == 60
    stack.cancel(instance, connection=theirs)
    theirs.commit()
    assert (stack.state(instance), list(stack.waiters())) == ("cancelled", [])


@on_postgresql
def test_a_message_that_is_routed_before_the_commit_is_not_lost(stack, theirs):
    instance, task = approval(stack)
    stack.complete(task, connection=theirs)
    message = stack.send("funded", key=1)
    stack.work()
    assert stack.message(message).state == "held"
    theirs.commit()
    stack.pass_time(5)
    assert stack.state(instance) == "completed"


@on_postgresql
def test_the_callers_settings_apply_and_stay(stack, theirs):
    instance, task = approval(stack)
    with theirs.engine.connect() as other:
        other.execute(text("SET LOCAL lock_timeout = '10ms'"))
        stack.complete(task, {"card": "private"}, connection=theirs)
        with pytest.raises(OperationalError, match="lock timeout") as raised:
            stack.cancel(instance, connection=other)
        assert "[parameters" not in str(raised.value)
        assert [each.scalar(text("SHOW enable_seqscan")) for each in (theirs, other)] == ["on", "on"]
