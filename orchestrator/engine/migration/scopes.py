"""Entering the sub-processes that the new version puts around a track, and leaving those that it has dropped."""

from functools import partial

from orchestrator.bpmn.definitions import Node, SubProcess, is_plain_scope, scopes_around
from orchestrator.engine.flow import detaching
from orchestrator.engine.migration import reachability, waits
from orchestrator.engine.migration.context import BY, Context
from orchestrator.engine.run import Run
from orchestrator.engine.state import waiters
from orchestrator.engine.state.entities import Role, Track
from orchestrator.values import encode


class Scopes:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.added: dict[tuple[int, str], int] = {}  # The new scopes' tracks, by parent and element.
        self.dropped: dict[int, SubProcess] = {}  # By track. Each stays until its last child has left it.
        # Added and dropped scopes in which only handlers have been found so far.
        self._beside: dict[int, tuple[Node, str]] = {}

    def drop(self, run: Run, track: Track, old: SubProcess) -> None:
        context, state = self._context, track.state.compensation
        if track.incidents or state.throws or state.owed is not None:
            context.problem(old, f"is not in {context.target}, and has an incident or a compensation to finish first.")
        heir = self.surviving_scope(run, track)
        for name, value in track.local.items():
            if encode(heir.local.setdefault(name, value).get()) != encode(value.get()):
                context.problem(
                    old, f'is not in {context.target}, and its "{name}" would overwrite the one outside it.'
                )
        waiters.close_all(run, track, BY)
        run.log(track, "cancelled", BY)
        self.dropped[track.id] = old
        self._beside[track.id] = old, "has finished but for a handler, so nothing would go on behind it"
        context.change(old, "is removed from around what runs in it.")

    def surviving_scope(self, run: Run, track: Track) -> Track:
        scope = run.scope(track)
        while scope.id in self.dropped:
            scope = run.scope(scope)
        return scope

    def place(self, run: Run, track: Track, old: Node, new: Node) -> None:
        """Give a track the scopes that its new element has."""
        context, inner = self._context, old.id
        scope = run.scope(track)
        while scope.id in self.dropped:
            if inner in reachability.main_path(context.old, self.dropped[scope.id]):
                self._beside.pop(scope.id, None)
            scope, inner = run.scope(scope), self.dropped[scope.id].id
        parent = run.parent(track)
        while parent.id in self.dropped:
            parent = run.parent(parent)

        around = scopes_around(context.new, new)
        if scope.role is not Role.PROCESS and scope.element_id not in around:
            context.problem(old, f'is no longer inside "{scope.element_id}", where its track is. Move it out first.')
            return
        missing = around if scope.role is Role.PROCESS else around[around.index(scope.element_id) + 1 :]
        if missing and scope.state.compensation.throws:
            context.problem(old, "would enter a new sub-process while a compensation is running.")
            return
        for scope_id, inner in zip(missing, [*missing, new.id][1:], strict=False):
            node = context.new.nodes[scope_id]
            if not (isinstance(node, SubProcess) and is_plain_scope(node)):
                context.problem(old, f"now lies in {node.label}, which a running track cannot enter. Move it first.")
                return
            parent = self._enter(run, parent, node)
            if inner in reachability.main_path(context.new, node) and track.role is Role.FLOW:
                self._beside.pop(parent.id, None)
        if parent.id != track.parent:
            self._move(run, track, parent)

    def check(self) -> None:
        """A sub-process goes on when its last track ends. For one that holds only handlers, that would be wrong."""
        for node, text in self._beside.values():
            self._context.problem(node, f"{text}. Migrate once the handler has ended.")

    def _enter(self, run: Run, parent: Track, node: SubProcess) -> Track:
        if (parent.id, node.id) not in self.added:
            track = run.spawn(parent, node.id)
            run.started(track, "by a migration")
            self.added[parent.id, node.id] = track.id
            self._beside[track.id] = node, "would hold only a handler, and go on a second time when that ends"
            self._context.then(track, node, partial(waits.evaluate_inputs, assignments=node.inputs))
            self._context.then(track, node, partial(waits.arm_all_guards, context=self._context))
            self._context.change(node, "is added around what already runs.")
        return run.track(self.added[parent.id, node.id])

    def _move(self, run: Run, track: Track, parent: Track) -> None:
        left = run.parent(track)
        run.tree.remove_track(track)
        track.parent = parent.id
        parent.children += 1
        run.tree.add_track(track)
        if track.state.outliving.outlives_parent:
            left.state.outliving.children = (left.state.outliving.children or 1) - 1
            detaching.let_outlive(run, track)
        left.children -= 1
        while left.id in self.dropped and not left.children:
            empty, left = left, run.parent(left)
            run.tree.remove_track(empty)
            left.children -= 1
