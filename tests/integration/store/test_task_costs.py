"""A page of tasks reads the same number of rows, however many tasks are open."""

from orchestrator.client import with_identity
from orchestrator.identity import Identity, Role
from orchestrator.queries import tasks_offered_to
from tests.behaviour.people.models import ASKING, PEOPLE
from tests.integration.store.test_costs import Meter
from tests.support.drawing import bpmn, for_each, node, process, row
from tests.support.manual_sandbox import ManualSandbox

ANN = Identity("ann", frozenset([Role.WORKER]), frozenset(["sales", "finance"]))


def test_a_page_costs_the_same_among_few_tasks_and_among_many(postgres_url):
    with ManualSandbox(postgres_url) as stack:
        stack.deploy(ASKING)
        stack.deploy(bpmn(process("crowd", row(node("userTask", "each", for_each("n", "=ns"), extensions=PEOPLE)))))
        for _ in range(6):
            stack.started("ask", {"a": "ann", "u": "ann", "g": "sales,finance", "due": "P9D"})
        queries = [
            stack.tasks,
            lambda: stack.tasks(assignee="ann"),
            lambda: stack.tasks(candidate_user="ann"),
            lambda: stack.tasks(candidate_group="finance"),
            lambda: stack.tasks(process_id="ask"),
            lambda: stack.tasks(candidate_group="sales", process_id="ask"),
            lambda: stack.tasks(candidate_group="sales", assignee="ann"),
            lambda: stack.tasks(overdue=True),
            lambda: stack.tasks(overdue=False),
            lambda: tasks_offered_to(stack, ANN),
            with_identity(stack, ANN).tasks,
        ]

        def rows_read(query):
            with Meter(stack) as meter:
                second = query().page(query().page(limit=3).next, limit=3)
            assert len(second.items) == 3
            return sum(meter.rows.values())

        def costs_with(more):
            stack.started("crowd", {"ns": list(range(more)), "a": "bob", "g": "sales", "due": "2001-01-01T00:00:00Z"})
            return [rows_read(each) for each in queries]

        costs_with(10)
        few, many = costs_with(10), costs_with(1500)
        assert min(few) > 0
        assert [(before, after) for before, after in zip(few, many, strict=True) if after > before + 5] == []
