"""SpiffWorkflow, loaded from and saved to PostgreSQL by the floor's task.

It is given every ordinary advantage. Definitions are parsed once a worker and left out of the stored document. A table
finds the instance, and the message is handed straight to its task. Iterations come from a cardinality, so there is no
input list to copy into each.
"""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from lxml import etree
from SpiffWorkflow import TaskState
from SpiffWorkflow.bpmn import BpmnEvent, BpmnWorkflow
from SpiffWorkflow.bpmn.parser import BpmnParser
from SpiffWorkflow.bpmn.serializer import BpmnWorkflowSerializer

from benchmarks.contenders.contender import VARIABLES, payload_for
from benchmarks.contenders.documents import DocumentStore, worker_app
from benchmarks.stage import require
from tests.support import drawing as draw

_EACH_ITEM = draw.xml(
    "multiInstanceLoopCharacteristics", draw.xml("loopCardinality", "count"), draw.xml("inputDataItem", id="item")
)
_MODEL = draw.bpmn(
    draw.process("order", draw.chain(draw.start("begin"), draw.receive("wait", "paid"), draw.end("done"))),
    draw.process("items", draw.chain(draw.start("open"), draw.receive("each", "packed", _EACH_ITEM), draw.end("shut"))),
)
_serializer = BpmnWorkflowSerializer()


@cache
def _spec(process_id: str) -> Any:
    parser = BpmnParser()
    parser.add_bpmn_xml(etree.fromstring(_MODEL))
    return parser.get_spec(process_id)


def _saved(workflow: BpmnWorkflow) -> str:
    return json.dumps(_serializer.to_dict(workflow) | {"spec": workflow.spec.name})


def _loaded(document: dict[str, Any]) -> BpmnWorkflow:
    return _serializer.from_dict(document | {"spec": _spec(document["spec"])})


def _started(process_id: str, variables: dict[str, Any]) -> str:
    workflow = BpmnWorkflow(_spec(process_id))
    workflow.get_next_task(state=TaskState.READY).data.update(variables)
    workflow.do_engine_steps()
    return _saved(workflow)


def _receive(document: str, key: str, payload: dict[str, Any]) -> tuple[str, bool]:
    workflow = _loaded(json.loads(document))
    item = int(key.partition("/")[2]) if "/" in key else None
    task = next(
        task for task in workflow.event_manager.tasks.values() if task.internal_data.get("key_or_index") == item
    )
    # `send_event` would wake every iteration. These two calls are what it does for each.
    task.task_spec.catch(task, BpmnEvent(task.task_spec.event_definition, payload))
    task.task_spec._update(task)
    workflow.do_engine_steps()
    return _saved(workflow), workflow.completed


app = worker_app(_receive)


class Spiff(DocumentStore):
    name = "SpiffWorkflow"

    def open_orders(self, keys: Sequence[str]) -> None:
        self.store({key: _started("order", VARIABLES | {"id": key}) for key in keys}, {key: key for key in keys})

    def results(self, keys: Sequence[str]) -> list[dict[str, Any]]:
        return [_loaded(document).data for document in self.documents(keys)]

    def open_items(self, instances: int, iterations: int) -> list[str]:
        ids = self.new_keys(instances)
        receivers = {f"{id}/{item}": id for id in ids for item in range(iterations)}
        self.store({id: _started("items", {"count": iterations}) for id in ids}, receivers)
        return ids

    def send_item(self, instance_id: str, item: int) -> str:
        self.send(key := f"{instance_id}/{item}")
        return key

    def check_items(self, sent: dict[str, tuple[str, int]]) -> None:
        ids = list({instance_id for instance_id, _ in sent.values()})
        received = {
            (id, task.internal_data["key_or_index"]): task.data["receipt"]
            for id, document in zip(ids, self.documents(ids), strict=True)
            for task in _loaded(document).get_tasks(spec_name="each [child]")
            if task.state == TaskState.COMPLETED
        }
        expected = {place: payload_for(key)["receipt"] for key, place in sent.items()}
        require(received == expected, "SpiffWorkflow did not complete exactly the iterations that were sent to.")
