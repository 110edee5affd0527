"""Celery's signatures as a shape and its arguments.

The rules are those of `celery.canvas`. A chain splices the chains in it, skips an empty group, and takes a group of one
as its member. A group takes in the members of the groups in it. Options and callbacks are handed down to the tasks.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, NamedTuple

from celery.canvas import Signature, signature

from orchestrator import arguments
from orchestrator.bpmn.definitions import RESERVED_PREFIXES
from orchestrator.canvas import options as opts
from orchestrator.canvas.encoding import stored
from orchestrator.canvas.options import DELAYS, Options
from orchestrator.canvas.shapes import Call, Chain, Group, Guarded, Linked, Loop, Part, Shape, Sleep, Wait
from orchestrator.canvas.waits import SLEEP, WAIT_FOR
from orchestrator.compat.celery_canvas import with_models_dumped
from orchestrator.errors import InvalidInput
from orchestrator.settings import Settings


@dataclass(frozen=True, slots=True)
class _Given:
    """What a signature gets from those around it."""

    options: Options = field(default_factory=dict)
    args: tuple[Any, ...] = ()  # They come after the previous result, and before its own.
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    takes_previous: bool = True
    of_header: bool = False  # It is an errback that runs when the header of a chord fails.


class _Placed(NamedTuple):
    """A signature, with its own options merged into what it is given."""

    signature: Any
    given: _Given

    @property
    def kind(self) -> str | None:
        kind: str | None = self.signature["subtask_type"]
        return kind


def read(canvas: object, settings: Settings) -> Part:
    whole = _place(canvas, _Given())
    # Celery does not wrap the results of a group again if they are all that the outermost group has.
    if whole.kind == "group" and len(members := list(_members(whole))) == 1 and _ends_in_group(members[0]):
        whole = members[0]
    return _Reader(settings).part(whole)


def _place(value: object, given: _Given) -> _Placed:
    if isinstance(value, dict) and not isinstance(value, Signature) and isinstance(value.get("task"), str):
        blank: dict[str, Any] = {"args": (), "kwargs": {}, "options": {}, "subtask_type": None, "immutable": False}
        value = signature(blank | value)
    if not isinstance(value, Signature):
        advice = " Write task.s() for a task." if hasattr(value, "delay") else ""
        raise InvalidInput(f"A canvas consists of Celery's signatures, and not of {type(value).__name__}.{advice}")
    own = opts.own_options(value)
    return _Placed(value, replace(given, options=opts.merged(own, given.options)) if own else given)


def _steps(chain: _Placed) -> list[_Placed]:
    """The first step gets the chain's options and arguments, the last its callbacks, and each its errbacks."""
    options, tasks = chain.given.options, list(chain.signature.tasks)
    tasks = [each for each in tasks if not _is_empty(each)] or [each for each in tasks if _is_group(each)][:1]
    steps = []
    for index, task in enumerate(tasks):
        first, last = index == 0, index == len(tasks) - 1
        handed = opts.without(options, "link") if first else opts.only(options, "link_error")
        handed = {**handed, **opts.only(options, "link")} if last else handed
        step = _place(task, replace(chain.given, options=handed) if first else _Given(handed))
        while step.kind == "group" and len(members := list(step.signature.tasks)) == 1:
            step = _place(members[0], step.given)
        steps += _steps(step) if step.kind == "chain" else [step]
    return steps


def _is_group(task: object) -> bool:
    return isinstance(task, dict) and task.get("subtask_type") == "group"


def _is_empty(task: Any) -> bool:
    is_container = isinstance(task, dict) and task.get("subtask_type") in ("group", "chain")
    return is_container and not list(task["kwargs"]["tasks"])


def _members(group: _Placed, tasks: Iterable[Any] | None = None) -> Iterator[_Placed]:
    for task in group.signature.tasks if tasks is None else tasks:
        member = _place(task, group.given)
        if member.kind == "group":
            yield from _members(member)
        elif not _is_empty(task):
            yield member


def _body(chord: _Placed) -> _Placed:
    if chord.signature.body is None:
        raise InvalidInput("A chord needs its body. Write chord(header, body), and not chord(header)(body).")
    return _place(chord.signature.body, _Given(opts.without(chord.given.options, *DELAYS)))


def _ends_in_group(placed: _Placed) -> bool:
    if placed.kind == "chain":
        return any(map(_ends_in_group, _steps(placed)[-1:]))
    return _ends_in_group(_body(placed)) if placed.kind == "chord" else placed.kind == "group"


def _first_errbacks(placed: _Placed) -> list[Any]:
    """Those that run if a step cannot begin, because the header before it has failed."""
    if placed.kind == "chord":
        return _first_errbacks(_body(placed))
    if placed.kind in ("chain", "group"):
        firsts = _steps(placed)[:1] if placed.kind == "chain" else _members(placed)
        return opts.unique([errback for each in firsts for errback in _first_errbacks(each)])
    return opts.listed(placed.given.options, "link_error")


def _chain_of(parts: Sequence[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    steps = [step for each in parts for step in (each.shape.steps if isinstance(each.shape, Chain) else [each.shape])]
    return Part(Chain(tuple(steps)), _arguments_of(parts))


def _arguments_of(parts: Iterable[Part]) -> list[Any]:
    return [argument for each in parts for argument in each.arguments]


def _loop_of(shape: Shape, members: Iterable[Part], *, sequential: bool = False) -> Part:
    items = [each.arguments[0] if len(each.arguments) == 1 else each.arguments for each in members]
    return Part(Loop(shape, sequential), [items])


def _group_of(members: Sequence[Part]) -> Part:
    by_shape: dict[Shape, list[Part]] = {}
    places = []  # Of each member: its shape, and its number among those of that shape.
    for member in members:
        alike = by_shape.setdefault(member.shape, [])
        alike.append(member)
        places.append((member.shape, len(alike)))
    if len(by_shape) == 1:
        return _loop_of(members[0].shape, members)
    repeated = tuple(len(alike) > 1 for alike in by_shape.values())
    branches = [_loop_of(shape, alike) if len(alike) > 1 else alike[0] for shape, alike in by_shape.items()]
    before = dict(zip(by_shape, accumulate(map(len, by_shape.values()), initial=0), strict=False))
    order = [[before[shape] + number for shape, number in places]] if any(repeated) else []
    return Part(Group(tuple(each.shape for each in branches), repeated), _arguments_of(branches) + order)


class _Reader:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def part(self, placed: _Placed) -> Part:
        match placed.kind, placed.signature["task"]:
            case "chain", _:
                return self._chain(placed)
            case "group", _:
                return _group_of([self.part(each) for each in _members(placed)])
            case "chord", _:
                return self._chord(placed)
            case _, "celery.map" | "celery.starmap" | "celery.chunks":
                step = self._map(placed)
            case _, task if task in (WAIT_FOR, SLEEP):
                step = self._guarded(self._wait(placed), opts.listed(placed.given.options, "link_error"))
            case _:
                step = self._call(placed)
        return self._delayed(self._linked(step, placed), placed) if placed.given.options else step

    def _chain(self, chain: _Placed) -> Part:
        if not (steps := _steps(chain)):
            raise InvalidInput("A chain needs at least one task.")
        parts = [
            self._header(step, step.signature.tasks, after) if step.kind == "group" and after else self.part(step)
            for step, after in zip(steps, [*steps[1:], None], strict=True)
        ]
        return _chain_of(parts)

    def _chord(self, chord: _Placed) -> Part:
        own, given, body = chord.signature, chord.given, _body(chord)
        if own["immutable"]:
            given = replace(given, args=(), takes_previous=False)
        given = replace(
            given,
            options=opts.without(given.options, "link"),
            args=(*given.args, *own["args"]),
            kwargs={**own["kwargs"].get("kwargs", {}), **given.kwargs},
        )
        header = [own.tasks] if _is_group(own.tasks) else own.tasks
        return _chain_of([self._header(_Placed(own, given), header, body), self.part(body)])

    def _header(self, owner: _Placed, tasks: Iterable[Any], body: _Placed) -> Part:
        options = owner.given.options
        errbacks = _first_errbacks(body)
        if "link_error" in options and not owner.signature.app.conf.task_allow_error_cb_on_chord_header:
            own = [each for each in opts.listed(options, "link_error") if each not in errbacks]
            owner = owner._replace(given=replace(owner.given, options={**options, "link_error": own}))
        members = [self.part(each) for each in _members(owner, tasks)]
        return self._guarded(_group_of(members), errbacks if members else [], is_header=True)

    def _call(self, placed: _Placed) -> Part:
        own, given = placed
        args, kwargs = own["args"], own["kwargs"]
        if not own["immutable"]:
            args, kwargs = (*given.args, *args), {**kwargs, **given.kwargs}
        return self._job(own, args, kwargs, given, takes_previous=given.takes_previous and not own["immutable"])

    def _job(
        self, own: Any, args: Sequence[Any], kwargs: Mapping[str, Any], given: _Given, takes_previous: bool
    ) -> Part:
        task = arguments.text(own["task"], "A task's name", self._settings.limits)
        if task.startswith(RESERVED_PREFIXES):
            raise InvalidInput(f"{task} is a task of Celery or of the engine itself, so a canvas cannot call it.")
        args, kwargs = with_models_dumped(own, args, kwargs)
        named = {name: value for name, value in (("args", args), ("kwargs", kwargs)) if value}
        call = stored(named, f"An argument of {task}") if named else {}
        if given.of_header:
            call["header_failed"] = True
        if not given.options:
            return Part(Call(task, takes_previous), [call])
        step = Part(Call(task, takes_previous), [call | opts.call_options(given.options, task, self._settings)])
        return self._guarded(step, opts.listed(given.options, "link_error"))

    def _map(self, placed: _Placed) -> Part:
        """Each item is a job. As in Celery, the task gets only its item, and no partial arguments."""
        kind, spec = placed.signature["task"], placed.signature["kwargs"]
        own, given = _place(spec["task"], _Given()).signature, _Given(placed.given.options)
        try:
            items = [(each,) if kind == "celery.map" else tuple(each) for each in spec["it"]]
        except TypeError:
            raise InvalidInput(f"{kind} of {own['task']} needs a list, of argument lists unless it is map.") from None
        shape = self._job(own, (), {}, given, takes_previous=False).shape
        calls = [self._job(own, each, {}, given, takes_previous=False) for each in items]
        if kind != "celery.chunks":
            return _loop_of(shape, calls, sequential=True)
        if type(size := spec["n"]) is not int or size < 1:
            raise InvalidInput(f"The chunks of {own['task']} need a size that is a whole number from 1 up.")
        chunks = (_loop_of(shape, calls[first : first + size], sequential=True) for first in range(0, len(calls), size))
        return _loop_of(Loop(shape, sequential=True), chunks)

    def _wait(self, placed: _Placed) -> Part:
        given, settings = placed.signature["kwargs"], self._settings
        if placed.signature["task"] == SLEEP:
            return Part(Sleep(), [opts.duration_text(given["duration"], "The duration of sleep", settings)])
        name, wait = arguments.text(given["name"], "The message's name in wait_for", settings.limits), {}
        if given["key"] is not None:
            wait["key"] = arguments.text(given["key"], f'The key of wait_for("{name}")', settings.limits)
        if given["timeout"] is not None:
            wait["timeout"] = opts.duration_text(given["timeout"], f'The timeout of wait_for("{name}")', settings)
        return Part(Wait(name, "key" in wait, "timeout" in wait, bool(given["payload"])), [wait])

    def _guarded(self, step: Part, errbacks: list[Any], *, is_header: bool = False) -> Part:
        if not errbacks or isinstance(step.shape, Sleep):
            return step
        parts = [self.part(_place(each, _Given(of_header=is_header))) for each in errbacks]
        return Part(Guarded(step.shape, tuple(each.shape for each in parts), is_header), _arguments_of([step, *parts]))

    def _linked(self, step: Part, placed: _Placed) -> Part:
        if not (parts := [self.part(_place(each, _Given())) for each in opts.listed(placed.given.options, "link")]):
            return step
        return Part(Linked(step.shape, tuple(each.shape for each in parts)), _arguments_of([step, *parts]))

    def _delayed(self, step: Part, placed: _Placed) -> Part:
        options, task = placed.given.options, placed.signature["task"]
        if "eta" in options and not options.get("countdown"):
            date = opts.date_text(options["eta"], f'The option "eta" of {task}', self._settings)
            return _chain_of([Part(Sleep(until_date=True), [date]), step])
        if "countdown" in options:
            what = f'The option "countdown" of {task}'
            duration = opts.duration_text(max(opts.seconds(options["countdown"], what), 0), what, self._settings)
            return _chain_of([Part(Sleep(), [duration]), step])
        return step
