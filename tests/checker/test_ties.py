"""Whichever ties are chosen, the joined graph and the new formula ask the query's own question."""

import random

import numpy as np

from checker.arithmetic.rational import Rational
from checker.readers.model import read_model
from checker.readers.vnnlib import parse_query
from checker.statement.graph import Graph
from checker.statement.joined import joined
from checker.statement.region import inhabits
from checker.statement.ties import tied
from tests.models import mlp, run_exactly
from tests.queries import network, query

LAYERS = {"A": [[1, -1], [0, 1]], "B": [[-1, 0], [1, 1]], "C": [[0, 1], [1, -1]]}  # y = the sum of relu(this x)
NETWORKS = [network(name.lower(), {name: (2,)}, {f"{name}y": (1,)}) for name in LAYERS]
ENTRIES = [f"{name}[{i}]" for name in LAYERS for i in range(2)] + [f"{name}y[0]" for name in LAYERS]


def outputs(x):
    return [np.maximum(np.array(w) @ x[2 * k : 2 * k + 2], 0).sum() for k, w in enumerate(LAYERS.values())]


def random_conditions(rng, values):
    """Equalities and bands that hold at the values, and bounds that may not."""
    conditions = []
    for _ in range(rng.randint(1, 5)):
        weights = {entry: rng.choice([1, -1, 3, -2]) for entry in rng.sample(ENTRIES, rng.randint(2, 3))}
        value, width = sum(weight * values[entry] for entry, weight in weights.items()), rng.choice([0, 0, 1])
        term = f"(+ {' '.join(f'(* {weight} {entry})' for entry, weight in weights.items())})"
        conditions.append(f"(<= {value - width} {term} {value + width * rng.randint(0, 1)})")
    for entry in rng.sample(ENTRIES, 3):
        bound = f"({rng.choice(['<', '<=', '<='])} {values[entry] - rng.randint(0, 5)} {entry} {values[entry] + 3})"
        conditions.append(rng.choice([bound, f"(or {bound} (> {rng.choice(ENTRIES)} 1))"]))
    return conditions


def test_random_ties(tmp_path):
    graphs = [read_model(mlp(tmp_path / "m.onnx", [(w, [0, 0]), ([[1, 1]], [0])])).graph for w in LAYERS.values()]
    rng, held, substituted = random.Random(0), [], 0
    for _ in range(150):
        centre = np.array(rng.choices(range(-2, 3), k=6))
        values = dict(zip(ENTRIES, [*centre, *outputs(centre)], strict=True))
        old, networks = parse_query(query(NETWORKS, random_conditions(rng, values)))
        new, ties = tied(old, networks)
        graph, substituted = joined(networks, graphs, ties), substituted + len(ties.values)
        ends = [[block.name for block in graph.blocks].index(f"{n.name}/X") + 1 for n in networks]
        for _ in range(4):
            point = [rng.choice([0, 0, 0, 0, 0.25, -0.25]) + (0 if i in ties.values else centre[i]) for i in range(6)]
            x = Rational.of_ratios(ratio for end in ends for ratio in run_exactly(Graph(graph.blocks[:end]), point))
            y = Rational.of_ratios(run_exactly(graph, point))
            assert x.like(np.array(outputs(x.ints))).ratios() == y.ratios()
            held.append(inhabits(old, x, (y, y)))
            assert inhabits(new, Rational.of(np.array(point, float)), (y, y)) == held[-1]
    assert substituted > 250 and 0.1 < np.mean(held) < 0.9
