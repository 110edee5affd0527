"""Functions on numbers."""

import decimal
import random
from decimal import Decimal
from functools import partial
from typing import Any

from orchestrator.expressions import numbers
from orchestrator.expressions.arithmetic import TRANSCENDENTAL_STEPS, Duration, amount, negate
from orchestrator.expressions.functions.registry import built_in
from orchestrator.expressions.numbers import DECIMALS, Number
from orchestrator.expressions.scope import Evaluation

_DIGITS_PER_STEP = 20
_SCALES = range(-6111, 6177)  # The exponents of a decimal128.
_ROUNDINGS = {
    "decimal(n: number, scale: number)": decimal.ROUND_HALF_EVEN,
    "floor(n: number, scale?: number)": decimal.ROUND_FLOOR,
    "ceiling(n: number, scale?: number)": decimal.ROUND_CEILING,
    "round up(n: number, scale?: number)": decimal.ROUND_UP,
    "round down(n: number, scale?: number)": decimal.ROUND_DOWN,
    "round half up(n: number, scale?: number)": decimal.ROUND_HALF_UP,
    "round half down(n: number, scale?: number)": decimal.ROUND_HALF_DOWN,
}
_MODES = ("UP", "DOWN", "CEILING", "FLOOR", "HALF_UP", "HALF_DOWN", "HALF_EVEN")
_SIGNED = "number|days and time duration|years and months duration"


def _pay_for_digits(evaluation: Evaluation, *operands: Number) -> None:
    """Exact operations take longer the further the digits are from the decimal point."""
    evaluation.spend(sum(abs(Decimal(operand).adjusted()) for operand in operands) // _DIGITS_PER_STEP)


def _round(mode: str, evaluation: Evaluation, number: Number, scale: Number | None) -> Number | None:
    _pay_for_digits(evaluation, number)
    places = numbers.truncated(scale or 0)
    return numbers.rounded(number, places, mode) if places in _SCALES else None


for _signature, _mode in _ROUNDINGS.items():
    built_in(_signature)(partial(_round, _mode))


@built_in("decimal(n: number, scale: number, mode: string)")
def _round_by_name(evaluation: Evaluation, number: Number, scale: Number, mode: str) -> Number | None:
    return _round(f"ROUND_{mode.upper()}", evaluation, number, scale) if mode[:20].upper() in _MODES else None


@built_in(f"abs(n: {_SIGNED})", f"abs(number: {_SIGNED})")
def _abs(evaluation: Evaluation, value: Number | Duration) -> Any:
    return negate(value) if (amount(value) if isinstance(value, Duration) else value) < 0 else value


@built_in("modulo(dividend: number, divisor: number)")
def _modulo(evaluation: Evaluation, dividend: Number, divisor: Number) -> Number | None:
    """With the sign of the divisor."""
    _pay_for_digits(evaluation, dividend, divisor)
    rest = numbers.remainder(dividend, divisor)
    return numbers.add(rest, divisor) if rest and (rest < 0) != (divisor < 0) else rest


@built_in("sqrt(number: number)")
def _sqrt(evaluation: Evaluation, number: Number) -> Number | None:
    evaluation.spend(TRANSCENDENTAL_STEPS // 10)
    return numbers.checked(DECIMALS.sqrt(DECIMALS.plus(number)))


@built_in("log(number: number)")
def _log(evaluation: Evaluation, number: Number) -> Number | None:
    evaluation.spend(TRANSCENDENTAL_STEPS)
    near = DECIMALS.plus(number)
    return numbers.checked(DECIMALS.ln(near)) if near > 0 else None


@built_in("exp(number: number)")
def _exp(evaluation: Evaluation, number: Number) -> Number | None:
    evaluation.spend(TRANSCENDENTAL_STEPS)
    return numbers.checked(DECIMALS.exp(DECIMALS.plus(number)))


@built_in("odd(number: number)")
def _odd(evaluation: Evaluation, number: Number) -> bool:
    return _modulo(evaluation, number, 2) == 1


@built_in("even(number: number)")
def _even(evaluation: Evaluation, number: Number) -> bool:
    return _modulo(evaluation, number, 2) == 0


@built_in("random number()")
def _random_number(evaluation: Evaluation) -> Decimal:
    return Decimal(repr(random.random()))
