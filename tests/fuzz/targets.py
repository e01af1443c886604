"""What is fuzzed. A target's `run` returns on any input, unless it has found a fault."""

import base64
import json
import re
import warnings
import zlib
from contextlib import suppress

import numpy as np
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, helper, numpy_helper

from checker.check import check_proof
from checker.errors import InputError
from checker.float32.lowering import in_float32
from checker.readers.files import decoded
from checker.readers.model import read_model
from checker.readers.operators import OPERATORS
from checker.readers.vnnlib import parse_query
from checker.statement.region import hull
from checker.statement.ties import tied
from tests.checker import test_nonlinear_operators, test_operators
from tests.forgeries.shelf import entry
from tests.forgeries.stock import NAMES
from tests.queries import network, query

INTEGERS = 0, 0, 1, 1, -1, -1, 2, 2, -2, 3, 4, 5, 7, -5, 64, 1000, 2**16, 2**22, 2**31 - 1, -(2**31)
LONGS = *INTEGERS, 2**40, 2**63 - 1, -(2**63)
FLOATS = 0.0, -0.0, 1.0, -1.0, 0.5, 0.1, 3.0, -2.5, 1e-45, 1e-20, 1e20, 3e38, -3e38, np.inf, np.nan


class Properties:
    """Besides, the short cuts for files with single spaces must read what the general way does."""

    WORDS = (
        *("(", ")", "and", "or", "not", "=>", "=", "==", "!=", "<", "<=", ">", ">=", "+", "-", "*", "/", ";", '"', "|"),
        *("true", "false", "X_0", "X_1", "Y_0", "Y_1", "P[0]", "Q[0,1]", "U", "V[0]", "(check-sat)", "[]", "[2,2]"),
        *("0", "1", "-1", "3", "0.1", "-.5", "7.", "1e307", "9e307", "1e-400", "1e-200", "1e200", "0." + "3" * 600),
    )

    def __init__(self, folder):
        self.path = folder / "property.vnnlib"

    def seeds(self):
        header = "".join(f"(declare-const {name} Real)\n" for name in ("X_0", "X_1", "Y_0"))
        for body in (
            "(assert (>= X_0 -1))\n(assert (<= X_0 1))\n(assert (<= 0 X_1 (+ X_0 2)))\n(assert (>= Y_0 0.5)) ; end",
            "(assert (or (and (>= X_0 0) (<= X_0 1) (= X_1 (/ 1 3))) (and (< 2 X_0 3) (= X_1 0) (!= Y_0 X_1))))",
            "(set-info :a |b|)(declare-fun Y_1 () Real)(assert (=> (not (> (* 2 (- Y_0 Y_1 1)) (/ X_0 7))) false))",
        ):
            yield (header + body).encode()
        hidden = '(declare-hidden H real [2] "h")'
        networks = [network("a", {"P": (2,)}, {"U": ()}, hidden=hidden), network("b", {"Q": (1, 2)}, {"V": (1,)})]
        conditions = "(<= 0 P[0] P[1] 1)", "(== Q[0,0] (* 3 U))", "(<= -1 (- Q[0,1] P[0]) 1)", "(> V[0] H[1])"
        yield query([*networks, network("c", {"R": (2,)}, {"W": ()}, "(equal-to a)")], ["(== R[0] V[0])"]).encode()
        yield query(networks, conditions).encode()
        yield query(networks, conditions).encode("utf-16")

    def mutated(self, data, rng):
        text = data.decode("latin-1")
        words, brackets = ([*re.finditer(pattern, text)] for pattern in (r"[^\s()]+", r"\((?:[^()]|\([^()]*\))*\)"))
        if not words or not brackets:
            return None
        old, word, bracket = rng.choice(rng.choice([words, brackets])), rng.choice(self.WORDS), rng.choice(brackets)[0]
        new = rng.choice(
            [word, bracket, f"({word} {old[0]} {rng.choice([bracket, *self.WORDS])})", f"{old[0]} {bracket}"]
        )
        return (text[: old.start()] + new + text[old.end() :]).encode("latin-1")

    def run(self, data):
        with suppress(InputError):
            text = decoded(data, self.path)
            formula, networks = parse_query(text)
            try:
                spaced = parse_query(text.replace(" ", "  "))[0]
            except InputError as error:
                raise AssertionError("only the short cut reads it") from error
            assert spaced == formula
            hull(tied(formula, networks)[0], networks)


class Models:
    def __init__(self, folder):
        self.path = folder / "model.onnx"

    def seeds(self):
        for makers in test_operators.MAKERS, test_nonlinear_operators.MAKERS:
            for kind, make in makers.items():
                for seed in range(3):
                    net = make(test_operators.Draw(seed), kind)
                    net.input(1)
                    yield net.model().SerializeToString()
        yield from (test_nonlinear_operators.tangle(test_operators.Draw(k)).SerializeToString() for k in range(9))

    def mutated(self, data, rng):
        with suppress(DecodeError, IndexError, KeyError, OSError, OverflowError, TypeError, ValueError):
            model = ModelProto.FromString(data)
            graph, node = model.graph, rng.choice(model.graph.node)
            match rng.randrange(10):
                case 0:
                    node.op_type = rng.choice(sorted(OPERATORS))
                case 1:
                    model.opset_import[0].version = rng.randrange(8, 30)
                case 2:
                    names = ["", *(t.name for t in (*graph.input, *graph.initializer)), *graph.node[0].output]
                    changed(node.input, names, rng)
                case 3:
                    rng.choice(rng.choice(graph.input).type.tensor_type.shape.dim).dim_value = rng.choice(LONGS)
                case 4:
                    name = graph.output[0].name
                    operands = [name, rng.choice(graph.initializer).name, name][: rng.randint(1, 3)]
                    graph.node.append(helper.make_node(rng.choice(sorted(OPERATORS)), operands, [name + "'"]))
                    graph.output[0].name += "'"
                case 5 | 6:
                    attribute = rng.choice(node.attribute)
                    if attribute.type == attribute.INTS:
                        changed(attribute.ints, LONGS, rng)
                    elif attribute.type == attribute.FLOAT:
                        attribute.f = rng.choice(FLOATS)
                    else:
                        attribute.i = rng.choice(LONGS)
                case _:
                    tensor = rng.choice(graph.initializer)
                    if tensor.data_location == TensorProto.EXTERNAL:
                        return None
                    array = numpy_helper.to_array(tensor)
                    values = changed(array.ravel().tolist(), FLOATS if array.dtype.kind == "f" else LONGS, rng)
                    shape = rng.choice([array.shape] * 4 + [(1, *array.shape)]) if len(values) == array.size else -1
                    with np.errstate(all="ignore"):
                        dtype = rng.choice([array.dtype] * 20 + ["f2", "f8", "i8", "u1", "?"])
                        array = np.array(values).astype(dtype).reshape(shape)
                    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
            return model.SerializeToString()

    def run(self, data):
        self.path.write_bytes(data)
        with suppress(InputError), warnings.catch_warnings(action="error"):
            in_float32(read_model(self.path))


def changed(values, choices, rng):
    """With one entry replaced, or now and then added or removed."""
    place, luck = rng.randrange(len(values) or 1), rng.random()
    if luck < 0.9 and values:
        del values[place]
    if luck > 0.1:
        values.insert(place, rng.choice(choices))
    return values


class Certificates:
    """The first byte picks a true claim. The rest is checked against it, and against a neighbour where it is false."""

    def __init__(self, folder):
        entries = [entry(name, folder / name) for name in NAMES]
        self.pairs = [(found.valid["proof"], false) for found in entries for false in [*found.moved.values()][:1]]
        self.witnesses = [[*found.witnesses.values()][:1] for found in entries if found.moved]

    def seeds(self):
        for number, ((true, _), witnesses) in enumerate(zip(self.pairs, self.witnesses, strict=True)):
            yield from (bytes([number]) + json.dumps(filed.certificate).encode() for filed in (true, *witnesses))

    def mutated(self, data, rng):
        with suppress(IndexError, KeyError, RecursionError, TypeError, ValueError, zlib.error):
            document = json.loads(data[1:])
            places = [*self.places(document)]
            holder, key = rng.choice(rng.choice([places, [*self.places(document["steps"])] or places]))
            value, luck = holder[key], rng.random()
            if luck < 0.1:
                del holder[key]
            elif luck < 0.2 and isinstance(holder, list):
                holder.insert(rng.randrange(len(holder)), value)
            elif luck < 0.3 or isinstance(value, dict | list):
                other, at = rng.choice([(h, k) for h, k in places if type(h[k]) is type(value)])
                holder[key] = json.loads(json.dumps(other[at]))
            elif isinstance(value, str) and value.startswith("eJ"):
                dtype, choices = rng.choice([("<i4", INTEGERS), ("<f4", FLOATS), ("u1", (0, 1, 2, 64, 128, 255))])
                values = np.frombuffer(zlib.decompress(base64.b64decode(value)), dtype).tolist()
                packed = zlib.compress(np.array(changed(values, choices, rng), dtype).tobytes())
                holder[key] = base64.b64encode(packed).decode()
            elif isinstance(value, str):
                holder[key] = rng.choice(["0", "1", "-1", "1/3", "-0.25", "9" * 400, "1/" + "7" * 400, "upper"])
            else:
                holder[key] = not value if isinstance(value, bool) else rng.choice(LONGS)
            return data[:1] + json.dumps(document).encode()

    def places(self, value):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from self.places(value[key])

    def run(self, data):
        true, false = self.pairs[int.from_bytes(data[:1]) % len(self.pairs)]
        for filed in true, false:
            text, header = data[1:], filed.certificate["header"]
            for old, new in zip(files(true), files(filed), strict=True):
                text = text.replace(old["sha256"].encode(), new["sha256"].encode())
            (path := filed.folder / "fuzzed.json").write_bytes(text)
            # The files are named here, so that no path of the fuzzer's is ever opened.
            models = {file["network"]: filed.folder / file["path"] for file in header["models"]}
            with suppress(InputError), warnings.catch_warnings(action="error"):
                report = check_proof(path, model=models, property=filed.folder / header["property"]["path"], threads=1)
                assert not filed.is_false(report), report


def files(filed):
    return *filed.certificate["header"]["models"], filed.certificate["header"]["property"]


TARGETS = {"properties": Properties, "models": Models, "certificates": Certificates}
