"""Priorities from a BPMN file order the jobs that wait on the broker."""

from orchestrator import Client
from orchestrator.routes import Placement
from tests.integration.workers.apps import load_app, write_app
from tests.support.classic import chain, file, task
from tests.support.waiting import eventually


def test_on_redis_a_higher_priority_goes_first(stack):
    def note(id, **priorities):
        text = f'<c:inputOutput><c:inputParameter name="text">{id}</c:inputParameter></c:inputOutput>'
        return chain("start", task("serviceTask", id, text, c__type="external", c__topic="note", **priorities))

    jobs = [note("d", c__jobPriority="-5"), note("c", c__taskPriority="${unknown}"), note("b")]
    model = file('<startEvent id="start"/>', *jobs, note("a", c__taskPriority="${rank}", c__jobPriority="-5"))
    model = model.replace(b'isExecutable="true"', b'c:jobPriority="20"')
    with Client(app=load_app(write_app(stack, "app.conf.update(worker_prefetch_multiplier=1)"))) as client:
        client.deploy(model)
        client.start("p", {"rank": 100})
        stack.start(stack.worker())
        eventually(lambda: list(client.instances("p", "completed")), stack.logs)
    assert (stack.folder / "notes").read_text() == "abcd"


def test_a_level_survives_a_router_and_yields_to_the_tasks_own_priority():
    routed = Placement.of_route(Placement("mail", level=0).as_route('{"level": 0}'))
    assert (routed.priority_on("amqp"), routed.priority_on("redis")) == (0, 9)
    assert Placement(priority=0, level=2).priority_on("redis") == 0
