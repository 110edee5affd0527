"""How long each element takes. One statement reads it from the history, so a step stores nothing more for it."""

from sqlalchemy import text

from orchestrator.models.columns import digest
from orchestrator.models.tables import definitions, history, instances
from orchestrator.models.transaction import Transaction
from orchestrator.records import ElementDuration
from orchestrator.values import decode

# PostgreSQL cannot read JSON that has NUL or half a surrogate pair, as an error's text may. So each \u is spelled ~u
# there, and put back in the elements' ids, which cannot have a ~.
_ENTRIES = {
    True: r"""
        SELECT h.tree, h.id, e.place, extract(epoch FROM h.at) AS at, e.entry ->> 0 AS track,
            replace(CAST(e.entry -> 1 AS text), '~u', '\u') AS element, e.entry ->> 2 AS event
        FROM chosen i, LATERAL (SELECT tree, id, at, entries FROM {history} WHERE tree = i.tree
            AND instance = i.number OFFSET 0) h,
            jsonb_array_elements(CAST(replace(replace(h.entries, '\\', ''), '\u', '~u') AS jsonb))
            WITH ORDINALITY AS e(entry, place)
    """,
    False: """
        SELECT h.tree, h.id, e.key AS place, julianday(h.at) * 86400 AS at, json_extract(e.value, '$[0]') AS track,
            json_quote(json_extract(e.value, '$[1]')) AS element, json_extract(e.value, '$[2]') AS event
        FROM chosen i CROSS JOIN {history} h ON h.tree = i.tree AND h.instance = i.number, json_each(h.entries) e
    """,
}
# A track is at one element at a time, so a completion belongs to the start before it.
_DURATIONS = """
    WITH chosen AS (
        SELECT tree, number FROM {instances} WHERE definition IN (
            SELECT seq FROM {definitions} WHERE id_digest = :process AND CAST(:version AS integer) IN (version, 0)
        ) {newest}
    ), entries AS ({entries}), paired AS (
        SELECT element, event, lag(event) OVER by_track AS before, at - lag(at) OVER by_track AS seconds
        FROM entries WHERE event IN ('started', 'completed', 'cancelled')
        WINDOW by_track AS (PARTITION BY tree, track ORDER BY id, place)
    ), ranked AS (
        SELECT element, seconds, row_number() OVER (PARTITION BY element ORDER BY seconds) AS place,
            count(*) OVER (PARTITION BY element) AS runs
        FROM paired WHERE event = 'completed' AND before = 'started'
    )
    SELECT element, runs, avg(CASE WHEN place IN ((runs + 1) / 2, (runs + 2) / 2) THEN seconds END) AS median,
        max(CASE WHEN place = (95 * runs + 99) / 100 THEN seconds END) AS p95
    FROM ranked GROUP BY element, runs
"""


def of_process(tx: Transaction, process_id: str, version: int | None, newest: int | None) -> list[ElementDuration]:
    """By element id."""
    query = _DURATIONS.format(
        instances=instances.name,
        definitions=definitions.name,
        newest="ORDER BY seq DESC LIMIT :newest" if newest else "",
        entries=_ENTRIES[tx.postgresql].format(history=history.name),
    )
    found = (
        ElementDuration(
            element_id=decode(row.element),
            count=row.runs,
            median=round(float(row.median), 3),
            p95=round(float(row.p95), 3),
        )
        for row in tx.all(text(query), process=digest("process", process_id), version=version or 0, newest=newest)
    )
    return sorted(found, key=lambda each: each.element_id)
