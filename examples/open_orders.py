"""Report the shop's orders by customer, outcome and waiting time. It makes two queries, however many there are."""

import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby

from orchestrator import Client, OrchestratorError

LONGEST_WAITS = 200


def report(client: Client, now: datetime) -> Iterator[str]:
    def since(time: datetime) -> str:
        return f"{(now - time).total_seconds() / 3600:,.0f} h"

    for customer, counts in groupby(client.count_instances("order", by="customer"), lambda each: each.value):
        parts = [
            f"{each.count} open, the oldest for {since(each.oldest)}"
            if each.state == "active"
            else f"{each.count} {each.outcome or each.state}"
            for each in counts
        ]
        yield f"{customer or '(no customer)'}: {'; '.join(parts)}"

    yield "Waiting longest for the warehouse:"
    for waiter in client.waiters(process_id="order", element_id="packed").page(None, LONGEST_WAITS).items:
        yield f"  order {waiter.conversation['order_id']}, item {waiter.key}: {since(waiter.since)}"


def main() -> int:
    try:
        with Client() as client:
            print("\n".join(report(client, datetime.now(UTC))))
    except OrchestratorError as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
