"""Calling the user's function for an attempt of a job, outside any transaction."""

import inspect
import logging
from collections.abc import Callable
from typing import Any

from orchestrator import tracing
from orchestrator.errors import BpmnError
from orchestrator.logs import traceback_of
from orchestrator.service.jobs import reports
from orchestrator.service.jobs.attempts import Attempt
from orchestrator.service.jobs.coroutines import awaited
from orchestrator.service.jobs.current import Job, running
from orchestrator.service.jobs.parameters import Arguments, Parameters
from orchestrator.service.jobs.reports import Report
from orchestrator.settings import Limits

log = logging.getLogger("orchestrator")


class Handler:
    """What runs the jobs of one type."""

    wanted: frozenset[str] | None  # The names of the variables to load for it. None means all of them.
    decimals = False  # Whether `Job.variables` has exact numbers.

    def run(self, attempt: Attempt, limits: Limits) -> Report:
        """Whatever the user's code returns or raises becomes a report, which the caller stores."""
        raise NotImplementedError


class FunctionHandler(Handler):
    """Calls a plain function with the variables that its signature names."""

    def __init__(self, function: Callable[..., Any], *, decimals: bool = False) -> None:
        self.function = function
        self._parameters = Parameters(function, decimals=decimals)
        self.wanted, self.decimals = self._parameters.wanted, decimals

    def run(self, attempt: Attempt, limits: Limits) -> Report:
        try:
            result = self.call(attempt.job, self._parameters.arguments(attempt.variables))
        except BpmnError as error:
            return reports.raised_report(error, limits)
        except Exception as error:
            log_failure(attempt.job, error)
            return reports.failure_report(reports.text_of(error), raised=error)
        return reports.result_report(result, attempt.wants_whole_result, limits)

    def call(self, job: Job, arguments: Arguments) -> object:
        with running(job):
            result = self.function(*arguments[0], **arguments[1])
            return awaited(result) if inspect.isawaitable(result) else result


def log_failure(job: Job, error: BaseException) -> None:
    """The exception's own words may quote a variable, so they go to the job and not to the log."""
    tracing.note_failure(error)
    ids = {"job_id": job.id, "job_type": job.type, "instance_id": job.instance_id, "attempt": job.attempt}
    text = "Attempt %s of job %s (%s) raised %s.\n%s"
    log.error(text, job.attempt, job.id, job.type, type(error).__name__, traceback_of(error), extra=ids)
