"""VNN-LIB 1.0 to numbered atoms, cases and disjunctions."""

import re
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from math import gcd, lcm
from operator import add, mul, sub, truediv

from tests.reference.exact import ONE, ZERO, Q, down, up

CONSTANT = None  # its key among the variables of a linear term
OPPOSITE = {"<=": ">", "<": ">=", ">=": "<", ">": "<=", "and": "or", "or": "and"}


@dataclass
class Atom:
    """sum(coefficient * variable) + constant <= 0, or < 0."""

    coefficients: dict
    constant: Q
    strict: bool

    def holds(self, values):
        left = sum((a * values[v] for v, a in self.coefficients.items()), self.constant)
        return left < 0 if self.strict else left <= 0


@dataclass
class Case:
    bounds: list = field(default_factory=list)  # of (input, whether it is an upper one, limit)
    atoms: list = field(default_factory=list)
    disjunctions: list = field(default_factory=list)


def expressions(text):
    stack = [[]]
    for token in re.findall(r"[()]|[^\s()]+", re.sub(r";.*", "", text)):
        if token == "(":
            stack.append([])
        else:
            item = stack.pop() if token == ")" else token
            stack[-1].append(item)
    return stack[0]


@dataclass
class Term:
    """A linear term. Times its scale, it has only decimals."""

    values: dict
    scale: int = 1

    def __add__(self, other):
        values = {v: self.values.get(v, ZERO) + other.values.get(v, ZERO) for v in self.values | other.values}
        return Term(values, lcm(self.scale, other.scale))

    def __sub__(self, other):
        return self + other * Term({CONSTANT: -ONE})

    def __mul__(self, other):
        factor, term = (self, other) if list(self.values) == [CONSTANT] else (other, self)
        return Term({v: a * factor.values[CONSTANT] for v, a in term.values.items()}, self.scale * other.scale)

    def __truediv__(self, other):
        divisor = other.values[CONSTANT]
        return self * Term({CONSTANT: ONE / divisor}, prime_to_ten((divisor * other.scale).numerator))


def prime_to_ten(n):
    return abs(n) // gcd(n, 10 ** n.bit_length())


def linear(expression, names):
    if isinstance(expression, str):
        return Term({names[expression]: ONE} if expression in names else {CONSTANT: Q.parse(expression)})
    terms = [linear(operand, names) for operand in expression[1:]]
    if expression[0] == "-" and len(terms) == 1:
        return Term({}) - terms[0]
    return reduce({"+": add, "-": sub, "*": mul, "/": truediv}[expression[0]], terms)


def forty_digits(x, direction):
    unit = Q(1, 10**440)
    while abs(x) >= unit * 10**40:
        unit *= 10
    return x.rounded(unit, direction)


def normal(expression, negated=False):
    """A tree of `and` and `or` over inequalities with two sides, in which no connective is inside its like."""
    match expression:
        case ["not", operand]:
            return normal(operand, not negated)
        case ["=>", *premises, conclusion]:
            return normal(["or", *(["not", premise] for premise in premises), conclusion], negated)
        case ["!=", left, right]:
            return normal(["=", left, right], not negated)
        case ["=" | "==", left, right]:
            return normal(["and", ["<=", left, right], [">=", left, right]], negated)
        case ["and" | "or" as connective, *operands]:
            connective, parts = OPPOSITE[connective] if negated else connective, []
            for part in (normal(operand, negated) for operand in operands):
                parts += part[1:] if part[0] == connective else [part]
            return parts[0] if len(parts) == 1 else [connective, *parts]
        case [relation, left, right]:
            return [OPPOSITE[relation] if negated else relation, left, right]
        case [relation, *sides]:
            return normal(["and", *([relation, *pair] for pair in pairwise(sides))], negated)
    raise NotImplementedError(expression)


def empty(box):
    return any(limit > box.get((v, True), limit) for (v, upper), limit in box.items() if not upper)


class Formula:
    def __init__(self, text, inputs, outputs):
        """`inputs` and `outputs` are the ranges of the variables that X and Y name."""
        self.inputs = inputs
        self.names = {f"X_{i}": v for i, v in enumerate(inputs)} | {f"Y_{i}": v for i, v in enumerate(outputs)}
        self.atoms, self.cases, self.disjunctions = [], [], []
        self._case(normal(["and", *(command[1] for command in expressions(text) if command[0] == "assert")]))
        box = self._box(self.cases[0])
        self.region = [(v, upper, box[v, upper]) for v in inputs for upper in (False, True)]

    def _case(self, tree):
        number, case = len(self.cases), Case()
        self.cases.append(case)
        for part in tree[1:] if tree[0] == "and" else [tree]:
            if part[0] == "or":
                case.disjunctions.append(len(self.disjunctions))
                self.disjunctions.append(branches := [])
                branches += map(self._case, part[1:])
            else:
                self._comparison(case, *part)
        return number

    def _comparison(self, case, relation, left, right):
        term = linear(["-", left, right] if relation[0] == "<" else ["-", right, left], self.names)
        values = {v: a * term.scale for v, a in term.values.items() if a != 0}
        atom = Atom(values, values.pop(CONSTANT, ZERO), relation in ("<", ">"))
        if not atom.coefficients and atom.holds([]):
            return
        if len(atom.coefficients) == 1 and not self.on_outputs(atom):
            ((variable, coefficient),) = atom.coefficients.items()
            limit, upper = -atom.constant / coefficient, coefficient > 0
            decimal = prime_to_ten(limit.denominator) == 1
            case.bounds.append((variable, upper, limit if decimal else forty_digits(limit, up if upper else down)))
            if decimal and not atom.strict:
                return
        case.atoms.append(len(self.atoms))
        self.atoms.append(atom)

    def on_outputs(self, atom):
        return any(v not in self.inputs for v in atom.coefficients)

    def _box(self, case):
        """The limits that a case puts on inputs, by (input, whether it is an upper one)."""
        bounds = list(case.bounds)
        for disjunction in case.disjunctions:
            branches = [self.cases[number] for number in self.disjunctions[disjunction]]
            boxes = [self._box(b) for b in branches if all(self.atoms[a].coefficients for a in b.atoms)]
            boxes = [box for box in boxes if not empty(box)] or [{(0, False): ONE, (0, True): ZERO}]
            shared = [key for key in boxes[0] if all(key in box for box in boxes)]
            bounds += [(v, upper, (max if upper else min)(box[v, upper] for box in boxes)) for v, upper in shared]
        box = {}
        for v, upper, limit in bounds:
            box[v, upper] = (min if upper else max)(limit, box.get((v, upper), limit))
        return box

    def holds(self, values, region=False, case=0):
        """With `region`, every comparison that mentions an output is taken as true."""
        case = self.cases[case]
        return (
            all(values[v] <= p if upper else values[v] >= p for v, upper, p in case.bounds)
            and all((region and self.on_outputs(self.atoms[a])) or self.atoms[a].holds(values) for a in case.atoms)
            and all(any(self.holds(values, region, c) for c in self.disjunctions[d]) for d in case.disjunctions)
        )
