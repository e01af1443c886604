"""Functions that IEEE 754 does not fix, and how far a proof lets a runtime's value be from the true one."""

from collections.abc import Mapping
from typing import Annotated, NamedTuple

from pydantic import Field

from checker.errors import InputError

MOST = 1.0

Share = Annotated[float, Field(ge=0, le=MOST)]


class Stated(NamedTuple):
    """|computed - true| <= absolute + relative * |true|"""

    absolute: Share
    relative: Share

    def __str__(self) -> str:
        return f"{self.absolute:g} absolute plus {self.relative:g} relative"


Errors = Mapping[str, Stated]  # by operator

GATED = "Gelu", "HardSwish", "Mish", "Swish"  # x times a function of x, so the relative error is also one of |x|
ROWS = "LogSoftmax", "ReduceLogSumExp", "Softmax"  # the rounding of a row's sum comes on top
LEAST: Errors = {
    **dict.fromkeys(("Pow", "Reciprocal", "Sqrt", "Tan"), Stated(0.0, 1e-6)),
    "Exp": Stated(1e-36, 1e-6),
    **dict.fromkeys(
        ("Celu", "Cos", "Elu", "Erf", "HardSigmoid", "Log", "Selu", "Sigmoid", "Sin", "Softplus", "Softsign", "Tanh"),
        Stated(1e-6, 1e-6),
    ),
    **dict.fromkeys((*GATED, *ROWS), Stated(1e-6, 1e-6)),
}


def raised(errors: Mapping[str, tuple[float, float]]) -> Errors:
    """An error for every function: the given one, or else the least."""
    for name, (absolute, relative) in errors.items():
        if name not in LEAST:
            raise InputError(f"{name!r} has no stated error; these do: {', '.join(sorted(LEAST))}")
        if not (LEAST[name].absolute <= absolute <= MOST and LEAST[name].relative <= relative <= MOST):
            raise InputError(f"the error of {name} can be raised from {LEAST[name]}, up to {MOST:g}, but not lowered")
    return {**LEAST, **{name: Stated(*error) for name, error in errors.items()}}


def scope(errors: Errors) -> list[tuple[str, str]]:
    """What a claim about float32 covers, as labelled lines."""
    runtimes = (
        "float32 in any order of summation, fused or not; no Winograd, FFT, TF32 or lower precision, "
        "and no rewriting across a nonlinear operator"
    )
    return [("semantics", runtimes), *(("assumes", f"{name} is within {error}") for name, error in errors.items())]
