"""A program that was written against a release keeps working."""

import pytest

from tests.surface.listing import released, surface


@pytest.fixture(scope="module")
def today():
    return surface()


def changes(one, other, *, needs):
    """The words that `one` has and `other` lacks."""
    return [
        (name, word)
        for name in one.keys() & other.keys()
        for word in one[name]
        if word not in other[name] and word.startswith("needs:") == needs
    ]


def test_nothing_that_was_released_is_gone_or_has_moved(today):
    assert (released().keys() - today.keys(), changes(released(), today, needs=False)) == (set(), [])


def test_nothing_needs_an_argument_that_it_did_without(today):
    assert changes(today, released(), needs=True) == []


def test_every_addition_is_deliberate(today):
    added = (today.keys() - released().keys(), changes(today, released(), needs=False))
    assert added == (set(), []), "If it is to stay for good, run: python -m tests.surface.listing"
