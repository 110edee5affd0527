"""An expense approval: a decision table picks the approvers, and a request that they leave goes to the directors."""

from decimal import Decimal
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from orchestrator import Client
from orchestrator.builder import Process


class Expense(BaseModel):
    amount: Decimal = Field(gt=0)
    category: Literal["travel", "meal", "equipment", "gift"]
    purpose: str = ""


approval = Process("approval", name="Expense approval", start_form=Expense)
approval.decide("approvers", into="approvers", name="Pick approvers")

with approval.if_("approvers = null"):
    approval.assign("approved", "true")
with approval.else_():
    review = approval.user_task("Review", candidate_groups="=approvers", due="P3D", form="review")
    with review.every("P1D", times=2):
        approval.job("expenses.remind")
    with review.timeout("P3D"):
        approval.user_task("Escalated review", candidate_groups="directors", form="review")

with approval.if_("approved"):
    approval.job("expenses.pay")
with approval.else_():
    approval.job("expenses.decline")


def deploy(client: Client) -> None:
    client.deploy(Path(__file__).with_name("approvers.dmn"))
    client.deploy(Path(__file__).with_name("review.form"))
    client.deploy(approval.to_bpmn())


if __name__ == "__main__":
    with Client() as client:
        deploy(client)
