"""The largest radius around an input within which a classifier keeps its label."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from checker.arithmetic.rational import Rational
from checker.errors import Exit
from checker.format.steps import ratio
from checker.readers.vnnlib import read_property
from checker.statement.binding import tensor_names
from checker.statement.formula import Atom, Formula
from checker.statement.logits import by_logits
from checker.statement.problem import Problem
from checker.workers import workers
from verifier.attack.judge import Judge, Violated
from verifier.clock import Clock
from verifier.device import Device
from verifier.optimum.bracket import Answer, Bracket, floored, narrow, positive
from verifier.optimum.claims import Claims, Evidence, folder_for
from verifier.optimum.climb import COARSE, Climber
from verifier.options import Options
from verifier.proof.subject import Subject
from verifier.proof.writer import Proof
from verifier.requirements.arrays import Array
from verifier.requirements.expressions import Number
from verifier.requirements.forms import Ball
from verifier.requirements.requirement import Requirement
from verifier.result import Progress, Witness
from verifier.theory.floats import FloatGraph

RIVALS = 3, 16  # the fewest and the most labels that are attacked
ATTACK_SHARE = 0.3  # of a time limit
PRECISION = 2.5e-3  # of the attack's radius, relative to it, where no gap is given
SMALLEST = 1e-9  # radius that is attacked, relative to the largest
ROBUST, VIOLATED = "robust", "violated"


@dataclass(frozen=True)
class RadiusResult:
    label: int
    robust: Decimal | None  # proved: within this radius the label holds
    violated: Decimal | None  # within this radius `witness` loses it, over the reals
    witness: Witness | None  # in the model's own units
    gap: Decimal
    closed: bool  # the radii are within the gap, or the largest radius asked for is robust
    proof: Evidence | None  # the files for `robust`, if a folder was given
    counterexample: Evidence | None  # and for `violated`
    seconds: float

    def exit_code(self) -> Exit:
        return Exit.VIOLATED if self.violated == 0 else Exit.PROVED if self.closed else Exit.UNDECIDED


def find_radius(
    model: str | Path,
    point: Any,
    *,
    label: int | None = None,
    lowest: bool = False,
    clip: Sequence[Number] | None = None,
    offset: Any = 0,
    scale: Any = 1,
    output: str | Sequence[str] | None = None,
    gap: Number | None = None,
    maximum: Number = 1,
    proofs: str | Path | None = None,
    options: Options = Options(),
    progress: Callable[[Progress], None] | None = None,
) -> RadiusResult:
    """Brackets the largest radius, up to `maximum`, at which `robustness` holds with these arguments.

    The gap is by default about 1% of the radius. With `proofs`, both ends' files are written in that folder.
    """
    clock, largest = Clock(options.timeout), positive("largest radius", maximum)
    width = None if gap is None else positive("gap", gap)
    ball = Ball(Requirement(model, output=output), point, label, lowest, clip, offset, scale)
    with folder_for(proofs) as folder, workers(options.threads), np.errstate(all="ignore"):
        search = _Search(ball, Claims(Path(model), tensor_names(output), folder, [], options, clock, progress), width)
        search.attack(largest)
        if search.violated is None:  # one gap beyond the largest radius, so that this is the first to be tried
            search.aim(largest)
            search.bracket.attained -= search.bracket.gap
        narrow([search.bracket], search.attempt, clock)
    kept = search.claims.kept if proofs is not None else {}
    ends, files = (search.robust, search.violated, search.witness), (kept.get(ROBUST), kept.get(VIOLATED))
    return RadiusResult(ball.label, *ends, search.bracket.gap, search.bracket.closed(), *files, clock.elapsed())


class _Search:
    def __init__(self, ball: Ball, claims: Claims, gap: Decimal | None) -> None:
        self.ball, self.claims, self.gap = ball, claims, gap
        self.robust: Decimal | None = None
        self.violated: Decimal | None = None
        self.witness: Witness | None = None
        self.bracket = Bracket(Decimal(0), Decimal(1), easy=Decimal(0), ceiling=Decimal(0))
        graph, one = ball.model.graph, Decimal(1)
        ranks = [
            Atom({}, {ball.label: one, k: -one}, Decimal(0), False) for k in range(graph.outputs) if k != ball.label
        ]
        # A saturated softmax has no gradient to follow.
        floats = FloatGraph(by_logits(ball.model, Formula(graph.inputs, graph.outputs, ranks, [], [])), Device())
        self.climber = Climber(floats, Clock(ATTACK_SHARE * claims.clock.left()), claims.options.seed)
        self.centre = ball.centre.floats().ravel()
        self.offset, self.scale = (
            np.broadcast_to(Array(given).floats(), ball.centre.shape).ravel() for given in (ball.offset, ball.scale)
        )
        self.objectives, self.guess = self.rivals(floats)

    def aim(self, radius: Decimal) -> None:
        """At just below this radius. The bracket is around a maximum, so it holds radii negated."""
        self.bracket.attained, self.bracket.easy = radius.copy_negate(), radius * 3 / 4
        self.bracket.gap = self.gap or floored(radius / 100, radius / 100)

    def rivals(self, floats: FloatGraph) -> tuple[np.ndarray, float]:
        """The margins of the labels that a linear model would reach first, and the radius at which it would."""
        margins = np.delete(np.eye(floats.graph.outputs, dtype=np.float32), self.ball.label, 0)
        margins[:, self.ball.label] = -1
        margins *= -1 if self.ball.lowest else 1
        values = floats.forward(self.box(0.0)[:1].astype(np.float32))
        margins = margins[np.argsort(-margins @ values[-1][0])[: RIVALS[1]]]
        slopes = floats.gradient([value.repeat(len(margins), 0) for value in values], margins) / self.scale
        radii = np.nan_to_num(-margins @ values[-1][0] / abs(slopes).sum(1), nan=np.inf)
        return margins[np.argsort(radii)[: np.clip(self.climber.rows // 8, *RIVALS)]], float(radii.min())

    def box(self, radius: float) -> np.ndarray:
        """In the model's units."""
        ends = self.centre + np.array([[-radius], [radius]])
        if self.ball.clip is not None:
            ends = ends.clip(*self.ball.clip.floats())
        return np.sort((ends - self.offset) / self.scale, 0)

    def breaking(self, radius: float, near: np.ndarray | None) -> np.ndarray | None:
        """An input within the radius that loses the label, in floats."""
        box = self.box(radius)
        starts = self.climber.starts(len(self.objectives), box)
        if near is not None:
            starts[:, 0] = np.clip(near, *box)
        values, points = self.climber.climb(self.objectives, starts, box, COARSE, enough=0)
        return points[values.argmax()] if values.max() >= 0 else None

    def attack(self, largest: Decimal) -> None:
        """Grows the radius from the linear guess, until the attack succeeds."""
        if (x := self.breaking(0.0, None)) is not None and self.confirm(Decimal(0), Rational.of(x)):
            return
        low, radius = 0.0, max(1.25 * self.guess, SMALLEST * float(largest))
        while low < float(largest) and self.climber.clock.left() > 0:
            high = largest if radius >= largest else floored(Decimal(radius), Decimal(radius) / 100)
            if (x := self.breaking(float(high), None)) is not None:
                return self.shrink(low, high, Rational.of(x))
            low, radius = float(high), 4 * radius

    def shrink(self, low: float, high: Decimal, point: Rational) -> None:
        """Bisects for the least radius at which the attack succeeds, and confirms the nearest point that can be."""
        found, x, smallest = [(high, point)], point.nearest(), SMALLEST * float(high)
        while self.climber.clock.left() > 0:
            top = float(found[-1][0])
            precision = max(PRECISION * top if self.gap is None else float(self.gap) / 4, 1e-6 * top, smallest)
            if top - low <= precision:
                break
            radius = floored(Decimal((low + top) / 2), Decimal(precision / 4))
            if (closer := self.breaking(float(radius), x)) is None:
                low = float(radius)
            else:
                found, x = [*found, (radius, Rational.of(closer))], closer
        any(self.confirm(radius, point) for radius, point in reversed(found))

    def confirm(self, radius: Decimal, point: Rational) -> bool:
        """Keeps a counterexample's certificate, if the point, or the nearest one in the box, is one over the reals."""
        with self.claims.trial(VIOLATED, self.ball.requirement(radius).vnnlib()) as trial:
            problem = Problem.of([self.ball.model], read_property(trial.property))
            judge = Judge(problem, Clock())
            with suppress(Violated):
                judge.offer(point)
            if (witness := judge.witness) is None or not witness.exact:
                return False
            subject = Subject(problem, {"": self.claims.model}, trial.property, trial.certificate, self.claims.output)
            header = subject.header(
                "sat", point=judge.point, replayed=["exact"] + ["onnxruntime"] * witness.onnxruntime
            )
            with workers(1) as pool:
                Proof(subject, header, pool).save(trial.certificate)
            self.claims.keep(VIOLATED, trial)
        self.violated, self.witness = radius, witness
        self.aim(radius)
        return True

    def attempt(self, _: int, limit: Decimal, seconds: float) -> Answer:
        radius = limit.copy_abs()
        answer, result = self.claims.prove(ROBUST, self.ball.requirement(radius).vnnlib(), seconds)
        self.robust = radius if answer is Answer.PROVED else self.robust
        if answer is Answer.REFUTED and result.witness is not None:
            self.climber.clock = Clock(ATTACK_SHARE * self.claims.clock.left())
            self.shrink(float(self.robust or 0), radius, Rational.of_ratios(map(ratio, result.witness.inputs)))
        return answer
