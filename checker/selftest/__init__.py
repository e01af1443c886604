"""check-proof --self-test: this installation's matrix products, and its verdicts on the cases of cases.toml."""

import base64
import json
import re
import tomllib
import zlib
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import onnx.parser

from checker.arithmetic.devices import multiplies_exactly, placer
from checker.check import check_proof
from checker.readers.files import sha256

# Rows, depth and columns. BLAS has kernels of its own for vectors, and for small and large matrices.
SHAPES = (1, 4096, 1), (1, 512, 300), (300, 512, 1), (3, 2, 5), (17, 32, 9), (64, 128, 64), (200, 1024, 150)
ARRAY = re.compile(r"\b(int32|uint8|float32)(\[[^]]*\])")


class Trial(NamedTuple):
    name: str
    expected: str
    found: str


def trials(device: str, threads: int | None) -> Iterator[Trial]:
    place = placer(device)
    for shape in SHAPES:
        found = "exact" if multiplies_exactly(place, *shape) else "rounded"
        yield Trial("a matrix product of {} by {} by {}".format(*shape), "exact", found)
    data = tomllib.loads(files(__name__).joinpath("cases.toml").read_text("utf-8"))
    for name, case in data["cases"].items():
        for condition, expected in case["verdicts"].items():
            with TemporaryDirectory() as folder:
                path = written(Path(folder), data["models"][case["model"]], data["property"] % condition, case)
                report = check_proof(path, threads=threads, device=device)
            yield Trial(f"{name}, on {condition}", expected, f"{report.outcome} {report.rule or ''}".strip())


def written(folder: Path, model: str, property: str, case: dict[str, Any]) -> Path:
    """The case's certificate, beside its files."""

    def file(name: str, content: bytes) -> dict[str, str]:
        (folder / name).write_bytes(content)
        return {"path": name, "sha256": sha256(content)}

    def packed(array: re.Match[str]) -> str:
        values = np.array(json.loads(array[2]), np.dtype(array[1]).newbyteorder("<"))
        return json.dumps(base64.b64encode(zlib.compress(values.tobytes())).decode())

    header: dict[str, Any] = {"format": "nnproof", "version": 1, "semantics": "real", "claim": "unsat"}
    header |= {"models": [file("model.onnx", onnx.parser.parse_model(model).SerializeToString())]}
    header |= {"property": file("property.vnnlib", property.encode())} | case.get("header", {})
    steps = ARRAY.sub(packed, case.get("steps", ""))
    (folder / "cert.json").write_text(f'{{"header": {json.dumps(header)}, "steps": [{steps}]}}', "utf-8")
    return folder / "cert.json"
