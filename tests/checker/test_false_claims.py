"""No certificate proves a satisfiable problem, however close it comes to a valid one."""

import base64
import copy
import zlib
from decimal import Decimal
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checker.report import Outcome
from tests.certificates import check, pack
from tests.oracle import Instance, near_maximum
from tests.searches import SEARCHES, decide_instance, padded, random_layers, rules

SIZES = {"written": (2, 4, 4, 1), "few inputs": (2, 6, 5, 1), "many inputs": (2, 6, 5, 1)}
NEEDED = {"written": {"split", "refute"}, "few inputs": {"packed split"}, "many inputs": {"fold", "packed split"}}
SEEDS = [0, 1, 2]
MARGIN = Decimal("0.002")
BOX = [(-1, 1), (-1, 1)]
INTEGERS = {"nodes", "variables", "atoms", "sums", "children", "keep", "stay"}
NAMES = ["X", "z1", "z2", "z3", "lower", "upper", "refute", "split", "batch"]
NUMBERS = ["0", "1", "-1", "1/3", "-0.001", "1" + "0" * 400, "1/1" + "0" * 400]


@cache
def neighbours(search, seed):
    """A proof that the output stays below a threshold just past its maximum, and the problem at that maximum."""
    layers = random_layers(seed, *SIZES[search])
    _, coefficients, top = near_maximum(layers, BOX, [0, 0, 1])
    past = (">", coefficients, top) if search == "written" else (">=", coefficients, top + coefficients[-1] * MARGIN)
    true, false = (Instance(layers, BOX, formula) for formula in (past, (">=", coefficients, top)))
    assert false.satisfiable()
    _, certificate = decide_instance(padded(true, search))
    assert certificate["header"]["claim"] == "unsat"
    return certificate, padded(false, search)


def places(value, parent=None):
    """Every place in a JSON value, as its container, its key and the container's own key."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key, parent
            yield from places(value[key], key)


def packed_type(key, parent):
    if key in ("sides", "upper") or (key, parent) == ("values", "slopes"):
        return "u1"
    return "<i4" if key in INTEGERS else "<f4" if key in ("values", "multipliers", "points") else None


def mutated_array(text, dtype, rng):
    array = np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype).copy()
    if dtype == "<f4":
        with np.errstate(all="ignore"):
            other = array * rng.choice([0, -1, 1 + 2.0**-20, 2, 2.0**-140, 1e30]) + rng.choice([0, 0, 1e-3, -1])
    else:
        other = rng.choice([0, 1, 64, 128], len(array)) if dtype == "u1" else array + rng.integers(-1, 2, len(array))
    changed = np.where(rng.random(len(array)) < rng.choice([0.1, 1]), other, array)
    with np.errstate(all="ignore"):
        return pack([changed, changed, changed, rng.permutation(array), array[1:]][rng.integers(5)], dtype)


def mutate(steps, rng):
    options = list(places(steps))
    if not options:
        return
    container, key, parent = options[rng.integers(len(options))]
    value = container[key]
    if isinstance(value, bool):
        container[key] = not value
    elif isinstance(value, int):
        container[key] = int(rng.integers(0, value + 3))
    elif isinstance(value, str) and (dtype := packed_type(key, parent)):
        container[key] = mutated_array(value, dtype, rng)
    elif isinstance(value, str):
        container[key] = str(rng.choice(NAMES if key in ("rule", "block", "side") else NUMBERS))
    elif isinstance(container, list) and rng.random() < 0.6:
        container.insert(
            rng.integers(len(container)), container.pop(key) if rng.random() < 0.5 else copy.deepcopy(value)
        )
    else:
        del container[key]


@pytest.mark.parametrize("search", SEARCHES)
def test_a_neighbours_proof_is_rejected(search):
    used = set()
    for seed in SEEDS:
        certificate, satisfiable = neighbours(search, seed)
        report = check(satisfiable, certificate["steps"])
        assert (report.outcome, report.rule) == (Outcome.REJECTED, "refute")
        used |= rules(certificate)
    assert used >= NEEDED[search]


@pytest.mark.parametrize("search", SEARCHES)
@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    st.sampled_from(SEEDS), st.integers(1, 3), st.sampled_from(["unsat"] * 7 + ["empty-region"]), st.integers(0, 2**32)
)
def test_no_mutation_of_it_is_accepted(search, seed, count, claim, mutation_seed):
    certificate, satisfiable = neighbours(search, seed)
    steps, rng = copy.deepcopy(certificate["steps"]), np.random.default_rng(mutation_seed)
    for _ in range(count):
        mutate(steps, rng)
    report = check(satisfiable, steps, claim=claim)
    assert report.outcome is Outcome.REJECTED
    assert report.rule not in ("hash", "region")
