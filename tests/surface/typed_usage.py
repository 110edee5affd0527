"""What a user's type checker sees. Nothing runs this; mypy checks it in `make lint`."""

from datetime import date
from typing import assert_type
from uuid import UUID

from orchestrator import AsyncClient, Page, records
from orchestrator.django import async_client, client


async def use(own: AsyncClient) -> None:
    assert_type(await own.start("order", business_key=1), str)
    assert_type(await async_client.wait("a", 5), records.Instance)
    assert_type(await own.instances().page(), Page[records.Instance])
    async for waiter in own.waiters(kind="job"):
        assert_type(waiter, records.Waiter)
    assert_type(client.send("paid"), str)
    await own.start("order", key=1)  # type: ignore[call-arg]
    own.cancel("a")  # type: ignore[unused-coroutine]


def states_and_ids(instance: records.Instance, waiter: records.Waiter, number: UUID) -> None:
    assert_type(instance.state == "completed" or waiter.kind == "user_task", bool)
    assert_type(instance.state == "complete", bool)  # type: ignore[comparison-overlap]
    assert_type(waiter.kind == "task", bool)  # type: ignore[comparison-overlap]
    client.instances(state="complete")  # type: ignore[arg-type]
    client.messages(state="lost")  # type: ignore[arg-type]
    client.cancel(number)
    client.instance(17)
    client.waiters(number, key=date(2030, 3, 4))
    client.replay(number)
