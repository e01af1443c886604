"""What a certificate claims, and about which files."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from checker.format.steps import Number, Part, Step
from checker.report import Semantics
from checker.statement.balance import MAX_EXPONENT
from checker.statement.stated import Stated

Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


class File(Part):
    path: str = Field(description="Relative to the certificate.")
    sha256: Sha256 = Field(description="Of the unpacked bytes.")


class ModelFile(File):
    network: str = Field(default="", description="Its name in the property. VNN-LIB 1.0 gives it none.")
    external_data: dict[str, Sha256] = Field(default={}, description="Its weight files, by their locations in it.")


class Header(Part):
    format: Literal["nnproof"]
    version: int = Field(ge=1, le=1)  # a Literal would take true and 1.0 for 1
    semantics: Semantics
    errors: dict[str, Stated] = Field(
        default={}, description="In float32, the absolute and the relative error that each function is allowed."
    )
    claim: Literal["unsat", "sat", "empty-region"]
    models: list[ModelFile] = Field(min_length=1, description="One for each network that is not equal-to another.")
    outputs: list[str] = Field(default=[], description="The tensors that stand in for each model's own outputs.")
    property: File
    balance: list[Annotated[int, Field(ge=-MAX_EXPONENT, le=MAX_EXPONENT)]] = Field(
        default=[], description="For each block of products, the power of two that moves to its first operand."
    )
    point: list[Number] | None = Field(
        default=None,
        description="For sat, the witness. For unsat, an input of the region; by default its box's lower corner.",
    )
    replayed: list[Literal["exact", "onnxruntime"]] = Field(
        default=[], description="Where the verifier saw the witness hold."
    )


class Certificate(Part):
    """Node 0 starts open. Each step works on open nodes, and an unsat claim holds if none is left."""

    header: Header
    steps: list[Step]
