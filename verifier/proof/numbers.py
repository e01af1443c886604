"""Exact numbers as a certificate spells them."""

from decimal import Decimal
from functools import lru_cache

from checker.arithmetic.rational import Ratio, Rational


def spell(number: Ratio) -> str:
    """A decimal if there is one, and p/q otherwise. The ratio is in lowest terms."""
    top, bottom = number
    if bottom == 1:
        return str(Decimal(top))  # through Decimal, since str() refuses long integers
    places, factor = decimal_places(bottom)
    if not factor:
        return f"{Decimal(top)}/{Decimal(bottom)}"
    digits = str(Decimal(abs(top) * factor)).rjust(places + 1, "0")
    return "-" * (top < 0) + f"{digits[:-places]}.{digits[-places:]}".rstrip("0").rstrip(".")


@lru_cache(1024)
def decimal_places(denominator: int) -> tuple[int, int]:
    """Enough of them, and the factor that makes the denominator that power of ten. It is 0 if there is none."""
    places = denominator.bit_length()
    return places, 0 if pow(10, places, denominator) else 10**places // denominator


def spell_all(values: Rational) -> list[str]:
    return [spell(number) for number in values.ratios()]
