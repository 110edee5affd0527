"""Lists all that stored definitions rely on. Run it to add what is new to `fixtures/definition_format.txt`."""

import re
from dataclasses import MISSING, fields
from pathlib import Path

from orchestrator.expressions import compiler
from orchestrator.models.deployments.definition_codec import FIELDS, FORMAT, TYPES

RECORDED = Path(__file__).parent / "fixtures" / "definition_format.txt"


def _type_name(annotation):
    """The same on every Python version, and wherever a class is moved."""
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    return re.sub(r"\w+\.(?=\w)|'", "", text)


def _field(name, field):
    default = field.default if field.default_factory is MISSING else field.default_factory()
    return f"{name}.{field.name}: {_type_name(field.type)}" + ("" if default is MISSING else f" = {default!r}")


def lines():
    found = [f"format {FORMAT}"]
    for name, kind in TYPES.items():
        if kind in FIELDS:
            stored = [each for each in fields(kind) if each.name in FIELDS[kind]]
            required = [each.name for each in stored if each.default is MISSING and each.default_factory is MISSING]
            found += [f"{name} needs ({', '.join(sorted(required))})", *(_field(name, each) for each in stored)]
        else:
            found += [f"{name} has {each.value}" for each in kind]
    found += [f"operator {each}" for each in compiler._OPERATORS]
    found += [f"prefix {each}" for each in compiler._PREFIXES]
    return set(found)


def recorded():
    return set(RECORDED.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    RECORDED.touch()
    RECORDED.write_text("".join(f"{line}\n" for line in sorted(recorded() | lines())), encoding="utf-8")
