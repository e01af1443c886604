"""Decides whether an earlier proof is worth replaying, and where the plan goes on if it does not close."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from checker.command import counted
from checker.errors import Rejected
from checker.format.header import Header
from verifier.clock import GiveUp
from verifier.memory import OUT_OF_MEMORY, exhaustion
from verifier.proof.writer import Proof
from verifier.reuse.mending import Mender
from verifier.reuse.old import OldProof, Useless
from verifier.reuse.survey import Survey
from verifier.search.strategy import Rooting, Strategy

if TYPE_CHECKING:
    from verifier.search.solver import Solver

LEAST_OVERLAP = 0.7  # of the first layer's unstable ReLUs, then and now
TRIAL = 0.015  # of the earlier proof's nodes, for a fresh search in case the property has become easy

Ending = tuple[Proof | None, int]  # a proof that the checker has replayed; or none, and the attempt to go on with


def reuse(solver: Solver, old: OldProof, header: Header, strategies: list[Strategy]) -> Ending:
    try:
        return go_on(solver, old, header, strategies)
    except (Useless, GiveUp) as error:
        reason = str(error)
    except Rejected as error:
        reason = f"the earlier proof does not fit: {error}"
    except exhaustion():
        reason = OUT_OF_MEMORY
    if reason == OUT_OF_MEMORY and old.marker and old.about_same_files(header):
        raise GiveUp(reason)  # a fresh start would come to the same point, and lose what is proved
    solver.run.work.discard(reason)
    return None, 0


def go_on(solver: Solver, old: OldProof, header: Header, strategies: list[Strategy]) -> Ending:
    run, work, same = solver.run, solver.run.work, old.about_same_files(header)
    if (old.header.claim, old.header.semantics, old.header.balance) != ("unsat", header.semantics, header.balance):
        raise Useless("the earlier proof has another claim, other semantics or another scaling of products")
    survey = Survey.of(old.steps(), run.clock)
    attempt = survey.attempt(strategies, solver.problem.graph.inputs)
    if same and old.marker and old.marker.attempt is not None and old.marker.attempt < len(strategies):
        attempt = old.marker.attempt
    if not survey.steps:
        work.old, work.note = None, f"there was no tree yet, so the search went on with attempt {attempt + 1}"
        return None, attempt
    if not survey.shaved_splits:  # a single layer has none, whatever its attempt allows
        strategies = [replace(strategy, shave_splits=0) for strategy in strategies]
    if not same:
        if strategies[attempt].rooting is Rooting.FOLD and overlap(solver, survey) < LEAST_OVERLAP:
            raise Useless("other ReLUs are unstable than in the earlier proof")
        if proof := trial(solver, survey, header, strategies[: attempt + 1]):
            work.discard("a fresh search was quicker")
            return proof, attempt

    mender = Mender(solver, old, survey, strategies[attempt], header)
    tree = mender.mend()
    work.old, work.attempt, work.proof = None, attempt, mender.proof
    work.note = f"{counted(mender.held, 'leaf', 'leaves')} still closed, and {mender.failed:,} did not"
    work.note += "; the rest was searched afresh, since they closed with much to spare" * mender.cut_short
    if tree is None:
        return mender.proof, attempt
    if mender.given_up or not solver.search(tree, mender.root_seconds):
        following = attempt if mender.patience() is not None else attempt + 1
        work.note += f"; the search then gave way to attempt {following + 1}"
        return None, following
    return solver.certify(tree), attempt


def overlap(solver: Solver, survey: Survey) -> float:
    """Intervals are exact on the first layer, so this much can be compared for next to nothing."""
    block, starts = solver.floats.blocks[1], solver.problem.graph.starts
    low, high = solver.goals.hull.astype(np.float32)[:, None]
    centre, radius = block.linear([(low + high) / 2]) + block.bias, block.linear([(high - low) / 2], absolute=True)
    now = starts[1] + np.flatnonzero(abs(centre) < radius)
    then = survey.unstable[(starts[1] <= survey.unstable) & (survey.unstable < starts[2])]
    if not block.relu or not len(survey.unstable):
        return 1.0
    return (len(np.intersect1d(now, then)) + 1) / (len(np.union1d(now, then)) + 1)


def trial(solver: Solver, survey: Survey, header: Header, strategies: list[Strategy]) -> Proof | None:
    """The plan's first attempts, as far as they cost little beside the replay."""
    budget = TRIAL * (survey.nodes + 2 * survey.shaved_splits)
    with suppress(Rejected, GiveUp):
        for number, strategy in enumerate(strategies):
            cost, before = survey.root_cost(strategy, solver.problem.graph), solver.run.statistics.nodes
            if cost > budget:
                break
            brief = replace(strategy, patience=min(strategy.patience, budget / cost - 1))
            if proof := solver.attempt(number, brief, header):
                return proof
            budget -= cost + solver.run.statistics.nodes - before
    return None
