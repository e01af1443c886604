"""Exact numbers as a certificate spells them."""

from decimal import Decimal

from checker.arithmetic.rational import Ratio, Rational


def spell(number: Ratio) -> str:
    """A decimal if there is one, and p/q otherwise. The ratio is in lowest terms."""
    top, bottom = number
    places = bottom.bit_length()
    if pow(10, places, bottom):
        return f"{Decimal(top)}/{Decimal(bottom)}"  # through Decimal, since str() refuses long integers
    digits = str(Decimal(abs(top) * 10**places // bottom)).rjust(places + 1, "0")
    return "-" * (top < 0) + f"{digits[:-places]}.{digits[-places:]}".rstrip("0").rstrip(".")


def spell_all(values: Rational) -> list[str]:
    return [spell(number) for number in values.ratios()]
