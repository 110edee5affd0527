"""The engine's two queues, as an app defines and declares them."""

from typing import Any

from amqp.exceptions import NotFound
from kombu import Queue

from orchestrator.compat.celery_app import consume_by_default, on_queues_created
from orchestrator.routes import ENGINE_QUEUE, JOB_QUEUE


class ReusedQueue(Queue):
    """Declares the queue and its exchange only if they are missing. RabbitMQ refuses to redeclare them differently."""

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
    """Make the queues known to the app, whether it runs as a worker or only as a producer."""
    on_queues_created(app, _add_to)


def consume(app: Any) -> None:
    for name in (ENGINE_QUEUE, JOB_QUEUE):
        consume_by_default(app, name)


def _add_to(queues: Any) -> None:
    """A queue that the app lists in `task_queues` stays as the app defines it."""
    for name in (ENGINE_QUEUE, JOB_QUEUE):
        if name not in queues:
            queue = queues.add(ReusedQueue(**queues.new_missing(name).as_dict()))
            if name == ENGINE_QUEUE and queue.queue_arguments:
                # The engine needs no priorities, and with them RabbitMQ would refuse a producer that declares none.
                queue.queue_arguments.pop("x-max-priority", None)
