import pytest

from examples.approval import deploy
from orchestrator import current_job


@pytest.fixture
def ran(sandbox):
    done = []
    jobs = ("expenses.remind", "expenses.pay", "expenses.decline")
    sandbox.handlers |= dict.fromkeys(jobs, lambda: done.append(current_job().element_id))
    deploy(sandbox)
    return done


def test_a_small_expense_is_paid_at_once(sandbox, ran):
    sandbox.start("approval", {"amount": 99.99, "category": "travel"})
    assert ran == ["pay"]


@pytest.mark.parametrize(
    ("amount", "category", "group"),
    [(100, "travel", "managers"), (5001, "travel", "finance"), (5, "gift", "compliance")],
)
def test_the_table_picks_who_decides(sandbox, ran, amount, category, group):
    sandbox.start("approval", {"amount": amount, "category": category})
    (task,) = sandbox.waiters(kind="user_task")
    assert task.candidate_groups == (group,)
    sandbox.complete(task.id, {"approved": False, "reason": "No receipt"})
    assert ran == ["decline"]


def test_a_request_that_is_left_goes_to_the_directors(sandbox, ran):
    sandbox.start("approval", {"amount": 800, "category": "travel"})
    sandbox.advance("P3D")
    (task,) = sandbox.waiters()
    assert task.candidate_groups == ("directors",)
    sandbox.complete(task.id, {"approved": True})
    assert ran == ["remind", "remind", "pay"]
