"""The instances that a person may mean by a key, for `why` and the console's search."""

from orchestrator import records
from orchestrator.queries import Queries

_READ = 50  # More than are shown, since some may be called ones.


def instances(client: Queries, key: str, most: int) -> list[records.Instance]:
    """The newest with that business key, conversation key or searchable value. A caller stands for those it called."""
    queries = (client.instances(business_key=key), client.instances(key=key))
    found = {each.id: each for query in queries for each in query.page(None, _READ, newest_first=True).items}
    outermost = [each for each in found.values() if each.caller_id not in found]
    return sorted(outermost, key=lambda each: each.started_at, reverse=True)[:most]
