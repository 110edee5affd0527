"""Message subscriptions: their own keys, the ambiguity refusal, and the conversation keys that an instance learns."""

from collections.abc import Iterator, Mapping
from functools import partial

from orchestrator.bpmn.definitions import BoundaryEvent, Message, ReceiveTask, StartEvent
from orchestrator.engine import evaluation
from orchestrator.engine.agenda import Verb
from orchestrator.engine.events.envelope import Envelope
from orchestrator.engine.events.keys import derive, describe, key_text
from orchestrator.engine.events.routing import pin_of
from orchestrator.engine.run import Run
from orchestrator.engine.state import waiters
from orchestrator.engine.state.entities import Code, Fault, Kind, Track, Waiter
from orchestrator.engine.state.frames import Variables, outward
from orchestrator.engine.state.tree import PAGE


class Ambiguity(Fault):
    def __init__(self, rival: Waiter, message: str) -> None:
        super().__init__(Code.AMBIGUOUS_SUBSCRIPTION, message)
        self.rival = rival


def subscription(run: Run, track: Track, element_id: str, message: Message) -> Waiter:
    waiter = waiters.new(run, track, Kind.MESSAGE, element_id)
    waiter.name = name = evaluation.text(run, track, message.name)
    waiter.key = own_key(run, track, message, name)
    waiter.pin = pin_of(run.instance(track), name, waiter.key)
    waiter.rank = rank(run, track, element_id, name)
    _refuse_ambiguity(run, waiter, name)
    return waiter


def rank(run: Run, track: Track, element_id: str, name: str) -> int:
    """Subscriptions in one scope rank equally, but a boundary event ranks below the task that it is attached to."""
    node, level = run.node(track, element_id), 3 * track.depth
    if isinstance(node, StartEvent) and element_id != track.element_id:
        return level + 1  # An event sub-process lies inside the scope whose track holds its waiter.
    if isinstance(node, BoundaryEvent) and isinstance(host := run.node(track), ReceiveTask):
        return level - (host.message.name.literal in (name, None))
    return level


def own_key(run: Run, track: Track, message: Message, name: str) -> str | None:
    if message.key is None:
        return None
    value = evaluation.compute(run, track, message.key).get()
    key = key_text(value)
    start = f'the key `{message.key.text.strip()}` of message "{name}"'
    if key is None:
        raise Fault(Code.BAD_KEY, f"{start} is {describe(value)}. Make it text or a number, then retry.")
    if len(key) > run.limits.max_name_length:
        raise Fault(Code.BAD_KEY, f"{start} has more characters than {run.limits.describe('max_name_length')}.")
    return key


def _refuse_ambiguity(run: Run, new: Waiter, name: str) -> None:
    for other in _rivals(run, new, name):
        if not (_guards(run, new, other) or _guards(run, other, new)):
            raise Ambiguity(
                other,
                f'"{new.element_id}" cannot subscribe to message "{name}" while "{other.element_id}" waits for it in '
                "the same instance, because without a key on both a delivery could not tell them apart. Add a "
                "zeebe:subscription correlationKey or an orch:iterationCorrelation.",
            )


def _rivals(run: Run, new: Waiter, name: str) -> Iterator[Waiter]:
    """The instance's subscriptions to the same name, where either side has no key."""
    deployed = run.tree.instance(new.instance).deployed
    searches = []
    if deployed.may_catch(name, keyed=False):
        searches.append(partial(run.tree.waiters_named, key=None))
    if new.key is None and deployed.may_catch(name, keyed=True):
        searches.append(partial(run.tree.keyed_waiters_named))
    for search in searches:
        page = search(Kind.MESSAGE, name, new.instance, after=0, limit=PAGE)
        yield from page
        while len(page) == PAGE:
            page = search(Kind.MESSAGE, name, new.instance, after=page[-1].id, limit=PAGE)
            yield from page


def _guards(run: Run, guard: Waiter, inner: Waiter) -> bool:
    """Whether `guard` is a boundary event or event sub-process, and `inner` waits inside the scope that it guards."""
    if not run.is_guard(guard):
        return False
    guarded, waiting = run.track(guard.track), run.track(inner.track)
    node = run.node(guarded, guard.element_id)
    if waiting is guarded:
        return isinstance(node, BoundaryEvent) and not isinstance(run.node(waiting, inner.element_id), BoundaryEvent)
    return guarded in outward(run.tree, waiting)


def learn(run: Run, process: Track, values: Mapping[str, str]) -> None:
    """A conversation value is learned once, and applies at once to the instance's open subscriptions."""
    instance = run.instance(process)
    new = {key: value for key, value in values.items() if key not in instance.conversation}
    if new:
        instance.conversation.update(new)
        for name in instance.deployed.process.message_keys:
            for keyed in (False, True):
                if instance.deployed.may_catch(name, keyed=keyed):
                    run.then(Verb.REPIN, process, name, keyed, 0)


def learn_from_envelope(run: Run, process: Track, envelope: Envelope) -> None:
    learn(run, process, envelope.values(run.deployed(process).keys_of(envelope.name).conversation))


def learn_from_data(run: Run, process: Track) -> None:
    instance, variables = run.instance(process), Variables(run.tree, process)
    rules = [rule for rule in instance.deployed.process.data_keys if rule.key not in instance.conversation]
    learn(run, process, {rule.key: value for rule in rules if (value := derive(rule, variables, run.environment))})


def repin(run: Run, process: Track, name: str, keyed: bool, after: int) -> None:
    search = partial(run.tree.keyed_waiters_named) if keyed else partial(run.tree.waiters_named, key=None)
    page = search(Kind.MESSAGE, name, process.instance, after=after, limit=PAGE)
    run.budget -= len(page)
    for waiter in page:
        waiter.pin = pin_of(run.instance(process), name, waiter.key)
        run.agenda.offer_later(waiter.id)
    if len(page) == PAGE:
        run.then(Verb.REPIN, process, name, keyed, page[-1].id)
