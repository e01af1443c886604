"""An attack that a user has pinned takes the place of gradient descent. It only guesses; the judge decides."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from checker.errors import InputError
from verifier.attack.pgd import GOALS, Attack
from verifier.search.goals import Goal

SAMPLES = 256


@dataclass(frozen=True)
class Target:
    """One conjunction of the violation."""

    lower: np.ndarray  # [inputs]
    upper: np.ndarray
    excess: Callable[[np.ndarray], np.ndarray]  # from [points, inputs] to [points]: at most 0 for a counterexample
    random: np.random.Generator  # seeded


Guesser = Callable[[Target], Iterable[np.ndarray]]


def sampling(target: Target) -> Iterator[np.ndarray]:
    yield target.random.uniform(target.lower, target.upper, (SAMPLES, len(target.lower)))


ATTACKS: dict[str, Guesser | None] = {"pgd": None, "sampling": sampling, "none": lambda _: ()}


def run_pinned(attack: Attack, guesser: Guesser, top: Goal, inhabitant: np.ndarray) -> None:
    attack.judge.compare(inhabitant, top.cases)
    attack.spent = np.inf  # so no descent is ever due
    for goal in itertools.islice(attack.complete(top), GOALS):
        lower, upper = attack.goals.box(goal)
        target = Target(lower.copy(), upper.copy(), partial(excess, attack, goal), attack.random)
        for guess in guesser(target) if (lower <= upper).all() else ():
            attack.clock.check()
            points = np.atleast_2d(np.asarray(guess, float))
            if points.shape[1:] != lower.shape or not np.isfinite(points).all():
                raise InputError(f"the attack has to yield points of {len(lower)} finite numbers")
            points = points.clip(lower, upper)
            if len(points) and (found := target.excess(points)).min() <= 0:
                attack.judge.guess(points[found.argmin()], goal.cases)


def excess(attack: Attack, goal: Goal, points: np.ndarray) -> np.ndarray:
    attack.clock.check()
    x, (on_x, on_y, constant) = np.asarray(points, np.float32), attack.goals.matrices(goal.atoms)
    return (x @ on_x.T + attack.floats.forward(x)[-1] @ on_y.T + constant).max(1, initial=-np.inf)
