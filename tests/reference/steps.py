"""Legal steps with random advice. They prove little, but reach roundings that a search's own advice seldom does."""

from itertools import count

import numpy as np

from tests.reference.documents import pack

# Atom 1 is refuted anywhere, and so proves any lemma. The random sums use the others.
CONDITION = "(and (>= Y_0 {t}) (>= Y_1 1000) (<= (+ X_0 (* 0.3 X_1)) (/ Y_1 7)) (or (<= X_0 0.1) (< Y_0 (* 3 Y_1))))"
ABSURD, ORDINARY = 1, [0, 2]


def approximate(x):
    return x.numerator / x.denominator


class RandomSteps:
    """Looks at a replay, to which the caller applies each step before asking for the next."""

    def __init__(self, replay, random):
        self.replay, self.random, self.ids = replay, random, count(1)

    def __iter__(self):
        yield self.batch()
        if self.chance():
            yield self.fold()
        yield self.lemma()
        yield self.proof(list(self.replay.lemmas)[1:])
        yield {"rule": "cases", "node": 0, "disjunction": 0, "children": self.fresh(2)}
        for make in self.batch, self.tighten, self.shave, self.batch, self.clause, self.batch:
            if self.nodes():
                yield make()

    def chance(self):
        return bool(self.random.random() < 0.5)

    def fresh(self, number):
        return [next(self.ids) for _ in range(number)]

    def some(self, values, most=None):
        size = self.random.integers(1, min(len(values), most or len(values)) + 1)
        return sorted(self.random.choice(values, size, replace=False).tolist())

    def nodes(self):
        return [number for number, node in self.replay.open.items() if node.tree is None and not node.empty()]

    def variables(self, relu=False, before=None):
        return [v for rows in self.replay.system[:before] if rows.relu or not relu for v in rows.variables]

    def inside(self, number, variable):
        node = self.replay.open[number]
        lower, upper = approximate(node.lower[variable]), approximate(node.upper[variable])
        return 0 if lower < 0 < upper and self.chance() else lower + (upper - lower) * self.random.uniform(0.1, 0.9)

    def sparse(self, *shape):
        sizes = self.random.random(shape) * 10 ** self.random.uniform(-3, 0, shape)
        return sizes * (self.random.random(shape) < 0.8)

    def slopes(self, columns, before=None):
        variables = self.variables(relu=True, before=before)
        if not variables or self.chance():
            return {}
        variables = self.some(variables)
        values = self.random.integers(0, 129, (len(variables), columns))
        return {"slopes": {"variables": pack(variables), "values": pack(values, "u1")}}

    def advice(self, sums, before=None):
        advice, variables = self.slopes(sums, before), self.variables(before=before)[len(self.replay.formula.inputs) :]
        if variables and self.chance():
            keys = [(number, v) for number in self.some(range(sums)) for v in self.some(variables, 2)]
            values = self.sparse(len(keys)) * self.random.choice([-1, 1], len(keys))
            numbers, variables = zip(*keys, strict=True)
            advice["offsets"] = {"sums": pack(numbers), "variables": pack(variables), "values": pack(values, "<f4")}
        return advice

    def batch(self):
        nodes = self.some(self.nodes(), 3)
        step = {"rule": "batch", "nodes": pack(nodes), "intervals": self.chance(), "precise": self.chance()}
        step |= self.slopes(len(nodes)) | {"tighten": list(self.tightenings(nodes)), "refute": self.refute(nodes)}
        if self.chance():
            blocks = [rows.variables for rows in self.replay.system if rows.variables and self.chance()]
            step["generators"] = pack([self.random.choice(block, len(nodes)) for block in blocks for _ in range(2)])
            step["doubled"] = int(self.random.integers(len(self.replay.system) + 1))
        if nodes == [0]:
            return step | {"stay": pack([0])}
        variable = self.random.choice(self.variables())
        split = {"nodes": pack([0]), "variables": pack([variable]), "children": pack(self.fresh(2))}
        split["points"] = pack([self.inside(nodes[0], variable)], "<f4")
        return step | {"split": split, "stay": pack(range(1, len(nodes)))}

    def tightenings(self, nodes):
        for block, rows in enumerate(self.replay.system):
            if block and rows.variables and self.chance():
                variables = self.some(rows.variables)
                sides = self.random.random((len(nodes), len(variables), 2)) < 0.7
                sides[0, 0, 0] = True
                entry = {"variables": pack(variables), "sides": pack(sides, "u1")} | self.advice(sides.sum(), block)
                yield entry | ({"stop": int(self.random.integers(block + 1))} if self.chance() else {})

    def refute(self, nodes):
        places, atoms = self.random.integers(len(nodes), size=len(nodes) + 1), self.some(ORDINARY)
        multipliers = pack(self.sparse(len(places), len(atoms)), "<f4")
        entry = {"nodes": pack(places), "atoms": pack(atoms), "multipliers": multipliers, "clip": True}
        if self.replay.lemmas and self.chance():
            lemmas = self.some(list(self.replay.lemmas))
            entry["cuts"] = {"lemmas": pack(lemmas), "multipliers": pack(self.sparse(len(places), len(lemmas)), "<f4")}
        if families := self.replay.families:
            number = int(self.random.integers(len(families)))
            shape = sum(len(named) for named, _ in families[number].values()), len(places)
            values = self.random.integers(-32, 160, shape).clip(0, 128)
            entry["portions"] = {"family": number, "values": pack(values, "u1")}
        return entry | self.advice(len(places))

    def fold(self):
        first, *hidden, last = (block.variables for block in self.replay.blocks)
        keep = [*first, *self.some([v for block in hidden for v in block]), hidden[0][0], *last]
        step = {"rule": "fold", "node": 0, "keep": pack(self.random.permutation(sorted(set(keep))))}
        return step | {"families": [{"blocks": list(self.facets(set(keep)))} for _ in range(self.random.integers(3))]}

    def facets(self, keep):
        for block in self.replay.blocks:
            if block.relu and (kept := sorted(keep.intersection(block.variables))):
                earlier = sorted(v for v in keep if v < block.variables[0])
                variables, sources = (self.random.permutation(self.some(each)) for each in (kept, earlier))
                shape = len(variables), len(sources)
                weights = self.sparse(*shape) * self.random.choice([-1, 1], shape)
                yield {"variables": pack(variables), "sources": pack(sources), "weights": pack(weights, "<f4")}

    def lemma(self):
        phases = [self.some(self.variables(relu=True), 3) for _ in range(4)]
        variables = [v for each in phases for v in each]
        step = {"rule": "lemma", "node": 0, "lemmas": pack(self.fresh(4)), "lengths": pack(list(map(len, phases)))}
        sides, points = self.random.integers(2, size=len(variables)), np.zeros(len(variables))
        return step | {"variables": pack(variables), "upper": pack(sides, "u1"), "points": pack(points, "<f4")}

    def proof(self, nodes):
        ones = pack([1] * len(nodes), "<f4")
        refute = {"nodes": pack(range(len(nodes))), "atoms": pack([ABSURD]), "multipliers": ones}
        return {"rule": "batch", "nodes": pack(nodes), "refute": refute}

    def clause(self):
        nodes = self.nodes()
        lemmas = self.random.choice(list(self.replay.lemmas), len(nodes))
        return {"rule": "clause", "nodes": pack(nodes), "lemmas": pack(lemmas)}

    def shave(self):
        (node,), variables = self.some(self.nodes(), 1), self.some(self.variables(), 2)
        step = {
            "rule": "shave",
            "node": node,
            "variables": pack(variables),
            "children": pack(self.fresh(len(variables))),
        }
        sides, points = self.random.integers(2, size=len(variables)), [self.inside(node, v) for v in variables]
        return step | {"upper": pack(sides, "u1"), "points": pack(points, "<f4")}

    def tighten(self):
        (node,), blocks = self.some(self.nodes(), 1), self.replay.blocks
        rows = {b.name: [f"{n}/30" for n in self.random.integers(-2, 3, len(b.variables))] for b in blocks[1:]}
        variable = {"block": blocks[-1].name, "index": int(self.chance())}
        side = "upper" if self.chance() else "lower"
        return {"rule": "tighten", "node": node, "variable": variable, "side": side, "rows": rows}
