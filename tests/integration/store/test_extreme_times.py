"""Times at the ends of the calendar, whatever the time zones of the database and of the engine."""

from datetime import datetime, timedelta

import pytest
from click.testing import CliRunner
from sqlalchemy import NullPool, create_engine, select

from orchestrator import Client
from orchestrator.cli import main, output
from orchestrator.models.db.urls import parse_url
from orchestrator.models.tables import waiters
from tests.e2e.web.conftest import served
from tests.support.drawing import bpmn, catch, chain, end, process, row, start, timer
from tests.support.manual_sandbox import ManualSandbox

LAST, FIRST = "9999-12-31T23:59:59Z", "0001-01-01T00:00:00Z"
ZONES = ["Europe/Berlin", "America/Los_Angeles"]
MODEL = bpmn(
    process("until", row(catch("wait", timer("=due", "Date")))),
    process("last_start", chain(start("last", timer(LAST, "Date")), end())),
    process("pause", row(catch("minute", timer("PT1M")))),
)


@pytest.fixture(params=ZONES)
def stack(request, postgres, postgres_url):
    postgres.execute(f"ALTER DATABASE {parse_url(postgres_url).database} SET TimeZone = '{request.param}'")
    with ManualSandbox(postgres_url) as made:
        made.deploy(MODEL)
        yield made


def test_timers_at_both_ends_of_the_calendar_stop_nothing(stack):
    never = stack.started("until", {"due": LAST})
    assert [each.due_at for each in stack.waiters()] == [datetime.fromisoformat(LAST)]
    long_ago, soon = stack.started("until", {"due": FIRST}), stack.started("pause")
    stack.pass_time(70, step=35)
    assert [stack.state(each) for each in (never, long_ago, soon)] == ["active", "completed", "completed"]
    stack.cancel(never)
    assert stack.state(never) == "cancelled"


@pytest.mark.parametrize(("stored", "read"), [("infinity", "9999-12-31T23:59:59.999999Z"), ("0100-01-01 BC", FIRST)])
def test_a_time_that_python_does_not_have_is_read_as_the_nearest(postgres_url, stored, read):
    with ManualSandbox(postgres_url) as stack:
        stack.deploy(MODEL)
        instance = stack.started("pause")
        with stack._store.engine.connect() as connection:
            connection.exec_driver_sql(f"UPDATE {waiters.name} SET due_at = '{stored}', wake_at = '{stored}'")
        assert [each.due_at for each in stack.waiters()] == [datetime.fromisoformat(read)]
        stack.beat()
        stack.cancel(instance)
        assert stack.state(instance) == "cancelled"


def test_a_callers_connection_reads_every_time_and_keeps_its_settings(stack):
    url = stack._store.settings.database_url
    stack.started("until", {"due": LAST})
    with Client(url) as client, create_engine(parse_url(url), poolclass=NullPool).connect() as theirs:
        show = "SELECT current_setting('TimeZone'), current_setting('DateStyle')"
        before = theirs.exec_driver_sql(show).one()
        sent = client.send("paid", ttl=timedelta(days=2_000_000), connection=theirs)
        assert client._store.join(theirs, lambda tx: tx.scalar(select(waiters.c.due_at))).year == 9999
        assert theirs.exec_driver_sql(show).one() == before
        theirs.commit()
        message = client.message(sent)
    assert message.expires_at - message.accepted_at == timedelta(days=2_000_000)


@pytest.mark.parametrize(("zone", "due"), list(zip(ZONES, [LAST, FIRST], strict=True)))
def test_a_time_without_a_date_in_the_engines_zone_is_shown_in_utc(tmp_path, monkeypatch, request, zone, due):
    url = f"sqlite:///{tmp_path}/store.db"
    with ManualSandbox(url) as stack:
        stack.deploy(MODEL)
        instance = stack.start("until", {"due": due})
        stack.run(stack.queue.pop())
    monkeypatch.setenv("ORCHESTRATOR_TIME_ZONE", zone)
    output._zone.cache_clear()
    request.addfinalizer(output._zone.cache_clear)
    for command in (["waiters"], ["show", instance], ["why", instance]):
        assert due in CliRunner().invoke(main, [*command, "--database-url", url], catch_exceptions=False).output
    with Client(url) as client, served(client) as http:
        for path in ("/waiters", f"/instance?id={instance}", "/api/waiters"):
            assert due.removesuffix("Z") in http.get(path).raise_for_status().text
