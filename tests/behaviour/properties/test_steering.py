"""Wherever an operator skips, moves or cancels, an instance can still end, and cleans up after itself."""

from collections import Counter
from contextlib import suppress
from random import Random

from hypothesis import given, note
from hypothesis import strategies as st

from orchestrator import InvalidInput, NotFound
from tests.behaviour.engine.observing import leftovers, waiting
from tests.behaviour.properties.processes import blocks, calm_blocks
from tests.behaviour.properties.test_generated_processes import Unruly, examples, small

# A reminder that fires makes a second token, which the model itself may strand at a parallel join.
one_token_out = blocks.filter(lambda block: "reminder" not in repr(block))
CHUNK_SIZES = st.sampled_from([3, 1000])
REPAIRS = ("skipped", "moved", "suspended", "resumed")


def started(model, seed, chunk_size):
    box = Unruly(seed, chunk_size=chunk_size)
    box.deploy(model.source)
    return box, box.start("p", {"path": "root", "count": 0})


def skip_to_the_end(box):
    """Joins are left to complete by themselves."""
    while stop := next(box.incidents(), None) or next((w for w in box.waiters() if w.kind != "join"), None):
        box.skip(stop.id)


@examples(10)
@given(one_token_out, st.integers(), CHUNK_SIZES)
def test_skips_and_moves_strand_no_track(block, seed, chunk_size):
    (box, root), random = started(small(block), seed, chunk_size), Random(seed)
    with box:
        for _ in range(12):
            if not (waiters := list(box.waiters())):
                break
            waiter = random.choice(waiters)
            nodes = box._store.read(lambda tx, of=waiter.process_id: tx.catalog.find_process(of)).process.nodes
            if random.random() < 0.3:
                random.choice([box.suspend, box.resume])(root)
            with suppress(InvalidInput, NotFound):
                box.skip(waiter.id) if random.random() < 0.4 else box.move(waiter.id, random.choice(list(nodes)))
        note([(each.element_id, each.event, each.detail) for each in box.history(root) if each.event in REPAIRS])
        box.resume(root)
        skip_to_the_end(box)
        assert (box.instance(root).state, waiting(box), leftovers(box)) == ("completed", [], [])


@examples(8)
@given(calm_blocks, st.integers(), CHUNK_SIZES)
def test_cancelling_undoes_each_completed_job_once(block, seed, chunk_size):
    (box, root), random = started(small(block), seed, chunk_size), Random(seed)
    with box:
        for _ in range(random.randrange(12)):
            if len(waiters := [each for each in box.waiters() if each.kind != "join"]) > 1:
                box.skip(random.choice(waiters).id)
        running = [each.id for each in box.instances(state="active")]
        box.cancel(root, compensate=True)
        skip_to_the_end(box)
        for instance in running:
            done = Counter(each.element_id for each in box.history(instance) if each.event == "completed")
            jobs = {name.removeprefix("un") for name in done if name.startswith(("job", "unjob"))}
            assert {name: done[f"un{name}"] for name in jobs} == {name: done[name] for name in jobs}
            assert box.instance(instance).state == "cancelled"
        assert leftovers(box) == []
