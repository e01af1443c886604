"""The ONNX operators that can be read. Each module ends in its table, and docs/models.md says what they mean."""

from checker.readers.operators import (
    activations,
    arithmetic,
    conditions,
    folding,
    layout,
    normalization,
    pooling,
    reductions,
    resampling,
    windows,
)

OPERATORS = {
    **(activations.OPERATORS | arithmetic.OPERATORS | conditions.OPERATORS | folding.OPERATORS | layout.OPERATORS),
    **(normalization.OPERATORS | pooling.OPERATORS | reductions.OPERATORS | resampling.OPERATORS | windows.OPERATORS),
}
