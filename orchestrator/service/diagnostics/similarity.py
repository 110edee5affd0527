"""How alike two names or keys are, from 0 up to below 1."""

import re
from difflib import SequenceMatcher

from orchestrator.models.messages.key_normalisation import normalised

SIMILAR = 0.75

_LOOK_ALIKES = str.maketrans("oil", "011")


def of_names(ours: str, theirs: str) -> float:
    """Highest for texts that differ only in case, spacing and the like."""
    if normalised(ours) == normalised(theirs):
        return 0.99
    return 0.95 * SequenceMatcher(None, ours.lower()[:200], theirs.lower()[:200]).ratio()


def of_keys(ours: str, theirs: str) -> float:
    if _look_alike(ours, theirs):
        return max(of_names(ours, theirs), 0.9)
    return of_names(ours, theirs) * (0.5 if _numbers_differ(ours, theirs) else 1)


def are_neighbours(ours: str, theirs: str) -> bool:
    """ORD-2003 and ORD-2004 look alike, but are two orders. ORD-2OO3, with letters for zeros, is a typing error."""
    ours_shape, theirs_shape = (re.sub(r"\d+", "0", each) for each in (ours, theirs))
    return _numbers_differ(ours, theirs) and of_names(ours_shape, theirs_shape) >= SIMILAR


def _look_alike(ours: str, theirs: str) -> bool:
    return normalised(ours.lower().translate(_LOOK_ALIKES)) == normalised(theirs.lower().translate(_LOOK_ALIKES))


def _numbers_differ(ours: str, theirs: str) -> bool:
    ours_digits, theirs_digits = (re.sub(r"\D", "", normalised(each)) for each in (ours, theirs))
    return ours_digits != theirs_digits and not _look_alike(ours, theirs)
