"""Numbers: `int` while they are whole, else `Decimal`.

Whole numbers of up to 1,000 digits are exact; other results are rounded to 34 significant digits, as the standard asks.
Arithmetic goes through one private context, so the thread's own decimal settings never count. What has no answer, such
as a division by zero, is None.
"""

import re
from decimal import MAX_EMAX, MIN_EMIN, ROUND_HALF_EVEN, Context, Decimal
from typing import Any, TypeGuard

from orchestrator.expressions.errors import ExpressionError

Number = int | Decimal

MAX_EXPONENT = 6144
MAX_WHOLE_DIGITS = 1000
DECIMALS = Context(prec=34, rounding=ROUND_HALF_EVEN, Emax=MAX_EXPONENT, Emin=1 - MAX_EXPONENT, traps=[])
# Enough digits for any number in range at any scale, for the operations that must not round.
WIDE = Context(prec=3 * MAX_EXPONENT, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])

_WHOLE_LIMIT = 10**MAX_WHOLE_DIGITS
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,9})?")


def is_number(value: Any) -> TypeGuard[Number]:
    return type(value) is int or type(value) is Decimal


def read_number(text: str) -> Number | None:
    if len(text) > MAX_EXPONENT or not _NUMBER.fullmatch(text):
        return None
    number = Decimal(text)
    return simplest(number) if abs(number.adjusted()) <= MAX_EXPONENT else None


def write_number(number: Number) -> str:
    """Without an exponent or trailing zeros."""
    exact = WIDE.normalize(number)
    if not exact:
        return "0"
    return format(exact, "f") if abs(exact.adjusted()) <= MAX_EXPONENT else str(exact)


def whole(number: Number) -> int | None:
    """The number as an `int`, if it has no fraction and is not enormous."""
    if isinstance(number, int):
        return number
    if (number and number.adjusted() >= MAX_WHOLE_DIGITS) or number != number.to_integral_value():
        return None
    return int(number)


def simplest(number: Number) -> Number:
    return number if (integer := whole(number)) is None else integer


def truncated(number: Number) -> int:
    """The whole part, for positions and counts. Anything enormous is as good as any other enormous number."""
    return int(max(-(2**63), min(number, 2**63)))


def checked(result: Decimal) -> Decimal | None:
    if result.is_finite():
        return result
    if result.is_nan():
        return None
    raise ExpressionError(f"a number is larger than the limit of 10 ** {MAX_EXPONENT + 1}")


def _bounded(result: int) -> Number | None:
    return result if abs(result) < _WHOLE_LIMIT else checked(DECIMALS.create_decimal(result))


def add(left: Number, right: Number) -> Number | None:
    if type(left) is int and type(right) is int:
        return _bounded(left + right)
    return checked(DECIMALS.add(left, right))


def subtract(left: Number, right: Number) -> Number | None:
    if type(left) is int and type(right) is int:
        return _bounded(left - right)
    return checked(DECIMALS.subtract(left, right))


def multiply(left: Number, right: Number) -> Number | None:
    if type(left) is int and type(right) is int:
        return _bounded(left * right)
    return checked(DECIMALS.multiply(left, right))


def divide(left: Number, right: Number) -> Number | None:
    if not right:
        return None
    if type(left) is int and type(right) is int and not left % right:
        return left // right
    return checked(DECIMALS.divide(left, right))


def power(base: Number, exponent: Number) -> Number | None:
    if not base and exponent <= 0:
        return None if exponent else 1
    factor, count = whole(base), whole(exponent)
    if factor and count is not None and count >= 0 and count * (factor.bit_length() - 1) <= _WHOLE_LIMIT.bit_length():
        return _bounded(factor**count)
    return checked(DECIMALS.power(DECIMALS.plus(base), DECIMALS.plus(exponent)))


def negate(number: Number) -> Number:
    return -number if isinstance(number, int) else number.copy_negate()


def remainder(left: Number, right: Number) -> Number | None:
    """With the sign of the dividend."""
    if not right:
        return None
    if type(left) is int and type(right) is int:
        return -(-left % abs(right)) if left < 0 else left % abs(right)
    result = checked(WIDE.remainder(left, right))
    return None if result is None else simplest(result)


def rounded(number: Number, scale: int, mode: str) -> Number | None:
    exact = Decimal(number)
    if -int(exact.as_tuple().exponent) <= scale:
        return number
    result = checked(exact.quantize(Decimal((0, (1,), -scale)), mode, WIDE))
    return None if result is None else simplest(result)
