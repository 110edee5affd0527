"""Every migration lets the previous release go on, and is quick however large the tables are."""

import re
from io import StringIO

import pytest
import sqlalchemy as sa
from alembic import op
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory

from orchestrator.models import schema

RELEASED = ["0001"]  # The `HEAD` of each release.
FIRST_WITH_A_RANGE = "0007"  # Up to here, an upgrade needs a stop.

SCRIPTS = {each.revision: each.module for each in ScriptDirectory(str(schema.MIGRATIONS)).walk_revisions()}

_TYPE = r"(?:BIGINT|INTEGER|SMALLINT|BOOLEAN|TEXT|BYTEA|TIMESTAMP WITH TIME ZONE)"
_CONSTANT = r"(?:'[^']*'|-?\d+|true|false)"
_NEW_COLUMN = rf"ADD COLUMN \S+ {_TYPE}(?: DEFAULT {_CONSTANT}(?: NOT NULL)?)?"
EXPANDS = rf"ALTER TABLE \w+ (?:{_NEW_COLUMN}|ALTER COLUMN \S+ DROP NOT NULL)"
CONTRACTS = r"DROP TABLE \w+|DROP INDEX \w+|ALTER TABLE \w+ DROP (?:COLUMN|CONSTRAINT) \S+"
ON_ONE_TABLE = r"(?:CREATE TABLE|CREATE (?:UNIQUE )?INDEX \w+ ON|INSERT INTO) (\w+) (?!.*\b(?:SELECT|REFERENCES)\b).*"


def forbidden(upgrade, *, contracts=False):
    """The statements that a migration must not have, as PostgreSQL would get them."""
    output = StringIO()
    context = MigrationContext.configure(dialect_name="postgresql", opts={"as_sql": True, "output_buffer": output})
    with Operations.context(context):
        upgrade()
    statements = [" ".join(each.split()) for each in output.getvalue().split(";") if each.strip()]
    new_tables = re.findall(r"CREATE TABLE (\w+)", output.getvalue())

    def is_allowed(statement):
        if on_one := re.fullmatch(ON_ONE_TABLE, statement):
            return on_one[1] in new_tables
        return re.fullmatch(f"{EXPANDS}|{CONTRACTS}" if contracts else EXPANDS, statement)

    return [each for each in statements if not is_allowed(each)]


def test_migrations_only_expand_unless_they_declare_that_they_contract():
    found = {
        revision: statements
        for revision, script in SCRIPTS.items()
        if revision >= FIRST_WITH_A_RANGE
        and (statements := forbidden(script.upgrade, contracts=hasattr(script, "oldest_schema")))
    }
    assert found == {}, (
        "These would break the previous release or hold up its traffic. Declare an index of an existing table in "
        'tables.py alone: `db upgrade` builds it concurrently. For the rest, see "Changing what is stored" in '
        "docs/contributing.md."
    )


def test_a_migration_that_contracts_still_admits_the_previous_release():
    declared = {revision: each.oldest_schema for revision, each in SCRIPTS.items() if hasattr(each, "oldest_schema")}
    assert max(declared.values()) == schema.OLDEST
    del declared[FIRST_WITH_A_RANGE]
    for revision, oldest in declared.items():
        assert oldest in [each for each in RELEASED if each < revision], f"{revision} must name an earlier release"


def add(*arguments, **options):
    return lambda: op.add_column("orders", sa.Column("extra", *arguments, **options))


def new_table_with_an_index():
    op.create_table("parcels", sa.Column("id", sa.Integer(), primary_key=True))
    op.create_index("by_id", "parcels", ["id"], unique=True, postgresql_where=sa.text("id > 0"))


@pytest.mark.parametrize(
    ("upgrade", "verdict"),
    [
        (add(sa.Text()), "expands"),
        (add(sa.DateTime(timezone=True)), "expands"),
        (add(sa.Integer(), nullable=False, server_default="0"), "expands"),
        (lambda: op.alter_column("orders", "name", nullable=True), "expands"),
        (new_table_with_an_index, "expands"),
        (lambda: op.drop_column("orders", "name"), "contracts"),
        (lambda: op.drop_table("orders"), "contracts"),
        (lambda: op.drop_index("by_name"), "contracts"),
        (add(sa.Integer(), nullable=False), "never"),
        (add(sa.Text(), server_default=sa.text("gen_random_uuid()")), "never"),
        (add(sa.Text(), unique=True), "never"),
        (lambda: op.alter_column("orders", "name", nullable=False), "never"),
        (lambda: op.alter_column("orders", "name", new_column_name="label"), "never"),
        (lambda: op.alter_column("orders", "name", type_=sa.BigInteger()), "never"),
        (lambda: op.create_index("by_name", "orders", ["name"]), "never"),
        (lambda: op.execute("UPDATE orders SET name = ''"), "never"),
        (lambda: op.execute("CREATE TABLE parcels AS SELECT * FROM orders"), "never"),
    ],
)
def test_the_rule_tells_the_kinds_of_change_apart(upgrade, verdict):
    allowed = [not forbidden(upgrade, contracts=declared) for declared in (False, True)]
    assert allowed == {"expands": [True, True], "contracts": [False, True], "never": [False, False]}[verdict]
