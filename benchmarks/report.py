"""The results as Markdown and as JSON."""

import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from statistics import median
from typing import Any

import psutil
import psycopg

from benchmarks.samples import Figure, Outcome, Series, Verdict, number
from benchmarks.stage import POSTGRES_SETTINGS, Stage

PARTIES = ("workers", "beat", "sender", "PostgreSQL", "Redis")
PACKAGES = ("bpmn-orchestrator", "celery", "SQLAlchemy", "psycopg", "SpiffWorkflow", "dbos")


def conditions(stage: Stage) -> dict[str, str]:
    processor = [*re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()), platform.machine()][0]
    memory = psutil.virtual_memory().total / 2**30
    with psycopg.connect(stage.postgres.url("postgres")) as connection, stage.redis.client() as redis:
        postgres, fsync = (connection.execute(f"SHOW {name}").fetchone()[0] for name in ("server_version", "fsync"))
        redis_version = redis.info()["redis_version"]
    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    return {
        "Machine": f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory:.0f} GiB, {platform.system()}; "
        f"load average {os.getloadavg()[0]:.1f} at the start",
        "Servers": f"PostgreSQL {postgres.split()[0]} (fsync={fsync}, {', '.join(POSTGRES_SETTINGS)}), "
        f"Redis {redis_version} without persistence",
        "Versions": ", ".join(versions),
        "Scale": "full" if stage.scale == 1 else f"{stage.scale:g} of the sizes that the targets are set for",
    }


def verdicts(outcomes: Mapping[str, Outcome]) -> list[tuple[str, Verdict]]:
    """Every row's, and one for memory across them all."""
    found = [(row, verdict) for row, outcome in outcomes.items() for verdict in outcome.verdicts]
    peaks = [(series.memory().median, row) for row, outcome in outcomes.items() for series in outcome.product]
    if peaks:
        peak, row = max(peaks)
        figure = Figure(f"highest, in {row}", [peak], "MB")
        found.append(("all", Verdict("A worker's peak memory", [figure], None, "≤ 200 MB", peak <= 200)))
    return found


def markdown(setting: Mapping[str, str], outcomes: Mapping[str, Outcome], failures: Mapping[str, str]) -> str:
    results = [
        [
            row,
            verdict.measure,
            "; ".join(map(str, verdict.figures)),
            "" if verdict.ratio is None else number(verdict.ratio),
            verdict.target,
            "met" if verdict.met else "**missed**",
        ]
        for row, verdict in verdicts(outcomes)
    ]
    results += [[row, reason.splitlines()[0], "", "", "", "**failed**"] for row, reason in failures.items()]
    costs = []
    for row, outcome in outcomes.items():
        costs += [[row, *_costs(each), number(each.memory().median)] for each in outcome.product]
        # The others' workers import the harness, so their memory would say nothing about them.
        costs += [[row, *_costs(each), ""] for each in outcome.others]
    return "\n\n".join(
        [
            "\n".join(f"- {name}: {text}" for name, text in setting.items()),
            "Figures are medians of the rounds, with their range. A ratio is the first figure over the second.",
            _table(["Row", "Measure", "Figures", "Ratio", "Target", "Result"], results),
            "CPU time in milliseconds per operation, while the clock ran. The sender's includes the harness's looking.",
            _table(["Row", "Series", "Rounds", *PARTIES, "All", "Peak worker MB"], costs),
        ]
    )


def document(
    setting: Mapping[str, str], outcomes: Mapping[str, Outcome], failures: Mapping[str, str]
) -> dict[str, Any]:
    return {
        "conditions": setting,
        "verdicts": [{"row": row, **asdict(verdict)} for row, verdict in verdicts(outcomes)],
        "series": {row: list(map(asdict, outcome.product + outcome.others)) for row, outcome in outcomes.items()},
        "failures": failures,
    }


def _costs(series: Series) -> list[str]:
    def each(parties: Iterable[str]) -> str:
        return number(median(1000 * sum(map(one.cpu.get, parties)) / one.operations for one in series.samples))

    shares = [each([party]) for party in PARTIES]
    return [series.label, str(len(series.samples)), *shares, each(PARTIES)]


def _table(heads: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [heads, ["---"] * len(heads), *lines])
