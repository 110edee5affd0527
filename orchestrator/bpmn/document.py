"""A model file as a safe XML tree: bounded in size and depth, without entities, and with nothing fetched."""

import codecs
import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from lxml import etree

from orchestrator.errors import ModelError, Problem
from orchestrator.settings import Limits

Element = etree._Element

# UTF-32 comes first, because its little-endian marks begin with those of UTF-16.
_SIGNATURES = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
    (b"<\0\0\0", "utf-32-le"),
    (b"\0\0\0<", "utf-32-be"),
    (b"<\0", "utf-16-le"),
    (b"\0<", "utf-16-be"),
)
_NOT_CHARACTER_SETS = frozenset({"idna", "punycode", "raw-unicode-escape", "unicode-escape", "undefined"})
_DECLARED_ENCODING = re.compile(rb"\s*<\?xml\s[^>]*?encoding\s*=\s*[\"']([\w.:-]+)[\"']")
_DECLARATION = re.compile(r"\s*<\?xml\s[^>]*\?>")
_DOCTYPE = re.compile(r"(?:\s|<!--.*?-->|<\?.*?\?>)*+<!DOCTYPE", re.DOTALL)
_DTD_DECLARATION = re.compile(r"<!(ENTITY|ATTLIST)")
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
    if isinstance(source, bytes | bytearray | memoryview):
        file, content = None, bytes(source)
    elif isinstance(source, str | os.PathLike):
        file = os.fsdecode(source)
        content = _read(file, limits)
    else:
        raise ModelError(f"A model is a path or bytes, not {type(source).__name__}.")
    if len(content) > limits.max_model_bytes:
        refuse(file, 1, f"The file has more bytes than {limits.describe('max_model_bytes')}. Split the model.")
    root = _parse(_decode(content, file), file, limits)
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


def _encoding_of(content: bytes) -> str:
    # Editors change the encoding and leave the declaration as it was, so the bytes count for more.
    for signature, encoding in _SIGNATURES:
        if content.startswith(signature):
            return encoding
    declared = _DECLARED_ENCODING.match(content[:1024])
    encoding = declared[1].decode() if declared else "utf-8"
    return "utf-8" if re.match(r"utf-?(16|32)|unicode$", encoding, re.IGNORECASE) else encoding


def _decode(content: bytes, file: str | None) -> str:
    encoding = _encoding_of(content)
    try:
        if codecs.lookup(encoding).name in _NOT_CHARACTER_SETS:
            raise LookupError(encoding)
        text = content.decode(encoding)
    except LookupError:
        refuse(file, 1, f'The encoding "{encoding}" is unknown. Save the file as UTF-8.')
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        refuse(file, line, f"The file is not valid {encoding.upper()} text. Save it as UTF-8, or declare its encoding.")
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if declaration := _DECLARATION.match(text):
        text = "\n" * declaration[0].count("\n") + text[declaration.end() :]
    return text


def _parse(text: str, file: str | None, limits: Limits) -> Element:
    if not text.strip():
        refuse(file, 1, "The file is empty.")
    if (doctype := _DOCTYPE.match(text)) and (declared := _DTD_DECLARATION.search(text, doctype.end())):
        what = "entities" if declared[1] == "ENTITY" else "attribute defaults"
        line = text.count("\n", 0, declared.start()) + 1
        refuse(file, line, f"The file declares {what}, which a model may not. Remove its DOCTYPE.")

    # Recovery is only for namespace names that are not URIs, which some tools write. It comes second, since it would
    # also read on past a broken prolog, and expand the entities of a DOCTYPE behind that.
    for recover in (False, True):
        if (root := _tree_of(text, file, limits, recover=recover)) is not None:
            return root
    refuse(file, 1, "The file is not XML.")


def _tree_of(text: str, file: str | None, limits: Limits, *, recover: bool) -> Element | None:
    parser = etree.XMLParser(
        encoding="utf-8",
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
        root = etree.fromstring(text.encode(errors="surrogatepass"), parser)
    except etree.XMLSyntaxError:
        root = None
    for fault in parser.error_log:
        if "Excessive depth" in fault.message:
            _refuse_depth(file, fault.line, limits)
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


def _refuse_depth(file: str | None, line: int, limits: Limits) -> NoReturn:
    refuse(file, line, f"Elements are nested deeper than {limits.describe('max_depth')}. Flatten the model.")
