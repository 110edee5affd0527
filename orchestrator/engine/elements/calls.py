"""Call activities. The called instance joins its caller's tree, under the calling track."""

from uuid import uuid4

from orchestrator.bpmn.definitions import CANVAS_RESULT, CallActivity, JobTask
from orchestrator.engine import evaluation
from orchestrator.engine.agenda import Verb
from orchestrator.engine.deployed import DeployedProcess
from orchestrator.engine.run import Run
from orchestrator.engine.state import instances
from orchestrator.engine.state.entities import Code, Fault, Frame, Instance, Role, Track, Value
from orchestrator.engine.state.frames import Variables
from orchestrator.values import encode


def begin_call(run: Run, track: Track, node: CallActivity) -> None:
    caller, process_id = run.instance(track), evaluation.text(run, track, node.process_id)
    resource = caller.deployed.resource if node.same_deployment else None
    called = run.tree.find_process(process_id, node.version, node.version_tag, resource)
    if called is None:
        version = f" in version {node.version or node.version_tag}" if node.version or node.version_tag else ""
        raise Fault(Code.UNKNOWN_PROCESS, f'process "{process_id}" is not deployed{version}. Deploy it, then retry.')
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
    named = {each.target[0]: evaluation.compute(run, track, each.source) for each in node.passed}
    if node.passes_all:
        return Variables(run.tree, track).snapshot() | named
    iteration = track.own if track.role is Role.ITERATION else {}
    return (iteration | track.local if node.passes_locals else {}) | named


def hand_back(run: Run, process: Track) -> None:
    """A called process has completed. Output mappings can read all its variables, but only its changes are written."""
    caller = run.parent(process)
    node = run.node(caller)
    if isinstance(node, JobTask):  # Its task has replaced itself with a canvas.
        result = process.local.get(CANVAS_RESULT, Value(None))
        caller.result = {node.job.result_variable: result} if node.job.result_variable else {}
        return
    assert isinstance(node, CallActivity)
    if not (node.outputs or node.into or node.returns_all):
        return
    before = process.own or Variables(run.tree, caller).snapshot()  # Without arguments, compare with the caller's.
    changed = {name: value for name, value in process.local.items() if not _same(value, before.get(name))}
    caller.result = dict(process.local) if node.outputs else changed
    if node.outputs and node.keeps_result:
        caller.state.variables.unchanged = tuple(name for name in process.local if name not in changed)


def _same(new: Value, old: Value | None) -> bool:
    return new is old or (old is not None and encode(new.get()) == encode(old.get()))  # To Python, true equals 1.
