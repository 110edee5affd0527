"""One process that makes every kind of transaction, killed at each commit in turn, ends as if nothing had happened."""

from collections import Counter

import pytest
from sqlalchemy import event

from orchestrator import NotFound, current_job
from orchestrator.models.scheduling.wakeups import Advance, Broadcast, Deliver, RunJob, Sweep
from orchestrator.service.deployment import deploy
from orchestrator.service.jobs import next_job
from tests.support.drawing import (
    boundary,
    bpmn,
    catch,
    chain,
    end,
    for_each,
    job,
    message,
    on,
    process,
    receive,
    row,
    script,
    start,
    task,
    throw,
    timer,
)
from tests.support.manual_sandbox import Death, ManualSandbox, die

pytestmark = pytest.mark.long

STRIDE = 11
MODEL = bpmn(
    message("early", "=id"),
    message("confirm", "=item"),
    process(
        "order",
        row(
            receive("held", "early"),
            job("charge", retries=9),
            job("confirm", retries=9),
            receive("lines", "confirm", for_each("item", "=[1, 2, 3, 4, 5, 6]", output=("statuses", "=status"))),
            catch("pause", timer("PT20S")),
            catch("released", on("signal", "go")),
            throw("tell", on("message", "done")),
        ),
    ),
    process("audit", chain(start("told", on("message", "done")), script("note", "noted", "=true"), end())),
    process("nightly", chain(start("night", timer("R1/PT30S", "Cycle")), end())),
    process("doomed", row(job("never"))),
)
PAYMENT = bpmn(message("paid", "=id"), process("payment", row(receive("wait", "paid"))))


class Saboteur:
    """Kills whoever makes the n-th commit that writes, and each a stride later, just before it or just after."""

    def __init__(self, stack, nth, after):
        self.stack, self.nth, self.commits, self.writing = stack, nth, 0, False
        event.listen(stack._store.engine, "after_cursor_execute" if after else "before_cursor_execute", self.watch)

    def watch(self, connection, cursor, statement, *rest):
        if statement.startswith("BEGIN"):
            self.writing = "READ ONLY" not in statement and statement != "BEGIN"
        elif statement == "COMMIT" and self.writing:
            self.commits += 1
            if self.nth and self.commits % STRIDE == self.nth % STRIDE:
                die()

    def insist(self, call):
        """A caller that dies calls again, as a sender does that has had no answer."""
        try:
            call()
        except Death:
            call()

    def until(self, condition):
        for _ in range(40):
            try:
                self.stack.work()
                if condition():
                    return
                self.stack.advance(10)
                self.stack.beat()
            except Death:
                pass
        pytest.fail(f"stuck after a death at commit {self.nth}: {list(self.stack.waiters())}")


def story(url, nth, after):
    with ManualSandbox(url) as stack:
        keys, saboteur = set(), Saboteur(stack, nth, after)
        stack.handlers["charge"] = lambda: keys.add(current_job().idempotency_key) or {"charged": True}
        stack.handlers["confirm"], stack.at_once = lambda: None, {"confirm"}

        def waits_at(element):
            return lambda: any(each.element_id == element for each in stack.waiters())

        saboteur.insist(lambda: stack.deploy(MODEL))
        saboteur.insist(lambda: stack.send("early", {"first": 1}, key=1, message_id="early"))
        saboteur.until(lambda: stack.message("early").state == "held")
        saboteur.insist(lambda: stack.start("order", {"id": 1}, instance_id="order"))
        saboteur.insist(lambda: stack.start("doomed", instance_id="doomed"))
        saboteur.until(waits_at("lines"))
        saboteur.insist(lambda: stack.cancel("doomed"))
        many = [{"name": "confirm", "payload": {"status": n}, "key": n, "message_id": f"m{n}"} for n in range(2, 7)]
        saboteur.insist(lambda: stack.send_many(many))
        saboteur.insist(lambda: stack.send("confirm", {"status": 1}, key=1, message_id="m1"))
        saboteur.until(waits_at("released"))
        saboteur.insist(lambda: stack.signal("go", {"went": True}, signal_id="go"))
        saboteur.until(lambda: sum(each.state != "active" for each in stack.instances()) >= 4)

        instances = sorted((each.process_id, each.state, str(each.variables)) for each in stack.instances())
        completions = Counter(
            entry.element_id
            for each in stack.instances()
            for entry in stack.history(each.id)
            if entry.event == "completed"
        )
        outcome = (
            instances,
            sorted((each.name, each.state) for each in stack.messages()),
            len(keys),
            list(stack.waiters()),
        )
        return (
            outcome,
            {name: count for name, count in completions.items() if not name.startswith("start")},
        ), saboteur.commits


@pytest.mark.parametrize("after", [False, True], ids=["before the commit", "between commit and publish"])
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_death_at_any_commit_changes_nothing(request, monkeypatch, tmp_path, database, after):
    monkeypatch.setenv("ORCHESTRATOR_CHUNK_SIZE", "25")
    monkeypatch.setattr(next_job, "LONGEST_RUN", 3600)

    def run(nth):
        if database == "sqlite":
            return story("sqlite://", nth, after)
        postgres = request.getfixturevalue("postgres")
        url = postgres.new_database()
        try:
            return story(url, nth, after)
        finally:
            postgres.drop_database(url)

    expected, commits = run(0)
    instances = expected[0][0]
    assert [each[:2] for each in instances] == [
        ("audit", "completed"),
        ("doomed", "cancelled"),
        ("nightly", "completed"),
        ("order", "completed"),
    ]
    assert "'statuses': [1, 2, 3, 4, 5, 6]" in instances[3][2]
    assert commits > 2 * STRIDE
    for nth in range(1, STRIDE + 1):
        assert run(nth)[0] == expected, f"deaths from commit {nth} on"


def test_a_sweep_copies_nothing_that_is_still_in_the_queue(either_stack):
    stack = either_stack
    stack.deploy(PAYMENT)
    for key in range(30):
        stack.send("paid", key=key)
    for _ in range(10):
        stack.advance(10)
        stack.beat()
    performed = []
    while stack.queue:
        performed.append(stack.queue.pop(0))
        stack.run(performed[-1])
    assert Counter(map(type, performed)) == {Deliver: 30, Sweep: 10}


def test_a_backlog_that_the_broker_has_lost_still_drains_in_batches(stack):
    stack.deploy(PAYMENT)
    instances = [stack.started("payment", {"id": id}) for id in range(200)]
    stack.send_many([{"name": "paid", "key": id} for id in range(200)])
    stack.queue.clear()
    saboteur = Saboteur(stack, 0, after=False)
    stack.pass_time(5)
    assert {stack.state(each) for each in instances} == {"completed"}
    assert saboteur.commits < 20


def test_a_signal_reaches_a_long_step_that_outlasts_its_watch_and_loses_its_task(either_stack):
    stack = either_stack
    stack.deploy(bpmn(process("slow", row(task("many", for_each("n", "=items")), catch("ready", on("signal", "go"))))))
    instance = stack.start("slow", {"items": list(range(600))})
    stack.run(stack.take(Advance))
    stack.signal("go")
    stack.advance("PT1H")
    stack.run(stack.take(Broadcast))
    while any(isinstance(each, Advance) for each in stack.queue):
        stack.run(stack.take(Advance))
    assert stack.queue
    stack.queue.clear()
    stack.pass_time(5)
    assert stack.state(instance) == "completed"


def test_a_signal_does_not_overtake_an_earlier_message_whose_task_was_lost(either_stack):
    stack, abort = either_stack, chain(boundary("heard", "wait", on("signal", "stop")), job("abort"))
    stack.deploy(bpmn(process("order", row(receive("wait", "paid"), job("ship")), abort)))
    stack.started("order")
    stack.send("paid")
    stack.queue.clear()
    stack.advance(1)
    stack.signal("stop")
    stack.work()
    assert [each.name for each in stack.waiters()] == ["ship"]


def test_repeating_a_deployment_that_died_halfway_finishes_it(either_stack, monkeypatch):
    stack, model = either_stack, bpmn(process("p", chain(start("opened", on("message", "open")), end())))
    held = stack.send("open", key=1)
    stack.work()
    with monkeypatch.context() as faulty:
        faulty.setattr(deploy, "_derive_again", lambda *arguments, **named: die())
        with pytest.raises(Death):
            stack.deploy(model)
    stack.deploy(model)
    stack.work()
    assert stack.message(held).state == "delivered"


def test_a_live_job_outlasts_a_database_outage_that_is_longer_than_its_lease(either_stack):
    stack = either_stack

    def charge():
        stack.advance("PT1H")  # Nobody reaches the database, and then beat is the first.
        stack.beat()
        stack.run(stack.take(RunJob))
        return {"charged": True}

    stack.handlers["charge"] = charge
    stack.deploy(bpmn(process("order", row(job("charge", retries=1)))))
    assert stack.instance(stack.started("order")).variables == {"charged": True}


def test_completing_again_after_a_lost_answer_counts_once(either_stack):
    stack = either_stack
    stack.deploy(bpmn(process("order", row(job("charge"), job("ship")))))
    stack.started("order")
    [charge] = stack.waiters()
    Saboteur(stack, 1, after=True)
    with pytest.raises(Death):
        stack.complete(charge.id)
    with pytest.raises(NotFound):
        stack.complete(charge.id)
    assert [each.name for each in stack.waiters()] == ["ship"]
