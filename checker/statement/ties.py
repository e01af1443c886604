"""Inputs that a query ties to other variables, as a plant's input is tied to a controller's output.

Where a <= x - e <= b, with e linear in other variables, x is replaced by d + e, and d takes the place of x in X.
Then d has a box, and for an equality it is 0. Whatever e is, this is only a change of variables, so long as e can
be computed before x. The choice of ties therefore decides how hard the problem is, and never its answer.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal, DecimalException, localcontext

from checker.errors import InputError
from checker.readers.networks import Network
from checker.readers.smtlib import terms
from checker.readers.smtlib.logic import Bound, add_atom
from checker.readers.smtlib.terms import Term, Variable
from checker.statement.decimals import LIMITS, exact_context
from checker.statement.formula import Atom, Case, Formula


@dataclass
class Ties:
    values: dict[int, Term] = field(default_factory=dict)  # of each tied input: d + e
    order: list[int] = field(default_factory=lambda: [0])  # the networks, each after those whose outputs it reads


def tied(formula: Formula, networks: tuple[Network, ...]) -> tuple[Formula, Ties]:
    """The formula in the new variables."""
    if len(networks) < 2:
        return formula, Ties()
    try:
        with localcontext(exact_context()):
            ties = _choose(formula, networks)
            return _rewritten(formula, ties.values), ties
    except DecimalException:
        raise InputError(f"a number that follows from the ties between networks is out of range: {LIMITS}") from None


def _choose(formula: Formula, networks: tuple[Network, ...]) -> Ties:
    owner = {(kind, i): k for k, n in enumerate(networks) for kind, side in (("X", n.x), ("Y", n.y)) for i in side}
    needs = [{k} for k in range(len(networks))]  # each network itself, and all that have to run before it
    values: dict[int, Term] = {}
    read: set[Variable] = set()  # by some value, so that it must keep its meaning
    for atom, width in _bands(formula):
        side = _substituted(atom, values)
        sources = set().union(*(needs[owner[v]] for v in side.coefficients if v[0] == "Y"))
        owners = Counter(owner[v] for v in side.coefficients)
        candidates = []
        for v in side.coefficients:
            if v[0] == "X" and v not in read and owner[v] not in sources:
                low, high = formula.cases[0].lower.get(v[1]), formula.cases[0].upper.get(v[1])
                if low is None or high is None:
                    candidates.append((True, v))
                elif owners[owner[v]] == 1 and width * side.denominator < abs(side.coefficients[v]) * (high - low):
                    candidates.append((False, v))  # its own box says less than the tie does
        if candidates:
            _, v = max(candidates)
            coefficient = Term({}, side.coefficients.pop(v), side.denominator)
            values[v[1]] = terms.subtract([Term({v: Decimal(1)}, Decimal(0)), terms.divide([side, coefficient])])
            read |= values[v[1]].coefficients.keys()
            needs = [earlier | sources if owner[v] in earlier else earlier for earlier in needs]
    return Ties(values, sorted(range(len(networks)), key=lambda k: len(needs[k])))


def _bands(formula: Formula) -> Iterator[tuple[Atom, Decimal]]:
    """Each atom that always holds and faces an earlier one, and how far apart they are. Those on outputs come first."""
    constants: dict[frozenset[tuple[Variable, Decimal]], Decimal] = {}
    for atom in sorted((formula.atoms[k] for k in formula.cases[0].atoms), key=lambda atom: not atom.outputs):
        coefficients = _substituted(atom, {}).coefficients.items()
        facing = constants.pop(frozenset((v, -c) for v, c in coefficients), None)
        if facing is None:
            constants[frozenset(coefficients)] = atom.constant
        elif len(coefficients) > 1:
            yield atom, -atom.constant - facing


def _substituted(atom: Atom, values: dict[int, Term]) -> Term:
    """The atom's left-hand side."""
    kept = {("X", i): c for i, c in atom.inputs.items() if i not in values}
    parts = [terms.multiply([values[i].copy(), Term({}, c)]) for i, c in atom.inputs.items() if i in values]
    return terms.add([Term(kept | {("Y", j): c for j, c in atom.outputs.items()}, atom.constant), *parts])


def _rewritten(formula: Formula, values: dict[int, Term]) -> Formula:
    result = Formula(formula.inputs, formula.outputs, [], [], formula.ors)
    for old in formula.cases:
        sides = old.lower, old.upper
        lower, upper = ({i: limit for i, limit in side.items() if i not in values} for side in sides)
        result.cases.append(Case(lower, upper, [], old.ors))
        bounds = [Bound(up, i, limit).atom() for up in (False, True) for i, limit in sides[up].items() if i in values]
        for atom in [*(formula.atoms[k] for k in old.atoms), *bounds]:
            new = terms.at_most(_substituted(atom, values), Term({}, Decimal(0)), atom.strict)
            add_atom(result, result.cases[-1], new)
    return result
