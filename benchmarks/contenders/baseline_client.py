"""The process that has the baseline's client. It answers pickled calls from its standard input."""

import pickle
import sys
from dataclasses import fields, is_dataclass
from enum import Enum
from types import SimpleNamespace
from typing import Any

from orchestrator import Client, OrchestratorError, Results


def plain(answer: Any) -> Any:
    """Without the baseline's classes, which the harness would look for in today's code."""
    if is_dataclass(answer):
        return SimpleNamespace(**{field.name: plain(getattr(answer, field.name)) for field in fields(answer)})
    if isinstance(answer, Results):
        return [plain(each) for each in answer]
    if isinstance(answer, list | tuple):
        return type(answer)(map(plain, answer))
    return answer.value if isinstance(answer, Enum) else answer


if __name__ == "__main__":
    with Client(*sys.argv[1:]) as client:
        while sys.stdin.buffer.peek():
            method, arguments, options = pickle.load(sys.stdin.buffer)
            try:
                reply = None, plain(getattr(client, method)(*arguments, **options))
            except OrchestratorError as error:
                reply = str(error), None
            pickle.dump(reply, sys.stdout.buffer)
            sys.stdout.buffer.flush()
