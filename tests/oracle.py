"""An exhaustive, exact verifier for tiny networks. It shares no code with the product.

It enumerates the ReLUs' phases and the formula's conjunctions, and decides each by Fourier-Motzkin elimination in
integers. All data is plain:

    layers    [(weights [outputs][inputs], bias), ...], with a ReLU between each two
    box       [(low, high), ...]
    formula   ("and", [formulas]), ("or", [formulas]), ("not", formula),
              or (comparison, coefficients, constant), which compares coefficients . (inputs + outputs) to the constant

Numbers are ints, floats or Decimals, and stand for their exact values.
"""

import math
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import cache
from itertools import pairwise

import onnx
from hypothesis import strategies as st
from onnx import TensorProto, helper

COMPARISONS = ("<=", "<", ">=", ">", "=")
OPPOSITE = {"<=": ">", "<": ">=", ">=": "<", ">": "<="}


def integers(numbers):
    """The numbers times their common denominator, and that denominator."""
    ratios = [number.as_integer_ratio() for number in numbers]
    common = math.lcm(*(bottom for _, bottom in ratios))
    return [top * (common // bottom) for top, bottom in ratios], common


def combine(factors, forms):
    return tuple(
        sum(f * entry for f, entry in zip(factors, column, strict=True)) for column in zip(*forms, strict=True)
    )


# A form is an affine function of the inputs: its coefficients, then its constant.
# A constraint (form, strict) says that the form is at most 0, or below it.


def eliminate(constraints, count):
    """The constraints that are left when the first variables are projected away."""
    for k in range(count):
        above, below = ([c for c in constraints if sign * c[0][k] > 0] for sign in (1, -1))
        sums = [(combine((-b[k], a[k]), (a, b)), s or t) for a, s in above for b, t in below]
        kept = [c for c in constraints if c[0][k] == 0] + sums
        constraints = {(tuple(entry // (math.gcd(*form) or 1) for entry in form), strict) for form, strict in kept}
    return constraints


def feasible(constraints):
    left = eliminate(constraints, len(constraints[0][0]) - 1)
    return all(form[-1] < 0 if strict else form[-1] <= 0 for form, strict in left)


def pieces(layers, box):
    """For each linear piece: its constraints, and the forms of (inputs + outputs + [1]), all times one factor."""
    size = len(box)
    units = [tuple(int(i == j) for j in range(size + 1)) for i in range(size + 1)]
    walls = [
        (combine(integers([sign, limit])[0], (unit, combine([-sign], units[-1:]))), False)
        for unit, limits in zip(units, box, strict=False)
        for sign, limit in zip((-1, 1), limits, strict=True)
    ]
    found = [(walls, units)] if feasible(walls) else []
    for depth, (weights, bias) in enumerate(layers):
        width = len(weights[0]) + 1
        flat, common = integers([w for row, b in zip(weights, bias, strict=True) for w in (*row, b)])
        rows = [flat[start : start + width] for start in range(0, len(flat), width)] + [[0] * (width - 1) + [common]]
        found = [(constraints, [combine(row, forms) for row in rows]) for constraints, forms in found]
        for k in range(len(weights) if depth < len(layers) - 1 else 0):
            phases = [
                ([*constraints, (combine([sign], [forms[k]]), False)], [*forms[:k], h, *forms[k + 1 :]])
                for constraints, forms in found
                for sign, h in ((-1, forms[k]), (1, (0,) * (size + 1)))
            ]
            found = [piece for piece in phases if feasible(piece[0])]
    return [(walls, [combine([forms[-1][-1]], [unit]) for unit in units[:-1]] + forms) for walls, forms in found]


def conjunctions(formula, negated=False):
    """The disjunctive normal form: lists of (factors of inputs + outputs + [1], strict)."""
    kind = formula[0]
    if kind == "not":
        return conjunctions(formula[1], not negated)
    if kind == "=":
        return conjunctions(("and", [("<=", *formula[1:]), (">=", *formula[1:])]), negated)
    if kind in COMPARISONS:
        kind = OPPOSITE[kind] if negated else kind
        *factors, constant = integers([*formula[1], formula[2]])[0]
        return [[([f if kind[0] == "<" else -f for f in (*factors, -constant)], len(kind) == 1)]]
    parts = [conjunctions(part, negated) for part in formula[1]]
    if (kind == "or") != negated:
        return [conjunction for part in parts for conjunction in part]
    found = [[]]
    for part in parts:
        found = [first + second for first in found for second in part]
    return found


def satisfiable(layers, box, formula):
    """Whether an input of the box meets the formula."""
    options = conjunctions(formula)
    return any(
        feasible(constraints + [(combine(factors, forms), strict) for factors, strict in conjunction])
        for constraints, forms in pieces(layers, box)
        for conjunction in options
    )


def inhabited(layers, box, formula):
    """Whether an input of the box meets the formula with its comparisons of outputs taken as true."""
    size = len(box)
    identity = [([[0] * size] * len(layers[-1][0]), [0] * len(layers[-1][0]))]
    return any(
        feasible(walls + [(combine(factors, forms), strict) for factors, strict in option if not any(factors[size:-1])])
        for walls, forms in pieces(identity, box)
        for option in conjunctions(formula)
    )


def maximum(layers, box, coefficients):
    """The largest coefficients . (inputs + outputs) on the box, as a numerator and a positive denominator."""
    factors, common = integers(coefficients)
    best = None
    for constraints, forms in pieces(layers, box):
        # One more variable, t, comes before the constant, and is at most the objective.
        *objective, constant = combine([-f for f in factors], forms[:-1])
        lifted = [((*form[:-1], 0, form[-1]), False) for form, _ in constraints]
        least = None
        for form, _ in eliminate([*lifted, ((*objective, common * forms[-1][-1], constant), False)], len(box)):
            if form[-2] and (least is None or -form[-1] * least[1] < least[0] * form[-2]):
                least = -form[-1], form[-2]
        if best is None or least[0] * best[1] > best[0] * least[1]:
            best = least
    return best


def near_maximum(layers, box, coefficients, comparison=">=", offset=0):
    """A comparison of the objective with its maximum, both scaled by its denominator, plus the offset."""
    top, bottom = maximum(layers, box, coefficients)
    return comparison, [c * bottom for c in coefficients], Context(prec=1000).add(top, Decimal(offset))


@dataclass(frozen=True)
class Instance:
    layers: list
    box: list
    formula: tuple

    def satisfiable(self):
        return satisfiable(self.layers, self.box, self.formula)

    def inhabited(self):
        return inhabited(self.layers, self.box, self.formula)

    def write(self, folder):
        """Returns the paths of the model and the property."""
        model, property = folder / "model.onnx", folder / "property.vnnlib"
        onnx.save(self.onnx(), model)
        property.write_text(self.vnnlib())
        return model, property

    def onnx(self):
        nodes, constants, name = [], [], "x"
        for k, (weights, bias) in enumerate(self.layers):
            if k:
                nodes.append(helper.make_node("Relu", [name], [name := f"h{k}"]))
            flat = [w for row in weights for w in row]
            constants.append(helper.make_tensor(f"w{k}", TensorProto.FLOAT, [len(weights), len(weights[0])], flat))
            constants.append(helper.make_tensor(f"b{k}", TensorProto.FLOAT, [len(bias)], bias))
            nodes.append(helper.make_node("Gemm", [name, f"w{k}", f"b{k}"], [name := f"z{k + 1}"], transB=1))
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, len(self.box)])
        y = helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, len(self.layers[-1][1])])
        graph = helper.make_graph(nodes, "tiny", [x], [y], constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def vnnlib(self):
        names = [f"X_{i}" for i in range(len(self.box))] + [f"Y_{j}" for j in range(len(self.layers[-1][1]))]

        def number(value):
            return format(Decimal(value), "f")

        def text(formula):
            if formula[0] == "not":
                return f"(not {text(formula[1])})"
            if formula[0] not in COMPARISONS:
                return f"({formula[0]} {' '.join(map(text, formula[1]))})"
            terms = [f"(* {number(c)} {name})" for c, name in zip(formula[1], names, strict=True) if c]
            return f"({formula[0]} (+ 0 {' '.join(terms)}) {number(formula[2])})"

        lines = [f"(declare-const {name} Real)" for name in names]
        for name, (low, high) in zip(names, self.box, strict=False):
            lines += [f"(assert (>= {name} {number(low)}))", f"(assert (<= {name} {number(high)}))"]
        return "\n".join([*lines, f"(assert {text(self.formula)})", ""])


@cache
def vectors(size):
    """Small integers make ties common."""
    return st.lists(st.integers(-3, 3), min_size=size, max_size=size)


@st.composite
def networks(draw, inputs):
    sizes = [inputs, *draw(st.lists(st.integers(1, 3), min_size=1, max_size=2)), draw(st.integers(1, 2))]
    return [([draw(vectors(n)) for _ in range(m)], draw(vectors(m))) for n, m in pairwise(sizes)]


@st.composite
def boxes(draw, inputs):
    lows = st.sampled_from([-1, 0, -2, Decimal("-0.1"), Decimal("0.3")])
    widths = st.sampled_from([2, 1, 3, Decimal("0.7"), 0])
    return [(low := draw(lows), low + draw(widths)) for _ in range(inputs)]


@st.composite
def formulas(draw, layers, box, depth=2):
    kind = draw(st.sampled_from(["tie", "tie", "outputs", "inputs"] + ["and", "and", "or", "not"] * (depth > 0)))
    if kind == "not":
        return kind, draw(formulas(layers, box, depth - 1))
    if kind in ("and", "or"):
        return kind, [draw(formulas(layers, box, depth - 1)) for _ in range(draw(st.integers(2, 3)))]
    outputs = len(layers[-1][1])
    on_inputs = draw(vectors(len(box))) if kind == "inputs" or draw(st.booleans()) else [0] * len(box)
    coefficients = on_inputs + ([0] * outputs if kind == "inputs" else draw(vectors(outputs).filter(any)))
    if kind == "tie":
        offset = draw(st.sampled_from(["0", "0", "1e-30", "-1e-30", "0.25", "-0.25"]))
        return near_maximum(layers, box, coefficients, draw(st.sampled_from([">", ">=", "="])), offset)
    return draw(st.sampled_from(COMPARISONS)), coefficients, draw(st.integers(-4, 4))


@st.composite
def instances(draw, max_inputs=2):
    inputs = draw(st.integers(1, max_inputs))
    layers, box = draw(networks(inputs)), draw(boxes(inputs))
    return Instance(layers, box, draw(formulas(layers, box)))
