"""The inputs that a property speaks of: a box around them, and whether a point is one of them."""

from collections import defaultdict, deque
from collections.abc import Callable
from decimal import Decimal, DecimalException
from operator import gt
from typing import TYPE_CHECKING

from checker.arithmetic.rational import Rational
from checker.errors import InputError
from checker.statement.decimals import LIMITS, directed_context, implied_limit
from checker.statement.formula import Atom, Case, Formula

if TYPE_CHECKING:
    from checker.readers.networks import Network

Side = dict[int, Decimal]  # an input that is missing has no bound on this side
Box = tuple[Side, Side]  # lower and upper, so that box[True] is the upper side


def hull(formula: Formula, networks: tuple["Network", ...] = ()) -> tuple[list[Decimal], list[Decimal]]:
    """A closed box around every input that satisfies the formula. If lower > upper somewhere, there is none."""
    lower, upper = box = stated_box(formula)
    inputs = range(formula.inputs)
    if len(lower) + len(upper) < 2 * formula.inputs:
        _derive(box, [formula.atoms[atom] for atom in formula.cases[0].atoms if not formula.atoms[atom].outputs])
    if len(lower) + len(upper) < 2 * formula.inputs and not is_empty(box):
        from checker.readers.networks import entry_name

        index = next(index for index in inputs if index not in lower or index not in upper)
        raise InputError(f"{entry_name(networks, 'X', index)} has no {'upper' if index in lower else 'lower'} bound")
    # Only an empty box can lack a bound here, and it stays empty whatever fills the gap.
    zero = Decimal(0)
    return [lower.get(i, upper.get(i, zero)) for i in inputs], [upper.get(i, lower.get(i, zero)) for i in inputs]


def stated_box(formula: Formula) -> Box:
    """What the cases' bounds say, with none of the atoms. It is the caller's to change."""
    boxes: dict[int, tuple[Box, bool]] = {}  # each with whether it is empty
    for number in reversed(range(len(formula.cases))):
        case = formula.cases[number]
        box = case.lower, case.upper
        empty = is_empty(box) or _impossible(formula, case)
        if case.ors or number == 0:  # the formula's own dictionaries must not change
            box = dict(case.lower), dict(case.upper)
        for disjunction in case.ors:
            branches = [branch for branch in formula.ors[disjunction] if not boxes[branch][1]]
            # A box that was made here is passed on whole, and the smaller one is added to it, so depth costs nothing.
            made = len(branches) == 1 and formula.cases[branches[0]].ors
            other = boxes[branches[0]][0] if made else _join([boxes[branch][0] for branch in branches])
            other, box = sorted([other, box], key=lambda box: len(box[0]) + len(box[1]))
            for side, more, tighter in zip(box, other, (max, min), strict=True):
                side.update({index: tighter(limit, side.get(index, limit)) for index, limit in more.items()})
            empty |= any(box[0][i] > box[1][i] for side in other for i in side if i in box[0] and i in box[1])
        boxes[number] = box, empty
    return boxes[0][0]


def is_empty(box: Box) -> bool:
    lower, upper = box
    return any(map(gt, lower.values(), map(upper.get, lower, lower.values())))


def _impossible(formula: Formula, case: Case) -> bool:
    """Whether the case holds an atom that is false whatever the variables are."""
    atoms = (formula.atoms[atom] for atom in case.atoms)
    return any(not a.inputs and not a.outputs and (a.constant >= 0 if a.strict else a.constant > 0) for a in atoms)


def _join(boxes: list[Box]) -> Box:
    """A new box around them."""
    if not boxes:
        return {0: Decimal(1)}, {0: Decimal(0)}
    lower, upper = boxes[0]
    for low, high in boxes:
        lower = {i: limit if limit <= low[i] else low[i] for i, limit in lower.items() if i in low}
        upper = {i: limit if limit >= high[i] else high[i] for i, limit in upper.items() if i in high}
    return lower, upper


def _derive(box: Box, atoms: list[Atom]) -> None:
    """Fills in missing bounds that follow from atoms over inputs. A bound that is there stays as it is."""
    # An atom bounds one of its inputs once all its other terms have a least value.
    waiting: dict[tuple[bool, int], list[int]] = defaultdict(list)
    unbounded = [0] * len(atoms)
    for number, atom in enumerate(atoms):
        for index, coefficient in atom.inputs.items():
            if index not in box[coefficient < 0]:
                waiting[coefficient < 0, index].append(number)
                unbounded[number] += 1
    ready = deque(number for number, count in enumerate(unbounded) if count <= 1)
    while ready:
        try:
            found = _missing_bounds(box, atoms[ready.popleft()])
        except DecimalException:
            raise InputError(f"a bound implied by the constraints on inputs is out of range: {LIMITS}") from None
        for upper, index, limit in found:
            box[upper][index] = limit
            for number in waiting[upper, index]:
                unbounded[number] -= 1
                if unbounded[number] <= 1:
                    ready.append(number)


def _missing_bounds(box: Box, atom: Atom) -> list[tuple[bool, int, Decimal]]:
    down = directed_context(upward=False)
    least = {i: down.multiply(c, box[c < 0][i]) for i, c in atom.inputs.items() if i in box[c < 0]}
    total = atom.constant
    for value in least.values():
        total = down.add(total, value)
    return [
        (coefficient > 0, index, implied_limit(coefficient, down.subtract(total, least.get(index, 0)))[0])
        for index, coefficient in atom.inputs.items()
        if index not in box[coefficient > 0] and len(least) - (index in least) == len(atom.inputs) - 1
    ]


def satisfied(formula: Formula, case_in_bounds: Callable[[Case], bool], atom_holds: Callable[[int], bool]) -> bool:
    """The truth of case 0, given that of each case's bounds and of each atom."""
    holds = [False] * len(formula.cases)
    for number in reversed(range(len(formula.cases))):
        case = formula.cases[number]
        holds[number] = (
            all(any(holds[branch] for branch in formula.ors[disjunction]) for disjunction in case.ors)
            and case_in_bounds(case)
            and all(map(atom_holds, case.atoms))
        )
    return holds[0]


def inhabits(formula: Formula, point: Rational, outputs: tuple[Rational, Rational] | None = None) -> bool:
    """Whether the point meets the formula with all outputs between these bounds.

    Without bounds, every atom that mentions an output is taken as true.
    """
    x, *y = Rational.common([point, *(outputs or ())])

    def excess(index: int, limit: Decimal) -> int:
        top, bottom = limit.as_integer_ratio()
        return point.ints[index] * bottom - top * point.denominator

    def in_bounds(case: Case) -> bool:
        above = all(excess(index, limit) >= 0 for index, limit in case.lower.items())
        return above and all(excess(index, limit) <= 0 for index, limit in case.upper.items())

    def atom_holds(number: int) -> bool:
        atom = formula.atoms[number]
        if atom.outputs and outputs is None:
            return True
        worst = [x.denominator, *x.ints[list(atom.inputs)], *(y[c > 0].ints[j] for j, c in atom.outputs.items())]
        coefficients = Rational.of_decimals([atom.constant, *atom.inputs.values(), *atom.outputs.values()]).ints
        value = sum(coefficient * factor for coefficient, factor in zip(coefficients, worst, strict=True))
        return value < 0 if atom.strict else value <= 0

    return satisfied(formula, in_bounds, atom_holds)
