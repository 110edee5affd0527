"""The product with a team's tasks. An order is a process of three jobs, each of which needs the result before it."""

from collections.abc import Sequence

from benchmarks.contenders.contender import VARIABLES
from benchmarks.contenders.product import MODELS, Product
from tests.support import drawing as draw

_EACH_ITEM = draw.for_each("item", "=items", output=("all", "=doubled"))


class ProductWithJobs(Product):
    app = "benchmarks.contenders.job_app"
    models = (
        *MODELS,
        draw.bpmn(draw.process("three_jobs", draw.row(draw.job("reserve"), draw.job("charge"), draw.job("ship")))),
        draw.bpmn(draw.process("many_jobs", draw.row(draw.job("double", _EACH_ITEM)))),
    )

    def open_orders(self, keys: Sequence[str]) -> None:
        """Nothing exists before the start."""

    def send(self, key: str) -> None:
        self.client.start("three_jobs", VARIABLES | {"id": key}, instance_id=key)

    def fan_out(self, items: list[int]) -> tuple[float, list[int]]:
        """Double each item in a job. Returns when the join was committed, and what it has collected."""
        [key] = self.new_keys(1)
        self.client.start("many_jobs", VARIABLES | {"items": items}, instance_id=key)
        return self.completed([key])[key], self.results([key])[0]["all"]
