"""The least and the greatest value of each output on a region."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from checker.arithmetic.rational import Rational
from checker.errors import Exit, InputError
from checker.format.steps import ratio
from checker.readers.model import read_model
from checker.readers.vnnlib import Property, parse_property
from checker.statement.binding import tensor_names
from checker.statement.problem import Problem
from checker.statement.region import inhabits
from checker.witness import Kept
from checker.workers import workers
from verifier.attack.judge import Judge
from verifier.attack.pgd import Attack
from verifier.clock import Clock, Timeout
from verifier.device import Device
from verifier.optimum.bracket import WIDE, Answer, Bracket, floored, narrow, positive
from verifier.optimum.claims import Claims, Evidence, folder_for
from verifier.optimum.climb import Climber
from verifier.optimum.region import read_region, region_text
from verifier.options import Options
from verifier.proof.numbers import spell_all
from verifier.requirements.expressions import Number
from verifier.result import Progress
from verifier.search.goals import Goal, Goals
from verifier.search.region import find_input
from verifier.sharp import sharp_outputs
from verifier.theory.floats import FloatGraph

BOXES = 16  # of a region with disjunctions, that are attacked
ATTACK_SHARE = 0.3  # of a time limit
LEAST_DEFAULT_GAP = Decimal("1e-4")  # of an output's size, to stay clear of float32's rounding


@dataclass(frozen=True)
class End:
    """The true extreme lies between `attained` and `proved`."""

    proved: Decimal | None  # no input of the region takes the output beyond this
    attained: Decimal  # `input` takes it at least this far, over the reals
    input: tuple[str, ...]  # exact, as in a witness
    closed: bool  # the two are within the gap
    evidence: Evidence | None  # for `proved`, if a folder was given


@dataclass(frozen=True)
class OutputBounds:
    output: int
    gap: Decimal
    lower: End
    upper: End


@dataclass(frozen=True)
class BoundsResult:
    outputs: tuple[OutputBounds, ...]  # none, if the region is empty or the time ran out before an input was found
    empty_region: bool
    seconds: float

    def exit_code(self) -> Exit:
        if self.empty_region:
            return Exit.EMPTY_REGION
        closed = self.outputs and all(bounds.lower.closed and bounds.upper.closed for bounds in self.outputs)
        return Exit.PROVED if closed else Exit.UNDECIDED


def find_bounds(
    model: str | Path,
    region: str | Path,
    *,
    gap: Number | None = None,
    only: Iterable[int] | None = None,
    output: str | Sequence[str] | None = None,
    proofs: str | Path | None = None,
    options: Options = Options(),
    progress: Callable[[Progress], None] | None = None,
) -> BoundsResult:
    """Brackets both extremes of each output, or `only` of some. The gap is by default about 1% of each one's range.

    The region is a VNN-LIB file, whose comparisons that mention an output are taken as true. With `proofs`, the
    property and the certificate of each proved bound are written in that folder.
    """
    clock, width = Clock(options.timeout), None if gap is None else positive("gap", gap)
    read = read_model(Path(model), tensor_names(output) or None)
    text = region_text(read_region(Path(region)), read.graph.outputs)
    # A property with no comparison of outputs counts as a ranking, and would get the graph of the logits.
    problem = replace(Problem.of([read], Property(parse_property(text, str(region)), "")), graph=read.graph)
    chosen = list(range(read.graph.outputs) if only is None else dict.fromkeys(only))
    if not chosen or not all(0 <= j < read.graph.outputs for j in chosen):
        raise InputError(f"choose among the model's outputs, which are numbered from 0 to {read.graph.outputs - 1}")
    try:
        inhabitant = find_input(problem, clock)
    except Timeout:
        return BoundsResult((), False, clock.elapsed())
    with folder_for(proofs) as folder, workers(options.threads), np.errstate(all="ignore"):
        claims = Claims(Path(model), tensor_names(output), folder, [Path(region)], options, clock, progress)
        if inhabitant is None:
            _, result = claims.prove("empty-region", text, clock.left())
            return BoundsResult((), result.empty_region, clock.elapsed())
        search = _Search(problem, text, chosen, claims, width)
        search.attack(inhabitant)
        search.bracket()
        narrow(search.brackets, search.attempt, clock)
        ends = [search.end(place, proofs is not None) for place in range(len(search.sides))]
    found = (OutputBounds(j, search.brackets[2 * k].gap, *ends[2 * k : 2 * k + 2]) for k, j in enumerate(chosen))
    return BoundsResult(tuple(found), False, clock.elapsed())


class _Search:
    """A side is an output and a sign, and its bracket is around the maximum of their product."""

    def __init__(self, problem: Problem, text: str, chosen: list[int], claims: Claims, gap: Decimal | None) -> None:
        self.problem, self.text, self.claims, self.gap, clock = problem, text, claims, gap, claims.clock
        self.sides = [(output, sign) for output in chosen for sign in (-1, 1)]
        self.names = [f"Y_{output}-{'upper' if sign > 0 else 'lower'}" for output, sign in self.sides]
        for name in self.names:
            claims.files(name)
        self.objectives = np.zeros((len(self.sides), problem.graph.outputs), np.float32)
        self.objectives[np.arange(len(self.sides)), np.repeat(chosen, 2)] = [sign for _, sign in self.sides]
        self.goals, self.judge, floats = Goals(problem), Judge(problem, clock), FloatGraph(problem.graph, Device())
        self.climber = Climber(floats, Clock(ATTACK_SHARE * clock.left()), claims.options.seed)
        attack = Attack(floats, self.goals, self.judge, clock, claims.options.seed)
        self.boxes = [*itertools.islice(attack.complete(Goal.of(problem.formula, frozenset([0]))), BOXES)]
        self.best: dict[int, tuple[Decimal, Rational]] = {}
        self.brackets: list[Bracket] = []
        self.rows: Kept = {}

    def attack(self, inhabitant: Rational) -> None:
        self.visit(inhabitant)
        for goal in self.boxes:
            starts = self.climber.starts(len(self.sides), self.goals.box(goal), len(self.boxes))
            self.climb(goal, np.arange(len(self.sides)), starts)
        self.climber.clock = self.claims.clock

    def climb(self, goal: Goal, places: np.ndarray, starts: np.ndarray) -> None:
        box, (matrix, _, constant) = self.goals.box(goal), self.goals.matrices(goal.atoms)
        starts = np.minimum(np.maximum(starts, box[0]), box[1])
        values, points = self.climber.climb(self.objectives[places], starts, box, constraints=(matrix, constant))
        for place, value, x in zip(places, values, points, strict=True):
            if float(self.best[place][0]) < value < math.inf and self.claims.clock.left() > 0:
                self.visit(self.judge.snapped(x, goal.cases))

    def visit(self, point: Rational) -> None:
        """Every side may gain by a point, if it is in the region."""
        if not inhabits(self.problem.formula, point):
            return
        try:
            found = sharp_outputs(self.problem.graph, point, float(self.gap) / 4 if self.gap else None, self.rows)
        except OverflowError:
            found = None
        if found is None:
            raise InputError("the model is undefined or overflows at an input of the region, or too nearly so to bound")
        low, high = found
        for place, (output, sign) in enumerate(self.sides):
            inner = low if sign > 0 else high
            value = WIDE.divide(sign * inner.ints[output], inner.denominator)
            if place not in self.best or value > self.best[place][0]:
                self.best[place] = value, point

    def bracket(self) -> None:
        for place in range(len(self.sides)):
            own, other = self.best[place][0], self.best[place ^ 1][0]
            spread = max(own + other, Decimal(0))
            usual = max(spread / 100, LEAST_DEFAULT_GAP * max(abs(own), abs(other))) or LEAST_DEFAULT_GAP
            width = self.gap or floored(usual, usual)
            self.brackets.append(Bracket(floored(own, width / 1000), width, easy=spread))

    def attempt(self, place: int, limit: Decimal, seconds: float) -> Answer:
        output, sign = self.sides[place]
        bound = f"{_signed(sign, limit):f}"
        claim = f"; Claim: on this region, Y_{output} is at {'most' if sign > 0 else 'least'} {bound}.\n\n"
        violation = f"\n(assert ({'>' if sign > 0 else '<'} Y_{output} {bound}))\n"
        answer, result = self.claims.prove(self.names[place], claim + self.text + violation, seconds)
        if result.witness is not None:
            point = Rational.of_ratios(map(ratio, result.witness.inputs))
            self.visit(point)
            for goal in self.boxes:
                self.climb(goal, np.array([place]), point.nearest()[None, None])
            for other, bracket in enumerate(self.brackets):
                bracket.attained = max(bracket.attained, floored(self.best[other][0], bracket.gap / 1000))
        return answer

    def end(self, place: int, kept: bool) -> End:
        bracket, sign = self.brackets[place], self.sides[place][1]
        return End(
            None if bracket.proved is None else _signed(sign, bracket.proved),
            _signed(sign, bracket.attained),
            tuple(spell_all(self.best[place][1])),
            bracket.closed(),
            self.claims.kept.get(self.names[place]) if kept else None,
        )


def _signed(sign: int, number: Decimal) -> Decimal:
    return number.copy_negate() if sign < 0 and number else number
