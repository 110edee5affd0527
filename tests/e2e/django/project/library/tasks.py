from celery import shared_task
from django.db import connection, transaction
from django.utils.translation import gettext_lazy

from library.models import Loan


@shared_task(name="mark", max_retries=0)
def mark(title, state):
    with transaction.atomic(durable=True):
        loan = Loan.objects.get(title=title)
        loan.state = state
        loan.save()
    return {"note": gettext_lazy("Yes")}


@shared_task(name="clash", max_retries=0)
def clash(plain):
    if plain:
        connection.cursor().execute("SELECT * FROM no_such_table")
    for _ in range(2):
        Loan.objects.create(title="twice")
