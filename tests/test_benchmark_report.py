"""The benchmark's arithmetic, on made-up samples. Nothing is timed here."""

from benchmarks import report
from benchmarks.samples import Outcome, Sample, Series, at_least, at_most, percentile


def series(label, *seconds, worker_mb=100):
    cpu = dict.fromkeys(report.PARTIES, 0.1)
    return Series(label, [Sample(100, each, cpu, worker_mb) for each in seconds])


def test_the_table_judges_by_medians_and_shows_every_miss_and_failure():
    ours, floor = series("ours", 2, 0.1, 4, worker_mb=201), series("floor", 1, 1, 1)
    verdicts = [at_least(0.8, "Rate", ours.rate(), floor.rate()), at_most(2, "Cost", ours.cost(), floor.cost())]

    text = report.markdown({}, {"drain": Outcome(verdicts, [ours], [floor])}, {"send": "Lost one.\nIts log"})

    assert "| ours: 50 /s (25 to 1,000); floor: 100 /s (100 to 100) | 0.5 | ≥ 0.8 | **missed** |" in text
    assert "| 2 | ≤ 2 | met |" in text
    assert "201 MB |  | ≤ 200 MB | **missed** |" in text
    assert "| send | Lost one. |  |  |  | **failed** |" in text
    assert "| drain | ours | 3 | 1 | 1 | 1 | 1 | 1 | 5 | 201 |" in text


def test_a_percentile_is_a_value_that_was_measured():
    assert [percentile(range(100, 0, -1), percent) for percent in (0, 50, 99, 100)] == [1, 50, 99, 100]
