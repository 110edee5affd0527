"""/healthz for load balancers and /metrics for Prometheus."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fastapi import APIRouter, Response
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from orchestrator.errors import Unavailable
from orchestrator.identity import Role
from orchestrator.service.diagnostics.health import Census
from orchestrator.web.access.roles import needs
from orchestrator.web.backend import BackendDep
from orchestrator.web.serialization import JsonResponse, as_bytes

router = APIRouter()


@router.api_route("/healthz", methods=["GET", "HEAD"])
def healthz(backend: BackendDep) -> Response:
    try:
        backend.now()
    except Unavailable:  # Anybody may ask, so the reason, which names the database, stays out.
        return JsonResponse({"status": "unavailable"}, 503)
    return JsonResponse({"status": "ok"})


@router.get("/metrics")
@needs(Role.VIEWER)
def metrics(backend: BackendDep) -> Response:
    return Response(generate_latest(_Gauges(backend.census())), media_type="text/plain; version=0.0.4; charset=utf-8")


@dataclass(frozen=True)
class _Gauges(Collector):
    """They describe the store, so every server reports the same, whichever workers did the work."""

    census: Census

    def collect(self) -> Iterator[GaugeMetricFamily]:
        census, vitals = self.census, self.census.vitals
        backlog = {"engine": vitals.engine_backlog, "jobs": vitals.job_backlog}
        ready = {each.type: each.pile for each in vitals.ready_jobs}
        yield _by("state", "messages", "Stored messages, by fate.", census.messages)
        for label, name, oldest, what, piles in (
            ("kind", "waiters", "oldest_waiter", "open waiters", census.waiters),
            ("work", "backlog", "backlog", "tasks that are due and wait for a worker", backlog),
            ("type", "ready_jobs", "oldest_ready_job", "jobs that could begin", ready),
        ):
            yield _by(label, name, f"The number of {what}.", {each: pile.count for each, pile in piles.items()})
            ages = {each: pile.age(vitals.at) for each, pile in piles.items()}
            yield _by(label, f"{oldest}_age_seconds", f"The age of the oldest of the {what}.", ages)
        yield _by("code", "incidents", "Open incidents.", {code: pile.count for code, pile in census.incidents.items()})
        yield _one("overdue_timers", "Timers that are due and have not fired.", census.overdue_timers.count)
        yield _one(
            "timer_lateness_seconds", "How late the most overdue timer is.", census.overdue_timers.age(vitals.at)
        )
        beat_age = float("inf") if vitals.beat_age is None else vitals.beat_age
        yield _one("beat_age_seconds", "The time since beat's last sign of life.", beat_age)
        yield _one("beat_failing", "1 while a beat's tick is failing.", vitals.beat_fails)


def _one(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"orchestrator_{name}", meaning, value)


def _by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"orchestrator_{name}", meaning, labels=[label])
    for each, value in values.items():
        family.add_metric([as_bytes(each).decode()], value)
    return family
