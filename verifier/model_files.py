"""The files that make up a model, found without the cost of lowering it."""

import os
from contextlib import suppress
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto

from checker.errors import InputError
from checker.readers.files import read_bytes
from checker.readers.model import external_tensors


def model_files(model: Path) -> list[Path]:
    """The model and its external weights. What is wrong with a model is left for the checker's reader to say."""
    locations: set[str] = set()
    with suppress(InputError, DecodeError):
        tensors = external_tensors(ModelProto.FromString(read_bytes(model)))
        locations = {str(entry.value) for t in tensors for entry in t.external_data if entry.key == "location"}
    weights = (model.parent / location for location in sorted(locations))
    return [model, *(file for file in weights if os.path.isfile(file))]
