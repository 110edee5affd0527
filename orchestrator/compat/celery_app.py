"""What the product relies on inside a Celery app: its tasks, its queues and its router.

The sandbox uses this module, so it does not import Celery until it has to.
"""

from collections.abc import Callable
from typing import Any


def is_task(function: object) -> bool:
    """Also true for the proxy that `@shared_task` returns. The proxy is not resolved, as that finalises its app."""
    return hasattr(type(function), "push_request") or hasattr(function, "_get_current_object")


def resolved_task(task: Any) -> Any:
    return task._get_current_object() if hasattr(task, "_get_current_object") else task


def is_fallback_app(app: Any) -> bool:
    """Whether this is the app that Celery makes up as `current_app` for a program that has made none."""
    return bool(app.main == "default" and not app.set_as_current and not app.fixups)


def route_of(app: Any, name: str, task: object, args: object, kwargs: object) -> dict[str, Any]:
    """What `task_routes` says about a task, before Celery fills in its default queue."""
    route = app.amqp.router.lookup_route(name, args, kwargs, {}, task) or {}
    return {"queue": route} if isinstance(route, str) else dict(route)


def reaches_router_function(app: Any, name: str) -> bool:
    """Whether routing the task would call the user's code, and not only look it up in mappings."""
    from celery.app.routes import MapRoute

    for router in app.amqp.router.routes:
        if type(router) is not MapRoute:
            return True
        if router(name) is not None:
            return False
    return False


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
