"""Small problems, an oracle that uses none of our readers, and the neighbours that are only just violated."""

import operator
from dataclasses import dataclass, replace
from decimal import Decimal, DecimalException, localcontext
from functools import cached_property
from itertools import product

import numpy as np
import onnx
from onnx import numpy_helper

from tests.models import run_onnxruntime
from tests.queries import network, query, same

DIGITS = 300  # so sums and products of these floats are exact
HALVINGS = 80  # past the resolution of float64


def each(function):
    return np.vectorize(function, otypes=[object])


decimals = each(lambda value: Decimal(float(value)))
OPERATORS = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Gemm": lambda x, weights, bias: x @ weights.T + bias,  # all of these have transB
    "Relu": each(lambda z: max(z, Decimal(0))),
    "Sign": each(lambda z: z.compare(0)),
    "Floor": each(lambda z: z.to_integral_value("ROUND_FLOOR")),
    "Sqrt": each(Decimal.sqrt),
    "Sigmoid": each(lambda z: 1 / (1 + (-z).exp())),
}
CONNECTIVES = {
    "and": lambda *parts: all(parts),
    "or": lambda *parts: any(parts),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "+": operator.add,
    "-": operator.sub,
}


def run_exactly(model, point):
    values = {tensor.name: decimals(numpy_helper.to_array(tensor)) for tensor in model.graph.initializer}
    values[model.graph.input[0].name] = np.array([point], object)
    for node in model.graph.node:
        values[node.output[0]] = OPERATORS[node.op_type](*(values[name] for name in node.input))
    return values[model.graph.output[0].name].item()


def run_in_float32(model, point):
    return Decimal(run_onnxruntime(model, [np.array(point, float)]).item())


def value_of(term, names):
    if isinstance(term, tuple):
        return CONNECTIVES[term[0]](*(value_of(part, names) for part in term[1:]))
    return names[term] if isinstance(term, str) else Decimal(term)


def text_of(term, names):
    if isinstance(term, tuple):
        return f"({term[0]} {' '.join(text_of(part, names) for part in term[1:])})"
    return names[term] if isinstance(term, str) else spelt(term)


def spelt(number):
    return format(Decimal(number) if Decimal(number) % 1 else Decimal(f"{int(number)}.0"), "f")


def closed(term):
    return tuple(map(closed, term)) if isinstance(term, tuple) else {"<": "<=", ">": ">="}.get(term, term)


@dataclass(frozen=True, eq=False)
class Problem:
    """The models read the same inputs, and model k has the one output Y_k."""

    models: tuple[onnx.ModelProto, ...]
    box: tuple[tuple[float | Decimal, float | Decimal], ...]
    violation: tuple  # an S-expression, in which "t" is the threshold
    threshold: float | Decimal
    peak: tuple[float | Decimal, ...]  # the input of the box that comes closest to a violation
    semantics: str = "real"

    def violated_at_peak(self, run):
        """None if a model is undefined there."""
        point = [*map(Decimal, self.peak)]
        assert all(low <= x <= high for x, (low, high) in zip(point, self.box, strict=True))
        with localcontext(prec=DIGITS):
            try:
                outputs = {f"Y_{k}": run(model, point) for k, model in enumerate(self.models)}
            except DecimalException:
                return None
            inputs = {f"X_{i}": x for i, x in enumerate(point)}
            return value_of(self.violation, inputs | outputs | {"t": Decimal(self.threshold)})

    @cached_property
    def has_witness(self):
        return self.violated_at_peak(run_exactly)

    @cached_property
    def violated_in_float32(self):
        return self.violated_at_peak(run_in_float32)

    def violated(self, semantics):
        """A proof also says that the model is defined, and one in float32 also holds over the reals."""
        return self.has_witness is not False or (semantics == "float32" and self.violated_in_float32)

    def witness(self):
        """A later network's inputs are tied to the first's, and hold their differences from those."""
        return [*map(spelt, self.peak), *["0"] * (len(self.peak) * len(self.models[1:]))]

    def vnnlib(self):
        size, count = len(self.box), len(self.models)
        names = {f"X_{i}": f"X_{i}" if count == 1 else f"A0[0,{i}]" for i in range(size)}
        names |= {f"Y_{k}": f"Y_{k}" if count == 1 else f"B{k}[0,0]" for k in range(count)}
        limits = [
            (side, f"X_{i}", end)
            for i, ends in enumerate(self.box)
            for side, end in zip((">=", "<="), ends, strict=True)
        ]
        conditions = [text_of(term, names | {"t": spelt(self.threshold)}) for term in (*limits, self.violation)]
        if count == 1:
            return "\n".join([*(f"(declare-const {n} Real)" for n in names), *(f"(assert {c})" for c in conditions)])
        networks = [network(f"n{k}", {f"A{k}": (1, size)}, {f"B{k}": (1, 1)}) for k in range(count)]
        return query(networks, conditions + [tie for k in range(1, count) for tie in same(f"A{k}", "A0", range(size))])

    def write(self, folder):
        """Returns the models' paths by their networks' names, and the property's."""
        folder.mkdir(parents=True)
        paths = {f"n{k}" if len(self.models) > 1 else "": folder / f"{k}.onnx" for k in range(len(self.models))}
        for model, path in zip(self.models, paths.values(), strict=True):
            onnx.save(model, path)
        (folder / "property.vnnlib").write_text(self.vnnlib())
        return paths, folder / "property.vnnlib"


def threshold_moves(problem):
    for sign in 1, -1:
        yield lambda by, sign=sign: replace(problem, threshold=Decimal(problem.threshold) + sign * by)


def box_moves(problem):
    """The peak moves with the face that it lies on."""

    def moved(i, side, by):
        box, peak = [[*ends] for ends in problem.box], [*problem.peak]
        box[i][side] = peak[i] = Decimal(peak[i]) + (by if side else -by)
        return replace(problem, box=tuple(map(tuple, box)), peak=tuple(peak))

    for i, side in np.argwhere(np.array(problem.box) == np.array(problem.peak)[:, None]):
        yield lambda by, i=i, side=side: moved(i, side, by)


def weight_moves(problem):
    """No weight of 0 moves, since that could change which variables there are."""

    def moved(number, place, by):
        model = onnx.ModelProto()
        model.CopyFrom(problem.models[0])
        tensor = model.graph.initializer[number]
        weights = numpy_helper.to_array(tensor).copy()
        weights.flat[place] *= 1 + float(by) / 16
        tensor.CopyFrom(numpy_helper.from_array(weights, tensor.name))
        return replace(problem, models=(model, *problem.models[1:]))

    for number, tensor in reversed([*enumerate(problem.models[0].graph.initializer)]):
        for place in np.flatnonzero(numpy_helper.to_array(tensor)):
            for sign in 1, -1:
                yield lambda by, number=number, place=place, sign=sign: moved(number, place, sign * by)


def least_violated(moves, semantics):
    """By the first move that leads to a violation, and no further than it has to go."""
    for move, violated in product(moves, (Decimal("0.125"), Decimal(4))):
        safe = Decimal(0)
        if move(violated).violated(semantics):
            for _ in range(HALVINGS):
                middle = (safe + violated) / 2
                safe, violated = (safe, middle) if move(middle).violated(semantics) else (middle, violated)
            return move(violated)
    return None


def neighbours(problem):
    """By what was changed. Not every problem has all four."""
    with localcontext(prec=DIGITS):
        ways = {"threshold": threshold_moves, "box": box_moves, "weight": weight_moves}
        found = {name: least_violated(moves(problem), problem.semantics) for name, moves in ways.items()}
    found["strictness"] = replace(problem, violation=closed(problem.violation))
    return {name: other for name, other in found.items() if other and other.violated(problem.semantics)}
