"""Tightens the inputs' box with a sum of atoms that is not contradictory."""

from typing import Any

import numpy as np

from checker.arithmetic.limbs import SUM_BITS, Limbs
from checker.arithmetic.tensors import floor_sum
from checker.sums.farkas import Visit
from checker.sums.frame import Frame


def clip(inputs: Frame, visit: Visit, value: Any, node: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sum, a box outside which it would be above 0. All the tensors are limbs.

    The sum's least value takes each input at its best end. An input that is d away from it adds |c| * d.
    """
    low, high = (end.take(node) for end in inputs.box)
    c: Any = visit.c.like(visit.widened(low.ints.shape[1]))
    room = (-value).rounded(c.product(low, c.ints).exponent, np.ceil).ints
    # Capped, the room still reaches across the box. A rounded quotient's floor is not below the true one's.
    reach = np.floor(np.clip(room, 0, 2.0 ** (SUM_BITS + 1)) / np.maximum(abs(c.ints), 1)) + 1
    reach = np.minimum(reach, high.ints - low.ints)
    clipped_low = low.like(np.where(c.ints < 0, high.ints - reach, low.ints))
    clipped_high = low.like(np.where(c.ints > 0, low.ints + reach, high.ints))
    origin = inputs.origin.take(node)
    return floor_sum(Limbs(), [origin, clipped_low]).floor(), -floor_sum(Limbs(), [-origin, -clipped_high]).floor()
