import random
from itertools import count

import pytest

from orchestrator.bpmn.checks import problems_of
from tests.unit.bpmn.sketches import extended, model_of, sketch, timer, warned

MESSAGES = f"""<message id="plain"/><message id="other"/>
    <message id="keyed">{extended('<zeebe:subscription correlationKey="=item"/>')}</message>"""
HOUR = timer("Duration", "PT1H")


def on(message):
    return f'<messageEventDefinition messageRef="{message}"/>'


def waits(*ids, message="plain"):
    return "".join(f'<intermediateCatchEvent id="{each}">{on(message)}</intermediateCatchEvent>' for each in ids)


def boundary(host, trigger=HOUR, interrupting="true", name="edge"):
    return (
        f'<boundaryEvent id="{name}" attachedToRef="{host}" cancelActivity="{interrupting}">{trigger}</boundaryEvent>'
    )


def scope(content, sequential=None):
    loop = f"""<multiInstanceLoopCharacteristics isSequential="{sequential}"><loopCardinality>2</loopCardinality>
        </multiInstanceLoopCharacteristics>"""
    return f'<subProcess id="inner">{loop if sequential else ""}{content}</subProcess>'


def handler(trigger, content, interrupting="true"):
    start = f'<startEvent id="trigger" isInterrupting="{interrupting}">{trigger}</startEvent>'
    return f'<subProcess id="handler" triggeredByEvent="true">{start}{content}</subProcess>'


def undoable(host):
    return f"""{boundary(host, "<compensateEventDefinition/>", name="undoable")}
        <task id="undo" isForCompensation="true"/><association sourceRef="undoable" targetRef="undo"/>"""


def compensate(attributes=""):
    return f'<endEvent id="throw"><compensateEventDefinition {attributes}/></endEvent>'


def assert_one_warning(body, element_id, reason):
    warnings = warned(body, MESSAGES)
    assert list(warnings) == [element_id]
    assert reason in warnings[element_id]


DEADLOCKS = {
    "choice into join": sketch("start>xor?>job1>and9>end xor?>job2>and9"),
    "inclusive split into join": sketch("start>or?>job1>and9>end or?>job2>and9"),
    "choice inside a branch": sketch("start>and1>job1>and9>end and1>xor?>job2>and9 xor?>job3>and9"),
    "a branch can end early": sketch("start>and1>job1>and9>end and1>xor?>and9 xor?>end2"),
    "a boundary event leaves a branch": sketch("start>and1>job1>and9>end and1>job2>and9 edge>end2") + boundary("job2"),
    "a loop returns to the join": sketch("start>and9>job>xor?>end xor?>and9"),
    "one flow gets two tracks": sketch("start>and1>job1>xor>and9>end and1>job2>xor and1>job3>and9"),
    "after an inclusive join": sketch("start>or1?>job1>or2>xor?>and9>end or1?>job2>or2 xor?>and9"),
}
SOUND = {
    "a boundary event rejoins its branch": sketch("start>and1>job1>and2>end and1>job2>xor>and2 edge>xor")
    + boundary("job2"),
    "a reminder ends by itself": sketch("start>and1>job1>and2>end and1>job2>and2 edge>end2")
    + boundary("job2", interrupting="false"),
    "a branch retries": sketch("start>and1>job1>and2>end and1>xor1>job2>xor2?>and2 xor2?>xor1"),
    "a branch ends the scope": sketch("start>and1>job1>and2>stop1 and1>xor?>and2 xor?>fail"),
    "unstructured forks": sketch("start>and1>job1>and2>and3>end and1>job2>and4>and2 and4>job3>and3 and1>and3"),
    "conditions on a task's flows": sketch("start>and1>job1?>job2>xor>and2>end job1?>job3>xor and1>and2"),
    "a counting loop": sketch("start>task>xor?>task xor>end"),
    "a loop that a deadline ends": sketch("start>inner>end edge>end")
    + scope(sketch("start1>job>job"))
    + boundary("inner"),
    "one catch after another": sketch("start>a>b>end") + waits("a", "b"),
    "catches on alternative paths": sketch("start>xor?>a>end xor?>b>end") + waits("a", "b"),
    "a catch after the join": sketch("start>and1>a>and2>b>end and1>job>and2") + waits("a", "b"),
    "keyed catches side by side": sketch("start>and>a and>b") + waits("a", "b", message="keyed"),
    "a keyed catch in a fan-out": scope(waits("a", message="keyed"), sequential="false"),
    "a keyless catch in a sequence": scope(waits("a"), sequential="true"),
    "a guard and a wait inside": scope(waits("a")) + boundary("inner", on("plain")) + handler(on("plain"), ""),
    "a start and a later catch": f'<startEvent id="s">{on("plain")}</startEvent>' + waits("a") + sketch("s>a"),
    "a flat saga": sketch("start>job1>job2>end edge>throw") + undoable("job1") + boundary("job2") + compensate(),
    "a link": """<intermediateThrowEvent id="jump"><linkEventDefinition name="A"/></intermediateThrowEvent>
        <intermediateCatchEvent id="land"><linkEventDefinition name="A"/></intermediateCatchEvent>"""
    + sketch("start>jump land>end"),
}
AMBIGUOUS = {
    "in a fan-out": scope(waits("a"), sequential="false"),
    "after a repeated trigger": sketch("job edge>a") + boundary("job", on("other"), "false") + waits("a"),
    "in a repeated handler": sketch("job") + handler(on("other"), waits("a") + sketch("trigger>a"), "false"),
}
RIVALS = {
    "on parallel branches": sketch("start>and>a and>job>b") + waits("a", "b"),
    "in a parallel sub-process": sketch("start>and>a and>inner") + waits("a") + scope(waits("b")),
    "arms of one gateway": sketch("start>race>a race>b") + waits("a", "b"),
    "on one boundary": sketch("job") + boundary("job", on("plain"), name="a") + boundary("job", on("plain"), name="b"),
    "beside a handler": waits("a") + handler(HOUR, waits("b") + sketch("trigger>b"), "false"),
}


@pytest.mark.parametrize("shape", DEADLOCKS)
def test_a_join_that_can_deadlock_is_pointed_out(shape):
    assert_one_warning(DEADLOCKS[shape], "and9", "can deadlock")


@pytest.mark.parametrize("shape", SOUND)
def test_a_sound_model_gets_no_warning(shape):
    assert warned(SOUND[shape], MESSAGES) == {}


@pytest.mark.parametrize("shape", AMBIGUOUS)
def test_a_keyless_catch_that_can_be_open_twice_is_pointed_out(shape):
    assert_one_warning(AMBIGUOUS[shape], "a", 'message "plain" without a key')


@pytest.mark.parametrize("shape", RIVALS)
def test_keyless_catches_that_can_be_open_together_name_each_other(shape):
    warnings = warned(RIVALS[shape], MESSAGES)
    assert (sorted(warnings), '"b"' in warnings["a"], '"a"' in warnings["b"]) == (["a", "b"], True, True)


@pytest.mark.parametrize(
    ("paths", "element_id", "reason"),
    [
        ("start>task1>task2>task1", "task1", "runaway_loop"),
        ("start>task>and>task and>end", "task", "runaway_loop"),
        ("start>job1>job2>job1", "job1", "without an exit"),
        ("start>end job1>job2>end", "job1", "never runs"),
        ("start>end job1>job2>job1", "job1", "never runs"),
        ("start>xor>end1 xor?>end2", "xor", "never taken"),
    ],
)
def test_paths_without_an_end_or_a_beginning_are_pointed_out_once(paths, element_id, reason):
    assert_one_warning(sketch(paths), element_id, reason)


@pytest.mark.parametrize("interruption", ["boundary", "handler"])
def test_compensation_that_would_skip_an_interrupted_scope_is_pointed_out(interruption):
    def body(attributes):
        work = scope(sketch("job1>job2") + undoable("job1"))
        if interruption == "boundary":
            return work + boundary("inner") + compensate(attributes) + sketch("edge>throw")
        return work + handler(HOUR, compensate(attributes) + sketch("trigger>throw"))

    assert_one_warning(body(""), "throw", "includeInterrupted")
    assert warned(body('orch:includeInterrupted="true"')) == {}


@pytest.mark.parametrize(
    "body",
    [
        sketch("job>throw") + compensate(),
        sketch("job1>job2>throw") + undoable("job1") + compensate('activityRef="job2"'),
        sketch("inner>throw") + scope(sketch("job") + undoable("job")) + compensate('activityRef="job"'),
    ],
    ids=["no handlers", "none on the activity", "another scope"],
)
def test_compensation_that_undoes_nothing_is_pointed_out(body):
    assert_one_warning(body, "throw", "undoes nothing")


def test_the_reader_s_and_the_graph_s_problems_come_by_line():
    problems = problems_of(model_of(sketch("start>end job") + '\n<callActivity id="call"/>\n' + sketch("task")))
    assert [problem.element_id for problem in problems] == ["job", "call", "call", "task"]


def sound_block(chance, numbers, paths, depth):
    """Add a random well-nested block to `paths`, and give its first and last node."""
    kind = chance.choice(["and", "xor", "or", "loop", "abort", "sequence"]) if depth else "job"
    if kind == "job":
        return (f"job{next(numbers)}",) * 2
    (a, a_end), (b, b_end) = (sound_block(chance, numbers, paths, chance.randrange(depth)) for _ in range(2))
    if kind == "sequence":
        paths.append(f"{a_end}>{b}")
        return a, b_end
    first, last = (f"{kind if kind in ('and', 'or') else 'xor'}{next(numbers)}" for _ in range(2))
    if kind == "loop":
        paths += [
            f"{first}>{a}",
            f"{a_end}>{last}?>{b}",
            f"{b_end}>{first}",
            f"{last}?>{(last := f'job{next(numbers)}')}",
        ]
    elif kind == "abort":
        paths += [f"{first}?>{a}", f"{a_end}>{last}", f"{first}?>{b}", f"{b_end}>fail{next(numbers)}"]
    else:
        split = first if kind == "and" else f"{first}?"
        paths += [f"{split}>{a}", f"{split}>{b}", f"{a_end}>{last}", f"{b_end}>{last}"]
    return first, last


@pytest.mark.parametrize("ending", ["end", "stop"])
def test_random_well_nested_models_get_no_warning(ending):
    chance = random.Random(1)
    for _ in range(100):
        paths = []
        first, last = sound_block(chance, count(), paths, depth=6)
        chance.shuffle(paths)
        assert warned(sketch(" ".join([f"start>{first}", *paths, f"{last}>{ending}"]))) == {}


def test_a_long_model_needs_no_deep_stack():
    blocks = " ".join(f"and{n}>job{n}>and{n + 1} and{n}>and{n + 1}" for n in range(1500))
    assert warned(sketch(f"start>and0 {blocks} and1500>end")) == {}
