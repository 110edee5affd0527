"""Generated processes: nested blocks, each with one way in and one way out.

Their outcome does not depend on the order of independent work. Every branch writes names of its own, and only timers
interrupt, each at a time of its own. `path` names the iteration, and is the key of every message.
"""

from collections import Counter
from itertools import count, pairwise
from random import Random

from hypothesis import strategies as st

from tests.support import drawing as draw

ROUND = 100  # Seconds. Messages are answered once a round.


def _blocks(leaves, guards):
    def around(inner):
        several = st.lists(inner, min_size=2, max_size=3)
        choices = st.lists(st.tuples(st.booleans(), inner), min_size=2, max_size=3)
        return st.one_of(
            st.tuples(st.just("fan_out"), inner, st.sampled_from([2, 3, 1, 0]), st.booleans()),
            st.tuples(st.just("inclusive"), choices),
            st.tuples(st.just("sequence"), several),
            st.tuples(st.just("parallel"), several),
            st.tuples(st.just("exclusive"), choices),
            st.tuples(st.sampled_from(["undone", "called"]), inner),
            *([st.tuples(st.just("guarded"), inner, inner, st.sampled_from(guards))] * 2 if guards else []),
        )

    leaf = st.sampled_from(leaves).map(lambda kind: (kind,))
    return around(around(leaf) | around(around(leaf)) | leaf)


LEAVES = ["receive", "job", "pause", "script"]
calm_blocks = _blocks(LEAVES, [])
GUARDS = ["deadline", "reminder", "error", "handler", "side_handler", "terminate"]
blocks = _blocks(LEAVES, GUARDS).filter(lambda block: "guarded" in repr(block))


class Model:
    """`source` is the file, and `names` the variables that end the same in any order.

    `runs` says how often each job, receive task, pause and script completes, provided that nothing interrupts.
    """

    def __init__(self, block):
        self._ids = count()
        self._roots = []
        self._times = 1
        self._will_undo = False
        self.names = ["count"]
        self.runs = Counter()
        self.source = draw.bpmn(draw.process("p", self._whole(block)), self._roots)

    def _id(self, kind):
        return f"{kind}{next(self._ids)}"

    def _draw(self, block):
        """The ids of the first and the last element, and all the elements."""
        return getattr(self, f"_{block[0]}")(self._id(block[0]), *block[1:])

    def _between(self, before, block, after):
        first, last, elements = self._draw(block)
        return [elements, draw.chain(before, first), draw.chain(last, after)]

    def _whole(self, block):
        return self._between(draw.start(self._id("start")), block, draw.end(self._id("end")))

    def _with(self, draw_inside, **changed):
        before = {name: getattr(self, name) for name in changed}
        vars(self).update(changed)
        drawn = draw_inside()
        vars(self).update(before)
        return drawn

    def _timer(self, id, rounds):
        return draw.timer(f"PT{ROUND * rounds + Random(id).uniform(0, 5):.6f}S")

    # Leaves

    def _leaf(self, element, *others):
        id = element.get("id")
        self.runs[id] = self._times
        return id, id, [element, others]

    def _job(self, id):
        self.names.append(id)
        self.runs[f"un{id}"] = self._times * self._will_undo
        return self._leaf(draw.job(id, type="work"), draw.undone_by(id, draw.job(f"un{id}", type="undo")))

    def _receive(self, id):
        self.names.append(id)
        self._roots.append(draw.message(id, "=path"))
        return self._leaf(draw.receive(id, id))

    def _pause(self, id):
        return self._leaf(draw.catch(id, self._timer(id, 1)))

    def _script(self, id):
        return self._leaf(draw.script(id, "count", "=count + 1"))

    # Blocks around blocks

    def _sequence(self, id, parts):
        drawn = [self._draw(part) for part in parts]
        links = [draw.link(before[1], after[0]) for before, after in pairwise(drawn)]
        return drawn[0][0], drawn[-1][1], [[each[2] for each in drawn], links]

    def _split(self, id, kind, branches):
        join, elements = f"{id}_join", []
        for taken, branch in branches:
            first, last, inside = self._with(lambda branch=branch: self._draw(branch), _times=self._times * taken)
            condition = None if kind == "parallel" else f"={str(taken).lower()}"
            elements += [inside, draw.link(id, first, condition), draw.link(last, join)]
        if kind != "parallel":
            elements.append(draw.link(id, join))
        split = draw.gateway(kind, id, otherwise=None if kind == "parallel" else join)
        return id, join, [split, draw.gateway(kind, join), elements]

    def _parallel(self, id, branches):
        return self._split(id, "parallel", [(True, branch) for branch in branches])

    def _inclusive(self, id, branches):
        return self._split(id, "inclusive", branches)

    def _exclusive(self, id, branches):
        first = next((place for place, (taken, _) in enumerate(branches) if taken), None)
        return self._split(id, "exclusive", [(place == first, each[1]) for place, each in enumerate(branches)])

    def _fan_out(self, id, body, size, sequential):
        names = ["path"]
        inside = self._with(lambda: self._whole(body), names=names, _times=self._times * size)
        self.names.append(id)
        paths = f'=for i in {list(range(size))} return path + "." + string(i)'
        loop = draw.for_each("path", paths, output=(id, f"=[{', '.join(names)}]"), sequential=sequential)
        return id, id, [draw.scope(id, inside, loop)]

    def _called(self, id, body):
        names = ["path"]
        self._roots.append(
            draw.process(f"{id}_process", self._with(lambda: self._whole(body), names=names, _will_undo=False))
        )
        self.names.append(id)
        return id, id, [draw.call(id, f"{id}_process", outputs={id: f"=[{', '.join(names)}]"})]

    def _undone(self, id, body):
        undo = draw.end(f"{id}_throw", draw.compensate(interrupted=True))
        inside = self._with(lambda: self._between(draw.start(f"{id}_start"), body, undo), _will_undo=True)
        return id, id, [draw.scope(id, inside)]

    def _guarded(self, id, body, reaction, how):
        """A timer runs out while the body may still be at work, and the reaction follows."""
        alarm, guard, join = self._timer(id, 0.5 if len(repr(body)) % 2 else 1.5), f"{id}_guard", f"{id}_join"
        inside = self._whole(body)
        if how in ("handler", "side_handler"):
            start = draw.start(guard, alarm, isInterrupting=how == "handler")
            return (
                id,
                id,
                [
                    draw.scope(
                        id, inside, draw.handler(f"{id}_handler", self._between(start, reaction, draw.end(f"{id}_end")))
                    )
                ],
            )
        if how in ("error", "terminate"):
            ending = draw.end(f"{id}_end", draw.on("error", id) if how == "error" else draw.on("terminate"))
            inside += draw.chain(draw.start(f"{id}_start"), draw.catch(f"{id}_alarm", alarm), ending)
            alarm = draw.on("error", id)
        boundary = draw.boundary(guard, id, alarm, interrupts=how != "reminder")
        path = self._between(boundary, reaction, join)
        return id, join, [draw.scope(id, inside), path, draw.gateway("inclusive", join), draw.link(id, join)]
