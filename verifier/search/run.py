"""What all parts of one run share."""

from collections.abc import Callable
from dataclasses import field

from checker.records import record
from checker.workers import Workers
from verifier.attack.judge import Judge
from verifier.clock import Clock
from verifier.options import Options
from verifier.proof.subject import Subject
from verifier.result import Progress, Statistics
from verifier.reuse.work import Work


@record
class Run:
    subject: Subject
    options: Options
    workers: Workers
    clock: Clock
    judge: Judge
    statistics: Statistics
    progress: Callable[[Progress], None]
    work: Work = field(default_factory=Work)

    def report(self, phase: str, open_nodes: int = 0, closed: float = 0.0, bound: float | None = None) -> None:
        """Also ends the run, if its time is up."""
        self.clock.check()
        self.progress(Progress(phase, self.clock.elapsed(), self.statistics.nodes, open_nodes, closed, bound))
