"""Deploying forms, and what they let `complete` and `start` write."""

from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from orchestrator import InvalidForm, ModelError, check
from orchestrator.builder import Process
from orchestrator.testing import Sandbox
from tests.behaviour.people.models import field, form_file, opened, task_with, with_form
from tests.conftest import NOW
from tests.support.drawing import bpmn, node, process, row, xml

REQUIRED = {"required": True}
OPTIONS = [{"label": "A", "value": "a"}, {"label": "B", "value": "b"}]


@pytest.fixture(scope="module")
def desk():
    with Sandbox(now=NOW) as sandbox:
        yield sandbox


def refusal(sandbox, task, answers):
    with pytest.raises(InvalidForm) as refused:
        sandbox.complete(task.id, answers)
    return refused.value.fields


def completed(sandbox, task, answers):
    sandbox.complete(task.id, answers)
    return sandbox.instance(task.instance_id).variables


@pytest.mark.parametrize(
    ("component", "wrong", "reason", "right", "stored"),
    [
        (field("textfield", "x", REQUIRED), " ", "required", "a", "a"),
        (field("textfield", "x"), {"a": 1}, "must be text", 7, "7"),
        (field("textarea", "x", {"minLength": 2}), "a", "at least 2 characters", "ab", "ab"),
        (field("textfield", "x", {"maxLength": "=limit"}), "abcd", "at most 3", "abc", "abc"),
        (field("textfield", "x", {"pattern": "^A", "patternErrorMessage": "Use A"}), "b", "Use A", "Ab", "Ab"),
        (field("textfield", "x", {"validationType": "email"}), "a@b", "email", "a@b.c", "a@b.c"),
        (field("textfield", "x", {"validationType": "phone"}), "123", "phone", "+44 20 7946", "+44 20 7946"),
        (field("number", "x", {"min": 0}), -1, "at least 0", 0, 0),
        (field("number", "x", {"max": "=limit"}), 3.5, "at most 3", "2.5", 2.5),
        (field("number", "x", REQUIRED), True, "a number", 0, 0),
        (field("number", "x", decimalDigits=2, serializeToString=True), 0.125, "2 decimal", 0.1, "0.1"),
        (field("number", "x", increment="0.25"), 0.3, "multiple of 0.25", 0.75, 0.75),
        (field("checkbox", "x", REQUIRED), False, "Tick", True, True),
        (field("checkbox", "x"), "false", "true or false", None, False),
        (field("radio", "x", values=OPTIONS), "c", "one of the options", "a", "a"),
        (field("select", "x", valuesKey="sizes"), True, "one of the options", 1, 1),
        (field("taglist", "x", valuesExpression="=sizes"), [1, 3], "one of the options", [2], [2]),
        (field("checklist", "x", REQUIRED, values=OPTIONS), [], "required", ["a", "b"], ["a", "b"]),
        (field("datetime", "x", subtype="date"), "2030-02-30", "a date", "2030-02-28", "2030-02-28"),
        (field("datetime", "x", disallowPassedDates=True), "2001-01-01", "past", "2999-01-01", "2999-01-01"),
        (field("datetime", "x", subtype="time", timeSerializingFormat="no_timezone"), 9, "time", "09:30", "09:30:00"),
        (
            field("datetime", "x", subtype="datetime"),
            "2030-01-01",
            "and a time",
            "2030-01-01T09:00+01:00",
            "2030-01-01T08:00:00Z",
        ),
    ],
)
def test_a_field_refuses_a_wrong_value_and_stores_a_right_one(desk, component, wrong, reason, right, stored):
    task = task_with(desk, component, variables={"limit": 3, "sizes": [1, 2]})
    assert reason in refusal(desk, task, {"x": wrong})["x"]
    assert completed(desk, task, {"x": right})["x"] == stored


def test_only_the_open_fields_of_the_form_are_written(box):
    variables = {"amount": 900, "customer": {"id": 7, "name": "old"}, "stage": "a"}
    task = task_with(
        box,
        field("number", "amount", readonly=True),
        field("textfield", "stage", disabled=True),
        field("textfield", "why", REQUIRED, hide="=amount < 500"),
        field("textfield", "secret", REQUIRED, hide="=amount > 500"),
        field("textfield", "currency", defaultValue="EUR"),
        field("textfield", "unanswered"),
        {"type": "group", "path": "customer", "components": [field("textfield", "name")]},
        field("expression", "twice", expression="=amount * 2"),
        variables=variables,
    )
    assert refusal(box, task, {"amount": 1}) == {"why": "This is required."}
    assert box.instance(task.instance_id).variables == variables
    answers = {"amount": 1, "stage": "b", "why": "so", "secret": "s", "admin": True, "twice": 0}
    written = {"why": "so", "currency": "EUR", "twice": 1800, "customer": {"id": 7, "name": "new"}}
    assert completed(box, task, answers | {"customer": {"id": 8, "name": "new"}}) == variables | written


def test_a_hidden_answer_cannot_hide_another_field(desk):
    task = task_with(desk, field("checkbox", "exempt", hide="=true"), field("number", "tax", REQUIRED, hide="=exempt"))
    assert list(refusal(desk, task, {"exempt": True})) == ["tax"]


def test_the_rows_of_a_list_are_checked_one_by_one_and_keep_what_the_form_cannot_change(desk):
    columns = [
        field("number", "price", readonly=True),
        field("number", "count", {"min": 1}),
        field("textfield", "why", REQUIRED, hide="=this.count != 10"),
        field("expression", "position", expression="=i[1]"),
    ]
    lines = [{"sku": "a", "price": 5, "count": 1}, {"sku": "b", "price": 7, "count": 1}]
    task = task_with(desk, {"type": "dynamiclist", "path": "lines", "components": columns}, variables={"lines": lines})
    assert list(refusal(desk, task, {"lines": [{"count": 0}, {"count": 10}]})) == ["lines[1].count", "lines[2].why"]
    assert list(refusal(desk, task, {"lines": [1]})) == ["lines"]
    answers = {"lines": [{"sku": "b", "count": 2}, {"sku": "a", "price": 0, "count": 3}]}
    expected = [{"sku": "b", "price": 7, "count": 2, "position": 1}, {"count": 3, "position": 2}]
    assert completed(desk, task, answers)["lines"] == expected


@pytest.mark.parametrize(
    ("binding", "asked"),
    [
        ({}, "third"),
        ({"bindingType": "deployment"}, "second"),
        ({"bindingType": "versionTag", "versionTag": "v1"}, "first"),
    ],
)
def test_a_task_keeps_the_form_that_its_binding_gave_it(sandbox, binding, asked):
    def version(key, **more):
        return sandbox.deploy(form_file(field("textfield", key, REQUIRED), **more))

    version("first", versionTag="v1")
    version("second")
    assert sandbox.deploy(with_form(**binding)).problems == ()
    version("third")
    task = opened(sandbox, "fill")
    assert [(each.id, each.version, each.changed) for each in version("fourth").forms] == [("details", 4, True)]
    assert list(refusal(sandbox, task, {})) == [asked]


def test_a_form_saved_in_another_way_is_no_new_version(sandbox, tmp_path):
    content = form_file(field("textfield", "größe"))
    sandbox.deploy(content)
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "a.form").write_bytes(content.decode().replace("\n", "\r\n").encode(encoding))
        assert not sandbox.deploy(tmp_path / "a.form").forms[0].changed


def test_what_cannot_be_shown_is_a_warning_and_what_cannot_be_read_an_error(sandbox):
    assert 'its form "details" is not deployed' in sandbox.deploy(with_form()).problems[0].message
    [problem] = sandbox.deploy(form_file({"type": "spacer"}, {"type": "filepicker", "id": "F1", "key": "cv"})).problems
    assert (problem.severity, problem.element_id, problem.line) == ("warning", "F1", 10)
    for content, cause in (
        (b'{"id": "a"', "not JSON"),
        (b'{"id": "a"}', "no components"),
        (b'{"components": []}', "needs an id"),
        (form_file(3), "list of objects"),
        (form_file({"type": "number"}), "has no key"),
        (form_file(field("number", "a", hide="=1 +")), "hide cannot be read"),
        (form_file(field("number", "a", {"min": "few"})), "min is not a number"),
        (form_file(field("textfield", "a", {"pattern": "("})), "regular expression"),
        (form_file(field("number", "a"), field("number", "a.b")), "inside this key"),
    ):
        with pytest.raises(ModelError, match=cause):
            sandbox.deploy(content)
    assert check(form_file()).forms == ("details",)


def test_camunda_7_forms_work(sandbox, tmp_path):
    def given(id, type, *content, default=None, **constraints):
        rules = [xml("camunda:constraint", name=name, config=value) for name, value in constraints.items()]
        return xml(
            "camunda:formField", xml("camunda:validation", rules), *content, id=id, type=type, defaultValue=default
        )

    data = xml(
        "camunda:formData",
        given("ok", "boolean", required=""),
        given("days", "long", default="${wanted}", max=5),
        given("kind", "enum", xml("camunda:value", id="paid", name="Paid"), default="paid"),
    )
    by_file = node("userTask", "second", camunda__formKey="camunda-forms:deployment:forms/leave.form")
    (tmp_path / "leave.form").write_bytes(form_file(field("number", "n", REQUIRED), id="Form_1"))
    sandbox.deploy(tmp_path / "leave.form")
    assert (
        sandbox.deploy(bpmn(process("leave", row(node("userTask", "ask", extensions=[data]), by_file)))).problems == ()
    )
    task = opened(sandbox, "leave", {"wanted": 9})
    assert list(refusal(sandbox, task, {})) == ["ok", "days"]
    assert completed(sandbox, task, {"ok": False, "days": 2}) == {"wanted": 9, "ok": False, "days": 2, "kind": "paid"}
    assert list(refusal(sandbox, next(sandbox.tasks()), {})) == ["n"]


class Size(Enum):
    SMALL = "s"
    LARGE = "l"


class Line(BaseModel):
    size: Size
    count: int = Field(1, ge=1)


class Order(BaseModel):
    approved: bool
    total: Decimal = Field(gt=0, title="={{Total}}")
    day: date | None = None
    at: datetime
    urgent: bool = False
    tags: list[Literal["a", "b"]] = []
    first: Line
    lines: list[Line] = Field(min_length=1)


def test_a_pydantic_model_is_a_form_whose_result_the_model_accepts(sandbox):
    built = Process("built")
    built.user_task("Check", form=Order, into="order")
    assert sandbox.deploy(built.to_bpmn()).problems == ()
    task = opened(sandbox, "built")
    wrong = refusal(sandbox, task, {"total": 0, "tags": ["c"], "lines": [], "first": {"count": 1.5}})
    assert list(wrong) == ["approved", "total", "at", "tags", "first.size", "first.count", "lines"]
    answers = {"approved": False, "total": 0.1, "at": NOW, "first": {"size": "s"}, "lines": [{"size": "l"}]}
    assert Order(**completed(sandbox, task, answers)["order"]) == Order(**answers)


def test_a_model_that_cannot_be_a_form_is_refused_at_its_line():
    class Loose(BaseModel):
        extras: dict[str, int]

    for form, cause in ((Loose, 'no field for the type of "extras"'), (Loose(extras={}), "class of a Pydantic model")):
        with pytest.raises(ModelError, match=rf"test_forms.py:\d+: .*{cause}"):
            Process("built").user_task("Check", form=form)


def test_a_start_form_checks_a_start(box):
    built = Process("built", start_form=Line)
    built.user_task("Check")
    box.deploy(built.to_bpmn())
    instance = box.start("built", {"size": "s", "customer": 7})
    assert box.instance(instance).variables == {"size": "s", "count": 1, "customer": 7}
    with pytest.raises(InvalidForm, match="size: This is required"):
        box.start("built")
    assert len(list(box.instances())) == 1


def test_a_draft_is_kept_unchecked_and_out_of_the_process(box):
    task = task_with(box, field("number", "n"))
    box.save_draft(task.id, {"n": "soon " * 200})
    assert (next(box.tasks()).draft, next(box.tasks()).variables) == ({"n": "soon " * 200}, {})
    assert completed(box, task, {}) == {}
