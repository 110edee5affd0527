"""A short fault run, and the proof that its checker can fail."""

from copy import deepcopy
from dataclasses import replace
from datetime import timedelta

import pytest

from orchestrator import records
from tests.chaos import checker, faults
from tests.chaos.run import Plan, run
from tests.chaos.site import open_site
from tests.conftest import available
from tests.support.servers import Postgres, Redis

pytestmark = pytest.mark.long

QUICK = {"sweep_interval": 0.5, "job_lease": 1.5}


@pytest.fixture(scope="module", autouse=True)
def _servers_are_installed():
    available(Postgres)
    available(Redis)


def test_a_short_run_with_every_kind_of_fault_shows_no_violation_and_would_show_any(tmp_path):
    with open_site(tmp_path, "tests.chaos.app", 4, 2, QUICK) as site:
        outcome = run(site, Plan(seconds=12, fault_interval=1.5))
        site.shut_down()
    assert site.died == []
    assert outcome.violations == {}
    assert len(outcome.ledger.messages) > 300
    assert outcome.ledger.migrations
    assert outcome.ledger.suspensions
    assert outcome.faults.keys() >= set(faults.KINDS) - {"pause_worker"}  # A kill may take a pause's worker first.
    _assert_that_each_check_notices_its_own_kind_of_damage(outcome)


def test_the_checker_fails_without_the_sweep(tmp_path):
    with open_site(tmp_path, "tests.chaos.without_sweep", 1, 1, QUICK) as site:
        outcome = run(site, Plan(seconds=2, fault_interval=2, faults=("kill_redis",), patience=3))
    assert any(" is active" in sentence for sentence in outcome.violations["every_instance_ended"])
    assert any(each.state == "pending" for each in outcome.findings.messages)


def test_the_checker_fails_without_the_fencing(tmp_path):
    with open_site(tmp_path, "tests.chaos.without_fencing", 2, 1, QUICK) as site:
        outcome = run(site, Plan(seconds=0.1, fault_interval=0.1, faults=("pause_worker",)))
    [sentence] = outcome.violations["each_jobs_result_counted_once"]
    assert sentence.startswith("chore-0 counted the result of attempt 1, though")


def _of_an_order(found):
    return next(each for each in found.completed("order") if each.variables["twice"])


def _lose_a_message(ledger, found):
    found.messages.pop()


def _deliver_a_message_twice(ledger, found):
    history = found.histories[_of_an_order(found).id]
    history.append(next(each for each in history if (each.element_id, each.event) == ("first", "completed")))


def _swap_the_payloads_of_two_items(ledger, found):
    one, other, *_ = _of_an_order(found).variables["got"]
    one["second"], other["second"] = other["second"], one["second"]


def _swap_the_messages_of_one_item(ledger, found):
    item = _of_an_order(found).variables["got"][0]
    item["first"], item["second"] = item["second"], item["first"]


def _let_the_later_name_win(ledger, found):
    offer = found.completed("offer")[0]
    offer.variables["id"] = [each.id for each in ledger.messages.values() if each.instance_id == offer.id][1]


def _add_firing(found, element_id, after):
    race = found.completed("race")[0]
    history, at = found.histories[race.id], race.started_at + timedelta(seconds=after)
    history.append(replace(history[0], element_id=element_id, event="completed", at=at))


def _fire_a_timer_early(ledger, found):
    _add_firing(found, "nudge", 0.999)


def _fire_a_timer_again(ledger, found):
    _add_firing(found, "timeout", 60)


def _give_a_race_to_the_later(ledger, found):
    race = found.completed("race")[0]
    at = checker.due_time(ledger, found, race.id) + (-1 if found.times(race.id, "timeout", "completed") else 1)
    ledger.messages[f"{race.id}/1"] = replace(ledger.messages[f"{race.id}/1"], sent_at=at, returned_at=at)


def _hear_a_signal_twice(ledger, found):
    variables = found.completed("listener")[0].variables
    variables["heard_again"] = variables["heard"]


def _run_an_attempt_twice(ledger, found):
    found.attempts.append(found.attempts[0])


def _leave_a_waiter_beside_its_message(ledger, found):
    found.messages[0] = replace(found.messages[0], state="held")
    sent, blank = ledger.messages[found.messages[0].id], dict.fromkeys(records.Waiter.__dataclass_fields__)
    waiter = {"kind": "message", "instance_id": sent.instance_id, "name": sent.name, "key": sent.key}
    found.waiters.append(records.Waiter(**blank | waiter))


def _undo_a_migration(ledger, found):
    ledger.migrations[_of_an_order(found).id] = (3, 3)


def _count_an_instance_twice(ledger, found):
    batch = found.batches[ledger.batches[0]]
    found.batches[batch.id] = replace(batch, succeeded=batch.succeeded + 1)


def _end_a_suspended_wait(ledger, found):
    ledger.suspensions[0] = replace(ledger.suspensions[0], first=ledger.suspensions[0].first | {"1_1"})


def _assert_that_each_check_notices_its_own_kind_of_damage(outcome):
    for damage, check in [
        (_lose_a_message, checker.every_message_has_one_fate),
        (_deliver_a_message_twice, checker.every_message_has_one_fate),
        (_swap_the_payloads_of_two_items, checker.no_payload_reached_another_track),
        (_swap_the_messages_of_one_item, checker.equal_keys_kept_their_order),
        (_let_the_later_name_win, checker.different_names_kept_their_order),
        (_fire_a_timer_early, checker.no_timer_fired_early_or_twice),
        (_fire_a_timer_again, checker.no_timer_fired_early_or_twice),
        (_give_a_race_to_the_later, checker.time_decided_every_race),
        (_hear_a_signal_twice, checker.each_signal_woke_those_who_waited),
        (_run_an_attempt_twice, checker.each_jobs_result_counted_once),
        (_leave_a_waiter_beside_its_message, checker.no_waiter_sits_beside_its_message),
        (_undo_a_migration, checker.each_migration_took_effect),
        (_count_an_instance_twice, checker.each_batch_counted_each_instance_once),
        (_end_a_suspended_wait, checker.suspended_instances_stood_still),
    ]:
        ledger, found = deepcopy((outcome.ledger, outcome.findings))
        damage(ledger, found)
        assert check.__name__ in checker.violations(ledger, found), damage.__name__
