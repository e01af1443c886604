"""Decision heuristics: each scores the ReLUs of a batch of nodes, and every node is split at its highest score."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from checker.arithmetic.arrays import host, negative
from checker.errors import InputError
from checker.statement.graph import Array
from verifier.search.bounding import Bounded
from verifier.search.branching import look_ahead, promise
from verifier.theory.network import Network


@dataclass(frozen=True)
class Choice:
    """Open nodes, as a heuristic sees them. The arrays are NumPy's, [nodes, neurons]."""

    low: np.ndarray  # of z
    high: np.ndarray
    coefficient: np.ndarray  # on relu(z), in the node's bound
    intercept: np.ndarray  # of the chord
    promise: np.ndarray  # an estimate of what a split gains
    recency: np.ndarray  # [neurons]: the number of the last learned clause that had each, or 0
    filtered: Callable[[np.ndarray], np.ndarray]  # tries the highest scores' children, and gives the best neuron a 1


Heuristic = Callable[[Choice], np.ndarray]


def looking_ahead(choice: Choice) -> np.ndarray:
    return choice.filtered(choice.promise)


def greedy(choice: Choice) -> np.ndarray:
    """What the chord costs the bound. A ReLU that is bounded from below comes last."""
    return (1e-3 * abs(choice.coefficient) - negative(choice.coefficient)) * choice.intercept


def filtered_smart_branching(choice: Choice) -> np.ndarray:
    return choice.filtered(greedy(choice))


def interval(choice: Choice) -> np.ndarray:
    """The ReLU that is furthest from stable, of those whose chords are in use."""
    return np.minimum(-choice.low, choice.high) * np.where(choice.coefficient < 0, 1, 1e-3)


def move_to_front(choice: Choice) -> np.ndarray:
    """Of the ReLUs whose chords are in use, one from the latest clause. Greedy breaks the ties."""
    scores = greedy(choice)
    return choice.recency.astype(float) * (choice.coefficient < 0) + scores / (2 * scores.max(1, keepdims=True) + 1e-30)


def runner_up(rank: int) -> Heuristic:
    """Passes over so many of the most promising ReLUs."""
    return lambda choice: choice.promise * ((-choice.promise).argsort(1).argsort(1) >= rank)


HEURISTICS: dict[str, Heuristic] = {
    "look-ahead": looking_ahead,
    "fsb": filtered_smart_branching,
    "vmtf": move_to_front,
    "greedy": greedy,
    "interval": interval,
}


def choose(heuristic: Heuristic, recency: np.ndarray, network: Network, bounded: Bounded, nodes: Array) -> Array:
    """For each node an unstable ReLU, whatever the heuristic says."""
    device, unstable = network.device, host(bounded.boxes.unstable[nodes]) > 0

    def filtered(scores: np.ndarray) -> np.ndarray:
        best = host(look_ahead(network, bounded, nodes, device.array(np.where(unstable, scores, 0.0))))
        return np.arange(unstable.shape[1]) == best[:, None]

    low, high = (end[nodes, network.inputs :] for end in (bounded.domains.low, bounded.domains.high))
    met, intercept = host(bounded.bound.met[nodes]), host(bounded.boxes.intercept[nodes])
    choice = Choice(host(low), host(high), met, intercept, host(promise(bounded, nodes)), recency, filtered)
    scores = np.asarray(heuristic(choice), np.float64)
    if scores.shape != unstable.shape:
        raise InputError(f"the decision heuristic returned scores of shape {scores.shape}, not {unstable.shape}")
    return device.array(np.where(unstable, np.nan_to_num(scores, nan=-1e308), -np.inf).argmax(1))
