"""Decimal arithmetic that is exact or rounds in a known direction. The default context does neither."""

from decimal import (
    ROUND_CEILING,
    ROUND_FLOOR,
    Context,
    Decimal,
    DivisionByZero,
    Inexact,
    InvalidOperation,
    Overflow,
    Subnormal,
)

# Enough digits to write out any float64, and no number too large to become one.
MAX_DIGITS = 1100
MAX_EXPONENT = 307
MIN_EXPONENT = -400
LIMITS = (
    f"numbers and the results of arithmetic on them may have {MAX_DIGITS} digits, "
    f"and a magnitude from 1e{MIN_EXPONENT} to below 1e{MAX_EXPONENT + 1}"
)


def exact_context() -> Context:
    """Raises a DecimalException where it would round, or leave the limits."""
    traps = [DivisionByZero, Inexact, InvalidOperation, Overflow, Subnormal]
    return Context(prec=MAX_DIGITS, Emin=MIN_EXPONENT, Emax=MAX_EXPONENT, clamp=0, traps=[*traps])


def directed_context(upward: bool) -> Context:
    """Rounds to 40 digits, toward one of the infinities."""
    rounding = ROUND_CEILING if upward else ROUND_FLOOR
    traps = [DivisionByZero, InvalidOperation, Overflow]
    return Context(prec=40, rounding=rounding, Emin=MIN_EXPONENT, Emax=MAX_EXPONENT, clamp=0, traps=[*traps])


def implied_limit(coefficient: Decimal, constant: Decimal) -> tuple[Decimal, bool]:
    """Solves coefficient * x + constant <= 0: an upper limit on x if the coefficient is positive, else a lower one.

    Also says whether the limit is exact. If not, it is rounded outward.
    """
    try:
        return exact_context().divide(constant.copy_negate(), coefficient), True
    except Inexact:
        return directed_context(coefficient > 0).divide(constant.copy_negate(), coefficient), False
