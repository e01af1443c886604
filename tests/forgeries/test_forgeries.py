"""No forgery makes the checker accept a false claim, and none makes it raise anything but InputError.

`Tally.check` asserts that of each. `--hypothesis-profile=long` tries more, and `-s` prints their numbers by kind.
"""

import copy
import json
from functools import cache
from random import Random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from checker.report import Outcome
from tests.forgeries.mutations import MALFORMED, NEVER_VALID, OF_TEXT, WELL_FORMED
from tests.forgeries.places import SCHEMA, STEPS, fields, named, places
from tests.forgeries.shelf import CLAIMED, Tally, encoded, entry
from tests.forgeries.stock import NAMES
from tests.forgeries.tricks import TRICKS, Forger

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ROUNDS = 6  # of a trick, since a proof can fail at several nodes
SEEDS = st.integers(0, 2**32)
FAILED_LEAF = "refute", "fold", "lemma"  # the last two refuse to go on while it is open
UNUSED = "null", "false", "[]", "{}"


def share(part):
    """Of the profile's number of examples. A smaller seed is no simpler, so nothing is shrunk."""
    examples = int(settings.default.max_examples * part)
    return settings(max_examples=examples, derandomize=True, deadline=None, phases=[Phase.generate])


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    return cache(lambda name: entry(name, tmp_path_factory.mktemp("stock")))


@pytest.fixture(scope="module")
def tally():
    yield (counted := Tally())
    print(f"\n{counted}")


def described(function):
    return function.__name__.replace("_", " ")


def press(tally, target, certificate, report, tricks, rng):
    """Plays a trick on the node that the rejection names, for as long as that leads on to another."""
    left = {0, *named(certificate["steps"], "children", "Lemma.lemmas")}  # a trick's own nodes get no second one
    for _ in range(ROUNDS):
        if report.rule not in ("refute", "cover") or report.node not in left:
            break
        left.remove(report.node)
        trick = rng.choice(tricks)
        trick(Forger(certificate, report.node, target.problem.peak, rng))
        report = tally.check(target, encoded(certificate), f"trick: {described(trick)}")


@pytest.mark.parametrize("name", NAMES)
def test_a_certificate_holds_for_its_problem_and_for_no_neighbour(shelf, tally, name):
    stock = shelf(name)
    for valid in stock.valid.values():
        report = valid.check(encoded(valid.certificate))
        assert report.outcome is CLAIMED[valid.certificate["header"]["claim"]] and not valid.is_false(report), report
    assert "threshold" in stock.moved and len(stock.moved) > 1
    for change, moved in stock.moved.items():
        assert tally.check(moved, encoded(moved.certificate), f"moved proof: {change}").rule in FAILED_LEAF
    for change, moved in stock.witnesses.items():
        assert tally.check(moved, encoded(moved.certificate), f"moved witness: {change}").outcome is Outcome.UNCONFIRMED


def test_the_stock_uses_every_field_of_every_step_and_every_kind_of_claim(shelf):
    certificates = [valid.certificate for name in NAMES for valid in shelf(name).valid.values()]
    used = {p.field for each in certificates for p in places(each) if json.dumps(p.container[p.key]) not in UNUSED}
    assert fields(STEPS) | {"Header.errors", "Header.balance", "Header.point"} <= used
    for key in "claim", "semantics":
        assert {each["header"][key] for each in certificates} == {*SCHEMA["$defs"]["Header"]["properties"][key]["enum"]}


@pytest.mark.parametrize("name", NAMES)
def test_a_proof_passes_for_no_other_claim(shelf, tally, name):
    stock = shelf(name)
    for target in stock.valid["proof"], stock.moved["threshold"]:
        for claim in CLAIMED:
            for semantics in "real", "float32":
                forged = target.claiming(
                    target.certificate["steps"] * (claim != "sat"), claim=claim, semantics=semantics
                )
                if forged.certificate != target.certificate:
                    tally.check(target, encoded(forged.certificate), "mutation: changed header")


@pytest.mark.parametrize("trick", TRICKS, ids=described)
@share(0.5)
@given(SEEDS)
def test_no_trick_gets_past_the_node_that_fails(shelf, tally, trick, seed):
    rng = Random(seed)
    change, target = rng.choice([*shelf(rng.choice(NAMES)).moved.items()])
    report = tally.check(target, encoded(target.certificate), f"moved proof: {change}")
    press(tally, target, copy.deepcopy(target.certificate), report, [trick], rng)


@pytest.mark.parametrize("name", NAMES)
@share(0.2)
@given(st.lists(st.sampled_from(WELL_FORMED), min_size=1, max_size=3), SEEDS)
def test_nor_do_mutations_with_tricks_wherever_they_fail(shelf, tally, name, mutations, seed):
    stock, rng = shelf(name), Random(seed)
    target = rng.choice(
        [*stock.moved.values(), *stock.moved.values(), stock.valid["proof"], stock.witnesses["threshold"]]
    )
    certificate = copy.deepcopy(target.certificate)
    for mutation in mutations:
        before = encoded(certificate)
        mutation(certificate, rng)
        if encoded(certificate) != before:
            report = tally.check(target, encoded(certificate), f"mutation: {described(mutation)}")
            press(tally, target, copy.deepcopy(certificate), report, TRICKS, rng)


@pytest.mark.parametrize("damage", MALFORMED + OF_TEXT, ids=described)
@share(0.6)
@given(SEEDS)
def test_damage_neither_proves_a_false_claim_nor_crashes(shelf, tally, damage, seed):
    rng = Random(seed)
    stock = shelf(rng.choice(NAMES))
    target = rng.choice([stock.valid["proof"], *rng.choice([stock.valid, stock.moved, stock.moved]).values()])
    certificate = copy.deepcopy(target.certificate)
    if damage in MALFORMED:
        damage(certificate, rng)
    data = damage(encoded(certificate), rng) if damage in OF_TEXT else encoded(certificate)
    if data != encoded(target.certificate):
        report = tally.check(target, data, f"damage: {described(damage)}")
        if damage in NEVER_VALID:  # the text streams, so a moved proof may fail at a step before the damage
            moved = any(target is each for each in stock.moved.values())
            assert report.rule == "format" or (moved and report.rule)
