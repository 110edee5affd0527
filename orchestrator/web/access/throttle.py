"""Slowing down an address whose sign-ins keep failing. It runs on the event loop, and so needs no lock."""

import asyncio
from dataclasses import dataclass, field
from ipaddress import IPv6Address, ip_address, ip_network
from math import ceil
from time import monotonic

from cachetools import TTLCache

from orchestrator.models.access.tokens import hashed
from orchestrator.web.errors import HttpError

FREE_FAILURES = 5
FIRST_PAUSE = 0.25  # Seconds. It doubles with each further failure.
LONGEST_PAUSE = 8.0
LONGEST_WAIT = 10.0  # An attempt that would get its turn later than this is refused.
FORGOTTEN_AFTER = 900.0
_ADDRESSES = 10_000
_SECRETS = 20  # Of each address.


@dataclass(slots=True)
class _Failures:
    count: int = 0
    next_turn: float = 0.0
    secrets: set[bytes] = field(default_factory=set)


class Throttle:
    def __init__(self) -> None:
        self._failures: TTLCache[str, _Failures] = TTLCache(_ADDRESSES, FORGOTTEN_AFTER)

    async def turn(self, address: str) -> None:
        """A right guess waits too. Otherwise a guesser would simply not wait for the slow answers."""
        deadline = monotonic() + LONGEST_WAIT
        while (failures := self._failures.get(_network(address))) and (wait := failures.next_turn - monotonic()) > 0:
            if failures.next_turn > deadline:
                detail = f"Too many sign-ins from this address have failed. Try again in {ceil(wait)} s."
                raise HttpError(429, "too_many_attempts", detail, headers={"Retry-After": str(ceil(wait))})
            await asyncio.sleep(wait)

    def note_failure(self, address: str, secret: str) -> None:
        failures = self._failures[_network(address)] = self._failures.get(_network(address), _Failures())
        failures.count += 1
        if len(failures.secrets) < _SECRETS:
            failures.secrets.add(hashed(secret))
        if (beyond := failures.count - FREE_FAILURES) >= 0:
            failures.next_turn = monotonic() + min(FIRST_PAUSE * 2 ** min(beyond, 20), LONGEST_PAUSE)

    def is_slowing(self, address: str) -> bool:
        failures = self._failures.get(_network(address))
        return failures is not None and failures.next_turn > monotonic()

    def has_refused(self, address: str, secret: str) -> bool:
        failures = self._failures.get(_network(address))
        return failures is not None and hashed(secret) in failures.secrets


def _network(address: str) -> str:
    """One IPv6 machine has a whole /64 to choose from."""
    try:
        parsed = ip_address(address)
    except ValueError:
        return address
    if isinstance(parsed, IPv6Address):
        return str(parsed.ipv4_mapped or ip_network((int(parsed), 64), strict=False))
    return address
