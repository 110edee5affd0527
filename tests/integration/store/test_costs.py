"""What a step costs is counted here, not timed: statements, and the rows and index entries that PostgreSQL reads."""

import pytest
from sqlalchemy import event

from orchestrator import Client
from orchestrator.models.queries import near_misses
from orchestrator.models.scheduling.wakeups import Advance, Broadcast, Notify, RunJob
from orchestrator.service.jobs import batches, next_job, pace
from orchestrator.service.messages import broadcast
from orchestrator.service.runtime import sweep
from tests.support.drawing import (
    boundary,
    bpmn,
    call,
    catch,
    chain,
    correlation_key,
    end,
    for_each,
    job,
    learns,
    message,
    on,
    process,
    receive,
    row,
    scope,
    timer,
    when,
)
from tests.support.manual_sandbox import ManualSandbox

FEW, MANY = 20, 450
READ = """
    SELECT relname, pg_stat_get_xact_tuples_returned(oid) FROM pg_class
    WHERE starts_with(relname, 'orchestrator_') AND pg_stat_get_xact_tuples_returned(oid) > 0
"""
ITEMS = for_each("item", "=items", output=("statuses", "=status"))
MODEL = bpmn(
    message("confirm", "=item"),
    message("next", "=id"),
    correlation_key("order", {"packed": "order"}),
    correlation_key("sku", {"packed": "sku"}),
    process("siblings", row(receive("wait", "confirm", ITEMS))),
    process(
        "sequence", row(receive("wait", "next", for_each("item", "=items", output=("all", "=item"), sequential=True)))
    ),
    process(
        "rich",
        row(
            scope(
                "line",
                row(
                    receive("wait", "confirm"),
                    job("pack"),
                    catch("checked", when("=ok")),
                    catch("rest", timer("=rest")),
                ),
                chain(boundary("late", "wait", timer("P9D")), end()),
                ITEMS,
            )
        ),
    ),
    process("jobs", row(job("pack", ITEMS))),
    process("three", row(job("pack"), job("label", type="pack"), job("ship", type="pack"))),
    process("calls", row(call("each", "called", ITEMS))),
    process("called", row(receive("wait", "confirm"))),
    process("popular", row(receive("wait", "packed", per_item=("sku", '="a"'))), learns("order", "id")),
    process("keyless", row(receive("wait", "poke"))),
    process("listener", row(catch("wait", on("signal", "other")))),
)


class Meter:
    """Counts for each transaction just before its commit."""

    def __init__(self, stack):
        self.statements, self.rows, self.before, self.engine = 0, {}, {}, stack._store.engine
        self.transactions = 0

    def __enter__(self):
        event.listen(self.engine, "before_cursor_execute", self.count)
        event.listen(self.engine, "after_cursor_execute", self.begin)
        return self

    def __exit__(self, *exception):
        event.remove(self.engine, "before_cursor_execute", self.count)
        event.remove(self.engine, "after_cursor_execute", self.begin)

    def begin(self, connection, cursor, statement, *rest):
        if statement.startswith("BEGIN"):
            self.before = dict(cursor.connection.execute(READ))

    def count(self, connection, cursor, statement, *rest):
        self.statements += 1
        self.transactions += statement == "COMMIT"
        if statement == "COMMIT":
            for name, read in cursor.connection.execute(READ):
                self.rows[name] = self.rows.get(name, 0) + read - self.before.get(name, 0)


def fan_out(process_id):
    def populate(stack, size):
        stack.started(process_id, {"id": 1, "items": list(range(size)), "rest": "PT1S", "large": "x" * 999})

    return populate


def crowd(process_id):
    def populate(stack, size):
        for number in range(size):
            stack.start(process_id, {"id": number}, business_key=number)
        stack.work()

    return populate


def among_held(stack, size):
    stack.send_many([{"name": "confirm", "key": f"other-{n}"} for n in range(size)])
    stack.work()


def through_a_rich_iteration(stack, n):
    stack.handlers["pack"] = lambda item: {"ok": True}
    stack.send("confirm", {"status": "done"}, key=n)
    stack.work()
    stack.advance(1)
    with stack._dispatcher() as dispatcher:
        dispatcher.transact(sweep.enqueue_due)


def through_a_job(stack, n):
    """The broker's other tasks are put aside. The job's completion claims a withheld one."""
    ran = []
    stack.handlers["pack"] = lambda: ran.append(stack.at_once.clear() if ran else stack.at_once.add("pack"))
    with stack._store.engine.connect() as connection:
        oldest = connection.exec_driver_sql("SELECT min(id) FROM orchestrator_waiters").scalar()
    stack.run(RunJob(1, oldest, "pack"))
    stack.queue.clear()
    assert len(ran) == 2


CASES = {
    "two jobs of a fan-out": (lambda stack, size: fan_out("jobs")(stack, size + 30), through_a_job),
    "a delivery among siblings": (fan_out("siblings"), lambda stack, n: stack.send("confirm", {"status": n}, key=n)),
    "a delivery for each among siblings": (
        fan_out("siblings"),
        lambda stack, n: stack.send("confirm", key=n, on_many="each"),
    ),
    "a step of a long sequence": (fan_out("sequence"), lambda stack, n: stack.send("next", key=1)),
    "a message, job, condition and timer of one iteration": (fan_out("rich"), through_a_rich_iteration),
    "a delivery among called instances": (fan_out("calls"), lambda stack, n: stack.send("confirm", key=n)),
    "a popular own key": (crowd("popular"), lambda stack, n: stack.send("packed", {"order": n, "sku": "a"})),
    "the oldest of many": (crowd("keyless"), lambda stack, n: stack.send("poke", on_many="oldest")),
    "one business key of many": (crowd("keyless"), lambda stack, n: stack.send("poke", business_key=n)),
    "a subscription among held messages": (among_held, lambda stack, n: stack.start("called", {"item": n})),
}


@pytest.mark.parametrize("case", CASES)
def test_the_cost_does_not_grow(postgres, monkeypatch, case):
    monkeypatch.setattr(next_job, "LONGEST_RUN", 3600)
    populate, act = CASES[case]
    meters = {}
    for size in (FEW, MANY):
        url = postgres.new_database()
        with ManualSandbox(url) as stack:
            stack.deploy(MODEL)
            populate(stack, size)
            for number, statistics in ((1, "missing"), (3, "fresh")):
                act(stack, number)  # Fills the caches.
                stack.work()
                with Meter(stack) as meters[size, statistics]:
                    act(stack, number + 1)
                    stack.work()
                with stack._store.engine.connect() as connection:
                    connection.exec_driver_sql("ANALYZE")
            assert not list(stack.incidents())
        postgres.drop_database(url)

    for statistics in ("missing", "fresh"):
        few, many = meters[FEW, statistics], meters[MANY, statistics]
        assert many.statements <= few.statements, f"with {statistics} statistics"
        assert 0 < sum(many.rows.values()) <= sum(few.rows.values()) + 20, (statistics, few.rows, many.rows)


def test_statistics_from_the_middle_of_a_backlog_do_not_send_a_start_through_the_held_messages(postgres_url):
    with ManualSandbox(postgres_url) as stack:
        stack.deploy(MODEL)
        stack.send_many([{"name": "confirm", "key": f"other-{n}"} for n in range(MANY)])
        for _ in range(2):
            stack.run(stack.queue.pop(0))
        with stack._store.engine.connect() as connection:
            connection.exec_driver_sql("ANALYZE")
        stack.started("called", {"item": 1})
        stack.started("called", {"item": 2})
        with Meter(stack) as meter:
            stack.started("called", {"item": 3})
        assert sum(meter.rows.values()) < 30, meter.rows


def test_overdue_timers_cost_the_triggers_of_other_processes_nothing(postgres_url):
    with ManualSandbox(postgres_url) as stack:
        stack.deploy(MODEL)
        stack.deploy(bpmn(process("alarms", row(scope("each", row(catch("wait", timer("PT1S"))), ITEMS)))))
        stack.started("alarms", {"items": list(range(200))})
        stack.advance(2)
        stack.started("called", {"item": 1})
        with Meter(stack) as meter:
            stack.started("called", {"item": 2})
        assert len(list(stack.waiters(kind="timer"))) == 200
        assert sum(meter.rows.values()) < 30, meter.rows


# The process, how many are started, and the size of a batch, which is 0 if every job goes through the broker.
# Then the most transactions and round trips for each job, with its share of the first step.
JOB_COSTS = {
    "three in a row": ("three", 1, 1, 1.34, 6.7),
    "three in a row, through the broker": ("three", 1, 0, 2.34, 11.7),
    "three in a row, from a backlog of starts": ("three", 32, 16, 0.1, 0.6),
    "a fan-out": ("jobs", 1, 1, 1.1, 5.8),
    "a fan-out, through the broker": ("jobs", 1, 0, 2.01, 11.1),
    "a fan-out of quick jobs": ("jobs", 1, 16, 0.25, 1.5),
}


@pytest.mark.parametrize("case", JOB_COSTS)
def test_what_a_job_costs(postgres_url, monkeypatch, case):
    """BEGIN and COMMIT are round trips too."""
    process_id, instances, batch, transactions, round_trips = JOB_COSTS[case]
    monkeypatch.setattr(next_job, "LONGEST_RUN", 3600)
    monkeypatch.setattr(batches, "LONGEST_WAIT", 3600)
    monkeypatch.setattr(pace.Pace, "batch_size", lambda self, job_type: batch or 1)
    ran = []
    with ManualSandbox(postgres_url) as stack:
        stack.deploy(MODEL)
        stack.cancel(stack.started(process_id, {"items": [0]}))  # Fills the caches. Its end loads the hooks.
        stack.handlers["pack"], stack.at_once = lambda: ran.append(1), {"pack"} if batch else set()
        started = [stack.start(process_id, {"items": list(range(140))}) for _ in range(instances)]
        with Meter(stack) as meter:
            stack.work()
        assert {stack.state(each) for each in started} == {"completed"}
    assert meter.transactions <= transactions * len(ran)
    assert meter.statements <= round_trips * len(ran)


def test_a_start_is_one_statement_unless_it_is_a_repeat_or_follows_a_deployment_or_has_a_large_value(postgres_url):
    with Client(postgres_url) as client, Client(postgres_url) as other:
        other.deploy(bpmn(process("p", row(job("first")))))

        def statements(variables, **options):
            with Meter(client) as meter:
                instance = client.start("p", variables, **options)
            assert client.instance(instance).variables == variables
            return meter.statements

        statements({})
        assert statements({"n": "\0"}, instance_id="one\0", business_key="b") == 1
        assert statements({"n": "\0"}, instance_id="one\0", business_key="b") > 1
        assert statements({"large": "x" * 999}) > 1
        other.deploy(bpmn(process("p", row(job("second")))))
        assert statements({}, instance_id="later") > 1
        assert [each.version for each in client.instances()].count(2) == 1
        assert [each.id for each in client.instances(business_key="b")] == ["one\0"]


def test_a_batch_takes_as_many_statements_for_a_hundred_messages_as_for_two(postgres_url):
    with ManualSandbox(postgres_url) as stack:
        stack.deploy(MODEL)
        for number in range(103):
            stack.started("called", {"item": number})
        counts = []
        for keys in (range(1), range(1, 3), range(3, 103)):
            with Meter(stack) as meter:
                stack.send_many([{"name": "confirm", "key": key} for key in keys])
                stack.work()
            counts.append(meter.statements)
        assert not list(stack.waiters())
        assert counts[2] == counts[1] <= 12


@pytest.mark.parametrize("analyzed", [False, True])
def test_a_chunk_of_a_signal_reads_no_more_among_more_waiters(postgres, monkeypatch, analyzed):
    """The waiters stay open, so each that has had the signal leaves a receipt."""
    monkeypatch.setenv("ORCHESTRATOR_CHUNK_SIZE", "500")  # So that the smaller tree fills a chunk too.
    guarded = row(job("work")), chain(boundary("heard", "work", on("signal", "go"), interrupts=False), end())
    read = []
    for size in (600, 1800):
        with ManualSandbox(postgres.new_database()) as stack:
            stack.deploy(bpmn(process("crowd", row(scope("each", *guarded, ITEMS)))))
            stack.started("crowd", {"items": list(range(size))})
            stack.signal("go")
            stack.run(stack.take(Broadcast))
            stack.run(stack.take(Notify))
            with stack._store.engine.connect() as connection:
                connection.exec_driver_sql("ANALYZE; DISCARD PLANS" if analyzed else "DISCARD PLANS")
            chunks = []
            while any(isinstance(each, Advance) for each in stack.queue):
                with Meter(stack) as meter:
                    stack.run(stack.take(Advance))
                chunks.append(sum(meter.rows.values()))
            read.append(max(chunks))
    assert read[1] <= 1.2 * read[0]


def test_a_signal_is_one_task_for_a_tree_of_any_width(postgres_url, monkeypatch):
    monkeypatch.setattr(broadcast, "PAGE", 5)
    with ManualSandbox(postgres_url) as stack:
        stack.deploy(bpmn(process("crowd", row(scope("each", row(catch("wait", on("signal", "go"))), ITEMS)))))
        instances = [stack.started("crowd", {"items": list(range(size))}) for size in (22, 8)]
        stack.signal("go")
        while any(isinstance(each, Broadcast) for each in stack.queue):
            stack.run(stack.take(Broadcast))
        assert [type(each) for each in stack.queue] == [Notify, Notify]
        stack.work()
        assert [stack.state(each) for each in instances] == ["completed", "completed"]


def test_explaining_reads_a_bounded_number_of_rows(postgres_url, monkeypatch):
    monkeypatch.setattr(near_misses, "SAMPLE", 5)
    with ManualSandbox(postgres_url) as stack:
        stack.deploy(MODEL)
        stack.started("siblings", {"items": [f"item-{n}" for n in range(MANY)]})
        sent = stack.send("confirm", key="ITEM 7")
        stack.work()
        with Meter(stack) as meter:
            assert stack.explain(sent).near_misses[0].changes == {"key": "item-7"}
        assert sum(meter.rows.values()) < MANY / 4, meter.rows


def test_a_large_variable_is_stored_once_and_read_only_by_those_who_name_it(database_url):
    with ManualSandbox(database_url) as stack:
        stack.deploy(bpmn(process("bulk", row(job("pack", for_each("item", "=items"))))))
        instance = stack.start("bulk", {"items": [f"item-{n}" for n in range(300)]})
        stack.handlers["pack"] = lambda item: 1 / 0
        stack.run(stack.queue.pop())
        stack.beat()
        while not all(isinstance(each, RunJob) for each in stack.queue):
            stack.run(stack.take(Advance))
            stack.beat()
        statements = []
        event.listen(stack._store.engine, "before_cursor_execute", lambda *arguments: statements.append(arguments[2]))
        stack.work()
        assert {each.attempt for each in stack.waiters()} == {1}
        reads = ("SELECT orchestrator_blobs.value", "SELECT tree, id, value")  # Of one blob, and of a page's.
        assert sum(each.startswith(reads) for each in statements) == 2  # The listing's two pages.

        def stored():
            with stack._store.engine.connect() as connection:
                return connection.exec_driver_sql("SELECT uses FROM orchestrator_blobs").scalars().all()

        assert stored() == [301]
        stack.set_variables(instance, {"items": []})
        assert stored() == [300]
        stack.cancel(instance)
        assert stored() == []


def test_held_messages_for_the_guards_of_a_fan_out_are_read_a_page_at_a_time(postgres_url):
    line = row(job("work")), chain(boundary("stop", "work", on("message", "confirm")), receive("then", "next"), end())
    with ManualSandbox(postgres_url) as stack:
        keys = message("confirm", "=item"), message("next", "=item")
        stack.deploy(bpmn(*keys, process("guarded", row(scope("line", *line, ITEMS)))))
        stack.send_many([{"name": "confirm", "key": n} for n in range(100)])
        stack.work()
        with Meter(stack) as meter:
            stack.started("guarded", {"items": list(range(100))})
        assert len(list(stack.waiters(name="next"))) == 100
        assert meter.statements < 150  # One claim for each message, and a few for all.
