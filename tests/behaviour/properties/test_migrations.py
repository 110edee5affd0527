"""Migrating to a copy, or there and back, changes no outcome at any step. A dry run changes no row."""

from random import Random

from hypothesis import given
from hypothesis import strategies as st
from lxml import etree
from sqlalchemy import select

from orchestrator.engine.migration import migration
from orchestrator.models import tables
from orchestrator.service.operations.migrate import migrate
from orchestrator.testing import Sandbox
from tests.behaviour.properties.processes import blocks
from tests.behaviour.properties.test_generated_processes import examples, outcome, small
from tests.conftest import NOW
from tests.support import drawing as draw

ID_ATTRIBUTES = ("id", "sourceRef", "targetRef", "attachedToRef", "activityRef", "default")


def copied(source):
    return source + b"<!-- a copy -->"


def renamed(source):
    root = etree.fromstring(source)
    for process in root.iterfind("{*}process"):
        for each in process.iterdescendants():
            each.attrib.update({name: f"new_{each.get(name)}" for name in ID_ATTRIBUTES if name in each.attrib})
    return etree.tostring(root)


def enclosed(source):
    """Each process's flow, inside one new sub-process."""
    root = etree.fromstring(source)
    for process in root.iterfind("{*}process"):
        inside = [each for each in process if etree.QName(each).localname != "extensionElements"]
        around = draw.process("unused", draw.row(draw.scope(f"around_{process.get('id')}", inside)))
        process[:] = [*(each for each in process if each not in inside), *around]
    return etree.tostring(root)


class Migrating(Sandbox):
    """Version 1 is the changed model, and version 2 the original, which instances start on."""

    def __init__(self, change, seed, **options):
        self._change, self._random, self.migrations = change, Random(seed), 0
        super().__init__(NOW, **options)

    def deploy(self, source):
        super().deploy(self._change(source))
        return super().deploy(source)

    def _perform(self, wakeup):
        super()._perform(wakeup)
        active = list(self.instances(state="active"))
        if active and (self._random.random() < 0.5 or not self.migrations):
            self._visit(self._random.choice(active))

    def _visit(self, instance):
        there = {}
        if self._change is renamed:
            process = self._store.read(lambda tx: tx.catalog.find_process(instance.process_id, 2)).process
            there = {each: f"new_{each}" for each in process.nodes}
        if not self._migrate(instance, 1, there, dry_run=True).ok:  # It has ended meanwhile.
            assert self.instance(instance.id).state != "active"
            return
        before = self._rows()
        self._migrate(instance, 1, there, dry_run=True)
        assert self._rows() == before
        self._migrate(instance, 1, there)
        if self._change is not copied:
            self._migrate(instance, 2, {new: old for old, new in there.items()})
        self.migrations += 1

    def _migrate(self, instance, version, mapping, *, dry_run=False):
        with self._dispatcher() as dispatcher:
            return migrate(dispatcher, instance.id, version, mapping, {}, dry_run)

    def _rows(self):
        return self._store.read(
            lambda tx: [sorted(tx.all(select(each)), key=repr) for each in tables.metadata.sorted_tables]
        )


def assert_same_outcome(box, model):
    events, variables = outcome(box, model)
    of_the_model = {each: count for each, count in events.items() if each[1] != "migrated" and "around_" not in each[0]}
    expected_events, expected_variables = outcome(Sandbox(NOW), model)
    assert (of_the_model, variables) == (dict(expected_events), expected_variables)


@examples(12)
@given(blocks, st.sampled_from([copied, renamed, enclosed]), st.integers())
def test_migrating_at_any_step_changes_no_outcome(block, change, seed):
    assert_same_outcome(Migrating(change, seed), small(block))


@examples(3)
@given(block=blocks, change=st.sampled_from([renamed, enclosed]), seed=st.integers())
def test_nor_on_postgresql_with_the_tree_stored_after_each_track(postgres, block, change, seed):
    model, url, page = small(block), postgres.new_database(), migration.PAGE
    migration.PAGE = 1
    try:
        assert_same_outcome(Migrating(change, seed, database_url=url), model)
    finally:
        migration.PAGE = page
        postgres.drop_database(url)
