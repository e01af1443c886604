"""Finds the parts of a certificate by its published schema, so that a new field needs no code here."""

import base64
import json
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.certificates import pack

SCHEMA = json.loads((Path(__file__).parents[2] / "schemas/certificate.schema.json").read_text())
TYPES = {"int32": "<i4", "float32": "<f4", "uint8": "u1"}


@dataclass(frozen=True)
class Place:
    container: dict | list
    key: str | int
    field: str  # such as "Batch.nodes"; an entry of a list or a table has that of the whole
    dtype: str | None  # of a packed array

    @property
    def name(self):
        return self.field.partition(".")[2]

    def get(self):
        value = self.container[self.key]
        return np.frombuffer(zlib.decompress(base64.b64decode(value)), self.dtype).copy() if self.dtype else value

    def set(self, value):
        with np.errstate(over="ignore"):
            self.container[self.key] = pack(value, self.dtype) if self.dtype else value


def definitions(schema):
    """The objects that a value of this schema can be, or be a list of."""
    if "$ref" in schema:
        return [SCHEMA["$defs"][schema["$ref"].split("/")[-1]]]
    parts = [*schema.get("anyOf", []), *schema.get("oneOf", []), *filter(None, [schema.get("items")])]
    return [found for part in parts for found in definitions(part)]


def fields(schema):
    """All that the objects of this schema have, at any depth."""
    return {
        field
        for found in definitions(schema)
        for key, part in found["properties"].items()
        for field in (f"{found['title']}.{key}", *fields(part))
    }


def places(value, schema=SCHEMA, field=""):
    """Of a certificate, or of a part of it with that part's schema."""
    if isinstance(value, list):
        children = [(key, schema, field) for key in range(len(value))]
    elif not isinstance(value, dict):
        return
    elif found := definitions(schema) or [schema] * ("properties" in schema):
        (own,) = (each for each in found if each["properties"].get("rule", {}).get("const") == value.get("rule"))
        children = [(key, own["properties"][key], f"{own['title']}.{key}") for key in value]
    else:
        children = [(key, {}, field) for key in value]
    for key, part, name in children:
        dtype = next((TYPES[word] for word in TYPES if part.get("description", "").startswith(word)), None)
        yield Place(value, key, name, dtype)
        yield from places(value[key], part, name)


STEPS = SCHEMA["properties"]["steps"]


def named(steps, *names):
    """The integers in the fields of these names."""
    found = (place.get() for place in places(steps, STEPS) if place.name in names or place.field in names)
    return sorted({int(n) for value in found if isinstance(value, int | np.ndarray) for n in np.ravel(value)})


def taken_by(step):
    return named([step], "node", "Batch.nodes", "Clause.nodes")
