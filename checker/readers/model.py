"""Reads an ONNX file, with the weight files that it names."""

import os
from collections.abc import Sequence
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, helper

from checker.errors import InputError
from checker.readers.files import MAX_BYTES, read_bytes, reading, sha256
from checker.readers.lowering import Port, at, check_names, lower, needed
from checker.records import record
from checker.statement.graph import Graph


@record
class Model:
    """Two are equal only if they are one reading."""

    graph: Graph
    sha256: str  # of the unpacked bytes
    external: dict[str, str]  # each weight file's location, as the model spells it, and its SHA-256
    proto: ModelProto  # with the external weights loaded in; its outputs are those below
    inputs: tuple[Port, ...]  # X runs through these in order, each row-major
    outputs: tuple[Port, ...]  # and Y through these
    stored_bytes: int  # of all its files


def read_model(path: Path, outputs: Sequence[str] | None = None) -> Model:
    """`outputs` names the tensors to verify: outputs of the graph, which are the default, or of any node."""
    data = read_bytes(path)
    with at(str(path)):
        try:
            proto = ModelProto.FromString(data)
        except DecodeError as error:
            raise InputError("not an ONNX model, or a damaged one") from error
        if not proto.HasField("graph"):
            raise InputError("not an ONNX model: it has no graph")
        digest, model_bytes = sha256(data), len(data)
        del data  # the proto has its own copy, and lowering makes another
        check_names(proto.graph)
        external, external_bytes = load_external(proto, path.parent.resolve())
        stored_bytes = model_bytes + external_bytes
        graph, inputs, ends = lower(proto, stored_bytes, outputs)
    if outputs is not None:
        _end_at(proto, ends)
    return Model(graph, digest, external, proto, inputs, ends, stored_bytes)


def _end_at(proto: ModelProto, outputs: Sequence[Port]) -> None:
    """Leaves the graph with these outputs, and the nodes that they need."""
    graph = proto.graph
    _, read = needed(graph, [port.name for port in outputs])
    for position in reversed(range(len(graph.node))):
        if read.keys().isdisjoint(graph.node[position].output):
            del graph.node[position]
    del graph.output[:]
    for port in outputs:
        element = helper.np_dtype_to_tensor_dtype(port.dtype)
        graph.output.append(helper.make_tensor_value_info(port.name, element, None))


def external_tensors(proto: ModelProto) -> list[TensorProto]:
    attributes = [attribute.t for node in proto.graph.node for attribute in node.attribute]
    tensors = [*proto.graph.initializer, *attributes]
    return [tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]


def load_external(proto: ModelProto, folder: Path) -> tuple[dict[str, str], int]:
    """Moves external weights into the proto. Returns the hash of each file, and their total size."""
    files: dict[Path, tuple[bytes, str]] = {}
    hashes = {}
    read = loaded = 0
    for tensor in external_tensors(proto):
        with at(f"external data of {tensor.name}"):
            fields = {entry.key: entry.value for entry in tensor.external_data}
            if len(fields) != len(tensor.external_data) or fields.keys() - {"location", "offset", "length", "checksum"}:
                raise InputError(f"the keys {[entry.key for entry in tensor.external_data]} are not supported")
            location = fields.get("location", "")
            file = inside(folder, location)
            if file not in files:
                content = read_bytes(file, MAX_BYTES - read)
                files[file] = content, sha256(content)
                read += len(content)
            content, hashes[location] = files[file]
            start = int(fields.get("offset", 0))
            end = start + int(fields["length"]) if "length" in fields else len(content)
            if not 0 <= start <= end <= len(content):
                raise InputError(f"{location} has {len(content)} bytes, which do not include {start} to {end}")
            loaded += end - start
            if loaded > MAX_BYTES:
                raise InputError(f"the weights exceed the limit of {MAX_BYTES:,} bytes")
            tensor.raw_data = content[start:end]
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    return hashes, read


def inside(folder: Path, location: str) -> Path:
    """The file at a location, which must stay in the folder also when links are followed."""
    if not isinstance(location, str) or Path(location).is_absolute():  # protobuf gives bytes for broken UTF-8
        raise InputError(f"the location {location!r} is not a relative path")
    with reading(folder / location):
        file = Path(os.path.realpath(folder / location))
        if not file.is_relative_to(folder):
            raise InputError(f"{location} is outside the model's folder")
        if not file.is_file():
            raise InputError(f"the file {location} is missing")
    if file.name.endswith(".gz"):  # we would unpack it, and a runtime would not
        raise InputError(f"{location} is compressed, which ONNX does not allow of weights")
    return file
