"""Calls that outlast a database outage."""

import time

from orchestrator import Unavailable

LONGEST_OUTAGE = 120


def insist(call):
    """Repeat a call through a database outage, as a user would: with the same ids."""
    deadline = time.monotonic() + LONGEST_OUTAGE
    while True:
        try:
            return call()
        except Unavailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
