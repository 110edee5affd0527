"""Call activities. The called instance joins its caller's tree, under the calling track."""

from uuid import uuid4

from orchestrator.bpmn.definitions import CallActivity
from orchestrator.engine import evaluation
from orchestrator.engine.agenda import Verb
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.run import Run
from orchestrator.engine.state import instances
from orchestrator.engine.state.entities import Code, Fault, Frame, Instance, Role, Track
from orchestrator.engine.state.frames import Variables


def begin_call(run: Run, track: Track, node: CallActivity) -> None:
    caller, process_id = run.instance(track), evaluation.text(run, track, node.process_id)
    resource = caller.deployed.resource if node.same_deployment else None
    version = evaluation.whole_number(run, track, node.computed_version) if node.computed_version else node.version
    tag = evaluation.text(run, track, node.computed_version_tag) if node.computed_version_tag else node.version_tag
    if (called := run.tree.find_process(process_id, version, tag, resource)) is None:
        which = f" in version {version or tag}" if version or tag else ""
        raise Fault(Code.UNKNOWN_PROCESS, f'process "{process_id}" is not deployed{which}. Deploy it, then retry.')
    if not called.process.contents.start_ids and called.process.entry_ids:
        raise Fault(Code.UNKNOWN_PROCESS, f'process "{process_id}" has no plain start event, so it cannot be called.')
    require_room(run, track)
    inherited = caller.business_key if node.inherits_business_key else None
    business_key = evaluation.optional_text(run, track, node.business_key) or inherited
    call(run, track, called, _passed(run, track, node), business_key)


def require_room(run: Run, track: Track) -> None:
    if run.instance(track).call_depth >= run.limits.max_depth:
        raise Fault(Code.RUNAWAY_LOOP, f"calls are nested deeper than {run.limits.describe('max_depth')}.")


def call(run: Run, track: Track, called: DeployedProcess, variables: Frame, business_key: str | None) -> None:
    caller = run.instance(track)
    instance = Instance(
        number=run.tree.next_id(),
        id=str(uuid4()),
        deployed=called,
        started_at=run.began.at,
        business_key=business_key,
        caller_id=caller.id,
        call_depth=caller.call_depth + 1,
    )
    process = instances.process_track(instance, variables, track)
    process.own = dict(process.local)
    run.tree.add_instance(instance)
    run.tree.add_track(process)
    track.children += 1
    run.log(track, "called", instance.id)
    run.queue(Verb.ENTER, process)


def _passed(run: Run, track: Track, node: CallActivity) -> Frame:
    iteration = track.own if track.role is Role.ITERATION else {}
    named = {
        each.target[0]: evaluation.compute(run, None if each.local else track, each.source, track.local, iteration)
        for each in node.passed
    }
    if node.passes_all:
        return Variables(run.tree, track).snapshot() | named
    return (iteration | track.local if node.passes_locals else {}) | named
