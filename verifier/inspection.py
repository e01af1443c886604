"""What a model is made of, and whether it can be verified."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, ValueInfoProto, helper
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError, infer_shapes

from checker.errors import Exit, InputError
from checker.readers.files import read_bytes
from checker.readers.lowering import FLOATS, STANDARD_DOMAINS, kind
from checker.readers.model import Port, read_model
from checker.statement.binding import tensor_names
from checker.statement.graph import Activation
from verifier.attack.runtime import Session
from verifier.refusals import Refusals


@dataclass(frozen=True)
class TensorInfo:
    name: str
    type: str
    shape: tuple[int | str, ...] | None  # an axis with no fixed length has its name, or "?"
    variables: str | None = None  # as a VNN-LIB 1.0 property names its entries, if the model is supported


@dataclass(frozen=True)
class Refusal:
    reason: str
    places: tuple[str, ...] = ()  # names of nodes or tensors


@dataclass(frozen=True)
class Inspection:
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    opset: int | None
    operators: dict[str, int]  # the commonest first
    parameters: int  # stored floats
    nonlinear_units: dict[str, int] | None  # by activation, after lowering; None if that fails
    unsupported: tuple[Refusal, ...]
    unexamined: int = 0  # nodes that may hold more, but read an unsupported result whose shape or value is unknown

    def exit_code(self) -> Exit:
        return Exit.BAD_INPUT if self.unsupported else Exit.PROVED


def inspect_model(model: str | Path, *, output: str | Sequence[str] | None = None) -> Inspection:
    """Raises InputError only if the file is unreadable, or is no ONNX model."""
    path, outputs, proto = Path(model), tensor_names(output) or None, ModelProto()
    with suppress(DecodeError):
        proto = ModelProto.FromString(read_bytes(path))
    if not proto.HasField("graph"):
        raise InputError(f"{path}: not an ONNX model, or a damaged one")
    graph = proto.graph
    constants = [*graph.initializer, *(a.t for node in graph.node for a in node.attribute)]
    fixed = {tensor.name for tensor in graph.initializer}
    found = Inspection(
        inputs=tuple(_described(info) for info in graph.input if info.name not in fixed),
        outputs=tuple(map(_described, graph.output)),
        opset=next((entry.version for entry in proto.opset_import if entry.domain in STANDARD_DOMAINS), None),
        operators=dict(Counter(map(kind, graph.node)).most_common()),
        parameters=sum(math.prod(t.dims) for t in constants if t.data_type in (*FLOATS, TensorProto.BFLOAT16)),
        nonlinear_units=None,
        unsupported=(),
    )
    try:
        read = read_model(path, outputs)
    except InputError as first:
        refusals = Refusals(proto, path, _inferred(proto))
        refusals.examine(outputs)
        listed = tuple(Refusal(reason, tuple(places)) for reason, places in refusals.found.items())
        return replace(found, unsupported=listed or (Refusal(str(first)),), unexamined=refusals.unexamined)
    units: Counter[str] = Counter()
    for block in read.graph.blocks:
        if block.activation not in (Activation.IDENTITY, Activation.INTEGER):
            units[block.activation.value] += block.size // (2 if block.activation is Activation.PRODUCT else 1)
    ends = (TensorInfo(port.name, port.dtype.name, port.shape) for port in read.outputs)
    inputs, results = _numbered("X", found.inputs, read.inputs), _numbered("Y", ends, read.outputs)
    found = replace(found, inputs=inputs, outputs=results, nonlinear_units=dict(units.most_common()))
    try:
        Session(read)
    except InputError as error:
        return replace(found, unsupported=(Refusal(str(error)),))
    return found


def _described(info: ValueInfoProto) -> TensorInfo:
    declared = info.type.tensor_type
    try:
        element = helper.tensor_dtype_to_np_dtype(declared.elem_type).name
    except KeyError:
        element = "undeclared" if info.type.WhichOneof("value") in (None, "tensor_type") else "no tensor"
    axes = tuple(
        axis.dim_value if axis.HasField("dim_value") else str(axis.dim_param or "?") for axis in declared.shape.dim
    )
    return TensorInfo(str(info.name), element, axes if declared.HasField("shape") else None)


def _numbered(letter: str, tensors: Iterable[TensorInfo], ports: Sequence[Port]) -> tuple[TensorInfo, ...]:
    numbered, start = [], 0
    for tensor, port in zip(tensors, ports, strict=True):
        last = start + math.prod(port.shape) - 1
        numbered.append(replace(tensor, variables=f"{letter}_{start}" + f" to {letter}_{last}" * (last > start)))
        start = last + 1
    return tuple(numbered)


def _inferred(model: ModelProto) -> dict[str, ValueInfoProto]:
    """The type and shape of each tensor, as far as ONNX can tell, with every open axis of an input taken as 1."""
    for axis in (axis for info in model.graph.input for axis in info.type.tensor_type.shape.dim):
        if not axis.HasField("dim_value") or axis.dim_value < 0:
            axis.dim_value = 1
    graph = model.graph
    with suppress(InferenceError, ValidationError, ValueError):
        graph = infer_shapes(model, data_prop=True).graph
    return {info.name: info for info in (*graph.output, *graph.value_info, *graph.input)}
