"""A model file as a safe XML tree: bounded in size and depth, without entities, and with nothing fetched."""

import codecs
import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from lxml import etree

from orchestrator.errors import ModelError, Problem
from orchestrator.settings import Limits

Element = etree._Element

_DECLARATION = re.compile(rb"\A(\xef\xbb\xbf)*(\s*)(<\?xml\s[^>]*\?>)")
_ENCODING_NAME = re.compile(rb"""(encoding\s*=\s*["'])([\w.:-]+)""")
# Shift_JIS proper has no backslash. Files that declare it are written in Windows' variant, which has one.
_LXML_NAMES = {"mac-roman": "macintosh", "shift_jis": "cp932"}
_DTD_DECLARATION = re.compile(rb"<!(ENTITY|ATTLIST)")
# The XML levels that a scope at the greatest depth may still use for its own elements and their extensions.
_LEVELS_BESIDE_SCOPES = 100


@dataclass(frozen=True, slots=True)
class Document:
    """`digest` is equal for files that differ only in encoding, line ends, indentation, prefixes or comments."""

    root: Element
    content: bytes = field(repr=False)
    file: str | None
    digest: str


def load(source: str | os.PathLike[str] | bytes, limits: Limits) -> Document:
    """Parse a path or the bytes of a file, or raise `ModelError` with one line that says what is wrong and where."""
    return parse(*read_source(source, limits), limits)


def read_source(source: str | os.PathLike[str] | bytes, limits: Limits) -> tuple[bytes, str | None]:
    """The content, and the name of its file if it has one."""
    if isinstance(source, bytes | bytearray | memoryview):
        file, content = None, bytes(source)
    elif isinstance(source, str | os.PathLike):
        file = os.fsdecode(source)
        content = _read(file, limits)
    else:
        raise ModelError(f"A model is a path or bytes, not {type(source).__name__}.")
    if len(content) > limits.max_model_bytes:
        refuse(file, 1, f"The file has more bytes than {limits.describe('max_model_bytes')}. Split the model.")
    return content, file


def parse(content: bytes, file: str | None, limits: Limits) -> Document:
    root = _parse(_repaired(content), file, limits)
    return Document(root, content, file, _digest(root, file, limits))


def refuse(file: str | None, line: int, message: str) -> NoReturn:
    """Refuse a file as a whole."""
    problem = Problem("error", None, line, message, file)
    raise ModelError(str(problem), [problem]) from None


def _read(file: str, limits: Limits) -> bytes:
    if file.lstrip("\ufeff \t\r\n").startswith("<"):
        raise ModelError("Text is taken as a path. Pass the XML itself as bytes: text.encode().")
    try:
        with Path(file).open("rb") as stream:
            return stream.read(limits.max_model_bytes + 1)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise ModelError(f"{file}: The file cannot be read: {reason}.") from None


def _repaired(content: bytes) -> bytes:
    """Correct what tools commonly write but lxml would refuse or miscount. lxml does the decoding."""
    if found := _DECLARATION.match(content):
        mark, space, declaration = found.groups(b"")
        declaration = _ENCODING_NAME.sub(lambda each: each[1] + _lxml_name(each[2].decode()).encode(), declaration)
        content = mark + declaration + space + content[found.end() :]  # XML allows no space before the declaration.
    # lxml counts only LF as a line. In UTF-16, which always has NUL bytes, this byte may be half of a character.
    return content if b"\0" in content else content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _lxml_name(encoding: str) -> str:
    """Python and Java write names that lxml does not know, such as latin-1 and ms932."""
    with suppress(LookupError):
        encoding = codecs.lookup(encoding).name
    # .NET declares UTF-16 in text that is then saved as UTF-8. Real UTF-16 does not match `_DECLARATION`.
    if encoding.lower().startswith(("utf-8", "utf-16", "utf-32", "unicode")):
        return "utf-8"
    return _LXML_NAMES.get(encoding, encoding.replace("_", "-"))


def _parse(content: bytes, file: str | None, limits: Limits) -> Element:
    if not content.removeprefix(codecs.BOM_UTF8).strip():
        refuse(file, 1, "The file is empty.")
    # Recovery is only for namespace names that are not URIs, which some tools write. It comes second, since it would
    # also read on past a broken prolog, and expand the entities of a DOCTYPE behind that.
    for recover in (False, True):
        if (root := _tree_of(content, file, limits, recover=recover)) is not None:
            if (dtd := root.getroottree().docinfo.internalDTD) is not None:
                if dtd.entities():  # type: ignore[attr-defined]  # The stubs lack it.
                    _refuse_dtd(content, file, "entities")
                if b"<!ATTLIST" in content.replace(b"\0", b""):  # lxml lists them only for declared elements.
                    _refuse_dtd(content, file, "attribute defaults")
            return root
    refuse(file, 1, "The file is not XML.")


def _tree_of(content: bytes, file: str | None, limits: Limits, *, recover: bool) -> Element | None:
    parser = etree.XMLParser(
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        huge_tree=True,
        remove_comments=True,
        remove_pis=True,
        recover=recover,
    )
    root: Element | None
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError:
        root = None
    for fault in parser.error_log:
        if "Excessive depth" in fault.message:
            _refuse_depth(file, fault.line, limits)
        if "entity amplification" in fault.message or fault.type_name == "ERR_ENTITY_LOOP":
            _refuse_dtd(content, file, "entities")
        if fault.type_name == "ERR_UNSUPPORTED_ENCODING":
            refuse(file, 1, f'The encoding "{fault.message.split()[-1]}" is unknown. Save the file as UTF-8.')
        if fault.type_name == "ERR_INVALID_ENCODING":
            reason = "The file is not valid UTF-8 text, or not in the encoding that it declares."
            refuse(file, max(fault.line, 1), f"{reason} Save it as UTF-8, or declare its encoding.")
        is_fault = fault.level_name != "WARNING" or fault.type_name == "WAR_UNDECLARED_ENTITY"
        if is_fault and fault.type_name != "WAR_NS_URI":
            reason = " ".join(fault.message.split())[:200].rstrip(".")
            refuse(file, max(fault.line, 1), f"The file is not well-formed XML: {reason}.")
    return root


def _digest(root: Element, file: str | None, limits: Limits) -> str:
    """Hash the canonical form of the tree, and bound its depth on the way.

    Canonical XML proper is of no use here: it refuses the relative namespace names that real files have.
    """
    digest = hashlib.sha256()
    depth = 0
    for event, element in etree.iterwalk(root, events=("start", "end")):
        if event == "start":
            depth += 1
            if depth > limits.max_depth + _LEVELS_BESIDE_SCOPES:
                _refuse_depth(file, line_of(element), limits)
            attributes = (f"{name!s}\0{value!s}" for name, value in sorted(element.items()))
            parts = ["<", str(element.tag), *attributes, ">", _significant(element.text)]
        else:
            depth -= 1
            parts = ["/", _significant(element.tail)]
        digest.update("\0".join([*parts, ""]).encode())
    return digest.hexdigest()


def split_name(name: object) -> tuple[str, str]:
    """The namespace and the local part of an element's or attribute's name."""
    namespace, _, local = str(name).rpartition("}")
    return namespace[1:], local


def line_of(element: Element) -> int:
    line = element.sourceline
    return line if isinstance(line, int) else 1


def _significant(text: str | None) -> str:
    return text if text and not text.isspace() else ""


def _refuse_dtd(content: bytes, file: str | None, declared: str) -> NoReturn:
    found = _DTD_DECLARATION.search(content)  # lxml keeps no line for a declaration.
    line = content.count(b"\n", 0, found.start()) + 1 if found else 1
    refuse(file, line, f"The file declares {declared}, which a model may not. Remove its DOCTYPE.")


def _refuse_depth(file: str | None, line: int, limits: Limits) -> NoReturn:
    refuse(file, line, f"Elements are nested deeper than {limits.describe('max_depth')}. Flatten the model.")
