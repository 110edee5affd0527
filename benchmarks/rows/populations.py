"""A delivery, and `waiters` by key, among 1,000 and among 1,000,000 waiters.

Each size has its own database and two workers, and is built once, vacuumed and topped up after every round. A round
times 200 calls of `waiters`, then sends to 300 waiters chosen at random from the whole population while the workers are
stopped. The clock for those runs from their release to the commit of the last delivery.
"""

from abc import ABC, abstractmethod
from itertools import islice
from random import Random
from time import perf_counter
from typing import Generic, TypeVar

from benchmarks import copies
from benchmarks.contenders.contender import payload_for
from benchmarks.contenders.product import Product
from benchmarks.samples import Outcome, Sample, at_most, no_growth
from benchmarks.stage import Stage, require

Place = TypeVar("Place")

FAN_OUT = 100
LISTED = 50


def own_keys(stage: Stage) -> Outcome:
    """A delivery, and `waiters` by key, among 1,000,000 waiters that each have a key of their own.

    The waiters are the iterations of instances with 100 each, all started through `Client`.
    """
    return _compare(stage, _OwnKeys, "each with its own key")


def shared_key(stage: Stage) -> Outcome:
    """A delivery, and `waiters` by key, among 1,000,000 waiters that share one own key.

    Each is an instance that waits for item "a", and the payload's conversation key tells them apart. One instance is
    started through `Client`, and the rest, at both sizes, are copies of its rows made with SQL. Since every waiter
    matches the key, `waiters` is timed for its first 50.
    """
    return _compare(stage, _SharedKey, "all with one own key")


class _Population(ABC, Generic[Place]):
    def __init__(self, product: Product, size: int) -> None:
        self.product = product
        self.size = size
        self.random = Random(0)
        product.stage.say(f"building {size:,} waiters")
        with product.turn():
            self.places = self.grow(size)
        product.settle()

    @abstractmethod
    def grow(self, amount: int) -> list[Place]: ...

    @abstractmethod
    def look_up(self, place: Place) -> None: ...

    @abstractmethod
    def send(self, place: Place) -> str: ...

    @abstractmethod
    def check(self, sent: dict[str, Place]) -> None: ...

    def turn(self) -> dict[str, Sample]:
        product, stage = self.product, self.product.stage
        wanted = self.random.choices(self.places, k=stage.size(200))
        with product.metered(len(wanted)) as lookups:
            began = perf_counter()
            for place in wanted:
                self.look_up(place)
            lookups.seconds = perf_counter() - began
        chosen = self.random.sample(self.places, min(3, stage.size(3, 1)) * FAN_OUT)
        sent = {self.send(place): place for place in chosen}
        deliveries = product.drain(product.deliveries, list(sent))
        served = set(chosen)
        self.places = [place for place in self.places if place not in served] + self.grow(len(chosen))
        product.pause()
        self.check(sent)
        product.check_waiters(self.size)
        return {f"delivery among {self.size:,}": deliveries, f"`waiters` among {self.size:,}": lookups}


class _OwnKeys(_Population[tuple[str, int]]):
    def grow(self, amount: int) -> list[tuple[str, int]]:
        ids: list[str] = []
        while missing := amount // FAN_OUT - len(ids):  # In portions, so that building makes no long backlog.
            ids += self.product.open_items(min(missing, 200), FAN_OUT)
        return [(id, item) for id in ids for item in range(FAN_OUT)]

    def look_up(self, place: tuple[str, int]) -> None:
        found = [waiter.instance_id for waiter in self.product.client.waiters(key=f"{place[0]}/{place[1]}")]
        require(found == [place[0]], "`waiters` did not find exactly the waiter with that key.")

    def send(self, place: tuple[str, int]) -> str:
        return self.product.send_item(*place)

    def check(self, sent: dict[str, tuple[str, int]]) -> None:
        self.product.check_items(sent)


class _SharedKey(_Population[str]):
    def grow(self, amount: int) -> list[str]:
        original, *others = ids = self.product.new_keys(amount)
        self.product.open("popular", {original: {"order": original, "item": "a"}})
        copies.multiply(self.product, original, others)
        return ids

    def look_up(self, place: str) -> None:
        keys = [waiter.key for waiter in islice(self.product.client.waiters(key="a"), LISTED)]
        require(keys == ["a"] * LISTED, "`waiters` did not list the waiters with that key.")

    def send(self, place: str) -> str:
        return self.product.client.send("stocked", {"order": place} | payload_for(place), key="a")

    def check(self, sent: dict[str, str]) -> None:
        for id in sent.values():
            instance = self.product.client.instance(id)
            expected = {"order": id, "item": "a"} | payload_for(id)
            require((instance.state, instance.variables) == ("completed", expected), f"{id} did not get its message.")


def _compare(stage: Stage, kind: type[_OwnKeys | _SharedKey], how: str) -> Outcome:
    small, large = 1000, stage.size(1_000_000 // FAN_OUT, 20) * FAN_OUT
    with Product(stage) as one, Product(stage) as other:
        populations = kind(one, small), kind(other, large)
        taken = stage.interleave({str(each.size): each.turn for each in populations}, 9)
    many, few, many_listed, few_listed = (
        taken[f"{what} among {size:,}"] for what in ("delivery", "`waiters`") for size in (large, small)
    )
    verdicts = [
        at_most(1.3, f"A delivery among waiters, {how}", many.cost(), few.cost()),
        at_most(1.3, f"`waiters` by key, {how}", many_listed.cost(), few_listed.cost()),
        no_growth(f"among waiters, {how}", many, few),
    ]
    return Outcome(verdicts, [many, few, many_listed, few_listed])
