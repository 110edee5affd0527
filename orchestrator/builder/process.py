"""`Process`, with its steps and blocks. Each call checks its arguments and adds one statement to the draft."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import date
from typing import TYPE_CHECKING

from orchestrator.builder import arguments, forms, triggers
from orchestrator.builder.arguments import Span, Task, feel, mappings, optional, text
from orchestrator.builder.draft import Draft
from orchestrator.builder.events import Events
from orchestrator.builder.labels import title
from orchestrator.builder.markup import REQUIRED
from orchestrator.builder.origins import caller
from orchestrator.builder.outline import (
    Body,
    Branch,
    Choice,
    ConversationKey,
    FirstOf,
    Fork,
    Inclusive,
    Loop,
    Node,
    Parallel,
    Result,
    While,
)
from orchestrator.builder.step import Block, Mappings, Step
from orchestrator.builder.writing import write

if TYPE_CHECKING:
    from pydantic import BaseModel


class Process(Events):
    """A process, written from top to bottom. As a `Step` it can have handlers, which apply to the whole instance.

    Conditions, collections, keys and mappings are FEEL. Any other text is literal, unless it begins with `=`.
    """

    def __init__(self, id: str, *, name: str | None = None, start_form: "type[BaseModel] | str | None" = None) -> None:
        id = arguments.element_id(id, "A process's id")
        draft = Draft(id, optional(name, "name") or title(id))
        super().__init__(draft, draft.root)
        if start_form is not None:
            draft.starts.append(Node(kind="startEvent", id=draft.new_id("start")))
            forms.attach(draft.starts[-1], start_form)

    def to_bpmn(self) -> bytes:
        """The model with its layout, for `deploy` or for a file.

        What `check` finds is reported at the line that caused it: errors as `ModelError`, the rest as warnings.
        """
        return write(self._draft)

    def conversation_key(self, variable: str, *, payload: str | Mapping[str, str] | None = None) -> None:
        """Take only messages whose payload has this variable's value.

        `payload` says where, for all messages or by message name. The default is the variable's own path.
        """
        own = feel(variable, "The variable")
        paths = mappings(payload, "payload") if isinstance(payload, Mapping) else feel(payload or own, "payload")
        self._draft.keys.append(ConversationKey(own, paths, caller()))

    def searchable(self, *variables: str) -> None:
        """Let instances be found by the values of these variables, or of paths such as `customer.email`."""
        for path in (text(each, "A searchable variable") for each in variables):
            if "," in path or path.split() != [path]:
                caller().refuse(
                    'Give each variable as an argument of its own, as in searchable("region", "customer.id").'
                )
            self._draft.searchable.append(path)

    # Steps

    def job(
        self,
        task: str | Task,
        *,
        undo: str | Task | None = None,
        attempts: int | None = None,
        headers: Mapping[str, str] | None = None,
        inputs: Mappings = None,
        outputs: Mappings = None,
        into: str | None = None,
        name: str | None = None,
        id: str | None = None,
    ) -> Step:
        """Run a Celery task. `undo` is the task that `compensate` runs for it."""
        node = self._job(arguments.job_type(task, "The task"), arguments.count(attempts, "attempts"), name, id)
        node.headers = arguments.headers(headers)
        return self._step(node, inputs, outputs, into, undo)

    def receive(
        self,
        message: str,
        *,
        key: str | None = None,
        payload_key: str | None = None,
        undo: str | Task | None = None,
        outputs: Mappings = None,
        into: str | None = None,
        name: str | None = None,
        id: str | None = None,
    ) -> Step:
        """Wait for a message. With `key`, only for one sent with that key, or which has it at `payload_key`.

        Each field of the payload becomes a variable, unless `outputs` picks some or `into` names one for the whole.
        """
        trigger = triggers.message(message, key, payload_key)
        node = self._named("receiveTask", trigger.name, name, id)
        node.trigger = trigger
        return self._step(node, None, outputs, into, undo)

    def user_task(
        self,
        name: str,
        *,
        assignee: str | None = None,
        candidate_users: str | Iterable[str] = (),
        candidate_groups: str | Iterable[str] = (),
        due: Span | date | None = None,
        form: "type[BaseModel] | str | None" = None,
        undo: str | Task | None = None,
        outputs: Mappings = None,
        into: str | None = None,
        id: str | None = None,
    ) -> Step:
        """Wait until a person completes a task. `due` is a date or a duration.

        `form` is a Pydantic model, or the id of a deployed form.
        """
        node = self._named("userTask", text(name, "The name"), name, id)
        assignment = {
            "assignee": optional(assignee, "assignee"),
            "candidateGroups": arguments.listed(candidate_groups, "A group"),
            "candidateUsers": arguments.listed(candidate_users, "A user"),
        }
        if any(assignment.values()):
            node.extensions["assignmentDefinition"] = assignment
        if due is not None:
            written = due.isoformat() if isinstance(due, date) else arguments.duration(due)
            node.extensions["taskSchedule"] = {"dueDate": written}
        if form is not None:
            forms.attach(node, form)
        return self._step(node, None, outputs, into, undo)

    def decide(
        self, decision_id: str, *, into: str, inputs: Mappings = None, name: str | None = None, id: str | None = None
    ) -> Step:
        """Evaluate a deployed DMN decision, and keep its result in a variable."""
        node = self._named("businessRuleTask", decision_id := text(decision_id, "The decision's id"), name, id)
        node.extensions["calledDecision"] = {"decisionId": decision_id, "resultVariable": arguments.variable(into)}
        return self._step(node, inputs)

    def call(
        self,
        process_id: str,
        *,
        undo: str | Task | None = None,
        inputs: Mappings = None,
        outputs: Mappings = None,
        into: str | None = None,
        name: str | None = None,
        id: str | None = None,
    ) -> Step:
        """Run another deployed process, and wait for its end."""
        node = self._named("callActivity", process_id := text(process_id, "The process's id"), name, id)
        node.extensions["calledElement"] = {"processId": process_id}
        return self._step(node, inputs, outputs, into, undo)

    def assign(self, variable: str, expression: str, *, id: str | None = None) -> None:
        """Set a variable, or one field of it with a path such as `order.status`."""
        node = self._named("scriptTask", f"set {text(variable, 'The variable')}", None, id)
        value = arguments.source(expression, "The value", variable)
        required = "true" if value.required else None
        if "." in variable:  # Only an output mapping can have a path as its target.
            node.result, variable = Result({variable: "=value"}), "value"
        node.extensions["script"] = {"expression": value.text, "resultVariable": variable, REQUIRED: required}
        self._draft.add(node)

    # Blocks

    def if_(self, condition: str, *, id: str | None = None) -> Block:
        """Run the block if the condition holds."""
        choice = self._draft.add(Choice(arms=[(feel(condition, "The condition"), Body())], id=self._reserved(id)))
        return self._draft.writing(choice.arms[0][1], None)

    def elif_(self, condition: str) -> Block:
        """Run the block if the condition holds, and none before it did."""
        return self._arm("elif_", feel(condition, "The condition"))

    def else_(self) -> Block:
        """Run the block if no condition before it held, after `if_` or as the last branch of `inclusive`."""
        last = self._draft.last
        if isinstance(last, Branch) and last.when:
            return self._draft.writing(self._draft.add(Branch(is_default=True)), None)
        return self._arm("else_", None)

    def while_(self, condition: str, *, id: str | None = None) -> Block:
        """Repeat the block as long as the condition holds."""
        loop = self._draft.add(While(condition=feel(condition, "The condition"), body=Body(), id=self._reserved(id)))
        return self._draft.writing(loop.body, None)

    def parallel(self, *, id: str | None = None) -> Block:
        """Begin all steps and `branch` blocks in the block at once, and go on when all are done."""
        return self._fork(Parallel(id=self._reserved(id)))

    def inclusive(self, *, id: str | None = None) -> Block:
        """Begin each `branch` whose `when` holds, and go on when those are done."""
        return self._fork(Inclusive(id=self._reserved(id)))

    def first_of(self, *, id: str | None = None) -> Block:
        """Wait for the first of several events, and run only its `branch`. Each branch begins with its wait."""
        return self._fork(FirstOf(id=self._reserved(id)))

    def branch(self, *, when: str | None = None) -> Block:
        """Steps that run in order, as one branch of `parallel`, `inclusive` or `first_of`."""
        condition = None if when is None else feel(when, "when")
        return self._draft.writing(self._draft.add(Branch(when=condition)), None)

    def for_each(
        self,
        item: str,
        collection: str,
        *,
        sequential: bool = False,
        collect: str | None = None,
        into: str | None = None,
        until: str | None = None,
        id: str | None = None,
    ) -> AbstractContextManager[Step]:
        """Run the block for every item of a list, all at once unless `sequential`.

        Each iteration's value of `collect` goes `into` a list. The rest are cancelled once `until` holds.
        """
        if (collect is None) != (into is None):
            caller().refuse('collect and into go together, as in collect="label", into="labels".')
        variables = {
            "inputElement": text(item, "The item"),
            "inputCollection": feel(collection, "The collection"),
            "outputElement": None if collect is None else feel(collect, "collect"),
            "outputCollection": None if into is None else arguments.variable(into),
        }
        node = self._named("subProcess", f"each {item}", None, id)
        node.loop = Loop(sequential, None if until is None else feel(until, "until"), variables)
        return self._scope(node)

    def block(self, name: str, *, id: str | None = None) -> AbstractContextManager[Step]:
        """Group several steps into one, so that a handler applies to all of them."""
        return self._scope(self._named("subProcess", text(name, "The name"), name, id))

    def _named(self, kind: str, words: str, name: str | None, id: str | None) -> Node:
        return Node(kind=kind, id=self._draft.new_id(words, id), name=optional(name, "name") or title(words))

    def _job(self, job_type: str, attempts: str | None, name: str | None, id: str | None = None) -> Node:
        node = self._named("serviceTask", job_type.rpartition(".")[2] or job_type, name, id)
        node.extensions["taskDefinition"] = {"type": job_type, "retries": attempts}
        return node

    def _step(
        self,
        node: Node,
        inputs: Mappings = None,
        outputs: Mappings = None,
        into: str | None = None,
        undo: str | Task | None = None,
    ) -> Step:
        node.inputs, node.result = arguments.inputs(inputs), arguments.result(outputs, into)
        if undo is not None:
            node.undo = self._job(arguments.job_type(undo, "undo"), None, None)
        return Step(self._draft, self._draft.add(node))

    def _reserved(self, id: str | None) -> str | None:
        return None if id is None else self._draft.new_id(id, id)

    def _fork(self, fork: Fork) -> Block:
        return self._draft.writing(self._draft.add(fork).body, None)

    def _scope(self, node: Node) -> AbstractContextManager[Step]:
        node.body = Body()
        return self._draft.writing(node.body, self._step(node))

    def _arm(self, method: str, condition: str | None) -> Block:
        choice = self._draft.last
        if not isinstance(choice, Choice) or choice.arms[-1][0] is None:
            also = ", or of a branch(when=…)" if condition is None else ""
            caller().refuse(f"{method}() must come right after the block of an if_() or elif_(){also}.")
        choice.arms.append((condition, Body()))
        return self._draft.writing(choice.arms[-1][1], None)
