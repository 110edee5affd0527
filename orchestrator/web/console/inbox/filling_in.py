"""One form on one page: its answers so far, and whether they can be sent on."""

from collections.abc import Mapping
from typing import Any

from orchestrator import values
from orchestrator.errors import InvalidInput
from orchestrator.forms import templates
from orchestrator.forms.definitions import Form
from orchestrator.forms.filling import fill
from orchestrator.service.forms import environment_of
from orchestrator.web.console.inbox.answers import Sent, manifest_of
from orchestrator.web.console.inbox.presenting import Presenter
from orchestrator.web.console.pages import View

REDRAWING = ("refresh", "add", "remove")  # The actions that store nothing.


class FillingIn:
    def __init__(self, view: View, form: Form, variables: Mapping[str, Any], draft: values.Document | None) -> None:
        self.sent = Sent(view.form)
        self.answers = self.sent.answers(form, variables) if self.sent.manifest else draft or {}
        self._environment = view.backend.read(environment_of)
        self._with_errors = False
        self.filled = fill(form, variables, self.answers, self._environment)
        self.submit_label = templates.render(form.submit_label, variables, self._environment)

    def result(self) -> values.Document:
        """Raises `InvalidInput`, also if the answers have uncovered fields that the person has not seen."""
        unseen = manifest_of(self.filled).keys() - self.sent.manifest.keys()
        self._with_errors = any(each.error for each in self.filled.shown)
        if self._with_errors:
            raise InvalidInput("Nothing was sent yet. Please check the marked fields.")
        if unseen:
            raise InvalidInput("Nothing was sent yet. The form has more fields now. Please look at them first.")
        return self.filled.result

    @property
    def presenter(self) -> Presenter:
        return Presenter(self.filled, self._environment, self._with_errors)
