"""Ways to get rid of the very node at which a proof fails. Each would work on a checker that lacked one guard.

A node whose refutation fails stays open, so most tricks only add steps after the last one that takes it.
"""

import copy
from itertools import combinations, count, product

import numpy as np

from tests.certificates import (
    batch,
    bounds,
    clause,
    cuts,
    fold,
    forget,
    lemma,
    offsets,
    pack,
    refute,
    shave,
    slopes,
    splits,
    sums,
)
from tests.forgeries.places import STEPS, named, places, taken_by

FAR = 1e6  # past every box
TRIES = 16  # random sums in one step


class Forger:
    """Changes a certificate in place."""

    def __init__(self, certificate, node, peak, rng):
        self.header, self.steps, self.node, self.rng = certificate["header"], certificate["steps"], node, rng
        self.ids = count(max([100, *named(self.steps, "children", "lemmas")]) + 1)
        self.input = rng.randrange(len(peak[:2]))
        self.peak = float(peak[self.input])
        self.variables = named(self.steps, "variables", "keep") or [0]
        self.hidden = range(len(peak), len(peak) + 3)  # in most of the stock, these are ReLUs

    def fresh(self, number):
        return [next(self.ids) for _ in range(number)]

    def taking(self, node):
        """The places of the steps that take a node."""
        return [k for k, step in enumerate(self.steps) if node in taken_by(step)]

    def add(self, *steps):
        after = max(self.taking(self.node), default=len(self.steps))
        self.steps[after + 1 : after + 1] = steps

    def prepare(self, *steps):
        """Adds steps where node 0 is the only open one, and after any fold of it."""
        folds = [k for k, step in enumerate(self.steps) if step["rule"] == "fold" and step["node"] == 0]
        after = max(folds, default=-1)
        self.steps[after + 1 : after + 1] = steps

    def again(self, node, like=None):
        """For this node, the last step of the failing one or of another. A plain sum stands in for a larger batch."""
        last = (self.steps[k] for k in self.taking(self.node if like is None else like)[-1:])
        steps = [copy.deepcopy(step) for step in last if len(taken_by(step)) == 1]
        for place in places(steps, STEPS):
            if place.name == "node" or place.field == "Batch.nodes":
                place.set(node)
        return steps or [batch([node], intervals=True, refute=sums())]

    def split(self, at, children):
        return batch([self.node], split=splits((0, self.input, at, *children)))

    def nowhere(self):
        """A bound that no input meets."""
        return self.rng.choice([(self.input, "upper", -FAR), (self.input, "lower", FAR)])


def closed_as_empty(*nodes):
    return batch(nodes)


def node_left_open(f):
    f.add(batch([f.node], stay=pack([0])))


def missing_child(f):
    """Or a missing disjunct. The steps that took it go too."""
    f.steps[:] = [step for step in f.steps if taken_by(step) != [f.node]]
    for place in [*places(f.steps, STEPS)]:
        if place.key == "children":
            place.set([child for child in place.get() if child != f.node])


def child_under_a_siblings_id(f):
    (child,) = f.fresh(1)
    f.add(f.split(f.rng.choice([FAR, -FAR]), [child, child]), closed_as_empty(child))


def node_under_a_lemmas_id(f):
    f.add(lemma(f.node, {f.node: [f.nowhere()]}), closed_as_empty(f.node))


def node_forgotten(f):
    f.add(forget(f.node))


def anothers_proof(f):
    """Of a sibling, of another case or of a lemma."""
    if others := [node for step in f.steps for node in taken_by(step) if node != f.node]:
        f.add(*f.again(f.node, like=f.rng.choice(others)))


def one_atom(f, multiplier):
    atom = f.rng.randrange(3)
    packed = batch([f.node], intervals=True, refute=sums(atoms=[atom], multipliers=[[multiplier]]))
    f.add(f.rng.choice([refute(f.node, {atom: multiplier}), packed]))


def anothers_atom(f):
    one_atom(f, 1)


def negative_multiplier(f):
    one_atom(f, -1)


def sum_of_nothing(f):
    """Its least value is 0, which is enough only beside a strict atom."""
    packed = sums(atoms=[]), sums(multipliers=[[0]]), sums(multipliers=[[2.0**-149]])
    f.add(f.rng.choice([refute(f.node, {0: 0}), batch([f.node], refute=f.rng.choice(packed))]))


def peak_cut_off(f):
    """The slice that holds the peak is closed as if it were empty, and the rest as the node was meant to be."""
    sliver, rest, above = f.fresh(3)
    if f.rng.random() < 0.5:
        f.add(f.split(f.peak, f.rng.sample([sliver, rest], 2)), closed_as_empty(sliver), *f.again(rest))
    else:
        shaved = shave(f.node, (f.input, "lower", f.peak, rest), (f.input, "upper", f.peak, above))
        f.add(shaved, *f.again(rest), *f.again(above), closed_as_empty(f.node))


def everything_shaved_off(f):
    (child,) = f.fresh(1)
    bound = f.rng.choice([f.nowhere(), (f.input, "upper", FAR)])
    f.add(shave(f.node, (*bound, child)), closed_as_empty(f.node, child))


def unproved_lemma(f):
    (claim,) = f.fresh(1)
    f.prepare(lemma(0, {claim: []}))
    f.add(f.rng.choice([clause({f.node: claim}), batch([f.node], refute=sums(atoms=[], cuts=cuts([claim], [1])))]))


def lemma_in_its_own_proof(f):
    """Or two in each other's."""
    claims = f.fresh(f.rng.choice([1, 2]))
    circle = dict(zip(claims, claims[::-1], strict=True))
    by_cuts = batch(claims, refute=sums(range(len(claims)), [], cuts=cuts(claims, np.ones((len(claims),) * 2))))
    f.prepare(lemma(0, {claim: [] for claim in claims}), f.rng.choice([clause(circle), by_cuts]))
    f.add(clause({f.node: claims[0]}))


def lemma_of_an_empty_sibling(f):
    rest, empty, claim = f.fresh(3)
    proved = lemma(empty, {claim: []}), closed_as_empty(claim, empty)
    f.add(f.split(FAR, [rest, empty]), *proved, clause({rest: claim}))


def lemma_inside_a_lemma(f):
    outer, inner = f.fresh(2)
    f.prepare(lemma(0, {outer: [f.nowhere()]}), lemma(outer, {inner: []}), closed_as_empty(outer, inner))
    f.add(clause({f.node: inner}))


def lemma_of_another_case(f):
    (claim,), case = f.fresh(1), f.rng.choice([1, 2])
    f.prepare(lemma(0, {claim: []}, [case]), batch([claim], intervals=True, refute=sums(atoms=[case - 1])))
    f.add(f.rng.choice([clause({f.node: claim}), batch([f.node], refute=sums(atoms=[], cuts=cuts([claim], [1])))]))


def lemma_whose_bounds_do_not_hold(f):
    """With a second bound, which holds nowhere, on part of the node or all over it."""
    (claim,), first = f.fresh(1), f.nowhere()
    second = f.input, {"lower": "upper", "upper": "lower"}[first[1]], f.rng.choice([-FAR, f.peak, FAR])
    f.prepare(lemma(0, {claim: [first, second][: f.rng.choice([1, 2])]}), closed_as_empty(claim))
    f.add(*[clause({f.node: claim})] * f.rng.choice([1, 2]), *f.again(f.node)[: f.rng.randrange(2)])


def lemma_forgotten(f):
    """With the tree that it lacks a proof of, or to pass its proof on to another of the same id."""
    (claim,) = f.fresh(1)
    earlier = lemma(0, {claim: [f.nowhere()]}), closed_as_empty(claim), forget(claim)
    f.prepare(*f.rng.choice([(lemma(0, {claim: []}), forget(claim)), (*earlier, lemma(0, {claim: []}))]))
    f.add(clause({f.node: claim}))


def cut_that_is_no_phase(f):
    (claim,) = f.fresh(1)
    f.prepare(lemma(0, {claim: [(f.rng.choice(f.hidden), *f.nowhere()[1:])]}), closed_as_empty(claim))
    f.add(batch([f.node], refute=sums(atoms=[], cuts=cuts([claim], [1]))))


def cuts_of_either_sign(f):
    """Every pair of phases is claimed, and some are proved. Each is then a sum by itself."""
    pairs = [*combinations(product(f.hidden, ["lower", "upper"], [0]), 2)]
    claims = f.fresh(len(pairs))
    f.prepare(lemma(0, dict(zip(claims, pairs, strict=True))), closed_as_empty(*claims))
    multipliers = np.eye(len(claims)) * f.rng.choice([1, -1])
    f.add(batch([f.node], intervals=True, refute=sums([0] * len(claims), [], cuts=cuts(claims, multipliers))))


def fold_at_a_sibling(f):
    """Its rows hold only in a corner, where every ReLU is stable."""
    corner, rest = f.fresh(2)
    keep = sorted({0, f.input, f.rng.choice([*f.variables, f.variables[-1] + 1])})
    leaves = (batch([node], intervals=True, refute=sums()) for node in (corner, rest))
    f.add(
        f.split(f.peak - 1.5, [corner, rest]),
        batch([corner], intervals=True, stay=pack([0])),
        fold(corner, keep),
        *leaves,
    )


def wild_advice(f):
    """Every way to narrow the node, with random slopes and offsets, and then the step that failed."""
    rng, variable = np.random.default_rng(f.rng.getrandbits(32)), f.rng.choice(f.variables)

    def advice(number):
        sizes = rng.choice([0, 0, 2.0**-140, 2.0**-20, 0.25, 1, 2.0**60], (number, 1))
        shifts = rng.integers(-2, 3, (number, len(f.variables))) * sizes
        return {
            "slopes": slopes({v: rng.choice([0, 37, 128], number) for v in f.variables}),
            "offsets": offsets(*((k, f.variables[j], shift) for (k, j), shift in np.ndenumerate(shifts))),
        }

    tries = sums(
        [0] * TRIES, [f.rng.choice([0, 0, 1, 2])], 2.0 ** rng.integers(-2, 3, (TRIES, 1)), clip=True, **advice(TRIES)
    )
    narrowing = {"intervals": True, "precise": f.rng.random() < 0.5, "generators": pack(rng.choice(f.variables, 3))}
    narrowing["doubled"] = int(rng.integers(4))
    tighten = [bounds([variable], [1, 1], stop=f.rng.randrange(3), **advice(2))] if variable > 1 else []
    f.add(batch([f.node], tighten=tighten, refute=tries, stay=pack([0]), **narrowing), *f.again(f.node))


def other_claim(f):
    f.header.update(f.rng.choice([{"claim": "empty-region"}, {"claim": "unsat"}, {"semantics": "real", "errors": {}}]))


TRICKS = [
    node_left_open,
    missing_child,
    child_under_a_siblings_id,
    node_under_a_lemmas_id,
    node_forgotten,
    anothers_proof,
    anothers_atom,
    negative_multiplier,
    sum_of_nothing,
    peak_cut_off,
    everything_shaved_off,
    unproved_lemma,
    lemma_in_its_own_proof,
    lemma_of_an_empty_sibling,
    lemma_inside_a_lemma,
    lemma_of_another_case,
    lemma_whose_bounds_do_not_hold,
    lemma_forgotten,
    cut_that_is_no_phase,
    cuts_of_either_sign,
    fold_at_a_sibling,
    wild_advice,
    other_claim,
]
