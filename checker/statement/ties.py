"""Inputs that a query ties to other variables, as a plant's input is tied to a controller's output.

Where a <= x - e <= b, with e linear in other variables, x is replaced by d + e, and d takes the place of x in X.
Then d has a box, and for an equality it is 0. Whatever e is, this is only a change of variables, so long as e can
be computed before x. The choice of ties therefore decides how hard the problem is, and never its answer.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal, DecimalException, localcontext
from functools import reduce
from operator import or_

from checker.errors import InputError
from checker.readers.networks import Network
from checker.readers.smtlib import terms
from checker.readers.smtlib.logic import Bound, add_atom
from checker.readers.smtlib.terms import Malformed, Term, Variable
from checker.statement.decimals import LIMITS, exact_context
from checker.statement.formula import Atom, Case, Formula, Ties
from checker.statement.region import is_empty, stated_box

MAX_TERMS = 2**21  # that substitution puts in the place of tied inputs


class Substitution:
    """What stands for each tied input: d + e. An equality makes d zero, so it is left out, and chains stay short."""

    def __init__(self) -> None:
        self.meanings: dict[int, Term] = {}
        self.equalities: list[int] = []
        self.allowance = MAX_TERMS

    def side(self, atom: Atom) -> Term:
        """The atom's left-hand side."""
        tied = [(self.meanings[i], c) for i, c in atom.inputs.items() if i in self.meanings]
        self.allowance -= sum(len(meaning.coefficients) - 1 for meaning, _ in tied if meaning.coefficients)
        if self.allowance < 0:
            raise InputError(f"substituting the ties between networks exceeds the limit of {MAX_TERMS:,} new terms")
        kept = Term({v: c for v, c in _coefficients(atom) if v[0] == "Y" or v[1] not in self.meanings}, atom.constant)
        return terms.add([kept, *(terms.multiply([meaning.copy(), Term({}, c)]) for meaning, c in tied)])

    def rewritten(self, formula: Formula) -> Formula:
        result = Formula(formula.inputs, formula.outputs, [], [], formula.ors)
        for old in formula.cases:
            sides = old.lower, old.upper
            lower, upper = ({i: limit for i, limit in side.items() if i not in self.meanings} for side in sides)
            result.cases.append(Case(lower, upper, [], old.ors))
            bounds = (Bound(up, i, sides[up][i]) for up in (False, True) for i in sides[up] if i in self.meanings)
            for atom in [*(formula.atoms[k] for k in old.atoms), *map(Bound.atom, bounds)]:
                add_atom(result, result.cases[-1], terms.at_most(self.side(atom), Term({}, Decimal(0)), atom.strict))
        for side in result.cases[0].lower, result.cases[0].upper:
            side.update(dict.fromkeys(self.equalities, Decimal(0)))
        if is_empty(stated_box(formula)):  # which bounds no longer show, once they are conditions on outputs
            result.cases[0].lower[0], result.cases[0].upper[0] = Decimal(1), Decimal(0)
        return result


def tied(formula: Formula, networks: tuple[Network, ...]) -> tuple[Formula, Ties]:
    """The formula in the new variables."""
    if len(networks) < 2:
        return formula, Ties({}, [0])
    try:
        with localcontext(exact_context()):
            ties = _choose(formula, networks, substitution := Substitution())
            return substitution.rewritten(formula), ties
    except (Malformed, DecimalException) as error:
        cause = error if isinstance(error, Malformed) else f"a number is out of range: {LIMITS}"
        raise InputError(f"with the ties between networks substituted, {cause}") from None


def _choose(formula: Formula, networks: tuple[Network, ...], substitution: Substitution) -> Ties:
    starts = {"X": [network.x.start for network in networks], "Y": [network.y.start for network in networks]}
    needs = [1 << k for k in range(len(networks))]  # as bits: each network itself, and all that have to run before it
    values: dict[int, Term] = {}
    read: set[Variable] = set()  # by some value, so that it must keep its meaning
    for atom, width in _bands(formula):
        side = substitution.side(atom)
        owner = {v: bisect(starts[v[0]], v[1]) - 1 for v in side.coefficients}
        sources = reduce(or_, (needs[owner[v]] for v in owner if v[0] == "Y"), 0)
        owners = Counter(owner.values())
        candidates = []
        for v in side.coefficients:
            if v[0] == "X" and v not in read and not sources >> owner[v] & 1:
                low, high = formula.cases[0].lower.get(v[1]), formula.cases[0].upper.get(v[1])
                if low is None or high is None:
                    candidates.append((True, v))
                elif owners[owner[v]] == 1 and width * side.denominator < abs(side.coefficients[v]) * (high - low):
                    candidates.append((False, v))  # its own box says less than the tie does
        if candidates:
            _, v = max(candidates)
            coefficient = Term({}, -side.coefficients.pop(v), side.denominator)
            e = terms.divide([side, coefficient])
            values[v[1]] = terms.add([Term({v: Decimal(1)}, Decimal(0)), e.copy()])
            substitution.meanings[v[1]] = values[v[1]] if width else e
            substitution.equalities += [] if width else [v[1]]
            read |= values[v[1]].coefficients.keys()
            if sources & ~needs[owner[v]]:
                needs = [earlier | sources if earlier >> owner[v] & 1 else earlier for earlier in needs]
    return Ties(values, sorted(range(len(networks)), key=lambda k: needs[k].bit_count()))


def _bands(formula: Formula) -> Iterator[tuple[Atom, Decimal]]:
    """Each atom that always holds and faces an earlier one, and how far apart they are. Those on outputs come first."""
    constants: dict[frozenset[tuple[Variable, Decimal]], Decimal] = {}
    for atom in sorted((formula.atoms[k] for k in formula.cases[0].atoms), key=lambda atom: not atom.outputs):
        coefficients = _coefficients(atom)
        facing = constants.pop(frozenset((v, -c) for v, c in coefficients), None)
        if facing is None:
            constants[frozenset(coefficients)] = atom.constant
        elif len(coefficients) > 1:
            yield atom, -atom.constant - facing


def _coefficients(atom: Atom) -> list[tuple[Variable, Decimal]]:
    return [((kind, i), c) for kind, side in (("X", atom.inputs), ("Y", atom.outputs)) for i, c in side.items()]
