"""Which version of a process or decision an element calls."""

from dataclasses import dataclass

from orchestrator.bpmn.quoting import quoted
from orchestrator.bpmn.reading.formulas import expression, is_marked
from orchestrator.bpmn.reading.tags import Tag
from orchestrator.expressions import Expression
from orchestrator.expressions.juel_parser import OPENING


@dataclass(frozen=True, slots=True)
class Binding:
    """With nothing set, the latest version."""

    version: int | None = None
    version_tag: str | None = None
    same_deployment: bool = False
    computed_version: Expression | None = None
    computed_version_tag: Expression | None = None


def binding_of(tag: Tag, zeebe: Tag | None, classic_prefix: str) -> Binding:
    """`zeebe` is the extension that names what is called; the classic attributes begin with `classic_prefix`."""
    if zeebe:
        kind, version, version_tag = zeebe.get("bindingType"), "", zeebe.get("versionTag")
    else:
        kind, version, version_tag = (tag.classic(classic_prefix + end) for end in ("Binding", "Version", "VersionTag"))
    if kind in ("", "latest", "deployment"):
        return Binding(same_deployment=kind == "deployment" or tag.classic("sameDeployment") == "true")
    wanted = version if kind == "version" else version_tag
    if kind not in ("version", "versionTag"):
        tag.error(f"its binding is {quoted(kind)}. Write latest, deployment, version or versionTag.")
    elif not wanted:
        tag.error(f"its binding is {kind}, but it names none. Name one, or bind it to the latest.")
    elif is_marked(wanted) or OPENING.search(wanted):
        computed = expression(tag, f"its {kind}", wanted)
        return Binding(computed_version=computed) if kind == "version" else Binding(computed_version_tag=computed)
    elif kind == "version":
        return Binding(version=tag.whole_number("its version", wanted, minimum=1))
    else:
        return Binding(version_tag=tag.bounded("its version tag", wanted))
    return Binding()
