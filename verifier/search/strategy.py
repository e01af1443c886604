"""How one attempt at a proof goes about it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Strategy:
    retighten: bool  # bound the hidden neurons again at each node, clip the inputs' box, and split inputs too
    root_steps: int = 0  # of Adam, for each hidden bound at the root
    steps: int = 10  # of Adam, for each node's bound
    caution: float = 1.0  # scales the margin by which a leaf has to be closed
