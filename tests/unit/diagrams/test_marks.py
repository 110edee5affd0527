from lxml import etree

from orchestrator.diagrams import Marks, draw
from tests.unit.diagrams.pictures import SVG, flows, groups, lines, model, plane, shape

TASKS = '<task id="a"/><task id="b"/><task id="z"/>'


def path_of(content, visited, **counts):
    drawn = groups(model(content), marks=Marks(visited.split(), **counts))
    return {id for id, group in drawn.items() if "-" in id and "bpmn-visited" in group.get("class")}


def badges(source, marks):
    svg = etree.fromstring(draw(source, marks=marks))
    return [(each.get("data-count-of"), *lines(each)) for each in svg.iterfind(".//*[@data-count-of]")]


def test_the_branch_that_was_taken_is_on_the_path():
    content = f'<exclusiveGateway id="x"/>{TASKS}{flows("x a z", "x b z")}'
    assert path_of(content, "x b z") == {"x-b", "b-z"}


def test_a_shortcut_between_visited_nodes_is_not_guessed():
    content = f'<exclusiveGateway id="x"/>{TASKS}{flows("x a z", "x z")}'
    assert path_of(content, "x a z") == {"x-a", "a-z"}
    assert path_of(content, "x z") == {"x-z"}


def test_a_branch_that_still_waits_has_not_reached_the_join():
    content = f'<parallelGateway id="x"/>{TASKS}{flows("x a z", "x b z")}'
    assert path_of(content, "x a b z", waiting={"b": 1, "z": 1}) == {"x-a", "x-b", "a-z"}


def test_an_interrupted_activity_has_not_taken_its_own_flow():
    content = f'{TASKS}<boundaryEvent id="t" attachedToRef="a"/>{flows("a z", "t b z")}'
    assert path_of(content, "a t b z") == {"t-b", "b-z"}


def test_counts_are_shown_as_badges_and_in_titles():
    marks = Marks(["z", "unknown"], waiting={"a": 1200, "b": 1, "z": 0}, incidents={"b": 2, "unknown": 1})
    drawn = groups(model(TASKS), marks=marks)
    assert {id: (group.get("class").split()[-1], group.findtext(f"{SVG}title")) for id, group in drawn.items()} == {
        "a": ("bpmn-waiting", "Task: a, 1,200 waiters"),
        "b": ("bpmn-incident", "Task: b, 1 waiter, 2 incidents"),
        "z": ("bpmn-visited", "Task: z, visited"),
    }
    assert badges(model(TASKS), marks) == [("a", "1,200"), ("b", "! 2"), ("b", "1")]


def test_a_collapsed_sub_process_counts_what_it_hides():
    source = model(f'<subProcess id="s">{TASKS}</subProcess>', planes=plane("p", shape("s")))
    assert badges(source, Marks(waiting={"a": 2, "b": 3})) == [("s", "5")]
