"""What an operator has set, what a retry then sees, and which order a repair is offered for."""

import pytest

from tests.support.drawing import (
    bpmn,
    call,
    correlation_key,
    for_each,
    job,
    learns,
    message,
    process,
    receive,
    row,
    scope,
)

PAYING = bpmn(process("paying", row(receive("wait", "paid"))), message("paid", "=order.id"))


def fail_all(box):
    for each in list(box.waiters(kind="job")):
        box.fail(each.id, "refused")
    return list(box.incidents())


def retried(box, incident):
    """The job that a retry opens."""
    box.retry(incident.id)
    return next(each for each in box.waiters(kind="job") if each.track_id == incident.track_id)


@pytest.mark.parametrize("target", ["amount", "charge"])
def test_a_retry_evaluates_the_input_mappings_again(box, target):
    box.deploy(bpmn(process("p", row(job("pay", retries=1, inputs={target: "=amount * 2"})))))
    instance = box.start("p", {"amount": -1})
    [incident] = fail_all(box)
    box.set_variables(instance, {"amount": 5})
    assert retried(box, incident).variables[target] == 10


def test_a_retry_keeps_a_mapped_value_that_was_set_from_its_track_until_the_instances_is_set(box):
    box.deploy(bpmn(process("p", row(job("pay", retries=1, inputs={"amount": "=amount"})))))
    instance = box.start("p", {"amount": -1})
    [incident] = fail_all(box)
    box.set_variables(instance, {"amount": 4}, track_id=incident.track_id)
    assert retried(box, incident).variables["amount"] == 4
    [incident] = fail_all(box)
    box.set_variables(instance, {"amount": 50})
    assert retried(box, incident).variables["amount"] == 50


def test_a_mapping_that_fails_on_retry_is_an_incident_that_can_be_retried(box):
    box.deploy(bpmn(process("p", row(job("pay", retries=1, inputs={"charge": "=for i in 1..amount return i"})))))
    instance = box.start("p", {"amount": 1})
    [incident] = fail_all(box)
    box.set_variables(instance, {"amount": 10**12})
    box.retry(incident.id)
    [incident] = box.incidents()
    box.set_variables(instance, {"amount": 3})
    assert (incident.code, retried(box, incident).variables["charge"]) == ("expression_failed", [1, 2, 3])


@pytest.mark.parametrize("finished_first", [False, True])
@pytest.mark.parametrize("spills", [False, True])
def test_a_later_value_on_the_instance_beats_one_set_from_an_iteration(box, finished_first, spills):
    inner = job("pay", for_each("item", "=[1, 2, 3]"), retries=1)
    box.deploy(bpmn(process("p", row(scope("outer", for_each("part", "=[1]"), row(inner)) if spills else inner))))
    instance = box.start("p", {"amount": -1})
    first, *others = fail_all(box)
    box.set_variables(instance, {"amount": 4}, track_id=first.track_id)
    if finished_first:
        box.complete(retried(box, first).id, {f"v{number}": 0 for number in range(150 if spills else 1)})
    box.set_variables(instance, {"amount": 50})
    for incident in others if finished_first else [first, *others]:
        box.complete((again := retried(box, incident)).id)
        assert again.variables["amount"] == 50
    ended = box.instance(instance)
    assert (ended.state, ended.variables["amount"], "v0" in ended.variables) == ("completed", 50, finished_first)


def test_setting_no_variables_leaves_no_trace(box):
    box.deploy(PAYING)
    instance = box.start("paying", {"order": {"id": 1}})
    box.set_variables(instance, {})
    assert "variables_set" not in [each.event for each in box.history(instance)]


@pytest.mark.parametrize(
    ("sent", "offered"),
    [
        ("ORD-2003", False),
        ("ORD-2040", False),
        ("ORD-200", False),
        ("ord 2004", True),
        ("ORD-2OO4", True),
        ("ODR-2004", True),
    ],
)
def test_a_neighbouring_number_is_another_order(box, sent, offered):
    box.deploy(PAYING)
    box.start("paying", {"order": {"id": "ORD-2004"}}, business_key="ORD-2004")
    for address in ({"key": sent}, {"key": "ORD-2004", "business_key": sent}):
        explanation = box.explain(box.send("paid", **address))
        [miss] = explanation.near_misses
        assert (miss.close, miss.changes is not None, explanation.repair is not None) == (offered,) * 3
        box.cancel(miss.instance_id)
        box.replay(explanation.message_id, name="other")
        box.start("paying", {"order": {"id": "ORD-2004"}}, business_key="ORD-2004")


def test_candidates_are_not_cut_without_a_word(box):
    box.deploy(PAYING)
    for number in range(52):
        box.start("paying", {"order": {"id": 1}}, business_key=number)
    explanation = box.explain(box.send("paid", key=1))
    assert [each.business_key for each in explanation.near_misses] == [str(number) for number in range(50)]
    assert explanation.more_misses


@pytest.mark.parametrize(
    ("wrong", "right", "payload", "variables"),
    [
        (1, 7, {"order": {"id": 1}, "quantity": 1}, {"order": {"id": 7}, "quantity": 1}),
        ("a", "B", {"order": {"id": "a"}, "grade": "a"}, {"order": {"id": "B"}, "grade": "a"}),
        ("a", "B", {"reference": "a"}, {"order": {"id": "B"}, "reference": "B"}),
    ],
)
def test_a_replay_corrects_the_key_in_the_payload_too(box, wrong, right, payload, variables):
    box.deploy(PAYING)
    instance, sent = box.start("paying", {"order": {"id": right}}), box.send("paid", payload, key=wrong)
    copy = box.replay(sent, key=right)
    assert box.instance(instance).variables == variables
    assert (box.message(sent).payload, box.message(sent).replayed_as, box.message(copy).replay_of) == (
        payload,
        copy,
        sent,
    )


def test_messages_are_found_from_the_instance_that_they_name(box):
    talk = process("talk", learns("order", "=id"), row(job("first"), receive("wait", "paid")))
    box.deploy(bpmn(talk, message("paid"), correlation_key("order", {"paid": "=ref"})))
    ours, _ = (box.start("talk", {"id": number}, business_key=f"B-{number}") for number in (1, 2))
    named = [box.send("paid", instance_id=ours), box.send("paid", business_key="B-1"), box.send("paid", {"ref": 1})]
    box.send("paid", {"ref": 2})
    assert [each.id for each in box.messages(state="held", instance_id=ours)] == named
    assert [each.id for each in box.messages(business_key="B-1")] == named[:2]
    assert box.message(named[2]).payload_keys == {"order": "1"}


def test_tracks_carry_their_callers_iteration_and_are_filtered(box):
    box.deploy(
        bpmn(
            process("top", row(call("middle", "fan"))),
            process("fan", row(call("each", "leaf", for_each("item", "=items")))),
            process("leaf", row(job("work", retries=1), receive("wait", "done"))),
            message("done", "=item"),
        )
    )
    top = box.start("top", {"items": ["a", "b", "c"]}, business_key="T")
    first, second, _ = box.waiters(business_key="T")
    box.complete(first.id)
    box.fail(second.id, "refused")

    def found(instance, **only):
        return [(each.iteration.number, each.iteration.item) for each in box.explain_instance(instance, **only).tracks]

    assert found(top) == found(next(box.instances("fan")).id) == [(1, "a"), (2, "b"), (3, "c")]
    assert (
        found(second.instance_id)
        == found(top, with_incident=True)
        == found(top, track_id=second.track_id)
        == [(2, "b")]
    )
    assert found(top, key="a") == found(top, element_id="wait") == [(1, "a")]
    assert (found(top, item="c"), found(top, item="c", with_incident=True)) == ([(3, "c")], [])
    assert list(box.incidents(business_key="other")) == []
    box.retry_all(business_key="T")
    assert list(box.incidents()) == []
