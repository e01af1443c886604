"""The files that make up a model, found without the cost of lowering it."""

import os
from contextlib import suppress
from pathlib import Path

from checker.errors import InputError
from checker.readers.files import read_bytes

KEY = "location"


def model_files(model: Path) -> list[Path]:
    """The model and its external weights. What is wrong with a model is left for the checker's reader to say."""
    locations: set[str] = set()
    with suppress(InputError):
        if KEY.encode() in (data := read_bytes(model)):  # most models do without, and onnx is slow to load
            locations = external_locations(data)
    weights = (model.parent / location for location in sorted(locations))
    return [model, *(file for file in weights if os.path.isfile(file))]


def external_locations(data: bytes) -> set[str]:
    from google.protobuf.message import DecodeError
    from onnx import ModelProto

    from checker.readers.model import external_tensors

    try:
        tensors = external_tensors(ModelProto.FromString(data))
    except DecodeError:
        return set()
    return {str(entry.value) for tensor in tensors for entry in tensor.external_data if entry.key == KEY}
