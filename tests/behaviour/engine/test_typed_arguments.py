"""What a job's parameters get for their annotations, and how such values are stored. All annotations here are text."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import TYPE_CHECKING, TypedDict
from uuid import UUID

import pytest
from celery import Celery
from pydantic import BaseModel, Field, ValidationInfo, field_validator

from orchestrator.testing import Sandbox
from tests.behaviour.engine.observing import only, run, variables
from tests.support.drawing import job, row

if TYPE_CHECKING:
    from shop import Unknown

EXACT = Decimal("0.1234567890123456789012345")
ID = UUID(int=7)


class Size(Enum):
    LARGE = "L"


@dataclass
class Line:
    price: Decimal
    size: Size


class Order(BaseModel):
    order_id: UUID = Field(alias="orderId")
    lines: list[Line]
    within: timedelta
    extra: dict


class Total(BaseModel):
    total: Decimal

    @field_validator("total")
    @classmethod
    def doubled_on_request(cls, total, info: ValidationInfo):
        return total * (info.context or {}).get("times", 1)


class Part(TypedDict):
    price: Decimal
    parts: list[Part]


ORDER = {"orderId": str(ID), "lines": [{"price": EXACT, "size": "L"}], "within": "PT1H", "extra": {"rate": EXACT}}


@pytest.fixture
def box():
    with Sandbox(decimals=True) as box:
        yield box


def test_parameters_get_their_types_and_a_model_is_stored_as_it_came(box):
    seen = []

    def work(order: Order, at: datetime | None, ids: list[UUID], rates: dict[str, list[Decimal]], plain: int):
        seen.extend([order.lines, order.order_id, at, ids, repr(rates), plain])
        return {"copy": order, "line": order.lines[0]}

    box.handlers["work"] = work
    given = {"order": ORDER, "at": "2030-01-02T03:04:00Z", "ids": [ID], "rates": {"a": [1]}, "plain": "unchecked"}
    stored = variables(box, run(box, row(job("work")), **given))
    at = datetime(2030, 1, 2, 3, 4, tzinfo=UTC)
    assert seen == [[Line(EXACT, Size.LARGE)], ID, at, [ID], "{'a': [Decimal('1')]}", "unchecked"]
    assert (stored["copy"], stored["line"]) == (ORDER, ORDER["lines"][0])


@pytest.mark.parametrize(
    ("result", "stored"),
    [(Total(total=EXACT), {"total": EXACT}), (Line(EXACT, Size.LARGE), {"price": EXACT, "size": "L"})],
)
def test_the_fields_of_a_returned_model_or_dataclass_become_variables(box, result, stored):
    box.handlers["work"] = lambda: result
    assert variables(box, run(box, row(job("work")))) == stored


def test_a_typed_dict_with_a_decimal_gets_exact_numbers_and_a_plain_dict_floats():
    def work(parts: list[Part], plain: dict):
        return {"exact": [parts[0]["parts"][0]["price"] == EXACT, plain["price"] == EXACT]}

    with Sandbox(handlers={"work": work}) as box:
        order = run(box, row(job("work")), parts=[{"parts": [{"price": EXACT}]}], plain={"price": EXACT})
        assert variables(box, order)["exact"] == [True, False]


def test_a_variable_that_does_not_fit_is_named_and_not_shown(box):
    def work(order: Order):
        pass

    box.handlers["work"] = work
    run(box, row(job("work", retries=1)), order=ORDER | {"lines": [{"price": "4111-secret", "size": "L"}]})
    message = only(box.incidents()).message
    assert ("order.lines.0.price: Input should be a valid decimal" in message, "4111" in message) == (True, False)


def test_an_annotation_that_cannot_be_resolved_gets_json_and_spoils_no_other(box):
    def work(other: Unknown, order_id: UUID):
        return {"seen": [other, order_id.int]}

    box.handlers["work"] = work
    assert variables(box, run(box, row(job("work")), other={"a": 1}, order_id=ID))["seen"] == [{"a": 1}, 7]


def test_a_task_with_celerys_pydantic_option_validates_once_with_its_context_and_keeps_numbers(box):
    @Celery(set_as_current=False).task(shared=False, pydantic=True, pydantic_context={"times": 2})
    def work(bill: Total) -> Total:
        return bill

    box.handlers["work"] = work
    assert variables(box, run(box, row(job("work")), bill={"total": EXACT}))["total"] == EXACT * 2
