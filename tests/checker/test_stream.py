import base64
import gzip
import json
import tracemalloc
import zlib

import pytest

from checker.check import check_proof
from checker.errors import InputError
from checker.format import stream
from checker.report import Outcome
from tests.certificates import TWINS, assert_rejected, batch, document, instance, refute, split, sums, table, y

STEPS = [split(0, "X", 0, 0, [1, 22]), refute(1, {0: 1}), batch([22], refute=sums())]

LAYOUTS = {
    "minified": ("cert.json", lambda value: json.dumps(value, separators=(",", ":")).encode()),
    "pretty": ("cert.json", lambda value: json.dumps(value, indent="\t").encode() + b"\n\n"),
    "CRLF": ("cert.json", lambda value: json.dumps(value, indent=2).replace("\n", "\r\n").encode()),
    "BOM": ("cert.json", lambda value: json.dumps(value).encode("utf-8-sig")),
    "sorted keys": ("cert.json", lambda value: json.dumps(value, sort_keys=True).encode()),
    "escapes": ("cert.json", lambda value: json.dumps(value).replace('"steps"', '"\\u0073teps"').encode()),
    "gzipped": ("cert.json.gz", lambda value: gzip.compress(json.dumps(value).encode())),
}

EDITS = {
    "a key twice in a step": ('"node": 1,', '"node": 1, "node": 1,', "repeats a key"),
    "a key twice in the header": ('"claim": "unsat"', '"claim": "sat", "claim": "unsat"', "repeats a key"),
    "an atom twice": ('{"0": "1"}', '{"0": "-1", "0": "1"}', "repeats a key"),
    "an atom under two spellings": ('{"0": "1"}', '{"0": "1", "00": "1"}', "step 2"),
    "NaN": ('"node": 1,', '"node": NaN,', "step 2"),
    "infinity": ('{"0": "1"}', '{"0": Infinity}', "step 2"),
    "a float for a number": ('{"0": "1"}', '{"0": 1.0}', "step 2"),
    "a float for a node": ('"node": 1,', '"node": 1.0,', "step 2"),
    "true for a node": ('"node": 1,', '"node": true,', "step 2"),
    "a negative node": ('"node": 1,', '"node": -1,', "step 2"),
    "a long integer": ('"node": 1,', f'"node": {"1" * 5000},', "too long a number"),
    "deep nesting": ('"node": 1,', f'"node": {"[" * 100_000}{"]" * 100_000},', "nests too deep"),
    "an unknown key": ('"node": 1,', '"node": 1, "trusted": true,', "trusted"),
    "an unknown rule": ('"rule": "refute"', '"rule": "assume"', "step 2"),
    "a later version": ('"version": 1', '"version": 2', "version"),
    "true for the version": ('"version": 1', '"version": true', "version"),
    "a float for the version": ('"version": 1', '"version": 1.0', "version"),
    "other semantics": ('"real"', '"float16"', "semantics"),
    "no comma between steps": ('}, {"rule": "refute"', '} {"rule": "refute"', "expected ','"),
    "a comma after the last step": ("}]}", "},]}", "malformed"),
    "trailing text": ("}]}", "}]} unsat", "the end of the file"),
    "a second document": ("}]}", "}]}{}", "the end of the file"),
    "more steps after the steps": ("}]}", '}], "steps": []}', "expected '}'"),
    "steps before the header": ('{"header"', '{"steps": [], "header"', '"header", which has to come first'),
}

ONE_NODE = zlib.compress((0).to_bytes(4, "little"))
ARRAYS = {
    "not base64": "#" + base64.b64encode(ONE_NODE).decode(),
    "not ASCII": "\N{GREEK SMALL LETTER PI}",
    "not zlib": base64.b64encode(bytes(8)).decode(),
    "empty": "",
    "cut short": base64.b64encode(ONE_NODE[:-1]).decode(),
    "with a tail": base64.b64encode(ONE_NODE + b"\0").decode(),
    "part of an entry": base64.b64encode(zlib.compress(bytes(5))).decode(),
}


@pytest.fixture
def certificate(tmp_path):
    return document(*instance(TWINS, y(">=", 2)).write(tmp_path), STEPS)


@pytest.fixture
def run(tmp_path):
    def run(content, name="cert.json", **limits):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return check_proof(tmp_path / name, threads=1, **limits)

    return run


@pytest.mark.parametrize("chunk", [1, 7, stream.CHUNK])
@pytest.mark.parametrize(("name", "spell"), **table(LAYOUTS))
def test_the_layout_changes_nothing(certificate, run, monkeypatch, name, spell, chunk):
    monkeypatch.setattr(stream, "CHUNK", chunk)
    report = run(spell(certificate), name)
    assert (report.outcome, report.nodes, report.leaves) == (Outcome.PROVED, 3, 2)
    assert report.arithmetic == ("limbs", "rationals")
    assert_rejected(run(spell(certificate | {"steps": STEPS[:2]}), name), 22, "cover", "no step closes")


@pytest.mark.parametrize(("old", "new", "reason"), **table(EDITS))
def test_malformed_text_is_rejected(certificate, run, old, new, reason):
    text = json.dumps(certificate)
    assert text.count(old) == 1
    assert_rejected(run(text.replace(old, new)), None, "format", reason)


def test_every_truncation_is_rejected(certificate, run):
    text = json.dumps(certificate)
    for length in [*range(0, len(text), 11), *range(len(text) - 5, len(text))]:
        assert_rejected(run(text[:length]), None, "format", "")


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_other_encodings_are_rejected(certificate, run, encoding):
    text = json.dumps(certificate) + "\N{NO-BREAK SPACE}"
    assert_rejected(run(text.encode(encoding)), None, "format", "not UTF-8")


@pytest.mark.parametrize("damage", [lambda data: data[:-4], lambda data: data[:-8] + bytes(8)], ids=["cut", "checksum"])
def test_a_damaged_gzip_is_bad_input(certificate, run, damage):
    with pytest.raises(InputError, match=r"cert\.json\.gz"):
        run(damage(gzip.compress(json.dumps(certificate).encode())), "cert.json.gz")


def test_an_endless_step_is_rejected(certificate, run, monkeypatch):
    monkeypatch.setattr(stream, "CHUNK", 1 << 8)
    text = json.dumps(certificate | {"steps": [refute(0, {0: "1" * (1 << 15)})]})
    assert_rejected(run(text, memory=0.1), None, "limit", "characters")


@pytest.mark.parametrize("array", **table(ARRAYS))
def test_a_malformed_array_is_rejected(certificate, run, array):
    steps = [batch([0], refute=sums() | {"nodes": array})]
    assert_rejected(run(json.dumps(certificate | {"steps": steps})), 0, "format", "malformed")


@pytest.mark.parametrize(("field", "megabytes"), [("multipliers", 32), ("nodes", 256)])
def test_a_zlib_bomb_is_not_inflated(certificate, run, field, megabytes):
    """One array has a known shape, and the other only a limit. After a full flush a block can be repeated."""
    deflater, zeros = zlib.compressobj(), bytes(1 << 20)
    first, block = (deflater.compress(zeros) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    bomb = base64.b64encode(first + block * 1023).decode()
    text = json.dumps(certificate | {"steps": [batch([0], refute=sums() | {field: bomb})]})
    tracemalloc.start()
    try:
        report = run(text)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert_rejected(report, 0, "format", "too long")
    assert peak < megabytes << 20
