"""Chooses which limit to prove next, and shares the time between brackets.

An attack usually finds the maximum, so the first limit to try lies one gap beyond what it attained.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal, localcontext
from enum import Enum, auto

from checker.errors import InputError
from verifier.clock import Clock
from verifier.proof.numbers import spell
from verifier.requirements.expressions import Number, exact

WIDE = Context(prec=800, rounding=ROUND_FLOOR)  # enough to add any two float64 values' leading digits
RETREAT = 4  # how much further out to go after a failure, and how much further in while time is short
AMPLE = 50  # times what an attempt needs: time enough to aim straight at the gap
MAX_FAILURES = 12  # other than timeouts
SETTLED = {True: Decimal("1.1"), False: Decimal(2)}  # a proved distance over a failed one; True is for a timeout


class Answer(Enum):
    PROVED = auto()
    REFUTED = auto()  # over the reals
    TIMEOUT = auto()
    FAILED = auto()  # more time would not help


@dataclass
class Bracket:
    """Around a maximum."""

    attained: Decimal
    gap: Decimal
    easy: Decimal  # a distance beyond what is attained, at which a proof should be quick
    ceiling: Decimal | None = None  # no limit above it makes sense
    proved: Decimal | None = None
    hard: Decimal | None = None  # the highest limit that was neither proved nor refuted
    hard_seconds: float = math.inf  # that it was given, if it ran out of them
    refutations: int = 0  # in a row
    failures: int = 0
    spent: float = 0.0
    needs: float = 0.0  # seconds below which an attempt is unlikely to end

    def closed(self) -> bool:
        return self.proved is not None and WIDE.subtract(self.proved, self.attained) <= self.gap

    def finished(self) -> bool:
        stuck = self.hard_seconds == math.inf and self.settled()
        return self.closed() or stuck or self.failures >= MAX_FAILURES or self.attained == self.ceiling

    def settled(self) -> bool:
        """Whether little is left to gain between the limit that was too hard and the proved one."""
        nearest = self.ceiling if self.proved is None else self.proved
        if self.hard is None or nearest is None:
            return False
        with localcontext(WIDE):
            if self.proved is None:
                return self.hard >= nearest
            return nearest - self.attained <= SETTLED[self.hard_seconds < math.inf] * (self.hard - self.attained)

    def next_limit(self, seconds: float) -> Decimal:
        timed_out = self.hard_seconds < math.inf and self.proved is not None
        worth_retrying = timed_out and (self.settled() or seconds > 3 * self.hard_seconds)
        if self.hard is not None and (self.hard <= self.attained or worth_retrying):
            self.hard = None
        with localcontext(WIDE):
            distance = max(self.gap, self.distance(seconds))
            limit = floored(self.attained + distance, distance / 10)
        return limit if self.ceiling is None else min(limit, self.ceiling)

    def distance(self, seconds: float) -> Decimal:
        """Beyond what is attained. It doubles while the attack keeps falling short of the counterexamples."""
        hard = Decimal(0) if self.hard is None else self.hard - self.attained
        galloping = self.gap * 2 ** max(self.refutations - 1, 0)
        if self.proved is None:  # under a time limit, some bound comes before a good one
            return max(galloping, self.easy * (seconds < math.inf), RETREAT * hard)
        width = self.proved - self.attained
        if hard:
            return (hard * width).sqrt()
        return width / RETREAT if seconds < AMPLE * self.needs else min(galloping, width / 2)

    def record(self, limit: Decimal, answer: Answer, given: float, taken: float) -> None:
        self.spent += taken
        self.refutations = self.refutations + 1 if answer is Answer.REFUTED else 0
        if answer is Answer.PROVED:
            self.proved, self.needs = limit, 2 * taken
        elif answer is Answer.REFUTED:
            self.attained = max(self.attained, limit)
        elif answer is Answer.TIMEOUT:
            self.hard, self.hard_seconds = limit, given
            self.needs = 2 * given if self.proved is None else self.needs
        else:
            self.hard, self.hard_seconds, self.failures = limit, math.inf, self.failures + 1


Attempt = Callable[[int, Decimal, float], Answer]  # of a bracket by its place, at a limit, in so many seconds


def narrow(brackets: Sequence[Bracket], attempt: Attempt, clock: Clock) -> None:
    """The bracket that has had least time goes next. It gets half of an even share, so that it can fail and retreat."""
    while (left := clock.left()) > 0 and (unfinished := [k for k, b in enumerate(brackets) if not b.finished()]):
        place = min(unfinished, key=lambda k: brackets[k].spent)
        bracket, start = brackets[place], clock.elapsed()
        needs = bracket.needs or min((other.needs for other in brackets if other.proved is not None), default=0)
        seconds = min(left, max(left / (2 * len(unfinished)), needs))
        limit = bracket.next_limit(seconds)
        bracket.record(limit, attempt(place, limit, seconds), seconds, clock.elapsed() - start)


def floored(number: Decimal, precision: Decimal) -> Decimal:
    """Rounded down to the power of ten at or below the precision, with no zeros at its end."""
    rounded = number.quantize(Decimal(1).scaleb(precision.adjusted()), context=WIDE)
    return Decimal(spell(rounded.as_integer_ratio()))


def positive(name: str, number: Number) -> Decimal:
    value = WIDE.divide(*exact(number))
    if value <= 0:
        raise InputError(f"the {name} must be above 0, and is {number}")
    return value
