"""Finds the files that a DMN file imports. They are looked for beside it, and never fetched from a URL."""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from orchestrator.bpmn.document import Document, Element, load
from orchestrator.dmn.elements import attribute, children, is_dmn
from orchestrator.errors import ModelError
from orchestrator.settings import Limits

MOST_IMPORTS = 100  # Direct or not. A file counts once for each way in which it is imported.

_DMN = re.compile(r"(https?://www\.omg\.org/spec/DMN/.*)?")
_RELATIVE = re.compile(r"(?![/\\])[^:]+")


class NotImported(Exception):
    """Why, and what to do."""


def imports_of(root: Element) -> list[Element]:
    """Those of other DMN files, and not of XML schemas or PMML."""
    return [each for each in children(root, "import") if _DMN.fullmatch(attribute(each, "importType"))]


class Files:
    """The files that one deployment reads."""

    def __init__(self, limits: Limits) -> None:
        self.imported: list[Document] = []
        self._limits = limits
        self._loaded: dict[Path, Document | ModelError] = {}

    def find(self, element: Element, importer: Document) -> Document:
        """The file at its `locationURI`, or else the one in the importer's folder that has its namespace."""
        if importer.file is None:
            raise NotImported(
                "it is looked for beside this file, which was given without a path. Deploy it by its path"
            )
        if len(self.imported) >= MOST_IMPORTS:
            raise NotImported(f"there are more than {MOST_IMPORTS} imports. Merge some of the files")
        own, location = Path(importer.file), unquote(attribute(element, "locationURI"))
        namespace = attribute(element, "namespace")
        located = [own.parent / location] if _RELATIVE.fullmatch(location) else []
        beside = sorted(each for each in own.parent.glob("*.[dD][mM][nN]") if each != own)
        found = self._with_namespace(located, namespace) or self._with_namespace(beside, namespace)
        if not found:
            broken = [
                str(error) for each in located + beside if isinstance(error := self._loaded.get(each), ModelError)
            ]
            hint = f"Mend what cannot be read: {broken[0].rstrip('.')}" if broken else "Put it there"
            raise NotImported(f'no DMN file beside this one has the namespace "{namespace}". {hint}')
        if len({each.digest for each in found}) > 1:
            names = " and ".join(Path(each.file or "").name for each in found)
            raise NotImported(f"{names} have its namespace. Name one of them in locationURI")
        self.imported.append(found[0])
        return found[0]

    def _with_namespace(self, paths: list[Path], namespace: str) -> list[Document]:
        documents = [each for each in map(self._load, paths) if isinstance(each, Document) and is_dmn(each)]
        return [each for each in documents if attribute(each.root, "namespace") == namespace]

    def _load(self, path: Path) -> Document | ModelError | None:
        with suppress(OSError):
            if path not in self._loaded and path.is_file():
                try:
                    self._loaded[path] = load(path, self._limits)
                except ModelError as error:
                    self._loaded[path] = error
        return self._loaded.get(path)
