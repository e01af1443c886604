"""All that the reader would refuse in a model. The reader itself stops at the first thing."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto

from checker.errors import InputError
from checker.readers.builder import Tensor, entries
from checker.readers.lowering import (
    Lowering,
    at,
    check_names,
    chosen_outputs,
    input_port,
    kind,
    needed,
    operator_of,
    standard_opset,
)
from checker.readers.model import load_external
from checker.readers.node import element_type, stored
from checker.statement.graph import Activation


class Refusals:
    """Lowers the model node by node, and puts a tensor of the inferred shape in the place of each refused result."""

    def __init__(self, model: ModelProto, path: Path, inferred: dict[str, ValueInfoProto]) -> None:
        self.model, self.path, self.inferred = model, path, inferred
        self.found: dict[str, list[str]] = defaultdict(list)  # the places, by reason
        self.unexamined = 0  # nodes of a known operator, an operand of which could not be stood in for
        self.tensors: dict[str, Tensor] = {}
        self.lowering = Lowering(1, model.ByteSize(), 0)

    @contextmanager
    def noted(self, *places: str) -> Iterator[None]:
        try:
            with at(""):
                yield
        except InputError as error:
            self.found[str(error.__cause__)] += places

    def examine(self, outputs: Sequence[str] | None) -> None:
        graph = self.model.graph
        with self.noted():
            self.lowering.opset = standard_opset(self.model)
        with self.noted():
            check_names(graph)
        with self.noted():
            _, external_bytes = load_external(self.model, self.path.parent.resolve())
            self.lowering = Lowering(1, self.model.ByteSize() + external_bytes, self.lowering.opset)
        with self.noted():
            chosen_outputs(self.model, outputs)
        nodes, readers = needed(graph, outputs or [info.name for info in graph.output])
        fixed = {tensor.name for tensor in graph.initializer}
        for info in (info for info in graph.input if info.name not in fixed):
            with self.noted():
                input_port(info)
            self.stand_in(info.name)
        for tensor in graph.initializer:
            if tensor.name in readers and tensor.data_location != tensor.EXTERNAL:
                with self.noted(tensor.name):
                    self.tensors[tensor.name] = replace(stored(tensor), name=tensor.name)
        for node in nodes:
            with self.noted(node.name or next(filter(None, node.output))):
                self.lower(node, readers)
            missing = [name for name in node.output if name in readers and name not in self.tensors]
            # No value can stand in for a constant, so what reads a refused one goes unexamined.
            if not all(name in self.tensors and not self.tensors[name].terms for name in node.input if name):
                for name in missing:
                    self.stand_in(name)

    def lower(self, proto: NodeProto, readers: Counter[str]) -> None:
        operator_of(proto)
        if not self.lowering.opset or any(name not in self.tensors for name in proto.input if name):
            self.unexamined += 1
            return
        try:
            self.lowering.step(proto, self.tensors, readers)
        except InputError as error:
            raise InputError(f"{kind(proto)}: {error}") from error

    def stand_in(self, name: str) -> None:
        """Only for floats of a known shape: the reader takes all else to be constant."""
        declared = self.inferred[name].type.tensor_type if name in self.inferred else None
        if declared is not None and declared.HasField("shape"):
            shape = [axis.dim_value for axis in declared.shape.dim]
            with suppress(InputError):
                if (dtype := element_type(declared.elem_type)).kind == "f" and math.prod(shape):
                    zeros = Tensor(dtype, np.zeros(entries(shape)), name=name).reshaped(shape)
                    self.tensors[name] = replace(self.lowering.build.activated(zeros, Activation.IDENTITY), name=name)
