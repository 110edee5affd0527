"""Generated processes without jobs that exchange messages and signals, and the requests that a day might bring them.

Instances share a few keys, so they compete for messages. Each writes what reached it, and when, into `trail`.
"""

from itertools import count
from random import Random

from tests.support import drawing as draw

KEYED, KEYLESS, CONVERSING = ["paid", "withdrawn", "text"], ["poke"], ["shipped"]
SIGNALS = ["open", "close"]
KEYS = ["a", "b", "c"]
# The processes in the order in which they may start each other, so that none does so for ever.
STARTS = {"first": [], "second": [("message", "text")], "third": [("message", "begin"), ("signal", "close")]}


class Scenario:
    """`requests` are the name of a client's method with its arguments.

    Two trees that one trigger reaches at the same moment have no order. Without `ties` that never happens. Without
    `rivals` no two instances wait with one key, and messages neither start one nor expire early: the plain cases.
    """

    def __init__(self, seed, *, ties=True, rivals=True):
        self._random, self._ids, self._ties, self._rivals = Random(seed), count(), ties, rivals
        self._throws = self._random.random() < 0.5
        self._focus = self._random.sample(KEYED + KEYLESS + CONVERSING, 3)
        self._instances, self._keys = [], list(KEYS) if rivals else ["nobody"]
        self.requests = [("deploy", (self._file(),), {})]
        for number in range(self._random.randint(12, 24)):
            if not ties or self._random.random() < 0.7:
                self.requests.append(("advance", (self._random.choice([2, 2, 7, 20, 45, 90]),), {}))
            self.requests.append(self._request(number))

    # Requests

    def _request(self, number):
        pick = self._random.choice
        kind = pick(["start"] * 4 + ["send"] * 9 + ["signal"] * 3 + ["cancel", "deploy"]) if number > 1 else "start"
        if kind == "start":
            key = pick(KEYS) if self._rivals else f"k{number}"
            self._instances.append(f"i{number}")
            self._keys.append(key)
            options = {"instance_id": f"i{number}", "business_key": key}
            return "start", (pick(list(STARTS)), {"id": key}), options
        if kind == "signal":
            return "signal", (self._signal(pick(SIGNALS), pick(self._keys)), {"n": number, "id": "signalled"}), {}
        if kind == "cancel":
            return "cancel", (pick(self._instances),), {}
        if kind == "deploy":
            return "deploy", (self._file(),), {}
        name, key = pick([*self._focus * 3, "text", "begin"]), pick(self._keys)
        options = {"message_id": f"m{number}", "ttl": pick([None, None, 0, 30.5, 200.5] if self._rivals else [None])}
        options["on_many"] = pick(["refuse", "refuse", *["oldest"] * self._rivals, *["each"] * self._ties])
        if name in [*KEYED, "begin"]:
            options["key"] = key
        elif name in KEYLESS:
            options |= pick([{}, {"business_key": key}, {"instance_id": pick(self._instances)}])
        return "send", (name, {"n": number, "id": key}), options

    def _signal(self, name, key):
        return name if self._ties else f"{name} {key}"

    # Models

    def _file(self):
        self._may_throw, self._may_call = [], False
        processes = [draw.process("called", draw.row(*self._steps(1)))]
        for place, (name, starts) in enumerate(STARTS.items()):
            barred = {event for each in list(STARTS.values())[: place + 1] for event in each}
            events = [("message", each) for each in [*self._focus, "begin"]] + [("signal", each) for each in SIGNALS]
            self._may_throw, self._may_call = [each for each in events if self._throws and each not in barred], True
            entries = [draw.start(f"{name}_plain")]
            if self._rivals:
                entries += [
                    draw.start(self._id("on"), draw.on(*each)) for each in starts if self._ties or each[0] == "message"
                ]
            if name == "third" and self._random.random() < 0.3:
                entries.append(draw.start("by_timer", draw.timer("R1/PT61.001S", "Cycle")))
            body = draw.chain(self._note(), *self._steps(2), draw.end())
            links = [draw.link(each.get("id"), body[0].get("id")) for each in entries]
            processes.append(draw.process(name, entries, body, links, draw.learns("order", "id")))
        signals = [draw.xml("signal", id=f"signal.{each}", name=f'="{each} " + id') for each in SIGNALS]
        messages = [draw.message(each, "=id") for each in [*KEYED, "begin"]]
        return draw.bpmn(
            messages, [] if self._ties else signals, draw.correlation_key("order", {"shipped": "id"}), processes
        )

    def _id(self, kind):
        return f"{kind}{next(self._ids)}"

    def _note(self):
        id = self._id("note")
        return draw.script(id, "trail", f'=append(if trail = null then [] else trail, ["{id}", n, string(now())])')

    def _timer(self):
        # No sum of these is a whole or half second, at which requests come and messages expire.
        return draw.timer(f"PT{self._random.choice([1, 9, 30, 70]) + self._random.randint(1, 9999) / 1e6:.6f}S")

    def _event(self):
        kind = self._random.choice(["message"] * 3 + ["signal", "timer", "timer"])
        if kind == "timer":
            return self._timer()
        return draw.on(kind, self._random.choice(self._focus if kind == "message" else SIGNALS))

    def _catch(self):
        return draw.catch(self._id("catch"), self._event(), outputs={"n": "=n"})

    def _steps(self, depth):
        return [each for _ in range(self._random.randint(1, 3)) for each in (self._step(depth), self._note())]

    def _step(self, depth):
        kinds = ["catch"] * 4 + ["throw"] * 3 * bool(self._may_throw) + ["call"] * self._may_call
        kind = self._random.choice(kinds + ["race", "race", "guarded", "guarded", "parallel"] * bool(depth))
        id = self._id(kind)
        if kind == "catch":
            return self._catch()
        if kind == "throw":
            event = draw.on(*self._random.choice(self._may_throw))
            return draw.throw(id, event, inputs={"n": f'="{id}"', "id": "=id"})
        if kind == "call":
            return draw.call(id, "called")
        if kind == "guarded":
            inner = draw.scope(f"{id}_inner", draw.row(*self._steps(depth - 1)))
            interrupts = self._random.random() < 0.6
            guard = draw.boundary(
                f"{id}_guard", inner.get("id"), self._event(), interrupts=interrupts, outputs={"n": "=n"}
            )
            return draw.scope(id, draw.row(inner), draw.chain(guard, self._note(), draw.end()))
        split = draw.gateway("eventBased" if kind == "race" else "parallel", f"{id}_split")
        branches = [draw.chain(split.get("id"), self._catch(), self._note(), draw.end()) for _ in range(2)]
        return draw.scope(id, draw.chain(draw.start(f"{id}_start"), split), branches)
