import codecs

import pytest
from lxml import etree

from orchestrator.bpmn.document import load
from orchestrator.errors import ModelError
from orchestrator.settings import Limits

LIMITS = Limits()
TEXT = '<?xml version="1.0" encoding="UTF-8"?>\n<a>\n  <b name="Größe">one\ntwo</b>\n</a>\n'
SAVED_AS = {
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "CR": TEXT.replace("\n", "\r").encode(),
    "UTF-8 with BOM": TEXT.encode("utf-8-sig"),
    "UTF-16 still declared UTF-8": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + TEXT.replace("UTF-8", "UTF-16").encode("utf-16-be"),
    "UTF-16 without BOM": TEXT.encode("utf-16-le"),
    "UTF-32": TEXT.encode("utf-32"),
    "UTF-8 still declared UTF-16": TEXT.replace("UTF-8", "utf-16").encode(),
    "Windows-1252": TEXT.replace("UTF-8", "windows-1252").encode("cp1252"),
    "Python's name for Latin-1": TEXT.replace("UTF-8", "latin-1").encode("latin-1"),
    "Java's name for Latin-1": TEXT.replace("UTF-8", "ISO8859_1").encode("latin-1"),
    "Mac OS Roman": TEXT.replace("UTF-8", "MacRoman").encode("mac-roman"),
    "indented declaration": b"  " + TEXT.encode(),
    "two BOMs": codecs.BOM_UTF8 + TEXT.encode("utf-8-sig"),
    "UTF-8 with BOM still declared Windows-1252": TEXT.replace("UTF-8", "windows-1252").encode("utf-8-sig"),
    "tabs and a comment": TEXT.replace("  ", "\t").replace("one", "o<!-- note -->ne").encode(),
}
NESTED_ENTITIES = "".join(f'<!ENTITY e{level + 1} "' + f"&e{level};" * 10 + '">' for level in range(7))


def refusal(source, limits=LIMITS):
    with pytest.raises(ModelError) as caught:
        load(source, limits)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("way", SAVED_AS)
def test_how_a_file_was_saved_changes_neither_content_nor_lines_nor_digest(way):
    document = load(SAVED_AS[way], LIMITS)
    [element] = document.root
    assert (element.get("name"), element.text, element.sourceline) == ("Größe", "one\ntwo", 3)
    assert document.digest == load(TEXT.encode(), LIMITS).digest
    assert document.content == SAVED_AS[way]


@pytest.mark.parametrize("encoding", ["Shift_JIS", "ms932", "EUC-JP"])
def test_a_japanese_file_keeps_its_backslashes(encoding):
    content = f'<?xml version="1.0" encoding="{encoding}"?><a>注文\\n</a>'.encode(encoding)
    assert load(content, LIMITS).root.text == "注文\\n"


def test_the_digest_tells_contents_apart():
    texts = ["<a/>", "<b/>", '<a x="1"/>', '<a x="2"/>', "<a>1</a>", "<a><b/><c/></a>", "<a><b><c/></b></a>"]
    assert len({load(text.encode(), LIMITS).digest for text in texts}) == len(texts)


def test_a_fault_is_reported_with_file_and_line(tmp_path):
    path = tmp_path / "order.bpmn"
    path.write_text("<a>\n<b>\n</a>")
    assert refusal(path).startswith(f"{path}:3: The file is not well-formed XML")


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (b" \n", "empty"),
        (b'{"a": 1}', "not well-formed"),
        (b"<a><x:b/></a>", "prefix x"),
        (b"<a>\n\xe4</a>", "line 2: The file is not valid UTF-8"),
        (b'<?xml version="1.0" encoding="klingon"?><a/>', "klingon"),
        (b'<?xml version="1.0" encoding="hex"?><a/>', "hex"),
        (b'<!-- c --><!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', "declares entities"),
        ('<!DOCTYPE a [<!ENTITY % e "x">]><a/>'.encode("utf-16"), "declares entities"),
        (b'<!DOCTYPE a [\n<!ATTLIST a b CDATA "x">]><a/>', "line 2: The file declares attribute defaults"),
        (b'<!DOCTYPE a [<!ENTITY e "&e;">]><a b="&e;"/>', "declares entities"),
        (f'<!DOCTYPE a [<!ENTITY e0 "text">{NESTED_ENTITIES}]><a b="&e7;"/>'.encode(), "declares entities"),
        (b"<a>" * 300 + b"</a>" * 300, "ORCHESTRATOR_MAX_DEPTH"),
        (b"<a>" * 100_000, "ORCHESTRATOR_MAX_DEPTH"),
        ("<a/>", "as bytes"),
        ("missing.bpmn", "missing.bpmn: The file cannot be read"),
        (None, "a path or bytes"),
    ],
    ids=lambda argument: argument if isinstance(argument, str) else "",
)
def test_what_cannot_be_loaded_is_refused_with_the_reason(source, reason):
    assert reason in refusal(source)


@pytest.mark.parametrize("prolog", ['<?xml version="1.0">', "<? "])
def test_entities_behind_a_broken_prolog_never_reach_a_tree(monkeypatch, prolog):
    trees, parse = [], etree.fromstring
    monkeypatch.setattr(etree, "fromstring", lambda *arguments: trees.append(parse(*arguments)))
    assert "not well-formed" in refusal(f'{prolog}<!DOCTYPE a [<!ENTITY e "x">]><a b="&e;"/>'.encode())
    assert trees == []


def test_an_external_definition_is_not_fetched(tmp_path):
    (tmp_path / "outside.dtd").write_text('<!ENTITY e "fetched">')
    assert "'e' not defined" in refusal(f'<!DOCTYPE a SYSTEM "{tmp_path}/outside.dtd"><a b="&e;"/>'.encode())


def test_a_file_past_the_size_limit_is_refused_by_the_limit_s_name(tmp_path):
    path = tmp_path / "big.bpmn"
    path.write_bytes(b"<a>12345</a>")
    assert load(path, Limits(max_model_bytes=12)).file == str(path)
    assert "11 (ORCHESTRATOR_MAX_MODEL_BYTES)" in refusal(path, Limits(max_model_bytes=11))


def test_a_namespace_that_is_no_uri_is_tolerated():
    assert load(b'<a xmlns:x="my tool" xmlns:y="relative"><x:b/></a>', LIMITS).root.tag == "a"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("declaration", ['<!ENTITY e "x">', '<!ENTITY % e "x">', '<!ATTLIST a b CDATA "x">'])
def test_a_doctype_is_judged_even_if_it_names_another_root(declaration, encoding):
    with pytest.raises(ModelError, match="Remove its DOCTYPE"):
        load(f"<!DOCTYPE other [{declaration}]><a/>".encode(encoding), Limits())
