"""The order's jobs as Celery tasks, for `orchestrator dev`."""

from celery import shared_task


@shared_task(name="charge")
def charge():
    return {"paid": True}


@shared_task(name="ship")
def ship():
    return {"parcel": "P-1"}
