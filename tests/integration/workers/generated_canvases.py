"""Seeded canvases, written as people write them: with `|`, `chain`, `group` and `chord`."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import reduce
from operator import or_
from random import Random
from uuid import UUID

from celery import chain, chord, group

VALUES = [None, True, 0, 10**40, 2.0, 0.1, "", "é=", [], (1, [2]), {1: {"a": None}}, Decimal("1.10"), b"\xff"]
VALUES += [datetime(2030, 1, 2, tzinfo=UTC), date(2030, 1, 2), UUID(int=1)]


def generated(app, seed):
    """The seed's first canvas that Celery itself runs properly."""
    generator = Generator(app, seed)
    return next(canvas for canvas in iter(generator.canvas, None) if not _is_mishandled(canvas))


def _is_mishandled(canvas, is_followed=False):
    """Celery may reverse a group that lies directly in a header or group, and may run what follows a chord once for
    each member of its body. docs/canvas.md lists both."""
    kind = canvas.subtask_type
    if kind not in ("chain", "group", "chord"):
        return False
    parts = list(canvas.tasks.tasks if isinstance(canvas.tasks, group) else canvas.tasks)
    if kind == "chain":
        return any(_is_mishandled(each, is_followed or each is not parts[-1]) for each in parts)
    if any(each.subtask_type == "group" for each in parts):
        return True
    if kind == "chord" and ((is_followed and _ends_in_group(canvas.body)) or _is_mishandled(canvas.body, is_followed)):
        return True
    return any(map(_is_mishandled, parts))


def _ends_in_group(canvas):
    kind = canvas.subtask_type
    return (
        _ends_in_group(canvas.body if kind == "chord" else canvas.tasks[-1])
        if kind in ("chain", "chord")
        else kind == "group"
    )


class Generator:
    """Equal seeds give equal canvases. Celery changes a canvas as it sends it, so each run needs its own."""

    def __init__(self, app, seed):
        self._app, self._random = app, Random(seed)

    def canvas(self, depth=3):
        kinds = [self._chain, self._chain, self._group, self._chord, self._task]
        return self._random.choice(kinds)(depth - 1) if depth else self._task()

    def _values(self, most):
        return self._random.choices(VALUES, k=self._random.randint(0, most))

    def _plain(self):
        task, roll = self._app.tasks[self._random.choice("aabc")], self._random.random()
        return (task.si if roll < 0.2 else task.s)(*self._values(2), **dict(zip("xy", self._values(1), strict=False)))

    def _task(self, depth=0):
        roll, task = self._random.random(), self._app.tasks["c"]
        if roll < 0.06:
            return task.map(self._values(3))
        if roll < 0.12:
            return task.starmap([self._values(2) for _ in self._values(3)])
        if roll < 0.18:
            a, b = self._app.tasks["a"], self._app.tasks["b"]
            replacement = self._random.choice([a.s(1), a.s(2) | b.s(), group(a.s(3), b.s(4))])
            return self._app.tasks["become"].s(json.dumps(replacement))
        return self._plain().set(link=self._plain()) if roll < 0.28 else self._plain()

    def _members(self, depth):
        if self._random.random() < 0.3:  # Of one shape, which makes a multi-instance activity.
            seed = self._random.random()
            return [Generator(self._app, seed).canvas(depth) for _ in range(2)]
        return [self.canvas(depth) for _ in range(self._random.randint(1, 3))]

    def _chain(self, depth):
        steps = [self.canvas(depth) for _ in range(self._random.randint(2, 3))]
        return chain(*steps) if self._random.random() < 0.5 else reduce(or_, steps)

    def _group(self, depth):
        if self._random.random() < 0.1:
            return self._app.tasks["b"].chunks([(n,) for n in range(5)], 2).group()
        return group(self._members(depth), app=self._app)

    def _chord(self, depth):
        return chord(self._members(depth), self.canvas(depth), app=self._app)
