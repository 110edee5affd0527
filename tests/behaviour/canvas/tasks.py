"""Tasks as a team would have them. The app has no result backend."""

from celery import Celery
from pydantic import BaseModel

from orchestrator import current_job

app = Celery("canvases", broker="memory://", set_as_current=False)
task = lambda **options: app.task(shared=False, **options)  # noqa: E731

seen = []
broken = set()  # The values for which `fragile` raises.


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__(f"declined with {code}")
        self.code = code


class Order(BaseModel):
    number: int


@task(name="shop.add")
def add(a, b):
    seen.append(("add", a, b))
    return a + b


@task(name="shop.echo")
def echo(value):
    return value


@task(name="shop.arguments")
def arguments(*args, **kwargs):
    return [args, kwargs]


@task(name="shop.note")
def note(*args):
    seen.append(("note", *args))


@task(name="shop.fragile")
def fragile(value):
    seen.append(("fragile", value))
    if value in broken:
        raise Declined(code=value)
    return value


@task(name="shop.alert")
def alert(request, error, traceback, *more):
    seen.append(("alert", request, error, traceback, *more))


@task(name="shop.alert_by_id")
def alert_by_id(task_id):
    seen.append(("alert_by_id", task_id))


@task(name="shop.count_down", bind=True, max_retries=2)
def count_down(self, left, step=1):
    seen.append(("count_down", left, self.request.retries))
    if left:
        raise self.retry(args=(left - step,), countdown=3600)
    return "done"


@task(name="shop.persistent", autoretry_for=(Declined,), max_retries=4, default_retry_delay=10)
def persistent(value):
    return fragile.run(value)


@task(name="shop.become", bind=True)
def become(self, *args):
    seen.append(("become",))
    return self.replace(app.signature(args[-1]))


@task(name="shop.endless", bind=True)
def endless(self):
    return self.replace(endless.s())


@task(name="shop.describe", bind=True)
def describe(self):
    request = self.request
    return [request.id == current_job().idempotency_key, request.root_id, request.headers, request.stamps]


@task(name="shop.next_order", pydantic=True)
def next_order(step: int, order: Order) -> Order:
    return Order(number=order.number + step)


@task(name="shop.unstorable")
def unstorable():
    return {1, 2}


@task(name="shop.perishable", expires=60)
def perishable():
    return "fresh"


def named(name):
    return [each[1:] for each in seen if each[0] == name]
