"""What a user's type checker sees. Nothing runs this; mypy checks it in `make lint`."""

from typing import assert_type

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
