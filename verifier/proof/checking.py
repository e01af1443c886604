"""Has the checker replay a proof as it grows, and closes with LPs what it leaves open."""

from collections.abc import Iterator

import numpy as np

from checker.format.steps import Step
from verifier.device import Device
from verifier.memory import exhaustion, thin_out
from verifier.proof.writer import Proof
from verifier.search.run import Run


def catch_up(run: Run, proof: Proof, share: float | None = None) -> list[int]:
    """Checks the steps that are new. Returns the nodes that the checker holds open. `share` is the progress to show."""
    proof.settle(wanted=False)
    start = run.clock.elapsed()

    def steps() -> Iterator[Step]:
        for step in proof.unchecked():
            run.report("check", closed=proof.checked / max(proof.written, 1) if share is None else share)
            yield step

    try:
        while True:
            try:
                proof.check.run(steps())
                break
            except exhaustion():
                if proof.device.xp is np and not thin_out(run.workers):
                    raise
            proof.device = Device()
            proof.check_afresh()
    finally:
        run.statistics.check_seconds += run.clock.elapsed() - start
    return list(proof.check.replay.open.places)


def close_by_lp(run: Run, proof: Proof, nodes: list[int], ids: Iterator[int]) -> None:
    from verifier.search.endgame import Endgame  # most runs never need HiGHS

    catch_up(run, proof)
    replay = proof.check.replay
    endgame = Endgame(replay.theory, ids, run.clock, run.judge.offer, run.options.solver)
    for node in nodes:
        for step in endgame.close(replay.open.peek([node])):
            proof.add(step)
            run.statistics.nodes += 1
