"""True claims with valid certificates, which between them use all that the format has.

Those made by hand have next to no room to spare, so on a neighbour they fail by very little.
"""

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from tests.certificates import (
    batch,
    bounds,
    cases,
    clause,
    cuts,
    facets,
    fold,
    forget,
    lemma,
    offsets,
    pack,
    portions,
    refute,
    shave,
    slopes,
    split,
    splits,
    sums,
    tighten,
)
from tests.forgeries.problems import Problem
from tests.models import Net, run_onnxruntime
from tests.oracle import Instance
from tests.searches import padded, random_layers


@dataclass(frozen=True)
class Original:
    problem: Problem
    steps: list | None = None  # None leaves the proof to the search
    header: dict = field(default_factory=dict)
    enable: tuple[str, ...] = ()


HAIR = 2.0**-16
SQUARE = (-1, 1), (-1, 1)
REACHES, EXCEEDS = (">=", "Y_0", "t"), (">", "Y_0", "t")


def relus(layers, box=SQUARE):
    return Instance(layers, box, ()).onnx()


def operators(build, inputs=1):
    net = Net()
    build(net, net.input(1, inputs))
    return (net.model(),)


def dense(net, x, weights, bias):
    return net.op("Gemm", x, np.float32(weights), np.float32(bias), transB=1)


# y = relu(a) - relu(a) + relu(a + b + 3) / 4, which is at most 1 where a <= 0, and 5/4 at (1, 1). No sum shows that
# before the first ReLU has a phase. The variables are a, b, the three ReLUs and y.
FIRST, TWIN, STABLE, Y = 2, 3, 4, 5
TILTED = relus([([[1, 0], [1, 0], [1, 1]], [0, 0, 3]), ([[1, -1, 0.25]], [0])])
HINGE = relus([([[1, 1]], [0]), ([[1]], [0])])
ALWAYS = ">=", "Y_0", -9  # an atom whose negative would refute any node
TIE = Problem((TILTED,), SQUARE, ("and", EXCEEDS, ALWAYS), 1.25, (1, 1))
NEAR = replace(TIE, violation=("and", REACHES, ALWAYS), threshold=1.25 + HAIR)
# Cases 1 to 3. The first two stay impossible in every neighbour.
CHOICE = "or", ("<=", "Y_0", -3), ("and", (">=", "Y_0", 1.125), ("<=", "X_0", -0.5))
OFF, ON = (FIRST, "upper", 0), (FIRST, "lower", 0)
ROWS_OFF, ROWS_ON = ["1/4", 0, "-1/4"], [-1, 1, "-1/4"]
BY_PHASE, BY_INPUT = batch([0], split=splits((0, FIRST, 0, 1, 2))), batch([0], split=splits((0, 0, 0, 1, 2)))


def off(node, atom=0):
    return batch([node], refute=sums(atoms=[atom], slopes=slopes({TWIN: [0]}), offsets=offsets((0, FIRST, 0.25))))


def on(node, atom=0):
    return batch([node], refute=sums(atoms=[atom], slopes=slopes({TWIN: [128]})))


def by_box(count, output=Y):
    """The offset cancels the output's row, so these sums rest on its box alone."""
    return sums(range(count), offsets=offsets(*((k, output, 1) for k in range(count))))


def tangents(table):
    return {"variables": pack(list(table)), "values": pack(list(table.values()), "<f4")}


ON_RELUS = {
    "written": Original(
        TIE,
        [split(0, "z1", 0, 0, [1, 2]), refute(1, {0: 1}, z1=ROWS_OFF, z2=[-1]), refute(2, {0: 1}, z1=ROWS_ON, z2=[-1])],
    ),
    "cases": Original(
        replace(TIE, violation=(*CHOICE, ("and", EXCEEDS, (">=", "X_0", 0)))),
        [
            *(cases(0, 0, [1, 2, 3]), refute(1, {0: 1})),
            *(batch([2], intervals=True, refute=sums(atoms=[1])), tighten(3, "z1", 0, "lower")),
            *(tighten(3, "z2", 0, "upper", z1=ROWS_ON), refute(3, {2: 1})),
        ],
        {"point": ["0", "0"]},
    ),
    "packed": Original(NEAR, [BY_PHASE, batch([1], tighten=[bounds([Y], [0, 1], stop=1)], refute=by_box(1)), on(2)]),
    "packed tighten": Original(
        NEAR,
        [
            BY_PHASE,
            batch([1], tighten=[bounds([Y], [0, 1], slopes=slopes({TWIN: [0]}), offsets=offsets((0, FIRST, 0.25)))])
            | {"stay": pack([0])},
            batch([2, 1], slopes=slopes({TWIN: [128, 0]}), tighten=[bounds([Y], [1, 1, 0, 0])], refute=by_box(2)),
        ],
    ),
    "forms": Original(
        NEAR,
        [
            BY_INPUT,
            batch([1, 2], intervals=True, precise=True, generators=pack([0, 0, 1, 1]), doubled=2, refute=by_box(2)),
        ],
    ),
    "clip": Original(
        Problem(
            (TILTED,), SQUARE, ("and", (">=", "Y_0", 1.125), ("<=", ("-", "X_1", "X_0"), "t")), -0.5 - HAIR, (1, 0.5)
        ),
        [
            BY_INPUT,
            batch([1, 2], intervals=True, refute=sums([0, 1], clip=True), stay=pack([1])),
            batch([2], refute=sums(atoms=[1])),
        ],
        {"point": ["1", "-1"]},
    ),
    "fold": Original(NEAR, [fold(0, [0, Y]), fold(0), fold(0, [0, 1, FIRST, TWIN, Y]), BY_PHASE, off(1), on(2)]),
    "facets": Original(  # relu(a + b) <= a + 1
        Problem((HINGE,), SQUARE, (">=", ("-", "Y_0", "X_0"), "t"), 1 + HAIR, (1, 1)),
        [
            fold(0, range(4)) | {"families": [{"aim": [0], "blocks": [facets([2], [0, 1], [-1, 0])]}]},
            batch([0], refute=sums(portions=portions([128]))),
        ],
    ),
    "shave": Original(
        NEAR,
        [
            shave(0, (Y, "upper", 1.25 + HAIR / 2, 7), (STABLE, "lower", 0.5, 8)),
            batch([7, 8], split=splits((0, 0, 0, 1, 2))),
            batch([1, 2], intervals=True, refute=sums([0, 1], [], offsets=offsets((0, Y, -1), (1, Y, -1)))),
            batch([0], refute=by_box(1)),
        ],
    ),
    "clauses": Original(
        NEAR, [lemma(0, {5: [OFF], 6: [ON]}), off(5), on(6), clause({0: 5}), forget(5), clause({0: 6})]
    ),
    "a lemma of a case": Original(
        replace(NEAR, violation=(*CHOICE, REACHES)),
        [
            *(lemma(0, {5: [OFF]}, [3]), off(5, 2), cases(0, 0, [1, 2, 3]), clause({1: 5, 2: 5, 3: 5})),
            *(batch([1, 2], intervals=True, refute=sums([0, 1], [0, 1], np.eye(2))), on(3, 2)),
        ],
    ),
    "cuts": Original(
        NEAR,
        [
            *(lemma(0, {5: [OFF]}), off(5)),
            batch(
                [0], refute=sums(slopes=slopes({TWIN: [128]}), offsets=offsets((0, FIRST, -0.5)), cuts=cuts([5], [1]))
            ),
        ],
    ),
    "an empty region": Original(
        replace(TIE, violation=("and", (">", ("+", "X_0", "X_1"), "t"), (">=", "Y_0", 1)), threshold=2),
        [refute(0, {0: 1})],
        {"claim": "empty-region"},
    ),
}

# x - x^2. The variables are x, the square's and y.
PARABOLA = Problem(
    operators(lambda net, x: net.op("Sub", net.op("Mul", x, 1.0), net.op("Mul", x, x))),
    *(((-1, 0.25),), REACHES, 0.1875 + HAIR, (0.25,)),
)
PRODUCT = operators(lambda net, x: net.op("Mul", net.op("Mul", x, 1024.0), net.op("Add", x, 1.0)))
ABSORBING = operators(lambda net, x: net.op("Sub", net.op("Add", x, 2.0**24), 2.0**24))
ON_CURVES = {
    "tangents": Original(PARABOLA, [batch([0], refute=sums(tangents=tangents({1: [0.5]})))]),
    "tangents in a tighten": Original(
        PARABOLA, [batch([0], tighten=[bounds([2], [0, 1], tangents=tangents({1: [0.5]}))], refute=by_box(1, 2))]
    ),
    "a product": Original(Problem(PRODUCT, ((1, 2),), EXCEEDS, 6144, (2,)), [refute(0, {0: 1})], {"balance": [-5]}),
    "a domain": Original(
        Problem(operators(lambda net, x: net.op("Neg", net.op("Sqrt", x))), ((0, 1),), REACHES, HAIR, (0,)),
        [batch([0], intervals=True, refute=by_box(1, 2))],
    ),
    # In float32 the peak gives 8.
    "true only over the reals": Original(Problem(ABSORBING, ((0, 7.5),), EXCEEDS, 7.5, (7.5,)), [refute(0, {0: 1})]),
}


def searched(models, box, margin, objective="Y_0", semantics="real"):
    """The peak is the best point of ever finer grids of the first two inputs, which are all that matter."""
    peak = [(low + high) / 2 for low, high in box]
    for reach in 8.0 ** -np.arange(4):
        axes = (
            (x + np.linspace(-reach, reach, 17)).clip(*ends).tolist() for x, ends in zip(peak[:2], box, strict=False)
        )
        grid = [(*point, *peak[2:]) for point in product(*axes)]
        first, *others = (run_onnxruntime(model, grid)[:, 0] for model in models)
        values = first - sum(others)
        peak = grid[values.argmax()]
    return Problem(models, box, (">=", objective, "t"), float(values.max() + margin), peak, semantics)


def random_relus(seed, search):
    instance = padded(Instance(random_layers(seed, 2, 6, 5, 1), [*SQUARE], (">=", [0, 0, 1], 0)), search)
    return searched((instance.onnx(),), tuple(instance.box), 2.0**-8)


def smooth(net, x):
    hidden = net.op("Sigmoid", dense(net, x, [[2, -1], [1, 1.5]], [0.25, -0.5]))
    net.op("Mul", dense(net, hidden, [[1, -1]], [0]), dense(net, x, [[0.5, 0.25]], [1]))


def jumps(net, x):
    steps = net.op(
        "Add", net.op("Sign", dense(net, x, [[1, -1]], [0])), net.op("Floor", dense(net, x, [[0, 1.5]], [0]))
    )
    net.op("Sub", steps, dense(net, x, [[-0.25, 1.25]], [0]))


def small(net, x):
    dense(net, net.op("Sigmoid", dense(net, x, [[2, -1], [1, 1.5]], [0.25, -0.5])), [[1, -0.5]], [0.125])


PAIR = TILTED, relus([([[1, 0], [0, 1]], [0, 0]), ([[-0.5, 0.125]], [0])])
SEARCHED = {
    "few inputs": lambda: Original(random_relus(1, "few inputs")),
    "many inputs": lambda: Original(random_relus(1, "many inputs"), enable=("learning", "cuts")),
    "smooth": lambda: Original(searched(operators(smooth, 2), SQUARE, 2.0**-8)),
    "jumps": lambda: Original(searched(operators(jumps, 2), ((-1, 1), (0, 0.75)), 2.0**-2)),
    "float32": lambda: Original(searched(operators(small, 2), SQUARE, 2.0**-10, semantics="float32")),
    "two networks": lambda: Original(searched(PAIR, SQUARE, HAIR, ("-", "Y_0", "Y_1"))),
}
BY_HAND = ON_RELUS | ON_CURVES
NAMES = [*BY_HAND, *SEARCHED]


def original(name):
    return BY_HAND[name] if name in BY_HAND else SEARCHED[name]()
