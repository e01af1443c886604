"""A model's outputs at one input, closely enough to be shown. Each layer multiplies the rounding of the limbs."""

from checker.arithmetic.limbs import Limbs
from checker.arithmetic.rational import Rational
from checker.arithmetic.tensors import Rationals
from checker.statement.graph import Graph
from checker.witness import Kept, outputs

FEW_VARIABLES = 200  # up to which outputs are computed with no rounding at all
RELATIVE = 2e-5  # of the largest output


def sharp_outputs(
    graph: Graph, point: Rational, width: float | None = None, kept: Kept | None = None
) -> tuple[Rational, Rational] | None:
    """Bounds in limbs if they are at most `width` apart, or by default agree to some digits; otherwise in rationals."""
    if graph.starts[-1] > FEW_VARIABLES:
        if (found := outputs(graph, point, Limbs(), kept)) is None:
            return None
        low, high = (end.nearest() for end in found)
        if (high - low).max() <= (width or RELATIVE * abs(low + high).max() / 2):
            return found
    return outputs(graph, point, Rationals(), kept)
