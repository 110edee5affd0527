"""Settings. Each field is also an environment variable: `job_lease` is ORCHESTRATOR_JOB_LEASE."""

import json
import math
import os
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from orchestrator.errors import InvalidInput

EMBEDDED_STORE = Path(".orchestrator", "store.db")


def variable_name(setting: str) -> str:
    """The environment variable behind a setting, for messages that tell the user what to change."""
    return f"ORCHESTRATOR_{setting.upper()}"


@dataclass(frozen=True, slots=True)
class Limits:
    """The bounds on input and on work."""

    max_payload_bytes: int = 4 * 2**20
    max_nesting: int = 100
    max_name_length: int = 1024
    max_model_bytes: int = 16 * 2**20
    max_depth: int = 100
    max_iterations: int = 1_000_000
    max_steps: int = 50_000
    max_expression_steps: int = 5_000_000

    @classmethod
    def from_environment(cls) -> Self:
        return cls(**_from_environment(cls))

    def describe(self, limit: str) -> str:
        """A limit as error messages name it."""
        return f"the limit of {getattr(self, limit):,} ({variable_name(limit)})"


@dataclass(frozen=True, slots=True)
class Settings:
    """Where the servers are and how the engine paces itself. Durations are seconds."""

    database_url: str = field(default="", repr=False)
    broker_url: str = field(default="", repr=False)
    broker_transport_options: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)
    broker_use_ssl: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)
    time_zone: str = "UTC"
    retention: str = ""  # An ISO 8601 duration. Without one, nothing is pruned by itself.
    job_lease: float = 30.0
    beat_interval: float = 0.05
    sweep_interval: float = 4.0
    chunk_size: int = 2000
    limits: Limits = Limits()

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.time_zone)
        except (ZoneInfoNotFoundError, ValueError, OSError, TypeError):
            raise InvalidInput(
                f"{self.time_zone!r} is not a time zone ({variable_name('time_zone')}). Write one like Europe/Berlin."
            ) from None

    @classmethod
    def from_environment(cls, **given: Any) -> Self:
        """The environment's settings, overridden by those of `given` that are not None."""
        values = _from_environment(cls) | {name: value for name, value in given.items() if value is not None}
        values.setdefault("limits", Limits.from_environment())
        values.setdefault("database_url", f"sqlite:///{EMBEDDED_STORE.absolute()}")
        return cls(**values)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)


def _from_environment(record: type[Limits | Settings]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for setting in fields(record):
        text = os.environ.get(variable_name(setting.name), "").strip()
        if text and isinstance(setting.default, str):
            values[setting.name] = text
        elif text and isinstance(setting.default, int | float):
            values[setting.name] = _positive(setting.name, text, type(setting.default))
        elif text and setting.default_factory is dict:
            values[setting.name] = _json_object(setting.name, text)
    return values


def _json_object(setting: str, text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(options := json.loads(text), dict):
            return options
    # The text may hold a password, so it is not quoted.
    raise InvalidInput(f'{variable_name(setting)} must be a JSON object, such as {{"name": "value"}}.')


def _positive(setting: str, text: str, kind: type[float]) -> float:
    try:
        number = kind(text)
    except ValueError:
        number = 0
    if not 0 < number < math.inf:
        wanted = "whole number" if kind is int else "number"
        raise InvalidInput(f"{variable_name(setting)} must be a positive {wanted}, not {text!r}.")
    return number
