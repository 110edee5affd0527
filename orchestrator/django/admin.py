"""Instances, waiters and incidents in Django's admin. Pages go by cursor, so none of them counts a large table."""

import json
from collections.abc import Callable, Iterable
from typing import Any, ClassVar
from urllib.parse import urlencode

from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.utils import quote, unquote
from django.core.exceptions import PermissionDenied
from django.db import connections, transaction
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse

from orchestrator.client import Client
from orchestrator.django import client, models
from orchestrator.engine.state.entities import InstanceState, Kind
from orchestrator.errors import InvalidInput, NotFound, OrchestratorError
from orchestrator.queries import Page
from orchestrator.wording import counted


class RecordAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    query: ClassVar[str]  # The client's.
    columns: ClassVar[tuple[str, ...]]
    filters: ClassVar[dict[str, Iterable[str]]]  # The query's arguments, each with its choices if it has any.
    action: ClassVar[str] = ""  # The client's operation, which takes a record's id.
    done: ClassVar[str] = ""

    def get_urls(self) -> list[URLPattern]:
        return [self._url("", self.changelist_view, "changelist")]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        self._require(self.has_view_or_change_permission(request))
        may_act = bool(self.action) and self.has_change_permission(request)
        if request.method == "POST":
            self._require(may_act)
            self._act(request)
            return HttpResponseRedirect(request.get_full_path())
        chosen = {name: value for name in self.filters if (value := request.GET.get(name, "").strip())}
        page: Page[Any] = Page([], None)
        try:
            results = getattr(client, self.query)(**chosen)
            page = results.page(request.GET.get("cursor") or None, self.list_per_page, newest_first=True)
        except OrchestratorError as error:
            messages.error(request, str(error))
        links = self.admin_site.is_registered(models.Instance) and self._may_view(request, models.Instance)
        return self._page(
            request,
            "records.html",
            title=str(self.opts.verbose_name_plural).capitalize(),
            filters=[(name, _label(name), chosen.get(name, ""), list(words)) for name, words in self.filters.items()],
            headings=[_label(each) for each in self.columns],
            rows=[(each.id, [self._cell(each, name, links) for name in self.columns]) for each in page.items],
            older=page.next and urlencode(chosen | {"cursor": page.next}),
            action=may_act and self.action,
        )

    def _act(self, request: HttpRequest) -> None:
        selected, changed = request.POST.getlist(ACTION_CHECKBOX_NAME), 0
        if request.POST.get("action") != self.action or not selected:
            messages.warning(
                request, f"Select some {self.opts.verbose_name_plural} and an action. Nothing has changed."
            )
            return
        for record_id in selected:
            try:
                self._change(client.acting_as(request.user.get_username()), record_id)
            except OrchestratorError as error:
                messages.error(request, str(error))
            else:
                changed += 1
                self.log_change(request, self.model(id=record_id), f"{self.done}.")
        if changed:
            messages.success(request, f"{self.done} {counted(changed, str(self.opts.verbose_name))}.")

    def _change(self, acting: Client, record_id: str) -> None:
        getattr(acting, self.action)(record_id)

    def _cell(self, record: Any, name: str, links: bool) -> tuple[object, str]:
        value = getattr(record, name)
        names_instance = name == "instance_id" or (name == "id" and self.model is models.Instance)
        link = self._reverse(models.Instance, "change", quote(value)) if links and names_instance else ""
        return "suspended" if name == "state" and record.suspended else value, link

    def _may_view(self, request: Any, model: type[Any]) -> bool:
        return any(request.user.has_perm(f"orchestrator.{each}_{model._meta.model_name}") for each in _TO_VIEW)

    def _page(self, request: HttpRequest, template: str, **context: object) -> HttpResponse:
        request.current_app = self.admin_site.name
        shared = {"opts": self.opts, "list_url": self._reverse(self.model, "changelist")}
        return TemplateResponse(
            request, f"admin/orchestrator/{template}", self.admin_site.each_context(request) | shared | context
        )

    def _url(self, route: str, view: Callable[..., HttpResponse], name: str) -> URLPattern:
        protected = self.admin_site.admin_view(view)
        for alias in connections:  # Each change then commits alone, and holds no lock while the others are made.
            protected = transaction.non_atomic_requests(alias)(protected)
        return path(route, protected, name=f"orchestrator_{self.opts.model_name}_{name}")

    def _reverse(self, model: type[Any], name: str, *arguments: str) -> str:
        view = f"admin:orchestrator_{model._meta.model_name}_{name}"
        return reverse(view, args=arguments, current_app=self.admin_site.name)

    @staticmethod
    def _require(permitted: bool) -> None:
        if not permitted:
            raise PermissionDenied


_TO_VIEW = ("view", "change")


def _label(name: str) -> str:
    return (name if name == "id" else name.removesuffix("_id")).replace("_", " ").capitalize()


@admin.register(models.Instance)
class InstanceAdmin(RecordAdmin):
    query, action, done = "instances", "cancel", "Cancelled"
    columns = ("id", "process_id", "version", "business_key", "state", "outcome", "started_at", "ended_at")
    filters: ClassVar[dict[str, Iterable[str]]] = {
        "process_id": (),
        "business_key": (),
        "key": (),
        "where": (),
        "state": InstanceState,
        "outcome": (),
    }

    def get_urls(self) -> list[URLPattern]:
        return [*super().get_urls(), self._url("<path:object_id>/change/", self.instance_view, "change")]

    def instance_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        self._require(self.has_view_or_change_permission(request))
        try:
            instance = client.instance(unquote(object_id))
        except (NotFound, InvalidInput) as error:
            raise Http404(str(error)) from None
        may_erase = admin.ModelAdmin.has_delete_permission(self, request)  # Django's own deletion stays off.
        if request.method == "POST":
            self._require(may_erase)
            return self._erase(request, instance.id)
        return self._page(
            request,
            "instance.html",
            title=f"Instance {instance.id}",
            fields=[(_label(name), self._cell(instance, name, links=False)[0]) for name in self.columns[1:]],
            variables=json.dumps(instance.variables, indent=2, ensure_ascii=False).encode(errors="replace").decode(),
            related=[
                (model._meta.verbose_name_plural, self._reverse(model, "changelist"))
                for model in (models.Waiter, models.Incident)
                if self.admin_site.is_registered(model) and self._may_view(request, model)
            ],
            instance_id=instance.id,
            may_erase=may_erase and not instance.caller_id,
        )

    def _erase(self, request: HttpRequest, instance_id: str) -> HttpResponse:
        try:
            client.acting_as(request.user.get_username()).erase(instance_id)
        except OrchestratorError as error:
            messages.error(request, str(error))
            return HttpResponseRedirect(request.get_full_path())
        messages.success(request, "Erased 1 instance.")
        return HttpResponseRedirect(self._reverse(self.model, "changelist"))

    def _change(self, acting: Client, record_id: str) -> None:
        if (state := client.instance(record_id).state) != "active":
            raise InvalidInput(f'Instance "{record_id}" is {state} already.')
        super()._change(acting, record_id)


@admin.register(models.Waiter)
class WaiterAdmin(RecordAdmin):
    query = "waiters"
    columns = (
        "id",
        "instance_id",
        "business_key",
        "process_id",
        "version",
        "element_id",
        "kind",
        "name",
        "key",
        "since",
        "due_at",
    )
    filters: ClassVar[dict[str, Iterable[str]]] = {
        "instance_id": (),
        "process_id": (),
        "name": (),
        "key": (),
        "kind": Kind,
    }


@admin.register(models.Incident)
class IncidentAdmin(RecordAdmin):
    query, action, done = "incidents", "retry", "Retried"
    columns = ("id", "instance_id", "business_key", "element_id", "code", "message", "since")
    filters: ClassVar[dict[str, Iterable[str]]] = {"instance_id": (), "business_key": (), "process_id": (), "code": ()}
