"""An app with OpenTelemetry and its Celery instrumentation. Each span is a line in the file `spans`."""

from pathlib import Path

from celery import Celery
from celery.signals import worker_init
from opentelemetry import trace
from opentelemetry.instrumentation.celery import CeleryInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from orchestrator.settings import Settings
from orchestrator.tasks import install

app = Celery("traced", broker=Settings.from_environment().broker_url)
install(app)


@worker_init.connect
def trace_worker(**_):
    exporter = ConsoleSpanExporter(out=Path("spans").open("a"), formatter=lambda span: span.to_json(indent=None) + "\n")  # noqa: SIM115
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    CeleryInstrumentor().instrument()


@app.task(name="reserve")
def reserve():
    with trace.get_tracer("shop").start_as_current_span("stock"):
        pass


@app.task(name="ship")
async def ship():
    with trace.get_tracer("shop").start_as_current_span("carrier"):
        pass
