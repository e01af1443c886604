"""An ONNX node as an operator sees it. Whatever the operator leaves unread is refused."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto, helper, numpy_helper

from checker.arithmetic.rational import Constant
from checker.errors import InputError
from checker.readers.builder import Builder, Tensor, entries

ELEMENT_TYPES = ("FLOAT16", "FLOAT", "DOUBLE", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "BOOL")


def element_type(code: int) -> np.dtype:
    name = TensorProto.DataType.Name(code) if code in TensorProto.DataType.values() else code
    if name not in ELEMENT_TYPES:
        raise InputError(f"the element type {name} is not supported")
    return helper.tensor_dtype_to_np_dtype(code)


def constant(values: np.ndarray) -> Tensor:
    values = np.asarray(values)  # NumPy's functions turn an array without axes into a scalar
    if not np.isfinite(values).all():
        raise InputError("a constant holds NaN or an infinity")
    return Tensor(values.dtype, values.astype(np.float32) if values.dtype == np.float16 else values)


def stored(proto: TensorProto) -> Tensor:
    """A tensor of the file."""
    element_type(proto.data_type)
    if proto.data_location == TensorProto.EXTERNAL:  # onnx would look for it in the working directory
        raise InputError("its external data has not been loaded")
    if any(length < 0 for length in proto.dims):
        raise InputError(f"the shape {list(proto.dims)} has a negative length")
    entries([1] * len(proto.dims))
    return constant(numpy_helper.to_array(proto))


class Node:
    """A getter's default of None means that the attribute is required."""

    def __init__(self, proto: NodeProto, opset: int, inputs: Sequence[Tensor | None]) -> None:
        self.opset = opset
        self.arity = len(inputs)
        self.outputs = len(proto.output)
        self.results = sum(map(bool, proto.output))  # the outputs that have a name
        self._inputs = {position: tensor for position, tensor in enumerate(inputs) if tensor is not None}
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        self._unread: set[int | str] = {*self._inputs, *self._attributes}
        if len(self._attributes) != len(proto.attribute):
            raise InputError("an attribute is given twice")

    def finish(self) -> None:
        for key in sorted(self._unread, key=str):
            what = f"input {key}" if isinstance(key, int) else f"the attribute {key}"
            raise InputError(f"{what} is not supported in opset {self.opset}")

    def has(self, key: int | str) -> bool:
        """Whether the input at a position, or the attribute of a name, is given."""
        return key in self._inputs or key in self._attributes

    def tensor(self, position: int) -> Tensor:
        if position not in self._inputs:
            raise InputError(f"input {position} is missing")
        self._unread.discard(position)
        return self._inputs[position]

    def alike(self, *positions: int) -> list[Tensor]:
        """Inputs that must share an element type."""
        tensors = [self.tensor(position) for position in positions]
        if len(types := {tensor.dtype.name for tensor in tensors}) > 1:
            raise InputError(f"its inputs mix the element types {' and '.join(sorted(types))}")
        return tensors

    def real(self, position: int) -> Tensor:
        tensor = self.tensor(position)
        if tensor.dtype.kind != "f":
            raise InputError(f"the element type {tensor.dtype} is not supported for input {position}")
        return tensor

    def reals(self, count: int) -> list[Tensor]:
        """The first inputs, which are floats of one type."""
        self.real(0)
        return self.alike(*range(count))

    def fixed(self, position: int) -> Constant:
        tensor = self.tensor(position)
        if tensor.terms:
            raise InputError(f"input {position} ({tensor.name}) must be a constant")
        return tensor.bias

    def weights(self, position: int) -> Constant:
        self.real(position)
        return self.fixed(position)

    def truths(self, position: int) -> np.ndarray:
        tensor = self.tensor(position)
        if tensor.dtype.kind != "b" or tensor.terms or not isinstance(tensor.bias, np.ndarray):
            raise InputError(f"input {position} ({tensor.name}) must be a constant of booleans")
        return tensor.bias.astype(bool, copy=False)

    def indices(self, position: int) -> np.ndarray:
        """An input of integers. These never depend on the model's inputs."""
        tensor = self.tensor(position)
        if tensor.dtype.kind not in "iu" or not isinstance(tensor.bias, np.ndarray):
            raise InputError(f"input {position} ({tensor.name}) must be a constant of integers")
        return tensor.bias

    def attribute(self, name: str, kind: int, default: Any = None) -> Any:
        if name not in self._attributes:
            if default is None:
                raise InputError(f"the attribute {name} is missing")
            return default
        self._unread.discard(name)
        attribute = self._attributes[name]
        if attribute.type != kind or attribute.ref_attr_name:
            raise InputError(f"the attribute {name} must be of type {AttributeProto.AttributeType.Name(kind)}")
        return helper.get_attribute_value(attribute)

    def integer(self, name: str, default: int | None = None) -> int:
        return self.attribute(name, AttributeProto.INT, default)

    def integers(self, key: int | str, default: Sequence[int] | None = None) -> list[int]:
        """A list from an attribute or from an input, since later opsets moved many of them."""
        if isinstance(key, str):
            return list(self.attribute(key, AttributeProto.INTS, default))
        return list(default) if default is not None and not self.has(key) else self.indices(key).ravel().tolist()

    def number(self, name: str, default: float) -> Constant:
        """A float attribute. Its default is a float32 too."""
        return constant(np.array(self.attribute(name, AttributeProto.FLOAT, default), np.float32)).bias

    def numbers(self, name: str) -> Constant:
        return constant(np.array(self.attribute(name, AttributeProto.FLOATS), np.float32)).bias

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.integer(name, int(default))
        if value not in (0, 1):
            raise InputError(f"{name}={value} is not supported")
        return bool(value)

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """A string attribute. The first choice is its default."""
        value = self.attribute(name, AttributeProto.STRING, choices[0].encode()).decode(errors="replace")
        if value not in choices:
            raise InputError(f"{name}={value} is not supported")
        return value


Operator = Callable[[Builder, Node], Tensor | list[Tensor]]
