"""Running a claimed attempt of a job, outside any transaction."""

import logging
from dataclasses import dataclass
from functools import partial

from orchestrator.errors import BpmnError, InvalidInput
from orchestrator.logs import described
from orchestrator.service.jobs.handlers import Handler, Job, running
from orchestrator.service.jobs.reports import Report, failure_report, or_rejection, raised_report, result_report
from orchestrator.settings import Limits
from orchestrator.values import Document

log = logging.getLogger("orchestrator")


@dataclass(frozen=True, slots=True)
class Attempt:
    job: Job
    variables: Document  # Those that the handler names.
    wants_whole_result: bool


def run_attempt(handler: Handler, attempt: Attempt, limits: Limits) -> Report:
    """Whatever the handler returns or raises becomes a report, which the caller stores."""
    try:
        with running(attempt.job):
            result = handler(attempt.variables)
    except BpmnError as error:
        return or_rejection(partial(raised_report, error, limits), succeeded=False)
    except Exception as error:
        # The exception's own words may quote a variable, so they go to the job and not to the log.
        job, kind = attempt.job, type(error).__name__
        ids = {"job_id": job.id, "job_type": job.type, "instance_id": job.instance_id, "attempt": job.attempt}
        log.warning("Attempt %s of job %s (%s) raised %s.", job.attempt, job.id, job.type, kind, extra=ids)
        log.debug("%s", described(error), extra=ids)
        return failure_report(str(error) if isinstance(error, InvalidInput) else f"{type(error).__name__}: {error}")
    return or_rejection(partial(result_report, result, attempt.wants_whole_result, limits), succeeded=True)
