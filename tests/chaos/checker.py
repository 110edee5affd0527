"""Holding what the store says against the ledger. Each check yields one sentence per violation."""

from collections import defaultdict
from dataclasses import dataclass

from orchestrator import records
from tests.chaos.ledger import Attempt
from tests.chaos.processes import NUDGES, RIVALS


@dataclass
class Findings:
    """The end state, as the public queries and the jobs' journal give it."""

    instances: dict[str, records.Instance]
    messages: list[records.Message]
    waiters: list[records.Waiter]
    incidents: list[records.Incident]
    histories: dict[str, list[records.HistoryEntry]]
    attempts: list[Attempt]
    batches: dict[str, records.Batch]

    @classmethod
    def gather(cls, client, journal):
        instances = {each.id: each for each in client.instances()}
        histories = {instance_id: list(client.history(instance_id)) for instance_id in instances}
        lists = (list(query()) for query in (client.messages, client.waiters, client.incidents))
        return cls(instances, *lists, histories, journal.read(), {each.id: each for each in client.batches()})

    def times(self, instance_id, element_id, event):
        history = self.histories[instance_id]
        return [each.at.timestamp() for each in history if (each.element_id, each.event) == (element_id, event)]

    def completed(self, process_id):
        return [each for each in self.instances.values() if (each.process_id, each.state) == (process_id, "completed")]


def _grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def every_instance_ended(ledger, found):
    for instance_id in found.instances.keys() - ledger.instances.keys():
        yield f"{instance_id} was never started"
    for instance_id in ledger.instances:
        state = found.instances[instance_id].state if instance_id in found.instances else "lost"
        if state != ("cancelled" if instance_id in ledger.cancelled else "completed"):
            waits = [f"{each.kind} at {each.element_id}" for each in found.waiters if each.instance_id == instance_id]
            yield f"{instance_id} is {state}" + (f", waiting for {', '.join(waits[:3])}" if waits else "")
    for incident in found.incidents:
        yield f"{incident.instance_id} has the incident {incident.code}: {incident.message}"
    for waiter in found.waiters:
        if found.instances[waiter.instance_id].state != "active":
            yield f"{waiter.instance_id} has ended and still has a {waiter.kind} waiter"


def every_message_has_one_fate(ledger, found):
    stored = _grouped(found.messages, lambda each: each.id)
    for message_id in stored.keys() - ledger.messages.keys():
        yield f"{message_id} was never sent"
    for sent in ledger.messages.values():
        if len(stored[sent.id]) != 1:
            yield f"{sent.id} is stored {len(stored[sent.id])} times"
            continue
        [message] = stored[sent.id]
        if message.state not in _fates(sent, ledger, found):
            yield f"{sent.id} is {message.state}"
        if message.receivers != ((sent.instance_id,) if message.state == "delivered" else ()):
            yield f"{sent.id} is {message.state} and has the receivers {message.receivers}"
        if message.payload != sent.payload:
            yield f"{sent.id} has another payload"

    # Also for cancelled instances: a message is delivered if and only if a catch completed with it.
    delivered = _grouped((each for each in found.messages if each.receivers), lambda each: each.receivers[0])
    for instance_id in found.instances:
        caught = sum(
            len(found.times(instance_id, each, "completed")) for each in ("first", "second", "answered", *RIVALS)
        )
        if caught != len(delivered[instance_id]):
            yield f"{instance_id} caught {caught} messages, and {len(delivered[instance_id])} were delivered to it"


def _fates(sent, ledger, found):
    if sent.stray:
        return {"expired"}
    if sent.instance_id in ledger.cancelled or sent.name in RIVALS:
        return {"delivered", "held"}
    timed_out = sent.instance_id in found.instances and found.times(sent.instance_id, "timeout", "completed")
    return {"held"} if timed_out else {"delivered"}


def _lines(ledger):
    """The ids of the messages with equal keys, in the order in which they were sent."""
    lines = _grouped((each for each in ledger.messages.values() if not each.stray), lambda m: (m.instance_id, m.key))
    return defaultdict(list, {keys: [each.id for each in line] for keys, line in lines.items()})


def no_payload_reached_another_track(ledger, found):
    lines = _lines(ledger)
    for order in found.completed("order"):
        got = [(each["item"], {each["first"], each["second"]} - {None}) for each in order.variables["got"]]
        if got != [(sku, set(lines[order.id, sku])) for sku in ledger.instances[order.id].variables["skus"]]:
            yield f"{order.id} got {got}"
    for race in found.completed("race"):
        expected = lines[race.id, race.id] if found.times(race.id, "answered", "completed") else [None]
        if [race.variables.get("id")] != expected:
            yield f"{race.id} got {race.variables.get('id')}"


def equal_keys_kept_their_order(ledger, found):
    lines, delivered = _lines(ledger), {each.id for each in found.messages if each.state == "delivered"}
    for order in found.completed("order"):
        for each in order.variables["got"]:
            if [each["second"], each["first"]] == lines[order.id, each["item"]]:
                yield f"{each['first']} overtook {each['second']}"
    for earlier, *later in filter(None, lines.values()):
        if earlier not in delivered and delivered.intersection(later):
            yield f"{later[0]} overtook {earlier}"


def different_names_kept_their_order(ledger, found):
    lines, states = _lines(ledger), {each.id: each.state for each in found.messages}
    for offer in found.completed("offer"):
        earlier, later = lines[offer.id, offer.id]
        if (offer.variables.get("id"), states.get(earlier), states.get(later)) != (earlier, "delivered", "held"):
            yield f"{later} overtook {earlier}"


def due_time(ledger, found, race_id):
    return found.instances[race_id].started_at.timestamp() + ledger.instances[race_id].variables["seconds"]


def no_timer_fired_early_or_twice(ledger, found):
    for race in found.completed("race"):
        armed_at, due_at = race.started_at.timestamp(), due_time(ledger, found, race.id)
        timeouts, nudges = (found.times(race.id, each, "completed") for each in ("timeout", "nudge"))
        if len(timeouts) + len(found.times(race.id, "answered", "completed")) != 1 or len(nudges) > NUDGES:
            yield f"{race.id} timed out {len(timeouts)} times and was nudged {len(nudges)} times"
        if any(at < due_at for at in timeouts) or any(at < armed_at + n for n, at in enumerate(nudges, 1)):
            yield f"a timer of {race.id} fired early"


def time_decided_every_race(ledger, found):
    for race in found.completed("race"):
        answer, due_at = ledger.messages[f"{race.id}/1"], due_time(ledger, found, race.id)
        if found.times(race.id, "timeout", "completed"):
            if answer.returned_at < due_at:
                yield f"{answer.id} lost, though it was accepted {due_at - answer.returned_at:.3f} s before the timer"
        elif answer.sent_at > due_at:
            yield f"{answer.id} won, though it was sent {answer.sent_at - due_at:.3f} s after the timer"


def each_signal_woke_those_who_waited(ledger, found):
    for listener in found.completed("listener"):
        if listener.variables["heard"] == listener.variables["heard_again"]:
            yield f"{listener.id} heard {listener.variables['heard']} twice"
        # However late workers are, it waits from its start's acceptance, and then from that of the first signal.
        opened_from = opened_by = listener.started_at.timestamp()
        for turn in ("heard", "heard_again"):
            heard = ledger.signals.get(listener.variables[turn])
            if heard is None or heard.returned_at < opened_from:
                yield f"{listener.id} heard {listener.variables[turn]}, which was not sent while it waited"
                break
            if missed := [each.id for each in ledger.signals.values() if opened_by < each.sent_at < heard.sent_at]:
                yield f"{listener.id} missed {missed[0]}"
            opened_from, opened_by = heard.sent_at, heard.returned_at


def each_jobs_result_counted_once(ledger, found):
    began = _grouped(found.attempts, lambda each: each.instance_id)
    for instance_id, attempts in began.items():
        if len({each.number for each in attempts}) != len(attempts):
            yield f"an attempt of {instance_id}'s job ran twice"
        if len({each.idempotency_key for each in attempts}) != 1:
            yield f"{instance_id}'s job changed its idempotency key"
    for process_id, element_id in (("order", "work"), ("chore", "work_alone")):
        for instance in found.completed(process_id):
            counted = instance.variables.get("worked_for"), instance.variables.get("attempt")
            latest = max((each.number for each in began[instance.id]), default=0)
            if counted != (instance.id, latest):
                yield f"{instance.id} counted the result of attempt {counted[1]}, though attempt {latest} had begun"
            if (times := len(found.times(instance.id, element_id, "completed"))) != 1:
                yield f"{instance.id}'s job completed {times} times"


def no_waiter_sits_beside_its_message(ledger, found):
    waiting = {(each.instance_id, each.name, each.key) for each in found.waiters if each.kind == "message"}
    for message in found.messages:
        sent = ledger.messages.get(message.id)
        if sent and message.state == "held" and (sent.instance_id, sent.name, sent.key) in waiting:
            yield f"{sent.id} is held while {sent.instance_id} waits for it"


def each_migration_took_effect(ledger, found):
    for instance_id, versions in ledger.migrations.items():
        if (version := found.instances[instance_id].version) not in versions:
            yield f"{instance_id} ended on version {version}, after a migration to {versions[0]}"


def each_batch_counted_each_instance_once(ledger, found):
    for batch_id in ledger.batches:
        batch = found.batches.get(batch_id)
        if batch is None or batch.state != "done" or batch.succeeded + batch.failed != batch.total:
            yield f"{batch_id} is {batch}"
    for process_id in ("listener", "offer"):
        histories = (found.histories[each.id] for each in found.instances.values() if each.process_id == process_id)
        migrated = sum(
            each.event == "migrated" and each.element_id == process_id for all_ in histories for each in all_
        )
        counted = sum(each.succeeded for each in found.batches.values() if each.filters["process_id"] == process_id)
        if migrated > counted:
            yield f"{process_id} was migrated {migrated} times, and its batches counted {counted}"


def suspended_instances_stood_still(ledger, found):
    for each in ledger.suspensions:
        if ended := each.first - each.last:
            yield f"{len(ended)} waits of {each.instance_id} ended while it was suspended"


CHECKS = (
    every_instance_ended,
    every_message_has_one_fate,
    no_payload_reached_another_track,
    equal_keys_kept_their_order,
    different_names_kept_their_order,
    no_timer_fired_early_or_twice,
    time_decided_every_race,
    each_signal_woke_those_who_waited,
    each_jobs_result_counted_once,
    no_waiter_sits_beside_its_message,
    each_migration_took_effect,
    each_batch_counted_each_instance_once,
    suspended_instances_stood_still,
)


def violations(ledger, found):
    """By the name of the check, for those that have any."""
    return {check.__name__: sentences for check in CHECKS if (sentences := list(check(ledger, found)))}
