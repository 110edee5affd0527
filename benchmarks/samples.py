"""What a round yields, and how rounds become figures and verdicts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median


@dataclass(slots=True)
class Sample:
    """One timed run. Times are seconds."""

    operations: int
    seconds: float = 0.0
    cpu: dict[str, float] = field(default_factory=dict)  # By party: workers, beat, sender, PostgreSQL, Redis.
    worker_mb: float = 0.0  # The largest worker's peak resident memory since it started.
    delays: list[float] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.operations:,} in {self.seconds:.2f} s"


@dataclass(slots=True)
class Series:
    """The rounds of one contender at one job."""

    label: str
    samples: list[Sample] = field(default_factory=list)

    def figure(self, value: Callable[[Sample], float], unit: str) -> "Figure":
        return Figure(self.label, [value(sample) for sample in self.samples], unit)

    def rate(self) -> "Figure":
        return self.figure(lambda sample: sample.operations / sample.seconds, "/s")

    def cost(self) -> "Figure":
        return self.figure(lambda sample: 1000 * sample.seconds / sample.operations, "ms")

    def duration(self) -> "Figure":
        return self.figure(lambda sample: sample.seconds, "s")

    def delay(self, percent: float) -> "Figure":
        return self.figure(lambda sample: 1000 * percentile(sample.delays, percent), "ms")

    def memory(self) -> "Figure":
        return Figure(self.label, [max(sample.worker_mb for sample in self.samples)], "MB")


@dataclass(frozen=True, slots=True)
class Figure:
    label: str
    rounds: list[float]
    unit: str

    @property
    def median(self) -> float:
        return median(self.rounds)

    def __str__(self) -> str:
        low, high = min(self.rounds), max(self.rounds)
        spread = f" ({number(low)} to {number(high)})" if len(self.rounds) > 1 else ""
        return f"{self.label}: {number(self.median)} {self.unit}{spread}"


@dataclass(frozen=True, slots=True)
class Verdict:
    measure: str
    figures: list[Figure]
    ratio: float | None
    target: str
    met: bool


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a row found. `product` is every series of ours, and `others` those of the floor and the peers."""

    verdicts: list[Verdict]
    product: list[Series]
    others: list[Series] = field(default_factory=list)


def at_least(times: float, measure: str, ours: Figure, base: Figure, *beside: Figure) -> Verdict:
    ratio = ours.median / base.median
    return Verdict(measure, [ours, base, *beside], ratio, f"≥ {times:g}", ratio >= times)


def at_most(times: float, measure: str, ours: Figure, base: Figure, *beside: Figure) -> Verdict:
    ratio = ours.median / base.median
    return Verdict(measure, [ours, base, *beside], ratio, f"≤ {times:g}", ratio <= times)


def no_growth(measure: str, large: Series, small: Series) -> Verdict:
    """A tenth is allowed for the allocator's whims."""
    return at_most(1.1, f"A worker's peak memory, {measure}", large.memory(), small.memory())


def percentile(values: Sequence[float], percent: float) -> float:
    """By nearest rank, so it is always a value that was measured."""
    return sorted(values)[max(0, math.ceil(len(values) * percent / 100) - 1)]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
