"""Ordinary Celery tasks. A canvas gives each the result of the one before, a process the variables that it names."""

from celery import shared_task

from shop.models import Order


def _move(number: str, state: str) -> str:
    Order.objects.filter(number=number).update(state=state)
    return number


@shared_task
def reserve(number: str) -> str:
    return _move(number, "reserved")


@shared_task
def ship(number: str) -> str:
    return _move(number, "shipped")


@shared_task
def refund(number: str) -> str:
    return _move(number, "refunded")
