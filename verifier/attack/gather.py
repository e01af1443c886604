"""Many counterexamples, spread out, once there is one.

Candidates come from two sources. The attack, started afresh each time, finds separate parts of the violating set,
but ends near their deepest points. Hit-and-run then walks from those through the parts. Of all the candidates, each
next counterexample is the one farthest from those already taken.
"""

import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from checker.arithmetic.rational import Rational
from checker.format.steps import ratio
from checker.records import record
from checker.statement.problem import Problem
from checker.witness import Kept, violates
from verifier.atomic import atomic_write
from verifier.attack.judge import Judge
from verifier.attack.pgd import Attack
from verifier.attack.runtime import pieces
from verifier.clock import Clock, Timeout
from verifier.device import Device
from verifier.files import writing
from verifier.search.goals import Goal, Goals
from verifier.theory.floats import FloatGraph

MOST = 10_000
SURPLUS = 4  # candidates for each counterexample
STEPS = 8  # of the walk, in each round
PATIENCE = 8  # rounds in a row that bring nothing, before it ends
SHRINK, TRIES = 0.3, 12  # a step that leaves the violating set is shortened by this factor, so many times


@record
class Candidate:
    point: Rational
    cases: frozenset[int]
    inputs: np.ndarray  # as the models get them


class Collector(Judge):
    """A judge that keeps every point that is a counterexample in onnxruntime, and ends no search."""

    def __init__(self, problem: Problem, clock: Clock) -> None:
        super().__init__(problem, clock)
        self.candidates: list[Candidate] = []
        self.seen: set[bytes] = set()

    def guess(self, x: np.ndarray, cases: frozenset[int]) -> None:
        self.collect(self.snapped(x, cases), cases)

    def collect(self, point: Rational, cases: frozenset[int]) -> bool:
        """Returns whether the point is a counterexample."""
        self.clock.check()
        outputs = self.runtime.run(point)
        if not self.breaks(point, outputs):
            return False
        inputs = self.runtime.rounded(self.runtime.assignment(point, outputs).nearest()) + 0.0  # -0.0 is 0.0
        if inputs.tobytes() not in self.seen:
            self.seen.add(inputs.tobytes())
            self.candidates.append(Candidate(point, cases, inputs))
        return True


def gather(problem: Problem, witness: list[str], count: int, clock: Clock, seed: int) -> dict[str, np.ndarray]:
    """Up to `count` distinct inputs that both replays confirm. Each of the models' inputs gets one array of them."""
    # Half of the time that is left is kept for the exact replays.
    collector, goals = Collector(problem, Clock(clock.left() / 2)), Goals(problem)
    attack = Attack(FloatGraph(problem.graph, Device()), goals, collector, collector.clock, seed)
    top, random = Goal.of(problem.formula, frozenset([0])), np.random.default_rng(seed)
    found, idle = collector.candidates, 0
    with suppress(Timeout):
        collector.collect(Rational.of_ratios(map(ratio, witness)), top.cases)
        while len(found) < SURPLUS * count and idle < PATIENCE:
            before = len(found)
            attack.everywhere(top)
            attack.everywhere(next(attack.complete(top)))  # one conjunction alone, or the easiest would always win
            for _ in range(STEPS if found else 0):
                start = found[random.integers(len(found))]
                walk(collector, start, goals.box(Goal.of(problem.formula, start.cases)), random)
            idle = idle + 1 if len(found) == before else 0
    rows: list[np.ndarray] = []
    kept: Kept = {}
    for candidate in farthest_first(found):
        if len(rows) == count or (rows and clock.left() <= 0):
            break
        if violates(problem, candidate.point, kept)[0]:
            rows.append(candidate.inputs)
    return as_tensors(problem, rows)


def walk(collector: Collector, start: Candidate, box: np.ndarray, random: np.random.Generator) -> None:
    """One step, toward a random point of the box."""
    x = start.point.nearest()
    direction = box[0] + (box[1] - box[0]) * random.random(len(x)) - x
    for length in SHRINK ** np.arange(TRIES):
        if collector.collect(collector.snapped(x + length * direction, start.cases), start.cases):
            return


def farthest_first(candidates: list[Candidate]) -> Iterator[Candidate]:
    """Distances are Euclidean, with each input in units of its range among the candidates."""
    if not candidates:
        return
    points = np.array([candidate.inputs for candidate in candidates])
    varied = points[:, np.ptp(points, axis=0) > 0]
    scaled = (varied - varied[0]) / np.ptp(varied, axis=0)
    distances = np.full(len(points), np.inf)
    for _ in candidates:
        chosen = distances.argmax()
        yield candidates[chosen]
        distances = np.minimum(distances, np.square(scaled - scaled[chosen]).sum(1))
        distances[chosen] = -1


def as_tensors(problem: Problem, rows: list[np.ndarray]) -> dict[str, np.ndarray]:
    """By the inputs' ONNX names. With several networks a name is NETWORK/INPUT."""
    prefixes = [f"{network.name}/" for network in problem.property.networks] if len(problem.models) > 1 else [""]
    ports = {prefix + p.name: p for prefix, model in zip(prefixes, problem.models, strict=True) for p in model.inputs}
    tensors = [pieces(row, [*ports.values()]) for row in rows]
    return {
        name: np.array([row[k] for row in tensors], port.dtype).reshape(len(rows), *port.shape)
        for k, (name, port) in enumerate(ports.items())
    }


def save(arrays: dict[str, np.ndarray], path: Path) -> None:
    """As np.savez does, which takes some names, such as "file", for its own arguments."""
    with writing(path), atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
