"""Finding the project's Celery app, and the processes of its Django apps."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from celery import Celery, current_app
from celery.app.utils import find_app
from django.apps import AppConfig, apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import module_has_submodule

from orchestrator.builder import Process
from orchestrator.compat.celery_app import is_fallback_app, resolved_task
from orchestrator.tasks.standalone import app_from_environment

_MODEL_SUFFIXES = (".bpmn", ".dmn", ".form")


def celery_app() -> Celery:
    if name := getattr(settings, "ORCHESTRATOR_CELERY_APP", None):
        return _named_app(name)
    app: Celery = resolved_task(current_app)
    if is_fallback_app(app):
        package = (getattr(settings, "SETTINGS_MODULE", None) or "").partition(".settings")[0]
        module = import_module(package) if package else None
        if module and module_has_submodule(module, "celery"):
            return _named_app(f"{package}.celery")
        app = app_from_environment()
    if app.main == "orchestrator":  # The project has no app of its own, which would do this.
        app.set_default()
        app.autodiscover_tasks([each.name for each in apps.get_app_configs()], force=True)
    return app


def _named_app(name: str) -> Celery:
    wanted = f'Set ORCHESTRATOR_CELERY_APP to what you give to `celery -A`, such as "shop.celery:app", not {name!r}.'
    try:
        app: Any = find_app(name)
    except (ImportError, AttributeError) as error:
        raise ImproperlyConfigured(f"The Celery app cannot be loaded ({error}). {wanted}") from error
    if not isinstance(app, Celery):
        raise ImproperlyConfigured(wanted)
    return app


def models() -> dict[str, str | bytes]:
    """Decisions come first, so that no process is deployed before a decision that it uses."""
    found: dict[str, str | bytes] = {}
    built: list[Process] = []
    for config in apps.get_app_configs():
        files = sorted(each for each in Path(config.path, "processes").rglob("*") if _is_model(each))
        found |= {str(each): str(each) for each in files}
        for module in _modules_of(config):
            for name, value in vars(module).items():
                if isinstance(value, Process) and not any(value is each for each in built):
                    built.append(value)
                    found[f"{module.__name__}.{name}"] = value.to_bpmn()
    return dict(sorted(found.items(), key=lambda each: not each[0].lower().endswith((".dmn", ".form"))))


def _is_model(path: Path) -> bool:
    return path.suffix.lower() in _MODEL_SUFFIXES and not path.name.startswith(".") and path.is_file()


def _modules_of(config: AppConfig) -> Iterator[ModuleType]:
    name = f"{config.name}.processes"
    if not (hasattr(config.module, "__path__") and find_spec(name)):
        return
    yield (module := import_module(name))
    for each in pkgutil.walk_packages(getattr(module, "__path__", ()), f"{name}."):
        yield import_module(each.name)
