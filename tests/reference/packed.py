"""The arrays of packed steps, and the bounds that a batch finds."""

import base64
import zlib
from collections import defaultdict

from tests.reference.exact import ZERO, Matrix, Vector, down, floats, nearest, power, up, zeros
from tests.reference.forms import Forms, narrow_by_forms
from tests.reference.limbs import FINE, MULTIPLIER, WIDE, Frame, Rows, added, light, unit
from tests.reference.network import Block
from tests.reference.sums import Advice, at_ends, floor_sum, parts, walk


class Rejected(Exception):
    pass


def require(condition, reason):
    if not condition:
        raise Rejected(reason)


def unpacked(text, kind="int32", length=None):
    data = zlib.decompress(base64.b64decode(text, validate=True))
    if kind == "uint8":
        values = list(data)
    elif kind == "int32":
        values = [int.from_bytes(data[i : i + 4], "little", signed=True) for i in range(0, len(data), 4)]
    else:
        values = floats(data, 4)
    require(length in (None, len(values)) and (kind == "uint8" or len(data) % 4 == 0), "an array has the wrong length")
    return values


def distinct(values):
    require(len(set(values)) == len(values), "an entry is repeated")
    return values


def indices(text, count, length=None):
    values = unpacked(text, length=length)
    require(all(0 <= value < count for value in values), "an index is out of range")
    return values


def flags(text, length):
    return [value != 0 for value in unpacked(text, "uint8", length)]


def table(text, rows, columns):
    """Of multipliers."""
    values = unpacked(text, "float32", rows * columns)
    require(all(value >= 0 for value in values), "a multiplier is negative")
    return [values[row * columns : (row + 1) * columns] for row in range(rows)]


def located(system, variable):
    """Its block, and its place there."""
    for block, rows in enumerate(system):
        if variable in rows.variables:
            return block, rows.variables.index(variable)
    raise Rejected("a variable does not exist, or was folded away")


def as_multipliers(values):
    vector = Vector.of(values)
    return vector.rounded(unit([vector], MULTIPLIER), nearest)


class Bounds:
    """The frames of some nodes, made block after block, and the sums in them."""

    def __init__(self, system, nodes, step):
        self.system, self.nodes, self.step = system, nodes, step
        self.frames, self.alive = [[] for _ in nodes], []
        self.slopes = self._slopes(step.get("slopes"), range(len(nodes)))
        tighten = step.get("tighten", [])
        blocks = [{located(system, v)[0] for v in distinct(unpacked(t["variables"]))} for t in tighten]
        require(all(len(found) == 1 for found in blocks), "a tighten is about one block")
        blocks = [found.pop() for found in blocks]
        require(blocks == sorted(blocks) and 0 not in blocks, "a tighten is out of order, or about the inputs")
        forms = self._forms()
        for block, rows in enumerate(system):
            centres = [rows.centre(frames) if block else () for frames in self.frames]
            if block and step.get("intervals"):
                for node, frames, centre in zip(nodes, self.frames, centres, strict=True):
                    node.narrow_all(rows.variables, *rows.interval([frame.range for frame in frames], centre))
                if forms:
                    narrow_by_forms(forms, nodes, rows, self.frames)
            for entry in (entry for entry, at in zip(tighten, blocks, strict=True) if at == block):
                self._tighten(entry, rows, centres, forms)
            wide = step.get("precise") or len(rows.variables) >= WIDE
            for node, frames, centre in zip(nodes, self.frames, centres, strict=True):
                frames.append(Frame(rows.relu, node.box(rows.variables), centre, wide))
            for form, frames in zip(forms, self.frames, strict=False):
                form.of_dh(frames[block])
            reaches = zip(*(frames[block].reach.ints for frames in self.frames), strict=True)
            self.alive.append(Vector([any(reach) or not rows.relu for reach in reaches]))

    def _forms(self):
        if self.step.get("generators") is None:
            return []
        places, count = [located(self.system, v) for v in unpacked(self.step["generators"])], len(self.nodes)
        require(len(places) % count == 0, "the generators have the wrong length")
        require(all(block == places[i - i % count][0] for i, (block, _) in enumerate(places)), "a generator is mixed")
        doubled = self.step.get("doubled", 0)
        return [Forms(places[node::count], doubled) for node in range(count) if self.step.get("intervals")]

    def _slopes(self, slopes, columns):
        """For each column and block, the slopes that are named, by their places."""
        found = [{} for _ in columns]
        if slopes:
            variables = distinct(unpacked(slopes["variables"]))
            values = unpacked(slopes["values"], "uint8", len(variables) * len(columns))
            require(max(values, default=0) <= 128, "a slope is above 1")
            for row, variable in enumerate(variables):
                block, place = located(self.system, variable)
                for column, named in enumerate(found):
                    named.setdefault(block, {})[place] = values[row * len(columns) + column]
        return found

    def _advice(self, entry, places):
        """For each sum, given the places of their nodes."""
        advice = [Advice(stop=entry.get("stop", 0)) for _ in places]
        require(not (entry.get("tangents") and unpacked(entry["tangents"]["variables"])), "a tangent has no curve")
        for own, place, one in zip(self._slopes(entry.get("slopes"), places), places, advice, strict=True):
            for block, named in (self.slopes[place] | own).items():
                if block < len(self.alive) and self.system[block].relu:
                    chords = self.frames[place][block].chords
                    ints = [named[i] << (MULTIPLIER - 7) if i in named else n for i, n in enumerate(chords.ints)]
                    one.slopes[block] = Vector(ints, chords.unit)
        if offsets := entry.get("offsets"):
            sums = indices(offsets["sums"], len(places))
            keys = list(zip(sums, unpacked(offsets["variables"], length=len(sums)), strict=True))
            require(keys == sorted(set(keys)), "the offsets are out of order")
            values = dict(zip(keys, unpacked(offsets["values"], "float32", len(sums)), strict=True))
            for block in {located(self.system, variable)[0] for _, variable in keys} - {0}:
                for number, one in enumerate(advice):
                    one.offsets[block] = Vector.of(values.get((number, v), ZERO) for v in self.system[block].variables)
        return advice

    def _sum(self, place, head, y, advice):
        """The parts of the least value of y * sum(high * dh) for the head's weights, and the visits."""
        frames = self.frames[place]
        visits = list(walk(self.system, frames, self.alive, head, y, advice))
        return [part for v in visits for part in (*parts(frames[v.block], v.c, v.y), *v.constants)], visits

    def _with_portions(self, portions, families, places, advice):
        require(portions["family"] < len(families), "there is no such family")
        family = families[portions["family"]]
        facets = [v for named, _ in family.values() for v in named]
        values = unpacked(portions["values"], "uint8", len(facets) * len(places))
        require(max(values, default=0) <= 128, "a portion is above 1")
        for number, (place, one) in enumerate(zip(places, advice, strict=True)):
            own = dict(zip(facets, values[number :: len(places)], strict=True))
            for block, (_, rows) in family.items():
                (least,) = light(rows.centre(self.frames[place])[:1])
                one.facets[block] = rows, least, Vector([own.get(v, 0) for v in rows.variables], power(-7))

    def _tighten(self, entry, rows, centres, forms):
        variables = unpacked(entry["variables"])
        sides = iter(flags(entry["sides"], len(self.nodes) * len(variables) * 2))
        asked = [(p, v, upper) for p in range(len(self.nodes)) for v in variables for upper in (0, 1) if next(sides)]
        advice = self._advice(entry, [place for place, _, _ in asked])
        plain = not any(entry.get(key) for key in ("slopes", "tangents", "offsets")) and not any(self.slopes)
        screened = self.step.get("generators") is not None and rows.relu and plain
        found = []
        for (place, variable, upper), one in zip(asked, advice, strict=True):
            node, sign = self.nodes[place], -1 if upper else 1
            low, high = node.lower[variable], node.upper[variable]
            rough = not forms or forms[place].rough(rows.variables.index(variable), max(-low, high))
            if not screened or (low < 0 < high and rough):
                y = as_multipliers(sign * (v == variable) for v in rows.variables)
                centre = centres[place][upper][rows.variables.index(variable)] * sign
                found.append((node, variable, upper, floor_sum([centre, *self._sum(place, rows, y, one)[0]]) * sign))
        for node, *bound in found:
            node.narrow(*bound)

    def refute(self, entry, atoms, cuts, families):
        """Each sum's node, its atoms' multipliers, and its least value."""
        places = indices(entry["nodes"], len(self.nodes))
        multipliers = table(entry["multipliers"], len(places), len(atoms))
        head, advised = atom_rows(self.system, atoms), self._advice(entry, places)
        if entry.get("portions"):
            self._with_portions(entry["portions"], families, places, advised)
        for place, weights, advice, cut in zip(places, multipliers, advised, cuts, strict=True):
            frames, y = self.frames[place], as_multipliers(weights)
            found, visits = self._sum(place, head, y, advice)
            if atoms:
                found.append((y * light(head.centre(frames)[:1])[0]).total())
            least = floor_sum(found or [ZERO])
            if cut:
                least = floor_sum([least, *self._cut(place, visits, cut)])
            if entry.get("clip") and visits and visits[-1].block == 0:
                self.nodes[place].narrow_all(self.system[0].variables, *clipped(least, visits[-1].c, frames[0]))
            yield self.nodes[place], weights, least

    def _cut(self, place, visits, cut):
        """What some lemmas, each with its multiplier, add to a least value."""
        lemmas, weights = zip(*cut, strict=True)
        constant, costs = ZERO, defaultdict(lambda: ZERO)
        for lemma, weight in zip(lemmas, as_multipliers(weights), strict=True):
            constant -= weight * (len(lemma) - 1)
            for variable, upper, _ in lemma:
                costs[variable, upper] += weight
        found, visited = [constant], {visit.block: visit for visit in visits}
        for block, rows in enumerate(self.system):
            if named := [v for v in rows.variables if (v, True) in costs or (v, False) in costs]:
                ends = [zeros(len(named))] * 2
                if visit := visited.get(block):
                    ends = at_ends(self.frames[place][block], visit.c, visit.y)
                    ends = [Vector.of(end[rows.variables.index(v)] for v in named) for end in ends]
                phases = [Vector.of(costs[v, upper] for v in named) for upper in (True, False)]
                found.append(gain(ends, phases, self.nodes[place].box(named)))
        return found


def gain(ends, costs, box):
    """By how much the costs of z <= 0 and of z >= 0 raise some terms, which have these values at the ends."""
    common = unit([*ends, *costs], FINE)
    columns = [x.rounded(common, down) for x in (*ends, *costs)] + [end.rounded(common, up) for end in ends]
    gains = [
        on if lower >= 0 else off if upper <= 0 else min(min(a, ZERO) + off, min(b, ZERO) + on) - min(ZERO, *before)
        for lower, upper, a, b, off, on, *before in zip(*box, *columns, strict=True)
    ]
    return light([Vector.of(gains)])[0].total()


def atom_rows(system, atoms):
    """Atoms, as the rows of one more block."""
    terms = []
    for block in sorted({located(system, v)[0] for atom in atoms for v in atom.coefficients}):
        variables = system[block].variables
        entries = Vector.of(atom.coefficients.get(v, ZERO) for atom in atoms for v in variables)
        terms.append((block, Matrix(entries, len(variables))))
    return Rows.of(Block("", False, [], terms, Vector.of(atom.constant for atom in atoms)))


def clipped(least, c, frame):
    """The inputs' box, without the points at which the sum is above 0."""
    room = max(ZERO, -least).rounded(c.unit * frame.lower.unit, up) / (c.unit * frame.lower.unit)
    lower, upper = [], []
    for n, a, b in zip(c.ints, frame.lower.ints, frame.upper.ints, strict=True):
        reach = min(room.numerator // max(abs(n), 1) + 1, b - a)
        lower.append(b - reach if n < 0 else a)
        upper.append(a + reach if n > 0 else b)
    return added([Vector(ends, frame.lower.unit) for ends in (lower, upper)], [frame.origin] * 2)
