"""Has the checker replay a proof as it grows, and closes with LPs what it leaves open."""

from collections.abc import Iterator

from checker.certificate import Step
from verifier.proof.writer import Proof
from verifier.search.run import Run


def catch_up(run: Run, proof: Proof) -> list[int]:
    """Checks the steps that are new. Returns the nodes that the checker holds open."""
    proof.settle(wanted=False)
    start = run.clock.elapsed()

    def steps() -> Iterator[Step]:
        for step in proof.unchecked():
            run.report("check", closed=proof.checked / max(proof.written, 1))
            yield step

    try:
        proof.check.run(steps())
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
