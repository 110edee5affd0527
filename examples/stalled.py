"""Report the messages, jobs and user tasks that have been awaited for too long. Exits with 1 if there are any."""

import argparse
import sys
from collections.abc import Iterator
from itertools import islice

from orchestrator import Client, OrchestratorError

SHOWN = 5  # The oldest waiters of each element.


def report(client: Client, older_than: str) -> Iterator[str]:
    for group in client.count_waiters(older_than=older_than):
        if group.kind not in ("message", "job", "user_task"):
            continue
        yield f"{group.process_id}/{group.element_id}: {group.count} waiting for a {group.kind.replace('_', ' ')}"
        waiters = client.waiters(
            process_id=group.process_id, element_id=group.element_id, kind=group.kind, older_than=older_than
        )
        for waiter in islice(waiters, SHOWN):
            key = "" if waiter.key is None else f", key {waiter.key!r}"
            yield f"  instance {waiter.instance_id!r}{key}, since {waiter.since:%Y-%m-%d %H:%M %Z}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--older-than", default="P1D", help="an ISO 8601 duration (default: %(default)s)")
    older_than = parser.parse_args().older_than
    try:
        with Client() as client:
            lines = list(report(client, older_than))
    except OrchestratorError as error:
        print(error, file=sys.stderr)
        return 2
    print("\n".join(lines) or "Nothing is stalled.")
    return 1 if lines else 0


if __name__ == "__main__":
    sys.exit(main())
