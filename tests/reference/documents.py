"""Writing certificates, and reading the real checker's boxes off its verdicts."""

import base64
import hashlib
import json
import zlib
from itertools import count, islice

import numpy as np

from checker.check import check_proof
from tests.reference.exact import ZERO, down, power, up
from tests.reference.replay import Replay, check, read

SPARE = 2**30  # ids from here on are not in use


def pack(values, dtype="<i4"):
    return base64.b64encode(zlib.compress(np.asarray(values, dtype).tobytes())).decode()


def unpack(text, dtype="<i4"):
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype).copy()


def header(folder, claim="unsat", **fields):
    """About model.onnx and property.vnnlib, as they are now."""
    names = "model.onnx", "property.vnnlib"
    model, property = ({"path": n, "sha256": hashlib.sha256((folder / n).read_bytes()).hexdigest()} for n in names)
    fixed = {"format": "nnproof", "version": 1, "semantics": "real"}
    return fixed | {"claim": claim, "models": [model], "property": property} | fields


def write(folder, steps, **fields):
    path = folder / "variant.json"
    path.write_text(json.dumps({"header": header(folder, **fields), "steps": steps}))
    return path


def replayed(folder, steps):
    replay = Replay(*read(folder, header(folder)), "unsat")
    for step in steps:
        replay.apply(step)
    return replay


def verdict(path):
    """That of both checkers, which have to agree."""
    report, (word, reason) = check_proof(path, threads=1), check(path)
    assert word == report.outcome.value, (reason, report)
    return word


def split(node, variable, at, children):
    return {"rule": "split", "node": node, "variable": variable, "at": repr(at), "children": children}


def all_legal(folder, steps):
    """In the real checker. It can name the node of a last, illegal step only if it gets that far."""
    return check_proof(write(folder, [*steps, {"rule": "refute", "node": SPARE - 1}]), threads=1).node == SPARE - 1


def same_nodes(folder, steps, replay):
    """Whether the real checker, after these steps, has the replay's nodes open, and its leaves closed.

    Only an open node can be split, and only an id that is not open can be given to a child.
    """
    ids, first = count(SPARE), {"block": "X", "index": 0}
    leaves = [[number, next(ids)] for number in {number for number, _ in replay.leaves} - set(replay.open)]
    children = [[next(ids), next(ids)] for _ in replay.open] + leaves
    nodes = [*replay.open, *(spare for _, spare in children[len(replay.open) - 1 : -1])]
    splits = [split(node, first, ZERO, pair) for node, pair in zip(nodes, children, strict=True)]
    return all_legal(folder, [*steps, *splits])


def same_ends(folder, steps, replay, ends):
    """Whether the real checker, after these steps, has the very same `ends` as the replay: (node, variable, upper).

    A batch without sums closes just the nodes with an empty box. The part of a box from its end on has to stay open, or
    it could not be split. The part from the next float64 on has to close, or its id could not be taken again.
    """
    ids, current, before, probes, after = count(SPARE), {}, [], [], []
    for number, v, upper in ends:
        node, block = replay.open[number], next(block for block in replay.blocks if v in block.variables)
        variable = {"block": block.name, "index": block.variables.index(v)}
        end, order = (node.upper[v], 1) if upper else (node.lower[v], -1)
        beyond = (end + power(-1100) * order).float64(up if upper else down)
        rest, edge, thin, outside, spare = islice(ids, 5)
        before.append(split(current.get(number, number), variable, end, [rest, edge][::order]))
        before.append(split(edge, variable, beyond, [thin, outside][::order]))
        after.append(split(thin, variable, end, [outside, spare]))
        current[number] = rest
        probes += thin, outside
    return all_legal(folder, [*steps, *before, {"rule": "batch", "nodes": pack(probes)}, *after])


def ends_of(replay):
    """The value of each end that a step may name."""
    return {
        (number, v, upper): (node.upper if upper else node.lower)[v]
        for number, node in replay.open.items()
        if not node.empty()
        for rows in replay.system
        for v in rows.variables
        for upper in (False, True)
    }
