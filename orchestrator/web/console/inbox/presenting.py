"""What `form.html` needs to show a filled form."""

import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from html import escape
from itertools import groupby
from typing import Any

import nh3
from markdown_it import MarkdownIt
from markupsafe import Markup

from orchestrator.expressions import Environment
from orchestrator.forms import templates, validation
from orchestrator.forms.definitions import INPUTS, TIMES, Template, Type
from orchestrator.forms.filling import Filled, Part, at
from orchestrator.web.console.inbox import answers

_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_TAGS = nh3.ALLOWED_TAGS - {"img", "map", "area", "nav", "header", "footer"}  # The page loads nothing from elsewhere.
_SCHEMES = {"http", "https", "mailto", "tel"}


@dataclass(frozen=True, slots=True)
class Presenter:
    filled: Filled
    environment: Environment
    with_errors: bool = False

    as_text = staticmethod(templates.as_text)

    @property
    def manifest(self) -> str:
        return answers.manifest_text(self.filled)

    @property
    def faulty(self) -> list[Part]:
        return [each for each in self.filled.shown if each.error and self.with_errors]

    @staticmethod
    def field_name(part: Part) -> str:
        return answers.PREFIX + part.name

    @staticmethod
    def id_of(part: Part) -> str:
        return f"f{sha256(ascii(part.name).encode()).hexdigest()[:12]}"

    @staticmethod
    def lines(parts: Sequence[Part]) -> list[list[Part]]:
        return [list(line) for _, line in groupby(parts, lambda each: each.component.line or id(each))]

    def text(self, part: Part, template: Template) -> str:
        return templates.render(template, part.scope, self.environment)

    def markup(self, part: Part) -> Markup:
        """Computed texts join the author's markup only after Markdown has been read, and escaped. So they stay text."""
        inserted: list[str] = []
        mark = f"x{secrets.token_hex(8)}x"

        def placeholder(text: str) -> str:
            inserted.append(text)
            return f"{mark}{len(inserted) - 1}x"

        source = templates.render(part.component.content, part.scope, self.environment, placeholder)
        html = _MARKDOWN.render(source) if part.component.type is Type.MARKDOWN else source
        html = re.sub(rf"{mark}(\d+)x", lambda found: escape(inserted[int(found[1])]), html)
        return Markup(nh3.clean(html.encode(errors="replace").decode(), tags=_TAGS, url_schemes=_SCHEMES))

    def typed(self, part: Part) -> str:
        """Its value, as its input takes it."""
        if (kind := part.component.type) in TIMES:
            with suppress(ValueError, TypeError, OverflowError):
                moment = validation.moment_of(kind, part.value, self.environment).replace(tzinfo=None)
                text = moment.isoformat(timespec="seconds" if moment.second else "minutes")
                return text if kind is Type.DATETIME else text.split("T")[kind is Type.TIME]
        return templates.as_text(part.value)

    @staticmethod
    def is_chosen(part: Part, value: Any) -> bool:
        chosen = part.value if part.component.type is Type.CHECKLIST and isinstance(part.value, list) else [part.value]
        return any(validation.is_same(each, value) for each in chosen)

    @staticmethod
    def cells(part: Part) -> list[list[str]]:
        rows = [each for each in part.value if isinstance(each, dict)] if isinstance(part.value, list) else []
        paths = [tuple(str(column.value).split(".")) for column in part.options]
        return [[templates.as_text(at(row, path, None)) for path in paths] for row in rows]

    def state(self, part: Part) -> str:
        """It changes when the page's script must draw a component anew. What is being typed is no part of it."""
        component = part.component
        drawn: list[object] = [part.hidden, part.readonly, part.label, part.options, len(part.rows)]
        if not part.hidden:
            texts = (component.description, component.prefix, component.suffix, component.content)
            drawn += [self.text(part, each) for each in texts]
            drawn.append(part.value if part.readonly or component.type not in INPUTS else None)
        return sha256(ascii(drawn).encode()).hexdigest()[:12]
