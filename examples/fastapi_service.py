"""An asynchronous FastAPI service. A booking's row and its canvas commit or roll back together."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from celery import Celery
from fastapi import FastAPI, HTTPException
from sqlalchemy import make_url
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from orchestrator import AsyncClient, NotFound, StillActive, TaskFailed
from orchestrator.canvas import wait_for
from orchestrator.tasks import install

celery = Celery("bookings", broker=os.environ["ORCHESTRATOR_BROKER_URL"])
install(celery)
client = AsyncClient()
database = create_async_engine(make_url(os.environ["ORCHESTRATOR_DATABASE_URL"]).set(drivername="postgresql+psycopg"))
sessions = async_sessionmaker(database)


class Base(DeclarativeBase):
    pass


class Booking(Base):
    __tablename__ = "bookings"
    seat: Mapped[str] = mapped_column(primary_key=True)
    instance_id: Mapped[str]


@celery.task(name="bookings.hold")
def hold(seat: str) -> str:
    return seat


@celery.task(name="bookings.issue_ticket")
def issue_ticket(seat: str) -> dict[str, str]:
    return {"ticket": f"T-{seat}"}


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with database.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    async with client:
        yield
    await database.dispose()


api = FastAPI(title="Bookings", lifespan=lifespan)


@api.post("/seats/{seat}", status_code=201)
async def book(seat: str) -> dict[str, str]:
    flow = hold.s(seat) | wait_for("paid", key=seat, timeout="PT15M") | issue_ticket.s()
    try:
        async with sessions.begin() as session:
            started = await client.run(flow, name="booking", business_key=seat, connection=session)
            session.add(Booking(seat=seat, instance_id=started))
    except IntegrityError:
        raise HTTPException(409, "That seat is taken.") from None
    return {"booking": started}


@api.post("/seats/{seat}/payment", status_code=202)
async def pay(seat: str) -> None:
    await client.send("paid", key=seat, message_id=f"payment-{seat}")


@api.get("/bookings")
async def open_bookings() -> list[str | None]:
    return [each.business_key async for each in client.instances("booking", "active")]


@api.get("/bookings/{booking}/ticket")
async def ticket(booking: str) -> Any:
    """It waits for the ticket, while the event loop serves other requests."""
    try:
        return await client.result(booking, timeout=20)
    except NotFound:
        raise HTTPException(404, "There is no such booking.") from None
    except StillActive:
        raise HTTPException(409, "The booking has not been paid yet.") from None
    except TaskFailed:
        raise HTTPException(410, "The booking has lapsed.") from None
