"""Manifests about the files of the `folder` fixture, and a small classifier."""

import json
from pathlib import Path

import numpy as np

from tests.models import mlp


def check(name, /, **changes):
    return {"model": "m.onnx", "property": f"{name}.vnnlib", "certificate": f"certs/{name}.json"} | changes


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(part)}" for key, part in value.items()) + "}"
    return json.dumps(value)


def manifest(*checks, **settings):
    def keys(table):
        return "".join(f"{key} = {toml(value)}\n" for key, value in table.items())

    Path("gate.toml").write_text("\n[[check]]\n".join([keys(settings), *map(keys, checks)]))
    return Path("gate.toml").absolute()


def statuses(result):
    return [check.status for check in result.checks]


def two_networks():
    """A check that g, which is 2|x|, stays within 1.5 of f, which is |x|."""
    mlp("g.onnx", [([[1], [-1]], [0, 0]), ([[2, 2]], [0])])
    Path("pair.vnnlib").write_text(
        "(vnnlib-version <2.0>)\n"
        "(declare-network f (declare-input A real [1,1]) (declare-output U real [1,1]))\n"
        "(declare-network g (declare-input B real [1,1]) (declare-output V real [1,1]))\n"
        "(assert (and (<= -1.0 A[0,0]) (<= A[0,0] 1.0) (== B[0,0] A[0,0])))\n"
        "(assert (>= V[0,0] (+ U[0,0] 1.5)))\n"
    )
    return check("pair", model={"f": "m.onnx", "g": "g.onnx"})


SAMPLES = np.array([[0.9, 0.1, 0], [0, 1, 0.3], [0.5, 0.45, 0], [0.1, 0, 0.8]], np.float32)


def classifier(**changes):
    """The class is the highest input. Samples 0 and 1 are robust, 2 is not, and 3 has the wrong label."""
    mlp("c.onnx", [(np.eye(3), np.zeros(3))] * 2)
    np.savez("data.npz", x=SAMPLES, y=[0, 1, 0, 1])
    keys = {"data": "data.npz", "radius": "1/15", "range": [0, 1], "share": 0.5, "certificates": "samples"}
    return {"model": "c.onnx"} | keys | changes
