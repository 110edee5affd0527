"""Retry cycles: `R3/PT10M` is three attempts ten minutes apart, and `PT1M,PT5M` is three with these two pauses."""

import re
from dataclasses import dataclass
from typing import Self

from orchestrator.bpmn.durations import Duration

_ENDLESS = 2**31 - 1


@dataclass(frozen=True, slots=True)
class RetryCycle:
    attempts: int
    pauses: tuple[Duration, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        if repeated := re.fullmatch(r"\s*R([0-9]{0,9})/(.*)", text, re.IGNORECASE | re.DOTALL):
            return cls(max(int(repeated[1] or _ENDLESS), 1), (Duration.parse(repeated[2]),))
        pauses = tuple(map(Duration.parse, re.split(r",(?=\s*[Pp])", text)))
        return cls(len(pauses) + 1, pauses)

    def pause_after(self, failures: int) -> Duration:
        return self.pauses[min(failures, len(self.pauses)) - 1]
