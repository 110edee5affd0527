"""The engine's tick beside the app's own schedule, in one beat and in two."""

import json
from base64 import b64decode

import psycopg
import pytest

from orchestrator import Client
from orchestrator.tasks import doctor
from tests.integration.workers.apps import write_app
from tests.integration.workers.orders import NAP
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

# Each task carries the number of the half second in which it was sent, so one that two beats send shows twice.
EVERY_HALF_SECOND = """
from time import time
from celery.beat import BeatLazyFunc
from celery.schedules import BaseSchedule, schedstate

def half_second():
    return int(time() * 2)

class OnTheHalfSecond(BaseSchedule):
    def is_due(self, last_run_at):
        return schedstate(int(last_run_at.timestamp() * 2) < half_second(), 0.52 - time() % 0.5)

app.conf.update(beat_scheduler="celery.beat:Scheduler", timezone="Asia/Kolkata")
app.conf.beat_schedule = dict(note=dict(task="note", schedule=OnTheHalfSecond(), args=[BeatLazyFunc(half_second)]))
"""
OFTEN = 'app.conf.beat_schedule = dict(note=dict(task="note", schedule=0.2, args=["."]))'


def sent(redis):
    """The arguments of the app's scheduled tasks, which no worker takes."""
    with redis.client() as broker:
        return [json.loads(b64decode(json.loads(each)["body"]))[0][0] for each in broker.lrange("celery", 0, -1)]


def await_more(stack, redis, count):
    before = len(sent(redis))
    eventually(lambda: len(sent(redis)) >= before + count, stack.logs)


def nap(stack, length="PT0.1S"):
    stack.client.deploy(NAP)
    return stack.client.start("nap", {"length": length})


def test_a_failing_tick_stops_neither_beat_nor_the_apps_schedule_and_the_doctor_sees_it(stack, redis):
    def beat_check():
        with Client(stack.database_url) as client:
            return next(each for each in doctor.examine(client) if each.check == "beat")

    write_app(stack, OFTEN)
    stack.start(stack.worker("-Q", "orchestrator"), stack.beat())
    with psycopg.connect(stack.database_url, autocommit=True) as database:
        # A timer that is overdue as it is armed would not wait for beat, so this one is made due afterwards.
        instance_id = nap(stack, "P1D")
        eventually(lambda: list(stack.client.waiters()), stack.logs)
        database.execute("ALTER TABLE orchestrator_waiters ADD CONSTRAINT unclaimable CHECK (wake_at IS NOT NULL)")
        database.execute("UPDATE orchestrator_instances SET earliest_due = now()")
        database.execute("UPDATE orchestrator_waiters SET due_at = now(), wake_at = now()")
        eventually(lambda: "tick is failing" in beat_check().detail, stack.logs)
        await_more(stack, redis, 3)
        assert not beat_check().ok
        database.execute("ALTER TABLE orchestrator_waiters DROP CONSTRAINT unclaimable")
    assert stack.client.wait(instance_id, 60).state == "completed"
    eventually(lambda: beat_check().ok, stack.logs)


def test_two_beats_send_each_scheduled_task_once_also_without_the_database_or_one_of_them(stack, redis, postgres):
    write_app(stack, EVERY_HALF_SECOND)
    first, second = stack.start(stack.beat(), stack.beat())
    await_more(stack, redis, 4)

    database = stack.database_url.rpartition("/")[2]
    postgres.execute(f"ALTER DATABASE {database} ALLOW_CONNECTIONS false")
    postgres.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{database}'")
    eventually(lambda: all("Timers are waiting" in each.logs() for each in (first, second)), stack.logs)
    await_more(stack, redis, 4)
    # A beat that is slow may send a task in the next half second, but two that both send would double them all.
    assert len(sent(redis)) - len(set(sent(redis))) <= 1

    postgres.execute(f"ALTER DATABASE {database} ALLOW_CONNECTIONS true")
    max(first, second, key=lambda each: each.logs().count("Sending due task")).kill()
    await_more(stack, redis, 2)


def test_two_apps_on_one_database_each_run_their_own_schedule_whatever_is_stored(stack, redis):
    for name, interval in (("shop", 0.05), ("billing", 0.5)):
        entry = f'dict(task="note", schedule={interval}, args=["{name}"])'
        write_app(stack, f'app.main = "{name}"\napp.conf.beat_schedule = dict(note={entry})', name=name)
    stack.start(stack.beat(app="shop"), stack.beat(app="billing"))
    eventually(lambda: "shop" in sent(redis), stack.logs)
    before = sent(redis).count("billing")
    eventually(lambda: sent(redis).count("billing") >= before + 2, stack.logs)

    with psycopg.connect(stack.database_url) as database:  # As a beat with a wrong clock would leave it.
        database.execute("UPDATE orchestrator_pulses SET at = '2999-01-01' WHERE name LIKE 'schedule %'")
    await_more(stack, redis, 5)


def test_redbeat_runs_the_schedule_and_timers_do_not_wait_for_its_lock(stack, redis):
    redbeat = f'app.conf.update(beat_scheduler="redbeat.RedBeatScheduler", redbeat_redis_url="{redis.url}")'
    write_app(stack, f"{redbeat}\n{OFTEN}")
    _, holder = stack.start(stack.worker("-Q", "orchestrator"), stack.beat())
    await_more(stack, redis, 3)
    assert stack.client.wait(nap(stack), 60).state == "completed"

    holder.kill()  # Its lock stays for 25 minutes.
    (stack.folder / "shop.py").write_text("import redbeat\n" + (stack.folder / "shop.py").read_text())
    [waiting] = stack.start(stack.beat())
    assert stack.client.wait(nap(stack), 60).state == "completed"
    assert (waiting.stop(), "Acquired lock" in waiting.logs()) == (0, False)
