"""The one place where the benchmark writes to the product's tables: it multiplies a real instance with SQL.

Starting a million instances through `Client` takes longer than the whole benchmark may. A copy has every row of the
original, with its own id wherever the original's stood and the hashes that follow from that, so it is an instance like
any other. The rows that use copies prove it by completing a random sample of them through the public API.
"""

from collections.abc import Sequence

from sqlalchemy import Table, Text

from benchmarks.contenders.product import Product
from orchestrator.engine.state.entities import Pin
from orchestrator.models import tables
from orchestrator.models.columns import AnyText, digest
from orchestrator.models.messages.addresses import pin_hash

_NEW_VALUES = {"tree": "copies.tree", "id_digest": "copies.id_digest", "pin": "copies.pin"}


def multiply(product: Product, original: str, ids: Sequence[str]) -> None:
    """`original` waits for one message, and its id is also the value of its only conversation key."""
    [key] = product.client.instance(original).conversation
    [(tree,)] = product.rows("SELECT tree FROM orchestrator_instances WHERE id_digest = %s", digest(original))
    with product.database.transaction(), product.database.cursor() as cursor:
        cursor.execute("""
            CREATE TEMPORARY TABLE copies (
                tree bigint DEFAULT nextval(pg_get_serial_sequence('orchestrator_instances', 'seq')),
                id text, id_digest bytea, pin bigint
            ) ON COMMIT DROP
        """)
        with cursor.copy("COPY copies (id, id_digest, pin) FROM STDIN") as copy:
            for id in ids:
                copy.write_row((id, digest(id), pin_hash(Pin(key, id))))
        for table in tables.metadata.sorted_tables:
            if "tree" in table.c:
                cursor.execute(_copying(table), {"original": original, "tree": tree})


def _copying(table: Table) -> str:
    values = {"seq": "copies.tree"} if table is tables.instances else {}
    for column in table.c:
        if column.name != "seq":
            old = f'original."{column.name}"'
            kept = f"replace({old}, %(original)s, copies.id)" if isinstance(column.type, Text | AnyText) else old
            values[column.name] = _NEW_VALUES.get(column.name, kept)
    columns = ", ".join(f'"{name}"' for name in values)
    return f"""
        WITH original AS MATERIALIZED (SELECT * FROM {table.name} WHERE tree = %(tree)s)
        INSERT INTO {table.name} ({columns}) SELECT {", ".join(values.values())}
        FROM copies, original ORDER BY copies.tree
    """
