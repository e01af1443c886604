"""The format of a certificate's steps. docs/certificate.md says what each one means."""

import base64
import binascii
import math
import zlib
from decimal import Decimal
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from checker.arithmetic.rational import Ratio
from checker.errors import Rejected
from checker.limits import ANY_INDEX, MAX_ARRAY_BYTES, MAX_DIGITS, MAX_LENGTH

SLOPE_ONE = 128  # a slope is a byte over this

Index = Annotated[int, Field(ge=0, lt=ANY_INDEX)]
Number = Annotated[
    str,
    StringConstraints(pattern=r"^-?[0-9]+(\.[0-9]+|/[1-9][0-9]*)?$", max_length=MAX_DIGITS),
    Field(description="An exact number: an integer, a decimal or p/q."),
]
Packed = Annotated[str, Field(description="An array: little-endian, row-major, compressed by zlib, in base64.")]


class Part(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, defer_build=True)


class Cases(Part):
    """One child for each case of a disjunction."""

    rule: Literal["cases"]
    node: Index
    disjunction: Index
    children: list[Index]


class Variable(Part):
    block: str
    index: Index


class Split(Part):
    """One child where the variable is at most the point, and one where it is at least the point."""

    rule: Literal["split"]
    node: Index
    variable: Variable
    at: Number
    children: list[Index] = Field(min_length=2, max_length=2)


class Refute(Part):
    """A Farkas vector, written out, whose sum is contradictory."""

    rule: Literal["refute"]
    node: Index
    atoms: dict[Annotated[str, StringConstraints(pattern=r"^(0|[1-9][0-9]{0,8})$")], Number] = {}
    rows: dict[str, list[Number]] = Field(default={}, description="By block. The rows of the other blocks get 0.")


class Tighten(Part):
    """A Farkas vector, written out, whose sum bounds a variable. The variable's own row is implied."""

    rule: Literal["tighten"]
    node: Index
    variable: Variable
    side: Literal["lower", "upper"]
    rows: dict[str, list[Number]] = {}


class Shave(Part):
    """The node stays, with new bounds. What lies beyond each of them becomes a child."""

    rule: Literal["shave"]
    node: Index
    variables: Packed = Field(description="int32 [bounds]")
    upper: Packed = Field(description="uint8 [bounds]: 1 for an upper bound, and 0 for a lower one")
    points: Packed = Field(description="float32 [bounds]")
    children: Packed = Field(description="int32 [bounds]")


class Facets(Part):
    """For each of some ReLUs of one block, h + weights * (the sources' h) is bounded from above, in either phase."""

    variables: Packed = Field(description="int32")
    sources: Packed = Field(description="int32 variables of earlier blocks")
    weights: Packed = Field(description="float32 [variables, sources]")


class Family(Part):
    """Facets that a sum may use together."""

    aim: list[Index] = Field(default=[], description="The atoms that it was made for. No verdict depends on them.")
    blocks: list[Facets]


class Fold(Part):
    """Until the next fold, packed steps see only these variables. The others are substituted away."""

    rule: Literal["fold"]
    node: Index
    keep: Packed | None = Field(default=None, description="int32 variables; by default all")
    families: list[Family] = []


class Lemma(Part):
    """Each lemma says that no violation meets its assumptions, and gets a tree whose root has the lemma's id."""

    rule: Literal["lemma"]
    node: Index
    cases: list[Index] = Field(default=[], description="That all these lemmas assume.")
    lemmas: Packed = Field(description="int32 [lemmas]")
    lengths: Packed = Field(description="int32 [lemmas]: how many of the bounds each assumes")
    variables: Packed = Field(description="int32 [bounds]")
    upper: Packed = Field(description="uint8 [bounds]: 1 for an upper bound, and 0 for a lower one")
    points: Packed = Field(description="float32 [bounds]")


class Clause(Part):
    """Closes or narrows each node by one lemma, where it can. A node that is not closed stays open."""

    rule: Literal["clause"]
    nodes: Packed = Field(description="int32")
    lemmas: Packed = Field(description="int32 [nodes]")


class Forget(Part):
    """Drops lemmas, and what is still open of their trees."""

    rule: Literal["forget"]
    lemmas: Packed = Field(description="int32")


class Cuts(Part):
    lemmas: Packed = Field(description="int32 [cuts]")
    multipliers: Packed = Field(description="float32 [sums, cuts]")


class Slopes(Part):
    variables: Packed = Field(description="int32")
    values: Packed = Field(description="uint8 [variables, sums or nodes]")


class Tangents(Part):
    """Any finite slopes, for the variables of curves and products."""

    variables: Packed = Field(description="int32")
    values: Packed = Field(description="float32 [variables, sums]")


class Offsets(Part):
    """Sparse: the three arrays have one length."""

    sums: Packed = Field(description="int32")
    variables: Packed = Field(description="int32")
    values: Packed = Field(description="float32")


class Portions(Part):
    family: Index
    values: Packed = Field(description="uint8 [the family's facets, sums]")


class PackedSums(Part):
    slopes: Slopes | None = Field(default=None, description="For each sum. By default, those of its node.")
    tangents: Tangents | None = Field(default=None, description="By default, the chords' slopes.")
    offsets: Offsets | None = None


class PackedTighten(PackedSums):
    """Sums that bound variables of one block, in the row-major order of the sides that are asked for."""

    variables: Packed = Field(description="int32")
    sides: Packed = Field(description="uint8 [nodes, variables, 2]: 1 asks for the lower or the upper bound")
    stop: Index = Field(default=0, description="Blocks up to this one are bounded by their boxes, and pass nothing on.")


class PackedRefute(PackedSums):
    """Sums of atoms. One that is contradictory closes its node."""

    nodes: Packed = Field(description="int32 [sums]: places in the batch")
    atoms: Packed = Field(description="int32")
    multipliers: Packed = Field(description="float32 [sums, atoms]")
    cuts: Cuts | None = None
    portions: Portions | None = None
    clip: bool = Field(default=False, description="Whether the sums also tighten the inputs.")


class PackedSplit(Part):
    nodes: Packed = Field(description="int32 [splits]: places in the batch")
    variables: Packed = Field(description="int32 [splits]")
    points: Packed = Field(description="float32 [splits]")
    children: Packed = Field(description="int32 [2, splits]")


class Batch(Part):
    """Tighten, refute and split at many nodes, in that order. A node that is not split has to be closed, or to stay."""

    rule: Literal["batch"]
    nodes: Packed = Field(description="int32")
    precise: bool = Field(default=False, description="Whether narrow blocks get a second limb, as wide ones do.")
    intervals: bool = Field(default=False, description="Whether each block is first narrowed by interval arithmetic.")
    generators: Packed | None = Field(
        default=None, description="int32 [generators, nodes]: of affine forms that narrow each block too"
    )
    doubled: Index = Field(default=0, description="Up to this block, the forms have a second limb.")
    slopes: Slopes | None = Field(default=None, description="For each node. By default, the chords'.")
    tighten: list[PackedTighten] = Field(default=[], description="By ascending block.")
    refute: PackedRefute | None = None
    split: PackedSplit | None = None
    stay: Packed | None = Field(default=None, description="int32: places of the nodes that stay open for a later step")


NodeStep = Cases | Split | Shave | Refute | Tighten | Fold | Batch | Lemma | Clause
Step = Annotated[NodeStep | Forget, Field(discriminator="rule")]


def ratio(number: str) -> Ratio:
    top, _, bottom = number.partition("/")  # through Decimal, since int() refuses long strings
    return (int(Decimal(top)), int(Decimal(bottom))) if bottom else Decimal(top).as_integer_ratio()


def unpack(text: str, dtype: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """An array of this shape, or a vector of any length."""
    size = (MAX_LENGTH if shape is None else math.prod(shape)) * np.dtype(dtype).itemsize
    if size > MAX_ARRAY_BYTES:
        raise Rejected("format", f"an array has over {MAX_ARRAY_BYTES:,} bytes")
    try:
        inflater = zlib.decompressobj()
        data = inflater.decompress(base64.b64decode(text, validate=True), size + 1)
        if not inflater.eof or inflater.unused_data:
            raise ValueError("it is cut short or too long")
        array = np.frombuffer(data, dtype).reshape(-1 if shape is None else shape)
    except (ValueError, binascii.Error, zlib.error) as error:
        raise Rejected("format", f"a packed array is malformed: {error}") from None
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise Rejected("format", "a packed array holds a number that is not finite")
    return array


def unpack_indices(
    text: str, limit: int, shape: tuple[int, ...] | None = None, *, distinct: bool = False
) -> np.ndarray:
    array = unpack(text, "<i4", shape).astype(np.int64)
    if array.size and not (array.min() >= 0 and array.max() < limit):
        raise Rejected("format", "an index is out of range")
    if distinct and (np.diff(np.sort(array, axis=None)) == 0).any():
        raise Rejected("format", "an index is repeated")
    return array


def indices(text: str | None) -> np.ndarray:
    """Any number of any indices, or none if the field is left out."""
    return np.zeros(0, int) if text is None else unpack_indices(text, ANY_INDEX)
