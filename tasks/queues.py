"""The engine's two queues, as an app defines and declares them."""

from functools import partial
from typing import Any

from amqp.exceptions import NotFound
from celery.utils.imports import instantiate
from kombu import Queue

from orchestrator.routes import ENGINE_QUEUE, JOB_QUEUE


class ReusedQueue(Queue):
    """Used as it is if it exists, and so is its exchange. RabbitMQ refuses to declare either again in another way."""

    def declare(self: Any, nowait: bool = False, channel: Any = None) -> Any:
        channel = channel or self.channel
        connection = channel.connection.client
        if connection.transport.driver_type != "amqp":
            return super().declare(nowait, channel)
        for declare in (self.exchange.declare, self.queue_declare):
            try:
                with connection.channel() as probe:  # NotFound closes its channel.
                    declare(passive=True, channel=probe)
            except NotFound:
                declare(channel=channel)
        self.queue_bind(channel=channel)
        return self.name


def define(app: Any) -> None:
    """Make the queues known to the app, as a producer too. Making `app.amqp` here would read its settings too early."""
    if "amqp" not in vars(app):
        app.amqp_cls = partial(_amqp, app.amqp_cls)
    elif "queues" in vars(app.amqp):
        _add_to(app.amqp.queues)
    else:
        _extend(app.amqp)


def consume(app: Any) -> None:
    queues = app.amqp.queues
    queues.consume_from.update({name: queues[name] for name in (ENGINE_QUEUE, JOB_QUEUE)})


def _amqp(original: Any, app: object) -> Any:
    return _extend(instantiate(original, app=app))


def _extend(amqp: Any) -> Any:
    make_queues = amqp.Queues
    amqp.Queues = lambda *arguments, **options: _add_to(make_queues(*arguments, **options))
    return amqp


def _add_to(queues: Any) -> Any:
    """One that the app lists in `task_queues` stays as the app defines it."""
    for name in (ENGINE_QUEUE, JOB_QUEUE):
        if name not in queues:
            queue = queues.add(ReusedQueue(**queues.new_missing(name).as_dict()))
            if name == ENGINE_QUEUE and queue.queue_arguments:
                # The engine's work has no priorities, and a producer that declares the queue without them must work.
                queue.queue_arguments.pop("x-max-priority", None)
    return queues
