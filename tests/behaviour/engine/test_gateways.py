"""Splits, joins and token counts."""

import pytest

from tests.behaviour.engine.observing import finish, passed, run, state, waiting
from tests.support.drawing import (
    boundary,
    catch,
    chain,
    end,
    for_each,
    gateway,
    job,
    link,
    on,
    receive,
    row,
    scope,
    script,
    side_by_side,
    start,
    task,
    throw,
    timer,
    when,
    xml,
)


def choices(kind, join, *branches, **options):
    """Branch n is taken if `take` contains n."""
    return [
        chain(start("s"), gateway(kind, "split", **options)),
        chain(join, task("after")),
        [
            [link("split", each.get("id"), f"=list contains(take, {n})"), chain(each, "join")]
            for n, each in enumerate(branches)
        ],
    ]


@pytest.mark.parametrize(
    ("split", "join", "take", "expected"),
    [
        ("exclusive", "exclusive", [0, 1], "a after"),
        ("exclusive", "inclusive", [1], "b after"),
        ("exclusive", "parallel", [1], "b"),
        ("inclusive", "exclusive", [0, 2], "a c after after"),
        ("inclusive", "inclusive", [0, 2], "a c after"),
        ("inclusive", "parallel", [0, 2], "a c"),
        ("parallel", "inclusive", [], "a b c after"),
        ("parallel", "parallel", [], "a b c after"),
        ("complex", "complex", [1, 2], "b c after"),
    ],
)
def test_splits_and_joins_pass_the_tokens_that_the_standard_says(lite, split, join, take, expected):
    order = run(lite, choices(split, gateway(join, "join"), *map(task, "abc")), take=take)
    assert passed(lite, order, *"abc", "after") == expected.split()


@pytest.mark.parametrize(("go", "expected"), [(True, ["if", "always"]), (False, ["always", "else"])])
def test_an_activity_takes_its_plain_flows_and_its_default_only_without_a_conditional_one(lite, go, expected):
    flows = link("t", "if", "=go"), link("t", "always"), link("t", "else")
    order = run(
        lite, chain(start("s"), task("t", default="t.else")), flows, *map(task, ("if", "always", "else")), go=go
    )
    assert passed(lite, order, "if", "always", "else") == expected


def test_a_parallel_join_counts_per_incoming_flow(box):
    twice = task("twice", completionQuantity=2)
    order = run(
        box,
        gateway("parallel", "join"),
        side_by_side([twice, "join"], [job("j"), "join"]),
        chain("join", task("after")),
    )
    assert (passed(box, order, "after"), waiting(box, kind="join")) == ([], ["join"] * 2)
    finish(box, "j")
    assert (passed(box, order, "after"), waiting(box)) == (["after"], ["join"])


@pytest.mark.parametrize(("given", "taken", "runs"), [(2, 2, 1), (1, 2, 0), (5, 2, 2), (3, 1, 3)])
def test_an_activity_starts_once_for_each_full_quantity_of_tokens(lite, given, taken, runs):
    order = run(lite, row(task("a", completionQuantity=given), task("b"), task("c", startQuantity=taken)))
    assert passed(lite, order, "c") == ["c"] * runs


def test_an_inclusive_join_goes_on_when_the_token_that_it_waits_for_leaves_another_way(box):
    model = choices("inclusive", gateway("inclusive", "join"), task("a"), job("b"))
    order = run(box, model, chain(boundary("gone", "b", timer("PT1M")), job("elsewhere")), take=[0, 1])
    assert passed(box, order, "after") == []
    box.advance(60)
    assert (passed(box, order, "after"), waiting(box)) == (["after"], ["elsewhere"])


def test_an_inclusive_join_waits_across_links_and_boundary_events(lite):
    jump, land = (kind(name, xml("linkEventDefinition", name="l")) for kind, name in ((throw, "jump"), (catch, "land")))
    detour = chain(boundary("b", "j", timer("PT1M")), jump), chain(land, "join")
    order = run(
        lite, side_by_side([task("a"), "join"], job("j")), detour, chain(gateway("inclusive", "join"), task("after"))
    )
    assert passed(lite, order, "after") == []
    lite.advance(60)
    assert (passed(lite, order, "after"), state(lite, order)) == (["after"], "completed")


def test_each_iteration_has_its_own_joins(lite):
    inside = choices("inclusive", gateway("inclusive", "join"), job("a"), job("b"))
    order = run(lite, row(scope("each", inside, for_each("take", "=[[0, 1], [1]]"))))
    finish(lite, "a")
    lite.complete(list(lite.waiters(name="b"))[1].id)
    assert (passed(lite, order, "after"), sorted(waiting(lite))) == (["after"], ["b", "join"])


def test_an_inclusive_join_in_a_cycle_fires_once_a_round(lite):
    model = choices("inclusive", gateway("inclusive", "join"), script("a", "n", "=n + 1"), scope("b", row(task("t"))))
    order = run(
        lite, model, link("after", "split", "=n < 3"), link("after", "e", "=n >= 3"), end("e"), take=[0, 1], n=0
    )
    assert (passed(lite, order, "after"), state(lite, order)) == (["after"] * 3, "completed")


@pytest.mark.parametrize("needed", [1, 2])
def test_a_complex_join_fires_on_its_condition_and_absorbs_the_late_tokens(lite, needed):
    join = gateway("complex", "join", xml("activationCondition", f"=activationCount >= {needed}"))
    order = run(lite, choices("parallel", join, *map(job, "abc")))
    for done, name in enumerate("cab", 1):
        finish(lite, name)
        assert len(passed(lite, order, "after")) == (done >= needed)
    assert state(lite, order) == "completed"


def test_an_event_gateway_takes_the_first_event_and_closes_its_other_arms(lite):
    arms = catch("t", timer("PT1M")), receive("m", "go"), catch("c", when("=ready")), catch("g2", on("signal", "s"))
    order = run(lite, chain(start("s"), gateway("eventBased", "g")), [chain("g", arm) for arm in arms])
    lite.set_variables(order, {"ready": True})
    assert (passed(lite, order, "t", "m", "c", "g2"), state(lite, order)) == (["c"], "completed")
