"""A search reads as many rows in a large store as in a small one, and a list needs no statement for each row."""

from orchestrator.testing import Sandbox
from tests.integration.store.test_costs import Meter
from tests.support.drawing import bpmn, call, correlation_key, for_each, job, learns, process, receive, row, xml

COPIES = 3000
ORDER = bpmn(
    correlation_key("order", {"paid": "order"}),
    xml(
        "process",
        row(receive("wait", "paid")),
        learns("order", "id"),
        id="order",
        isExecutable=True,
        orch__searchable="customer shop",
    ),
)
# Copies of the last order and of its message. They share its shop, and each has other values of its own.
_NEW = "1000 + n"
_OWN = "CASE WHEN value = 'main' THEN value_hash ELSE value_hash / 2 + n END"
CHANGES = {
    "instances": {"seq": _NEW, "tree": _NEW, "id_digest": "int8send(n)"},
    "tracks": {"tree": _NEW, "parent_tree": _NEW},
    "search_entries": {"tree": _NEW, "value_hash": _OWN},
    "messages": {"seq": _NEW, "id_digest": "int8send(n)", "receiver_tree": _NEW},
    "message_keys": {"message": _NEW, "key_hash": "key_hash / 2 + n"},
}
SEARCHES = {
    "a conversation key": (lambda box: list(box.instances(where={"order": "o-3"})), 1),
    "a value under any name": (lambda box: list(box.instances("order", key="c-3")), 1),
    "a common and a rare value": (lambda box: list(box.instances(where={"shop": "main", "customer": "c-3"})), 1),
    "a page of a common value": (lambda box: box.instances(key="main").page(None, 5, newest_first=True).items, 5),
    "a message's key": (lambda box: list(box.messages(key="o-3")), 1),
    "a customer's messages": (lambda box: list(box.messages(state="delivered", key="c-3")), 1),
    "an order's messages": (lambda box: [*box.messages(business_key=3), *box.messages(instance_id=3)], 2),
    "nothing": (lambda box: [*box.instances(key="none"), *box.messages(key="none")], 0),
}


def copy_rows(connection, last, copies):
    for name, changes in CHANGES.items():
        table = f"orchestrator_{name}"
        columns = connection.exec_driver_sql(f"SELECT * FROM {table} LIMIT 0").keys()
        values = ", ".join(changes.get(each, f'"{each}"') for each in columns)
        original = f"{next(iter(changes))} = {last}"
        numbers = f"generate_series(1, CAST({copies} AS bigint)) n"
        connection.exec_driver_sql(f"INSERT INTO {table} SELECT {values} FROM {table}, {numbers} WHERE {original}")


def rows_read(box):
    read = {}
    for name, (search, matches) in SEARCHES.items():
        with Meter(box) as meter:
            assert len(search(box)) == matches, name
        read[name] = sum(meter.rows.values())
    return read


def test_a_search_does_not_read_more_in_a_large_store(postgres_url):
    with Sandbox(database_url=postgres_url) as box, box._store.engine.connect() as connection:
        box.deploy(ORDER)
        for number in range(1, 7):
            box.start(
                "order",
                {"id": f"o-{number}", "customer": f"c-{number}", "shop": "main"},
                business_key=number,
                instance_id=number,
            )
            box.send("paid", {"order": f"o-{number}"})
        few = rows_read(box)
        copy_rows(connection, 6, COPIES)
        without_statistics = rows_read(box)
        connection.exec_driver_sql("ANALYZE")
        for many in (without_statistics, rows_read(box)):
            # With two values, it reads up to 200 entries of each to see which is rarer.
            allowed = {name: read + (220 if "rare" in name else 20) for name, read in few.items()}
            assert {name: read for name, read in many.items() if read > allowed[name]} == {}, few
    assert all(few[name] for name in few if name != "nothing")


def test_a_page_takes_the_same_statements_however_many_rows_it_has(postgres_url):
    model = bpmn(process("p", row(call("each", "child", for_each("n", "=[1]")))), process("child", row(job("pack"))))
    statements = []
    with Sandbox(database_url=postgres_url) as box:
        box.deploy(model)
        for size in (1, 10):
            for _ in range(size):
                box.start("p", {"large": "x" * 999})
            with Meter(box) as meter:
                records = [*box.waiters(), *box.instances()]
            assert all(len(each.variables["large"]) == 999 for each in records)
            statements.append(meter.statements)
    assert statements[0] == statements[1]
