"""Multi-tree search: a few shallow trees with different first decisions, which share their clauses and cuts.

One tree's closed branches never overlap its open ones, but they do overlap another tree's.
"""

from dataclasses import dataclass, field

from verifier.search.restarts import Standing

TREES = 4
NODES = 64  # of each


@dataclass
class Trials:
    outcomes: list[tuple[float, float]] = field(default_factory=list)

    def running(self) -> bool:
        return len(self.outcomes) < TREES

    def ended(self, standing: Standing) -> bool:
        """Whether the present tree is a trial that has just run its course."""
        if ending := self.running() and standing.nodes >= NODES:
            self.outcomes.append((-standing.closed, standing.gap))
        return ending

    def rank(self) -> int:
        """Of the next tree's first decision. After the trials, the best of them is grown to its end."""
        return len(self.outcomes) if self.running() else self.outcomes.index(min(self.outcomes))
