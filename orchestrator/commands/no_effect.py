"""What to tell a person whose repair was accepted and has changed nothing."""

from orchestrator import records

COMPLETED = "It had already completed, so nothing was done."
CANCELLED = "It had already been cancelled, so nothing was done."
SUSPENDED = "It was already suspended, so nothing was done."
NOT_SUSPENDED = "It was not suspended, so nothing was done."
NO_VARIABLES = "No variables were given, so nothing was done."

CHECKED = ("cancel", "suspend", "resume")


def reason(operation: str, before: records.Instance, after: records.Instance) -> str | None:
    """For one of `CHECKED`. An earlier message may complete the instance while a cancellation waits for its turn."""
    if before.state == "completed" or (operation == "cancel" and after.state == "completed"):
        return COMPLETED
    if before.state == "cancelled":
        return CANCELLED
    if operation == "suspend" and before.suspended:
        return SUSPENDED
    return NOT_SUSPENDED if operation == "resume" and not before.suspended else None
