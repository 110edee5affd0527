"""DMN files that import others."""

import pytest

from orchestrator import ModelError, check
from orchestrator.builder import Process
from tests.unit.dmn.models import decision, definitions, literal, tag
from tests.unit.dmn.test_types import TYPES, input_data, reads, service


def importing(name, namespace, **attributes):
    return tag(
        "import",
        name=name,
        namespace=namespace,
        importType="https://www.omg.org/spec/DMN/20191111/MODEL/",
        **attributes,
    )


def needs(kind, href):
    return tag(
        "informationRequirement" if kind == "Decision" else "knowledgeRequirement", tag(f"required{kind}", href=href)
    )


def library(factor):
    logic = tag(
        "encapsulatedLogic", tag("formalParameter", name="p", typeRef="Person"), literal(f"p.born.year * {factor}")
    )
    return definitions(
        TYPES, tag("businessKnowledgeModel", logic, id="score", name="Score of person"), namespace="urn:lib"
    )


def main(**attributes):
    logic = decision(
        "d", reads("who"), needs("Knowledge", "urn:lib#score"), literal("Common rules.Score of person(who)")
    )
    parts = importing("Common rules", "urn:lib", **attributes), logic, input_data("who", "Common rules.Person")
    return definitions(*parts, service("s", "d", data=["who"]), namespace="urn:main")


def decided(box, decision_id, **variables):
    process = Process(f"ask_{decision_id}")
    process.decide(decision_id, into="answer")
    box.deploy(process.to_bpmn())
    return box.instance(box.start(process.id, variables)).variables["answer"]


def test_an_import_is_compiled_in_and_a_change_to_it_makes_a_version(box, tmp_path):
    (file := tmp_path / "main.dmn").write_bytes(main())
    for factor in (1, 2):
        (shared := tmp_path / "any name.dmn").write_bytes(library(factor))
        assert box.deploy(shared).decisions == ()
        assert [(each.version, each.changed) for each in box.deploy(file).decisions] == [(factor, True)] * 2
        assert not box.deploy(file).decisions[0].changed
        shared.unlink()
        assert [decided(box, each, who={"born": "2000-01-01"}) for each in "ds"] == [2000 * factor] * 2


def test_imported_input_data_is_read_under_its_import_or_by_its_own_name(lite, tmp_path):
    year = decision("year", reads("day"), literal("day.year"), name="The year")
    (tmp_path / "c.dmn").write_bytes(definitions(year, input_data("day", "date"), namespace="urn:c"))
    for name in "ab":
        passed = decision("passed", needs("Decision", "urn:c#year"), literal("c.The year"))
        (tmp_path / f"{name}.dmn").write_bytes(definitions(importing("c", "urn:c"), passed, namespace=f"urn:{name}"))
    both = decision(
        "d", needs("Decision", "urn:a#passed"), needs("Decision", "urn:b#passed"), literal("[a.passed, passed]")
    )
    (tmp_path / "main.dmn").write_bytes(definitions(importing("a", "urn:a"), importing("", "urn:b"), both))
    lite.deploy(tmp_path / "main.dmn")
    assert decided(lite, "d", day="2000-01-01", a={"c": {"day": "2001-01-01"}}) == [2001, 2000]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({}, 'no DMN file beside this one has the namespace "urn:lib"'),
        ({"a.dmn": b"<definitions"}, "Mend what cannot be read"),
        ({"a.dmn": library(1), "b.dmn": library(2)}, "a.dmn and b.dmn have its namespace"),
        ({"a.dmn": library("(")}, "a.dmn:"),
    ],
)
def test_an_import_that_cannot_be_used_stops_the_deployment(lite, tmp_path, files, reason):
    for name, content in (files | {"main.dmn": main()}).items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError) as raised:
        lite.deploy(tmp_path / "main.dmn")
    assert reason in str(raised.value)


def test_a_location_is_followed_and_bytes_import_nothing(tmp_path):
    (tmp_path / "more rules").mkdir()
    (tmp_path / "more rules" / "lib.dmn").write_bytes(library(1))
    (file := tmp_path / "main.dmn").write_bytes(main(locationURI="more%20rules/lib.dmn"))
    assert check(file).problems == ()
    assert "Deploy it by its path" in check(file.read_bytes()).problems[0].message


def test_files_that_import_each_other_are_refused(tmp_path):
    for own, other in ("ab", "ba"):
        logic = decision(own, needs("Decision", f"urn:{other}#{other}"), literal("1"))
        (tmp_path / f"{own}.dmn").write_bytes(
            definitions(importing(other, f"urn:{other}"), logic, namespace=f"urn:{own}")
        )
    assert any(
        "import each other" in each.message and each.severity == "error" for each in check(tmp_path / "a.dmn").problems
    )
