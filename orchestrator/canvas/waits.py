"""The steps that only a durable canvas can have. They are signatures, so they combine like any other."""

from datetime import timedelta
from decimal import Decimal
from typing import Any, NoReturn
from uuid import UUID

from celery.canvas import Signature

from orchestrator.errors import InvalidInput

WAIT_FOR = "orchestrator.wait_for"
SLEEP = "orchestrator.sleep"
_TYPE = "orchestrator.step"


class Step(Signature):
    def apply_async(self, *args: Any, **options: Any) -> NoReturn:
        name = self["task"].rpartition(".")[2]
        raise InvalidInput(f"Celery cannot run {name}(). Start the canvas with client.run(canvas).")

    apply = apply_async

    @classmethod
    def from_dict(cls, d: Any, app: Any = None) -> "Step":
        return cls(d, app=app)


Signature.register_type(_TYPE)(Step)


def wait_for(
    name: str,
    *,
    key: str | int | float | Decimal | UUID | None = None,
    timeout: timedelta | float | str | None = None,
    payload: bool = False,
) -> Step:
    """Wait for a message, and pass on the previous result, or with `payload` the message's payload.

    After `timeout` the step fails like a task.
    """
    return Step(WAIT_FOR, kwargs={"name": name, "key": key, "timeout": timeout, "payload": payload}, subtask_type=_TYPE)


def sleep(duration: timedelta | float | str) -> Step:
    """Wait for a timedelta, a number of seconds or an ISO 8601 duration, and pass on the previous result."""
    return Step(SLEEP, kwargs={"duration": duration}, subtask_type=_TYPE)
