"""Hand-made certificates, as plain JSON values, and the tiny networks that they are about.

The networks' blocks are X, z1, z2 and so on, and their variables are numbered through the blocks. The sum of a
Farkas vector is (multipliers * atoms) + (multipliers * (weights * h + bias - z)), and has to be above 0.
"""

import base64
import hashlib
import json
import zlib
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from checker.check import check_proof
from checker.report import Outcome
from tests.oracle import Instance

# y = x. The variables are x, y.
WIRE = [([[1]], [0])]
# y = relu(x). The variables are x, z, y.
RAMP = [([[1]], [0]), ([[1]], [0])]
# y = relu(x) - relu(x). On [-1, 1] intervals bound it by 1, and chords by 1/2. The variables are x, z, z, y.
TWINS = [([[1], [1]], [0, 0]), ([[1, -1]], [0])]
# The same behind one more ReLU, which is variable 3. The output is variable 4.
DEEP_TWINS = [*TWINS, ([[1]], [0])]


def y(comparison, constant, x=0):
    """Compares Y_0 + x * X_0 with a constant, for a network with one input and one output."""
    return comparison, [x, 1], Decimal(constant)


def instance(layers, *conditions, box=((-1, 1),)):
    return Instance(layers, list(box), ("and", list(conditions)))


def pack(values, dtype="<i4"):
    return base64.b64encode(zlib.compress(np.array(values, dtype).tobytes())).decode()


def refute(node, atoms=None, **rows):
    return {"rule": "refute", "node": node, "atoms": {str(a): str(m) for a, m in (atoms or {}).items()}} | vector(rows)


def tighten(node, block, index, side, **rows):
    return {"rule": "tighten", "node": node, "variable": {"block": block, "index": index}, "side": side} | vector(rows)


def vector(rows):
    return {"rows": {block: [str(number) for number in numbers] for block, numbers in rows.items()}}


def split(node, block, index, at, children):
    variable = {"block": block, "index": index}
    return {"rule": "split", "node": node, "variable": variable, "at": str(at), "children": children}


def cases(node, disjunction, children):
    return {"rule": "cases", "node": node, "disjunction": disjunction, "children": children}


def fold(node, keep=None):
    return {"rule": "fold", "node": node} | ({} if keep is None else {"keep": pack(keep)})


def facets(variables, sources, weights):
    """An entry of a family's blocks."""
    return {"variables": pack(variables), "sources": pack(sources), "weights": pack(weights, "<f4")}


def portions(values, family=0):
    return {"family": family, "values": pack(values, "u1")}


def shave(node, *bounds):
    """Each bound is a variable, "lower" or "upper", a point and a child."""
    return {"rule": "shave", "node": node, **packed_bounds(bounds), "children": pack([bound[3] for bound in bounds])}


def packed_bounds(bounds):
    variables, sides, points = ([bound[k] for bound in bounds] for k in range(3))
    upper = [side == "upper" for side in sides]
    return {"variables": pack(variables), "upper": pack(upper, "u1"), "points": pack(points, "<f4")}


def lemma(node, table, cases=()):
    """From each lemma's id to its bounds: a variable, "lower" or "upper", and a point."""
    bounds = [bound for assumed in table.values() for bound in assumed]
    ids = {"lemmas": pack(list(table)), "lengths": pack([len(assumed) for assumed in table.values()])}
    return {"rule": "lemma", "node": node, "cases": list(cases), **ids, **packed_bounds(bounds)}


def clause(table):
    """From nodes to lemmas."""
    return {"rule": "clause", "nodes": pack(list(table)), "lemmas": pack(list(table.values()))}


def forget(*lemmas):
    return {"rule": "forget", "lemmas": pack(lemmas)}


def cuts(lemmas, multipliers):
    return {"lemmas": pack(lemmas), "multipliers": pack(multipliers, "<f4")}


def batch(nodes, **parts):
    return {"rule": "batch", "nodes": pack(nodes), **parts}


def slopes(table):
    """From variables to their bytes, one for each sum or node."""
    return {"variables": pack(list(table)), "values": pack(list(table.values()), "u1")}


def offsets(*entries):
    """Each entry is a sum, a variable and a value."""
    sums, variables, values = zip(*entries, strict=True)
    return {"sums": pack(sums), "variables": pack(variables), "values": pack(values, "<f4")}


def bounds(variables, sides, **advice):
    """A packed tighten. The sides are [nodes, variables, (lower, upper)]."""
    return {"variables": pack(variables), "sides": pack(sides, "u1"), **advice}


def sums(places=(0,), atoms=(0,), multipliers=None, **advice):
    """A packed refute. The multipliers default to 1."""
    multipliers = np.ones((len(places), len(atoms))) if multipliers is None else multipliers
    return {"nodes": pack(places), "atoms": pack(atoms), "multipliers": pack(multipliers, "<f4"), **advice}


def splits(*entries):
    """A packed split. Each entry is a place, a variable, a point and two children."""
    places, variables, points, *children = zip(*entries, strict=True)
    return {
        "nodes": pack(places),
        "variables": pack(variables),
        "points": pack(points, "<f4"),
        "children": pack(children),
    }


def document(model, property, steps, **header):
    """A certificate about these files. The keywords replace entries of its header."""

    def file(path):
        return {"path": str(path), "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}

    usual = {"format": "nnproof", "version": 1, "semantics": "real", "claim": "unsat"}
    return {"header": usual | {"models": [file(model)], "property": file(property)} | header, "steps": steps}


def check_document(certificate, threads=1, **files):
    with TemporaryDirectory() as folder:
        path = Path(folder, "cert.json")
        path.write_text(json.dumps(certificate))
        return check_proof(path, threads=threads, **files)


def check(problem, steps, **header):
    with TemporaryDirectory() as folder:
        return check_document(document(*problem.write(Path(folder)), steps, **header))


def assert_proved(problem, steps):
    """The oracle has to agree, so that no table can enshrine a false claim."""
    assert not problem.satisfiable()
    report = check(problem, steps)
    assert report.outcome is Outcome.PROVED, report
    return report


def assert_rejected(report, node, rule, reason):
    assert (report.outcome, report.node, report.rule) == (Outcome.REJECTED, node, rule), report
    assert reason in report.reason


def table(rows):
    """The keywords that parametrize a test by the values of a dictionary, under the names of its keys."""
    return {"argvalues": list(rows.values()), "ids": list(rows)}
