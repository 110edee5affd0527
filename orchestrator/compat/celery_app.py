"""What the product relies on inside a Celery app: its tasks' requests, its queues and its router.

The sandbox uses this module, so it does not import Celery until it has to.
"""

from collections.abc import Callable
from typing import Any


def is_task(function: object) -> bool:
    """Also true for the proxy that `@shared_task` returns. The proxy is not resolved, as that finalises its app."""
    return hasattr(type(function), "push_request") or hasattr(function, "_get_current_object")


def call_task(task: Any, args: tuple[Any, ...], kwargs: dict[str, Any], *, task_id: str, retries: int) -> Any:
    """Run a task in this thread, with this id and count of retries in its `self.request`.

    The request says that the task was called directly, so `self.retry` raises instead of publishing a message.
    """
    task.push_request(id=task_id, retries=retries, called_directly=True, args=args, kwargs=kwargs)
    try:
        return task(*args, **kwargs)
    finally:
        task.pop_request()


def route_of(app: Any, name: str, task: object) -> dict[str, Any]:
    """What `task_routes` says about a task, before Celery fills in its default queue."""
    route = app.amqp.router.lookup_route(name, (), {}, {}, task) or {}
    return {"queue": route} if isinstance(route, str) else dict(route)


def on_queues_created(app: Any, callback: Callable[[Any], None]) -> None:
    """Call back with `app.amqp.queues`: now if it exists, and otherwise when Celery creates it.

    Creating it here would read the app's settings before the program has finished configuring them.
    """
    from celery.utils.imports import instantiate

    def intercept(amqp: Any) -> Any:
        create = amqp.Queues

        def create_and_call_back(*arguments: Any, **options: Any) -> Any:
            callback(queues := create(*arguments, **options))
            return queues

        amqp.Queues = create_and_call_back
        return amqp

    # `amqp` and `queues` are cached properties.
    if "amqp" not in vars(app):
        amqp_class = app.amqp_cls
        app.amqp_cls = lambda app: intercept(instantiate(amqp_class, app=app))
    elif "queues" in vars(app.amqp):
        callback(app.amqp.queues)
    else:
        intercept(app.amqp)


def has_selected_queues(app: Any) -> bool:
    """Whether the worker's queues have been chosen, as with -Q or -X."""
    return app.amqp.queues._consume_from is not None


def consume_by_default(app: Any, name: str) -> None:
    """Add a defined queue to those that a worker consumes. A later -Q or -X still decides."""
    queues = app.amqp.queues
    queues.consume_from[name] = queues[name]
