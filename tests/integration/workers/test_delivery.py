from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Barrier

import pytest

from tests.integration.workers.orders import NAP, PAYMENT, run_the_trace
from tests.support.waiting import eventually

FIRED = ("sleep", "completed")


def test_items_are_confirmed_out_of_order_by_a_bare_producer_across_a_killed_worker(stack, celery_setup):
    run_the_trace(stack, celery_setup.worker)


@pytest.mark.long
def test_messages_that_race_the_opening_of_their_subscriptions_are_never_left_held(stack):
    # There is no beat, so nothing looks at a held message again: the two workers alone must make each pair meet.
    stack.start(stack.worker(), stack.worker())
    client, together = stack.client, Barrier(2, timeout=60)
    client.deploy(PAYMENT)

    def in_step(action):
        for number in range(1000):
            together.wait()
            action(number)

    with ThreadPoolExecutor(2) as threads:
        actions = [
            lambda number: client.start("payment", {"id": number}, instance_id=f"i{number}"),
            lambda number: client.send("paid", {"amount": number}, key=number, message_id=f"m{number}"),
        ]
        list(threads.map(in_step, actions))

    def unsettled():
        return [each.id for state in ("pending", "held") for each in client.messages(state=state)]

    eventually(lambda: not next(client.messages(state="pending"), None), unsettled, timeout=120)
    eventually(lambda: not unsettled(), unsettled)
    assert {each.id: each.receivers for each in client.messages()} == {f"m{n}": (f"i{n}",) for n in range(1000)}
    assert {each.id: (each.state, each.variables["amount"]) for each in client.instances()} == {
        f"i{n}": ("completed", n) for n in range(1000)
    }


def test_two_instances_on_one_timer_are_each_resumed_once_by_their_own_clone(stack):
    stack.start(stack.worker(), stack.beat(), stack.beat())
    client = stack.client
    client.deploy(NAP)
    first, second = (client.start("nap", {"length": "PT1H"}) for _ in range(2))
    eventually(lambda: len(list(client.waiters(kind="timer"))) == 2, stack.logs)
    [one], [other] = client.waiters(first), client.waiters(second)
    assert one.timer_definition_id != other.timer_definition_id

    for instance_id, timer, still_waiting in ((second, other, [one]), (first, one, [])):
        due_at = datetime.now(UTC) + timedelta(seconds=0.5)
        client.reschedule(timer.id, due_at)
        client.wait(instance_id, 30)
        [fired] = [each for each in client.history(instance_id) if (each.element_id, each.event) == FIRED]
        assert fired.at >= due_at
        assert list(client.waiters()) == still_waiting
