"""An earlier counterexample is often still one, or near one."""

import itertools

import numpy as np

from checker.arithmetic.rational import Rational
from checker.format.steps import ratio
from checker.statement.region import inhabits
from verifier.attack.pgd import GOALS, Attack
from verifier.search.goals import Goal
from verifier.search.run import Run


def try_witness(run: Run, attack: Attack, top: Goal) -> None:
    """Raises Violated if the earlier witness, or a descent from it, violates the property."""
    work, problem, goals = run.work, run.subject.problem, attack.goals
    if work.old is None or work.old.header.claim != "sat":
        return
    numbers = work.old.header.point or []
    if len(numbers) != problem.graph.inputs:
        return work.discard(f"the earlier counterexample does not have {problem.graph.inputs} inputs")
    work.old, work.note = None, "the earlier counterexample still holds"
    point = Rational.of_ratios(map(ratio, numbers))
    if inhabits(problem.formula, point):
        run.judge.offer(point)
    work.note = "the earlier counterexample led to this one"
    found = np.array([goals.number(goal) for goal in itertools.islice(attack.complete(top), GOALS)])
    low, high = np.array([goals.box(goals.table[number]) for number in found], np.float32).transpose(1, 0, 2)
    possible, x = (low <= high).all(1), np.array([float(number.partition("/")[0]) for number in numbers])
    x /= [float(number.partition("/")[2] or 1) for number in numbers]  # a number of any length has a nearest float
    if possible.any():
        start = np.nan_to_num(x).clip(low, high).astype(np.float32)
        attack.descend(*(part[possible] for part in (found, low, high, start)))
    work.note = "the earlier counterexample no longer holds"
    return None
