"""A FastAPI shop whose own rows and whose requests to the orchestrator commit or roll back together."""

import os

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel
from sqlalchemy import Column, Engine, MetaData, String, Table, create_engine, insert
from sqlalchemy.exc import IntegrityError

from examples.order import order
from orchestrator import Client

metadata = MetaData()
orders = Table("shop_orders", metadata, Column("id", String, primary_key=True))
parcels = Table("shop_parcels", metadata, Column("id", String, primary_key=True), Column("order_id", String))


class Item(BaseModel):
    sku: str
    quantity: int = 1


class Order(BaseModel):
    order_id: str
    customer: str | None = None
    items: list[Item]


class Packed(BaseModel):
    order_id: str
    sku: str
    parcel: str


def open_database(url: str) -> Engine:
    # The orchestrator installs psycopg 3, while SQLAlchemy 2.0 would look for psycopg2.
    return create_engine(url.replace("postgresql://", "postgresql+psycopg://", 1))


def release(client: Client) -> None:
    """Run once for each release. At the app's start, an old copy that restarts would deploy its old model again."""
    client.deploy(order.to_bpmn())
    client.add_hook("incident_opened", "shop.report_incident", process_id="order")


def create_app(database: Engine | None = None, client: Client | None = None) -> FastAPI:
    database = database or open_database(os.environ["ORCHESTRATOR_DATABASE_URL"])
    client = client or Client()
    metadata.create_all(database)
    app = FastAPI(title="Shop")

    # The client blocks, so these are plain functions, which FastAPI runs in its thread pool.

    @app.post("/orders", status_code=201)
    def place(placed: Order) -> dict[str, str]:
        try:
            with database.begin() as connection:
                started = client.start(
                    "order", placed.model_dump(), business_key=placed.order_id, connection=connection
                )
                connection.execute(insert(orders).values(id=placed.order_id))
        except IntegrityError:
            raise HTTPException(409, "That order exists already.") from None
        return {"instance_id": started}

    @app.post("/webhooks/packed", status_code=202)
    def packed(news: Packed) -> dict[str, str]:
        try:
            with database.begin() as connection:
                sent = client.send("packed", news.model_dump(), connection=connection)
                connection.execute(insert(parcels).values(id=news.parcel, order_id=news.order_id))
        except IntegrityError:
            # The message was rolled back with the row, so the order never hears of this parcel.
            raise HTTPException(409, "That parcel number is in use.") from None
        return {"message_id": sent}

    @app.delete("/orders/{order_id}", status_code=202)
    def cancel(order_id: str) -> dict[str, str]:
        return {"message_id": client.send("cancelled", {"order_id": order_id})}

    return app


if __name__ == "__main__":
    with Client() as releasing:
        release(releasing)
