"""When a worker lets messages gather for its next batch."""

import pytest

from orchestrator.service.deliver_batch import Pace, Result


@pytest.mark.parametrize(
    ("served", "left", "lingers"),
    [(3, 0, True), (1, 1, True), (1, 0, False), (5, 16, False), (0, 3, False)],
    ids=["a stream", "a stream that two workers share", "one at a time", "a backlog", "messages that go alone"],
)
def test_only_a_stream_is_left_to_gather(served, left, lingers):
    pace = Pace(size=5)
    pace.learn(Result(list(range(served)), list(range(served, served + left)), []))
    assert bool(pace.next_at) is lingers
