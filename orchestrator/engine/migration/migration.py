"""One instance's migration, in two passes that each take a page of tracks at a time.

The first goes down from the process. It gives each track and waiter its new id and scope, and closes the waiters that
have no place any more. The second evaluates expressions and opens waiters. Whatever either finds to be a problem,
nothing is undone: the caller must not store a tree whose migration has problems.
"""

from collections import deque
from dataclasses import replace
from functools import partial
from typing import TypeVar

from orchestrator.bpmn.definitions import Activity, MultiInstance, Node, SubProcess, is_plain_scope, scopes_around
from orchestrator.engine.agenda import Verb
from orchestrator.engine.flow import listeners
from orchestrator.engine.migration import undos, waits
from orchestrator.engine.migration.context import Context
from orchestrator.engine.migration.counterparts import Counterparts
from orchestrator.engine.migration.joins import Joins
from orchestrator.engine.migration.reachability import Token
from orchestrator.engine.migration.scopes import Scopes
from orchestrator.engine.operations import corrections
from orchestrator.engine.run import Run
from orchestrator.engine.state.entities import Fault, Frame, Incident, Kind, Role, Track, Value
from orchestrator.engine.state.frames import COUNTER

T = TypeVar("T")

PAGE = 500


class Migration:
    def __init__(self, instance: int, counterparts: Counterparts, variables: Frame) -> None:
        self.context = context = Context(counterparts)
        self._instance, self._variables = instance, variables
        self._scopes, self._joins = Scopes(context), Joins(context)
        self._unvisited = deque([instance])
        self._has_structural_problems = False

    def proceed(self, run: Run) -> bool:
        """Do about a page. True if there is more, for which the tree may be stored and loaded anew."""
        context, budget = self.context, PAGE
        while self._unvisited and budget > 0:
            page = run.tree.tracks_with_waiters(_take(self._unvisited, budget))
            parents = [each for each in page if self._visit(run, each)]
            self._unvisited += run.tree.child_ids([each for each in parents if each.children])
            budget -= len(page)
            if not self._unvisited:
                self._end_first_pass(run)
        if self._unvisited:
            return True
        while context.later and budget > 0 and not self._has_structural_problems:
            actions = _take(context.later, budget)
            run.tree.tracks_with_waiters([each.track for each in actions])
            for track_id, node, action in actions:
                try:
                    action(run, run.track(track_id))
                except Fault as fault:
                    assert node is not None
                    context.problem(node, f"cannot be set up: {fault}")
            budget -= len(actions)
        return bool(context.later) and not self._has_structural_problems

    def _end_first_pass(self, run: Run) -> None:
        context, process = self.context, run.track(self._instance)
        if not context.problems:
            for parent, element_id in self._scopes.added:
                self._joins.note_new(parent, Token(element_id))
            self._scopes.check()
            self._joins.check()
        self._has_structural_problems = bool(context.problems)
        if self._has_structural_problems:
            return
        old, new = context.counterparts.old, context.counterparts.new
        run.log(process, "migrated", f"from version {old.version} to {new.version}")
        instance = run.instance(process)
        instance.outcome = instance.outcome and context.counterparts.new_id(instance.outcome)
        if self._variables:
            corrections.set_variables(run, process, self._variables)
        if new.process.data_keys:
            run.then(Verb.LEARN, process)

    def _visit(self, run: Run, track: Track) -> bool:
        """True if its children are to be visited too."""
        context, instance = self.context, run.instance(track)
        if track.instance != self._instance:  # A called instance keeps its version, and only its depth may change.
            if deeper := self._set_depth(run, track):
                for waiter in run.tree.waiters_of(track):
                    if waiter.kind is Kind.MESSAGE:
                        waits.refresh_subscription(run, track, waiter)
            return deeper

        if track.role is Role.LISTENER:
            context.problem(context.old.nodes[track.element_id], "is running. Migrate once it has ended, or skip it.")
            return False
        incidents = [each for each in map(run.tree.incident, track.incidents) if each]
        instance.deployed = context.counterparts.old
        before = waits.catches_of(run, track, incidents)
        instance.deployed = context.counterparts.new
        self._joins.empty(track)
        new_inputs: frozenset[str] = frozenset()
        if track.role is Role.FLOW:
            self._joins.note_old(run, track)
        if track.role not in (Role.PROCESS, Role.CANCELLATION):
            old = context.old.nodes[track.element_id]
            if self._is_dropped(track, old):
                assert isinstance(old, SubProcess)
                self._scopes.drop(run, track, old)
                self._carry_undos(run, self._scopes.surviving_scope(run, track), track)
                return True
            if (new := self._counterpart(run, track, old)) is None:
                return False
            self._rename(run, track, old, new)
            listeners.pass_start(run, track)
            if track.role is not Role.BOUNDARY_PATH and waits.has_evaluated_inputs(run, track, incidents):
                new_inputs = self._update_inputs(track, old, new)
        else:
            track.state.rename(context.counterparts.new_id)
        waits.carry_over(run, context, track, before, waits.catches_of(run, track, incidents), new_inputs)
        for incident in incidents:
            self._carry_incident(run, track, incident)
        self._carry_undos(run, track, track)
        return True

    def _is_dropped(self, track: Track, old: Node) -> bool:
        is_running = track.role is Role.FLOW and track.children > 0
        return is_running and is_plain_scope(old) and self.context.counterparts.node(old.id) is None

    def _counterpart(self, run: Run, track: Track, old: Node) -> Node | None:
        context = self.context
        if track.role is Role.BOUNDARY_PATH:  # It only keeps a payload, so any element of its path can name it.
            found = (
                context.counterparts.node(each)
                for each in (old.id, *(c.element_id for c in run.tree.children(track, 1)))
            )
            return next(filter(None, found), None) or context.counterpart(old, "the handler that it has started")
        new = context.counterpart(old, _stranded(run, track))
        flow_id = track.state.arrival.flow_id
        if new and flow_id and context.counterparts.flow(flow_id) is None:
            context.problem(old, f'has a token from the flow "{flow_id}", which has no counterpart. Map that flow.')
            return None
        if new and (target_id := track.state.scope.target):
            target = context.counterparts.node(target_id)
            if target is None or new.id not in scopes_around(context.new, target):
                context.problem(old, f'is about to begin at "{target_id}", which has no counterpart in it. Map that.')
                return None
        loops = [
            each.loop for each in (old, new) if isinstance(each, Activity) and isinstance(each.loop, MultiInstance)
        ]
        if len(loops) == 2 and loops[1].item and loops[1].collection and not (loops[0].item and loops[0].collection):
            context.problem(old, f"has begun without the items that {context.target} gives to each iteration.")
            return None
        return new

    def _rename(self, run: Run, track: Track, old: Node, new: Node) -> None:
        context, state = self.context, track.state
        if state.ad_hoc.remaining:
            state.ad_hoc.remaining = [each for each in state.ad_hoc.remaining if context.counterparts.node(each)]
        track.element_id = new.id
        state.rename(context.counterparts.new_id)
        if track.role in (Role.FLOW, Role.BOUNDARY_PATH, Role.DETACHED):
            self._scopes.place(run, track, old, new)
        self._set_depth(run, track)
        if track.role is Role.FLOW:
            self._joins.register(run, track, new)
        if track.role is Role.ITERATION:
            _rename_item(track, old, new)
        elif new.id != old.id and track.role is not Role.BOUNDARY_PATH:
            context.change(old, f'goes on as "{new.id}".')

    def _set_depth(self, run: Run, track: Track) -> bool:
        was, track.depth = track.depth, run.parent(track).depth + (track.role is not Role.BOUNDARY_PATH)
        return track.depth != was

    def _update_inputs(self, track: Track, old: Node, new: Node) -> frozenset[str]:
        if assignments := waits.changed_inputs(old, new):
            self.context.then(track, new, partial(waits.evaluate_inputs, assignments=assignments))
            self.context.change(new, "has its changed inputs evaluated again.")
        return frozenset(each.target[0] for each in assignments)

    def _carry_incident(self, run: Run, track: Track, incident: Incident) -> None:
        """It stays open, and `retry` runs the same phase of the new element."""
        counterparts, operation = self.context.counterparts, incident.operation
        node = counterparts.node(incident.element_id)
        if operation.verb is Verb.ARM and operation.arguments and node is None:
            track.incidents.remove(incident.id)
            run.tree.remove_incident(incident.id)
            return
        if operation.verb in (Verb.ENTER, Verb.ARM):
            operation = operation._replace(
                arguments=tuple(each and counterparts.new_id(each) for each in operation.arguments)
            )
        new = replace(incident, element_id=node.id if node else track.element_id, operation=operation)
        if new != incident:
            run.tree.replace_incident(new)

    def _carry_undos(self, run: Run, scope: Track, owner: Track) -> None:
        state, context = owner.state.compensation, self.context
        if state.has_records:
            carry = partial(undos.carry_over, context=context, scopes=self._scopes, owner=owner.id)
            context.then(scope, None, carry)
        if inner := state.inner:
            level = run.node(owner).scope_id
            context.then(scope, None, lambda run, _: undos.carry_over_inner(run, context, inner, level))


def _take(queue: deque[T], most: int) -> list[T]:
    return [queue.popleft() for _ in range(min(most, len(queue)))]


def _stranded(run: Run, track: Track) -> str:
    own = (each for each in run.tree.waiters_of(track) if each.element_id == track.element_id)
    if waiter := next(own, None):
        words = {Kind.MESSAGE: "its subscription to", Kind.SIGNAL: "its wait for", Kind.JOB: "its job"}
        return (
            f'{words[waiter.kind]} "{waiter.name}"' if waiter.kind in words else f"its {waiter.kind.replace('_', ' ')}"
        )
    return "its incident" if track.incidents else "what runs in it" if track.children else "its track"


def _rename_item(iteration: Track, old: Node, new: Node) -> None:
    """A running iteration gets its item and index under the names that the new version reads."""
    before, after = (each.loop if isinstance(each, Activity) else None for each in (old, new))
    if isinstance(before, MultiInstance) and isinstance(after, MultiInstance):
        if after.item and before.item in iteration.own:
            iteration.own[after.item] = iteration.own.pop(before.item)
        iteration.own.pop(before.index_variable or "", None)
        if (index := iteration.state.iteration.index) is not None and before.first_counter != after.first_counter:
            iteration.own[COUNTER] = Value(index + after.first_counter)
        if after.index_variable:
            iteration.own[after.index_variable] = Value(iteration.state.iteration.index)
        if after.output_element and after.output_element.variable:
            iteration.own.setdefault(after.output_element.variable, Value(None))
