"""One behaviour per element."""

from orchestrator.bpmn import definitions as bpmn
from orchestrator.engine.elements import calls, events, gateways, scopes, tasks
from orchestrator.engine.elements.behaviour import Behaviour
from orchestrator.engine.flow import flows

_SUB_PROCESS = Behaviour(begin=scopes.begin_sub_process)
_THROW = Behaviour(begin=events.begin_throw, drained=events.handler_ended)

BEHAVIOURS: dict[type[bpmn.Node], Behaviour] = {
    bpmn.StartEvent: Behaviour(begin=events.begin_start),
    bpmn.CatchEvent: Behaviour(begin=events.begin_catch),
    bpmn.BoundaryEvent: Behaviour(),
    bpmn.ThrowEvent: _THROW,
    bpmn.EndEvent: _THROW,
    bpmn.Task: Behaviour(),
    bpmn.JobTask: Behaviour(begin=tasks.begin_job),
    bpmn.SendTask: Behaviour(begin=tasks.begin_send),
    bpmn.ReceiveTask: Behaviour(begin=events.begin_catch),
    bpmn.ScriptTask: Behaviour(begin=tasks.begin_script, names_its_result=True),
    bpmn.DecisionTask: Behaviour(begin=tasks.begin_decision),
    bpmn.UserTask: Behaviour(begin=tasks.begin_user_task),
    bpmn.CallActivity: Behaviour(begin=calls.begin_call),
    bpmn.SubProcess: _SUB_PROCESS,
    bpmn.EventSubProcess: _SUB_PROCESS,
    bpmn.Transaction: _SUB_PROCESS,
    bpmn.AdHocSubProcess: Behaviour(begin=scopes.begin_ad_hoc, drained=scopes.next_ad_hoc, stops=scopes.ad_hoc_is_done),
    bpmn.ExclusiveGateway: Behaviour(begin=gateways.split, flows=flows.first_that_holds),
    bpmn.ParallelGateway: Behaviour(begin=gateways.split, joins=gateways.join_parallel, flows=flows.every),
    bpmn.InclusiveGateway: Behaviour(begin=gateways.split, joins=gateways.join_inclusive, flows=flows.all_that_hold),
    bpmn.ComplexGateway: Behaviour(begin=gateways.split, joins=gateways.join_complex, flows=flows.all_that_hold),
    bpmn.EventGateway: Behaviour(begin=gateways.await_arms),
}


def behaviour_of(node: bpmn.Node) -> Behaviour:
    return BEHAVIOURS[type(node)]
