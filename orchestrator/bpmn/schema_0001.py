"""A process as it ran under schema 0001, which stored only its file. Instances that wait in it keep that meaning."""

import re
from dataclasses import MISSING, fields, replace
from typing import Any

from orchestrator.bpmn import definitions as d
from orchestrator.expressions import constant

# What the reader has learned since. Each field's default is the earlier meaning.
_LATER: dict[type, set[str]] = {
    d.Assignment: {"narrows", "local"},
    d.Timer: {"cron"},
    d.Condition: {"watched"},
    d.Error: {"message", "exception"},
    d.JobDefinition: {"retry_cycle", "exception_codes"},
    d.MultiInstance: {"first_counter", "shows_counts", "shows_outputs_up_to", "shares_variables"},
    d.Node: {"maps_when_left", "listeners", "computed_version", "computed_version_tag", "lists_hits"},
    d.Process: {"listeners", "initiator"},
}


def as_it_ran(process: d.Process) -> d.Process:
    nodes = {node.id: _without_later_fields(node) for node in process.nodes.values() if not node.is_listener}
    earlier: d.Process = _without_later_fields(replace(process, nodes=nodes))
    return earlier


def _without_later_fields(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_without_later_fields, value))
    later = next((names for kind, names in _LATER.items() if isinstance(value, kind)), None)
    if later is None:
        return value
    changes = {each.name: _without_later_fields(getattr(value, each.name)) for each in fields(value)}
    for each in fields(value):
        if each.name in later:
            changes[each.name] = each.default if each.default_factory is MISSING else each.default_factory()
    cycle = value.retry_cycle if isinstance(value, d.JobDefinition) else None
    if cycle and (repeats := re.match(r"R([0-9]{1,9})/", cycle.text)):  # Only its count was used.
        changes["attempts"] = constant(max(int(repeats[1]), 1))
    return replace(value, **changes)
