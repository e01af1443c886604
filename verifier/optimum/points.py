"""An input of a model, as people save or type it."""

import io
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from checker.errors import InputError
from checker.readers.files import decoded, read_bytes
from verifier.requirements.expressions import exact
from verifier.requirements.interface import Interface


def read_point(path: Path, model: Path, output: Sequence[str] | None) -> np.ndarray:
    """In the shape of the model's input. The entries of a text stay text, so that they stay exact."""
    data, side = read_bytes(path), Interface(model, output).side(None, output=False)
    try:
        if data.startswith(np.lib.format.MAGIC_PREFIX):
            point = np.load(io.BytesIO(data), allow_pickle=False)
        else:
            point = numbers(decoded(data, path))
    except (ValueError, EOFError, InputError) as error:
        raise InputError(f"{path} is neither a .npy file nor a list of numbers: {error}") from None
    size, shape = side.size, side.shape
    if point.dtype.kind not in "iufO" or point.size != size:
        raise InputError(f"{path} holds {point.size} entries of type {point.dtype}, but the model reads {size} numbers")
    given, wanted = ([length for length in lengths if length > 1] for lengths in (point.shape, shape))
    if len(given) > 1 and len(wanted) > 1 and given != wanted:  # such as an image with its channels last
        raise InputError(f"{path} has the shape {list(point.shape)}, but the model reads {list(shape)}")
    return point.reshape(shape)


def numbers(text: str) -> np.ndarray:
    words = re.findall(r"[^\s,\[\]]+", text)
    for word in words:
        exact(word)
    return np.array(words, object)


def spread(what: str, text: str, shape: tuple[int, ...]) -> np.ndarray:
    """One number, or one for each channel or each entry, ready to be broadcast to the shape."""
    values = numbers(text)
    if len(values) in (1, math.prod(shape)):
        return values.reshape(shape if len(values) > 1 else ())
    axes = [axis for axis in (0, 2) if len(shape) == 3 and shape[axis] == len(values)]
    if len(axes) != 1:
        raise InputError(f"{what} has {len(values)} numbers, which fit neither {list(shape)} nor its channels")
    return values.reshape(-1, 1, 1) if axes == [0] else values
