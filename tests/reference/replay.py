"""A second checker, written from docs/: the tree, one function for each rule, and the claim.

It is for ReLU networks over the reals, and expects a document that fits the schema. It is naive on purpose, and shares
no code with the package `checker`.
"""

import hashlib
import json
import zlib
from dataclasses import dataclass, replace
from itertools import chain

from tests.reference.exact import ZERO, Q, Vector, down, nearest, up, zeros
from tests.reference.facets import family
from tests.reference.fold import fold
from tests.reference.formula import Formula
from tests.reference.limbs import HALF, Rows
from tests.reference.network import read_network, run
from tests.reference.packed import (
    Bounds,
    Rejected,
    distinct,
    flags,
    indices,
    located,
    require,
    table,
    unpacked,
)
from tests.reference.sums import written_least

FAR = Q(1 << 1024)  # beyond float64


def finite(point):
    require(abs(point.float64(nearest)) < FAR, "a number is past float64")
    return point


@dataclass
class Node:
    lower: list
    upper: list
    cases: frozenset
    tree: int | None = None  # the lemma that it helps to prove
    path: tuple = ()  # the bounds that it assumes, as opposed to those that were derived

    def narrow(self, variable, upper, point):
        if upper:
            self.upper[variable] = min(self.upper[variable], point.float64(up))
        else:
            self.lower[variable] = max(self.lower[variable], point.float64(down))

    def narrow_all(self, variables, lower, upper):
        for variable, a, b in zip(variables, lower, upper, strict=True):
            self.narrow(variable, False, a)
            self.narrow(variable, True, b)

    def child(self, bounds, cases=()):
        node = Node(list(self.lower), list(self.upper), self.cases.union(cases), self.tree, (*self.path, *bounds))
        for bound in bounds:
            node.narrow(*bound)
        return node

    def box(self, variables):
        return [Vector.of(ends[v] for v in variables) for ends in (self.lower, self.upper)]

    def entails(self, variable, upper, point):
        return self.upper[variable] <= point if upper else self.lower[variable] >= point

    def empty(self, blocks=None):
        variables = range(len(self.lower)) if blocks is None else chain(*(block.variables for block in blocks))
        return any(self.lower[v] > self.upper[v] for v in variables)


@dataclass
class Lemma:
    cases: frozenset
    bounds: list


def exact_intervals(blocks, root):
    """The first boxes in rationals. Later blocks read them before they are rounded."""
    ranges = [root.box(blocks[0].variables)]
    for block in blocks[1:]:
        middle, radius = block.bias, zeros(len(block.variables))
        for source, matrix in block.terms:
            lower, upper = ranges[source]
            middle += matrix.forward(upper + lower).times(HALF)
            radius += abs(matrix).forward(upper - lower).times(HALF)
        box = middle - radius, middle + radius
        root.narrow_all(block.variables, *(map(finite, end) for end in box))
        ranges.append([block.activated(end) for end in box])


class Replay:
    def __init__(self, blocks, formula, claim):
        self.blocks, self.formula, self.claim = blocks, formula, claim
        self.lemmas, self.leaves, self.families = {}, [], []
        try:
            self.system = self.unfolded = [Rows.of(block) for block in blocks]
            root = self.root()
            Bounds(self.system, [root], {"intervals": True})
        except OverflowError:
            self.system = self.unfolded = blocks
            root = self.root()
            exact_intervals(blocks, root)
        self.open = {0: root}

    def root(self):
        count = self.blocks[-1].variables.stop
        root = Node([-FAR] * count, [FAR] * count, frozenset([0]))
        for variable, upper, point in self.formula.region:
            root.narrow(variable, upper, finite(point))
        return root

    def require_limbs(self):
        require(self.unfolded is not self.blocks, "the first boxes are past the limbs")

    def apply(self, step):
        getattr(self, f"_{step['rule']}")(step)

    def node(self, number):
        require(number in self.open, f"node {number} is not open")
        return self.open[number]

    def add(self, numbers, nodes):
        require(len(numbers) == len(nodes), "the number of children is wrong")
        for number, node in zip(numbers, nodes, strict=True):
            require(number >= 0 and number not in self.open, f"id {number} is in use")
            self.open[number] = node

    def close(self, number):
        self.leaves.append((number, self.open.pop(number)))

    def variable(self, named):
        block = self.block(named["block"])
        require(named["index"] < len(self.blocks[block].variables), "there is no such variable")
        return self.kept(self.blocks[block].variables[named["index"]])

    def block(self, name):
        names = [block.name for block in self.blocks]
        require(name in names, "there is no such block")
        return names.index(name)

    def kept(self, variable):
        located(self.system, variable)
        return variable

    def atom(self, number):
        require(0 <= number < len(self.formula.atoms), "there is no such atom")
        return self.formula.atoms[number]

    def use(self, node, number, multiplier):
        require(multiplier >= 0, "a multiplier is negative")
        if multiplier > 0:
            require(any(number in self.formula.cases[case].atoms for case in node.cases), "an atom does not hold")
            require(self.claim == "unsat" or not self.formula.on_outputs(self.atom(number)), "an atom is on outputs")

    def bounds_of(self, cases):
        return [bound for case in cases for bound in self.formula.cases[case].bounds]

    def kept_bounds_of(self, cases):
        return [bound for bound in self.bounds_of(cases) if bound[0] in self.system[0].variables]

    def bounds(self, step):
        variables = [self.kept(v) for v in unpacked(step["variables"])]
        sides, points = flags(step["upper"], len(variables)), unpacked(step["points"], "float32", len(variables))
        return list(zip(variables, sides, points, strict=True))

    def multipliers(self, step):
        found = [zeros(len(block.variables)) for block in self.blocks]
        for name, values in step.get("rows", {}).items():
            block = self.block(name)
            require(block > 0 and len(values) == len(found[block]), "the rows do not fit the block")
            found[block] = Vector.of(map(Q.parse, values))
        return found

    def exact(self, node):
        """The node as a written sum sees it."""
        lower, upper = list(node.lower), list(node.upper)
        for v, side, point in self.formula.region + self.bounds_of(node.cases):
            lower[v], upper[v] = (lower[v], min(upper[v], point)) if side else (max(lower[v], point), upper[v])
        return replace(node, lower=lower, upper=upper)

    def lemma(self, number):
        require(number in self.lemmas, "there is no such lemma")
        for variable, _, _ in self.lemmas[number].bounds:
            self.kept(variable)
        return self.lemmas[number]

    def proved(self, number, node):
        """Whether a lemma has an effect at this node."""
        return self.lemma(number).cases <= node.cases and all(other.tree != number for other in self.open.values())

    def _cases(self, step):
        node, number = self.node(step["node"]), step["disjunction"]
        require(any(number in self.formula.cases[c].disjunctions for c in node.cases), "the disjunction does not hold")
        del self.open[step["node"]]
        branches = self.formula.disjunctions[number]
        self.add(step["children"], [node.child(self.kept_bounds_of([c]), [c]) for c in branches])

    def _split(self, step):
        node, variable, point = self.node(step["node"]), self.variable(step["variable"]), finite(Q.parse(step["at"]))
        del self.open[step["node"]]
        self.add(step["children"], [node.child([(variable, upper, point)]) for upper in (True, False)])

    def _refute(self, step):
        node, constant, coefficients, strict = self.exact(self.node(step["node"])), ZERO, {}, False
        for number, text in step.get("atoms", {}).items():
            atom, multiplier = self.atom(int(number)), Q.parse(text)
            self.use(node, int(number), multiplier)
            constant, strict = constant + multiplier * atom.constant, strict or (atom.strict and multiplier > 0)
            for v, a in atom.coefficients.items():
                coefficients[v] = coefficients.get(v, ZERO) + multiplier * a
        least = written_least(self.blocks, node.lower, node.upper, self.multipliers(step), constant, coefficients)
        if node.empty() or least > 0 or (least == 0 and strict):
            self.close(step["node"])

    def _tighten(self, step):
        node, variable, upper = self.node(step["node"]), self.variable(step["variable"]), step["side"] == "upper"
        block, sign, multipliers = self.block(step["variable"]["block"]), -1 if upper else 1, self.multipliers(step)
        require(block > 0, "an input cannot be tightened")
        own, exact = self.blocks[block], self.exact(node)
        # The variable cancels against its row, which leaves the row's affine function.
        y = Vector([sign * (v == variable) for v in own.variables])
        coefficients = {}
        for source, matrix in own.terms:
            for v, a in zip(self.blocks[source].variables, matrix.backward(y), strict=True):
                coefficients[v] = coefficients.get(v, ZERO) + a
        earlier = self.blocks[:block], exact.lower, exact.upper, multipliers[:block]
        node.narrow(variable, upper, finite(written_least(*earlier, (y * own.bias).total(), coefficients) * sign))

    def _batch(self, step):
        self.require_limbs()
        numbers = distinct(unpacked(step["nodes"]))
        nodes = [self.node(number) for number in numbers]
        require(nodes, "a batch has no nodes")
        bounds, refuted = Bounds(self.system, nodes, step), []
        if entry := step.get("refute"):
            named = distinct(unpacked(entry["atoms"]))
            sums = bounds.refute(entry, [self.atom(number) for number in named], self.cuts(entry, nodes), self.families)
            for node, multipliers, least in sums:
                for number, multiplier in zip(named, multipliers, strict=True):
                    self.use(node, number, multiplier)
                if least > 0:
                    refuted.append(node)
        split = step.get("split")
        places = indices(split["nodes"], len(nodes)) if split else []
        staying = indices(step["stay"], len(nodes)) if step.get("stay") is not None else []
        distinct(places + staying)
        for place, (number, node) in enumerate(zip(numbers, nodes, strict=True)):
            if place in places:
                del self.open[number]
            elif place not in staying and (node.empty(self.system) or any(node is other for other in refuted)):
                self.close(number)
        if split:
            variables = [self.kept(v) for v in unpacked(split["variables"], length=len(places))]
            splits = list(zip(places, variables, unpacked(split["points"], "float32", len(places)), strict=True))
            children = [nodes[place].child([(v, upper, p)]) for upper in (True, False) for place, v, p in splits]
            self.add(unpacked(split["children"]), children)

    def cuts(self, entry, nodes):
        """For each sum, the bounds of each lemma with its multiplier."""
        places = indices(entry["nodes"], len(nodes))
        if not entry.get("cuts"):
            return [[] for _ in places]
        numbers = distinct(unpacked(entry["cuts"]["lemmas"]))
        require(numbers, "there are no cuts")
        lemmas = [self.lemma(number).bounds for number in numbers]
        for variable, _, point in chain(*lemmas):
            require(self.system[located(self.system, variable)[0]].relu and point == 0, "a cut assumes no phase")
        cuts, rows = [], table(entry["cuts"]["multipliers"], len(places), len(numbers))
        for place, row in zip(places, rows, strict=True):
            weights = [w if self.proved(n, nodes[place]) else ZERO for n, w in zip(numbers, row, strict=True)]
            cuts.append(list(zip(lemmas, weights, strict=True)))
        return cuts

    def _shave(self, step):
        node, bounds = self.node(step["node"]), self.bounds(step)
        require(distinct([bound[:2] for bound in bounds]), "there are no bounds")
        self.add(unpacked(step["children"]), [node.child([(v, not upper, p)]) for v, upper, p in bounds])
        self.open[step["node"]] = node.child(bounds)

    def _fold(self, step):
        self.require_limbs()
        node, keep = self.node(step["node"]), step.get("keep")
        require(len(self.open) == 1 and node.tree is None, "other nodes are open, or the node is a lemma's")
        self.system = self.unfolded
        if keep is not None:
            self.system = fold(self.unfolded, node, distinct(indices(keep, len(node.lower))))
        require(keep is not None or not step.get("families"), "there are facets, but no keep")
        self.families = [family(self.system, node, each["blocks"]) for each in step.get("families", [])]

    def _lemma(self, step):
        node, cases, numbers = self.node(step["node"]), step.get("cases", []), unpacked(step["lemmas"])
        require([n for n, other in self.open.items() if other.tree is None] == [step["node"]], "other nodes are open")
        require(numbers, "there are no lemmas")
        require(all(case < len(self.formula.cases) for case in cases), "there is no such case")
        bounds, lengths = self.bounds(step), unpacked(step["lengths"], length=len(numbers))
        require(min(lengths, default=0) >= 0 and sum(lengths) == len(bounds), "the lengths do not fit the bounds")
        for number, length in zip(numbers, lengths, strict=True):
            own, bounds = bounds[:length], bounds[length:]
            distinct([bound[:2] for bound in own])
            require(number not in self.lemmas, f"id {number} is in use")
            self.lemmas[number] = Lemma(node.cases.union(cases), own)
            self.add([number], [replace(node.child([*own, *self.kept_bounds_of(cases)], cases), tree=number)])

    def _clause(self, step):
        numbers = distinct(unpacked(step["nodes"]))
        require(numbers, "a clause has no nodes")
        pairs = zip(numbers, unpacked(step["lemmas"], length=len(numbers)), strict=True)
        for number, lemma in [(number, lemma) for number, lemma in pairs if self.proved(lemma, self.node(number))]:
            match [bound for bound in self.lemmas[lemma].bounds if not self.open[number].entails(*bound)]:
                case []:
                    self.close(number)
                case [(variable, upper, point)]:
                    self.open[number].narrow(variable, not upper, point)

    def _forget(self, step):
        for number in unpacked(step["lemmas"]):
            require(self.lemmas.pop(number, None), "there is no such lemma")
            self.open = {n: node for n, node in self.open.items() if node.tree != number}


def read(folder, header):
    """The blocks and the formula."""
    (model,), property = header["models"], header["property"]
    data, text = ((folder / file["path"]).read_bytes() for file in (model, property))
    require([hashlib.sha256(x).hexdigest() for x in (data, text)] == [model["sha256"], property["sha256"]], "hash")
    blocks = read_network(data)
    return blocks, Formula(text.decode(), blocks[0].variables, blocks[-1].variables)


def prove(folder, header, steps):
    blocks, formula = read(folder, header)
    claim, corner = header["claim"], [limit for _, upper, limit in formula.region if not upper]
    point = corner if header.get("point") is None else [Q.parse(text) for text in header["point"]]
    require(len(point) == len(corner), "the point has the wrong length")
    if claim == "sat":
        require(not steps, "a witness has steps")
        return "violated" if formula.holds(run(blocks, point)) else "unconfirmed"
    replay = Replay(blocks, formula, claim)
    for step in steps:
        replay.apply(step)
    require(all(node.tree is not None for node in replay.open.values()), "a node is left open")
    require(claim == "empty-region" or formula.holds(point, region=True), "the point is not in the region")
    return "proved" if claim == "unsat" else "empty-region"


def check(path):
    """The first word that `check-proof` would print, and the reason for a rejection."""
    document = json.loads(path.read_text())
    try:
        return prove(path.parent, document["header"], document["steps"]), ""
    except (Rejected, OverflowError, zlib.error) as reason:
        return "rejected", str(reason)
