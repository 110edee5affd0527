"""Waiting for a condition."""

import time


def eventually(condition, what, timeout=30):
    """The condition's first true value. `what` names it, or is a function that describes the state on failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"After {timeout} s, still waiting for {what() if callable(what) else what}")
        time.sleep(0.02)
    return value
